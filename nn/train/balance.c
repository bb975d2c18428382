/* Workers that exchange gradients all go at the pace of the slowest, unless it is given fewer images. The result does
 * not suffer: the loss is the mean over the global batch, so an image weighs the same on whichever worker it lands. */
#include "comm/ranks/roster.h"
#include "nn/train/state.h"
#include "runtime/stream.h"

#include <math.h>

enum { WARM_UP_PASSES = 2, TIMED_PASSES = 5 };
static const double NOISE = 1.05; /* speeds closer than this count as equal */

/* Each row goes to whoever would be done with it first, but nobody gets none. */
static void balance_shares(const double *seconds_per_row, int workers, int32_t total, int32_t *shares) {
    for (int rank = 0; rank < workers; rank++) shares[rank] = 1;
    for (int32_t given = workers; given < total; given++) {
        int best = 0;
        for (int rank = 1; rank < workers; rank++)
            if ((shares[rank] + 1) * seconds_per_row[rank] < (shares[best] + 1) * seconds_per_row[best]) best = rank;
        shares[best]++;
    }
}

typedef struct {
    const Trainer *trainer;
    double *seconds_per_row;
} Race;

/* All workers run at once, as they will in training, since neighbours share power and cooling. */
static void race_on(const Device *device, void *shared) {
    Race *race = shared;
    Net *net = race->trainer->replicas.nets[device->index];
    Shard shard = {0, race->trainer->replicas.shards[device->index].rows};
    StepState state = schedule_state(&race->trainer->schedule, (Position){0}, shard);
    CUevent start = event_create_timed(), end = event_create_timed();

    net_begin(net, &net->train, &state);
    for (int pass = 0; pass < WARM_UP_PASSES + TIMED_PASSES; pass++) {
        if (pass == WARM_UP_PASSES) CU(cuEventRecord(start, net->stream));
        net_compute(net, &net->train);
    }
    CU(cuEventRecord(end, net->stream));
    race->seconds_per_row[device->index] = event_seconds(start, end) / TIMED_PASSES / shard.rows;
    CU(cuEventDestroy(start));
    CU(cuEventDestroy(end));
}

void trainer_race(const Trainer *trainer, double *seconds_per_row) {
    devices_run(trainer->devices, race_on, &(Race){trainer, seconds_per_row});
    roster_gather(trainer->devices, seconds_per_row, sizeof *seconds_per_row);
}

void balance_measure(const Trainer *trainer, int32_t *shares) {
    double seconds_per_row[MAX_DEVICES];
    trainer_race(trainer, seconds_per_row);
    double fastest = INFINITY, slowest = 0;
    for (int rank = 0; rank < trainer->devices->count; rank++) {
        fastest = fmin(fastest, seconds_per_row[rank]);
        slowest = fmax(slowest, seconds_per_row[rank]);
    }
    if (slowest > fastest * NOISE)
        balance_shares(seconds_per_row, trainer->devices->count, trainer->replicas.global_batch, shares);
}
