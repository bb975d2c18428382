#include "measure/forecast.h"

#include "base/parallel.h"
#include "comm/communicator.h"
#include "measure/allreduce.h"

/* A run that is held up by its exchange has long messages. The busy one must end while the workers still train. */
enum { IDLE_FLOATS = 1 << 25, BUSY_FLOATS = 1 << 22, BUSY_STEPS = 12 };

static Communicator *open_ring(const DeviceSet *devices, int64_t floats, Error *error) {
    CommunicatorSpec spec = {.largest_bytes[ALL_REDUCE_RING] = (size_t)floats * sizeof(float),
                             .transport = TRANSPORT_HOST};
    return communicator_create(devices, &spec, error);
}

static bool time_ring(Communicator *ring, int64_t floats, int iterations, double *rate, Error *error) {
    BenchmarkPlan plan = {.all_reduce = ALL_REDUCE_RING, .warmups = iterations / 4, .iterations = iterations};
    BenchmarkResult result;
    if (!benchmark_all_reduce(ring, &plan, floats, &result, error)) return false;
    *rate = 2.0 * (ring->devices->count - 1) / ring->devices->count * (double)floats * sizeof(float) / result.seconds;
    return true;
}

bool ring_rate_idle(const DeviceSet *devices, double *rate, Error *error) {
    Communicator *ring = open_ring(devices, IDLE_FLOATS, error);
    bool timed = ring && time_ring(ring, IDLE_FLOATS, 4, rate, error);
    communicator_free(ring);
    return timed;
}

typedef struct {
    Trainer *trainer;
    bool trained;
    Error error;
} Background;

static void *train(void *argument) {
    Background *background = argument;
    TrainResult result;
    background->trained = trainer_run(background->trainer, &result, &background->error);
    return NULL;
}

static bool time_ring_beside(Trainer *trainer, Communicator *ring, double *rate, Error *error) {
    Background background = {.trainer = trainer};
    pthread_t thread = thread_start(train, &background);
    bool timed = time_ring(ring, BUSY_FLOATS, 32, rate, error);
    pthread_join(thread, NULL);
    if (timed && !background.trained) *error = background.error;
    return timed && background.trained;
}

bool ring_rate_busy(const DeviceSet *devices, const Model *model, const Dataset *dataset, TrainOptions options,
                    double *rate, Error *error) {
    options.exchange.sync = SYNC_NONE;
    options.no_evaluation = true;
    options.recipe.steps = BUSY_STEPS;
    Communicator *ring = open_ring(devices, BUSY_FLOATS, error);
    Trainer *trainer = ring ? trainer_create(devices, model, dataset, &options, error) : NULL;
    bool timed = trainer && time_ring_beside(trainer, ring, rate, error);
    trainer_free(trainer);
    communicator_free(ring);
    return timed;
}
