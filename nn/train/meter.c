#include "nn/train/meter.h"

#include "runtime/stream.h"

#include <string.h>

Meter meter_create(Net *net, Progress *progress, int rank) {
    Meter meter = {
        .net = net, .progress = progress, .rank = rank, .pinned = pinned_alloc(METER_MARKS * sizeof(StepMetrics))};
    memset(meter.pinned, 0, METER_MARKS * sizeof(StepMetrics));
    for (int i = 0; i < METER_MARKS; i++) meter.events[i] = event_create_timed();
    return meter;
}

void meter_free(Meter *meter) {
    if (!meter->net) return;
    for (int i = 0; i < METER_MARKS; i++) CU(cuEventDestroy(meter->events[i]));
    pinned_free(meter->pinned);
    *meter = (Meter){0};
}

/* Mark 0 is only an event, from which the first reading's time is taken. */
void meter_start(Meter *meter) {
    CU(cuEventRecord(meter->events[0], meter->net->stream));
    meter->made = meter->posted = 1;
}

static void post_oldest(Meter *meter) {
    int64_t mark = meter->posted % METER_MARKS, before = (meter->posted - 1) % METER_MARKS;
    meter->readings[mark].seconds = event_seconds(meter->events[before], meter->events[mark]);
    meter->readings[mark].metrics = meter->pinned[mark];
    progress_post(meter->progress, meter->rank, &meter->readings[mark]);
    meter->posted++;
}

void meter_mark(Meter *meter, Reading reading) {
    if (meter->made - meter->posted == METER_MARKS - 1) post_oldest(meter);
    int64_t mark = meter->made++ % METER_MARKS;
    meter->readings[mark] = reading;
    net_read_metrics(meter->net, &meter->pinned[mark]);
    CU(cuEventRecord(meter->events[mark], meter->net->stream));
}

void meter_finish(Meter *meter) {
    while (meter->posted < meter->made) post_oldest(meter);
}
