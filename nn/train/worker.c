/* The loop around the step: ask how many steps are left, enqueue one, and now and then read the device's metrics. */
#include "nn/train/worker.h"

#include "base/heap.h"
#include "runtime/stream.h"

#include <string.h>

enum { STEPS_PER_CHECKSUM = 64 };

void worker_open(Worker *worker) {
    int segments = worker->net->train.plan.segment_count;
    worker->segments = NEW(SegmentRun, (size_t)segments);
    for (int i = 0; worker->rank && i < segments; i++) worker->segments[i].done = event_create();
    worker->marks.pinned = memset(pinned_alloc(MARKS * sizeof(StepMetrics)), 0, MARKS * sizeof(StepMetrics));
    for (int i = 0; i < MARKS; i++) worker->marks.events[i] = event_create_timed();
    step_graphs_open(worker);
}

void worker_close(Worker *worker) {
    if (!worker->segments) return;
    stream_wait(worker->net->stream);
    for (int i = 0; worker->rank && i < worker->net->train.plan.segment_count; i++)
        CU(cuEventDestroy(worker->segments[i].done));
    for (int i = 0; i < MARKS; i++) CU(cuEventDestroy(worker->marks.events[i]));
    step_graphs_close(worker);
    pinned_free(worker->marks.pinned);
    free(worker->segments);
    *worker = (Worker){0};
}

static void post_oldest_mark(Worker *worker) {
    Marks *marks = &worker->marks;
    int64_t oldest = marks->posted % MARKS, before = (marks->posted - 1) % MARKS;
    marks->readings[oldest].seconds = event_seconds(marks->events[before], marks->events[oldest]);
    marks->readings[oldest].metrics = marks->pinned[oldest];
    progress_post(worker->progress, worker->index, &marks->readings[oldest]);
    marks->posted++;
}

static void mark(Worker *worker, Reading *reading, bool with_checksum) {
    Marks *marks = &worker->marks;
    if (with_checksum) {
        worker_settle(worker);
        net_checksum(worker->net);
    }
    if (marks->made - marks->posted == MARKS - 1) post_oldest_mark(worker);
    int64_t next = marks->made++ % MARKS;
    reading->has_checksum = with_checksum;
    marks->readings[next] = *reading;
    reading->images = 0;
    net_read_metrics(worker->net, &marks->pinned[next]);
    CU(cuEventRecord(marks->events[next], worker->net->stream));
}

/* The last step of an interval has a reading of its own, which is the final loss. */
static void mark_if_due(Worker *worker, Reading *reading, int64_t left) {
    const Progress *progress = worker->progress;
    int64_t step = progress->start.step + reading->steps;
    bool compare = progress->workers > 1 && step % STEPS_PER_CHECKSUM == 0;
    if (compare || step == progress->steady_from) mark(worker, reading, true);
    else if (left == 1 || step % worker->marks.every == 0) mark(worker, reading, false);
}

void worker_run_interval(Worker *worker) {
    Progress *progress = worker->progress;
    Marks *marks = &worker->marks;
    Reading reading = {0};
    CU(cuEventRecord(marks->events[0], worker->net->stream)); /* the first reading's time is taken from this */
    marks->made = marks->posted = 1;
    int64_t calls_before = driver_calls();

    for (int64_t left = progress_steps_left(progress, 0); left > 0;
         left = progress_steps_left(progress, reading.steps)) {
        Position position = schedule_advance(progress->schedule, progress->start, reading.steps);
        StepState state = schedule_state(progress->schedule, position, worker->shard);
        reading.images += worker_step(worker, &state);
        reading.steps++;
        if (left > 1) mark_if_due(worker, &reading, left - 1);
    }
    worker->steps += reading.steps;
    worker->driver_calls += driver_calls() - calls_before;
    mark(worker, &reading, true);
    while (marks->posted < marks->made) post_oldest_mark(worker);
}

double worker_calls_per_step(const Worker *worker) {
    return (double)(worker->driver_calls + worker->proxy_calls) / (double)larger(worker->steps, 1);
}
