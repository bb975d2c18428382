/* Takes the measurements that the checks read. */
#include "measure/doctor/check.h"

#include "base/heap.h"
#include "base/text.h"

#include <math.h>

/* By default, training ends after so many steps or seconds, whichever comes first, but not before LEAST_STEPS. */
enum { TOGETHER_STEPS = 400, ALONE_STEPS = 40, LEAST_STEPS = 16, ENDLESS_STEPS = 1 << 30 };
static const double TOGETHER_SECONDS = 2, ALONE_SECONDS = 0.3, SAMPLE_SECONDS = 0.1;

typedef struct {
    int64_t steps;
    double seconds;

    double started;
    atomic_bool stop;
} Limit;

static void on_progress(const ProgressReport *progress, void *listener) {
    Limit *limit = listener;
    if (progress->step >= LEAST_STEPS && provider->now() > limit->started + limit->seconds) limit->stop = true;
}

static bool has_bad_mapping(const Bandwidth *bandwidth) {
    for (int from = 0; from < bandwidth->count; from++)
        for (int to = 0; to < bandwidth->count; to++)
            if (bandwidth->pairs[from][to].mapping > MAPPING_WORKS) return true;
    return false;
}

/* The learning rate is 0, so that no data can make the run diverge. */
static Trainer *make_trainer(Checkup *checkup, const DeviceSet *devices, const Dataset *dataset, Limit *limit) {
    TrainOptions options = checkup->request->options;
    options.recipe.steps = limit->steps;
    options.recipe.learning_rate = 0;
    options.no_evaluation = true;
    options.stop = &limit->stop;
    options.on_progress = on_progress;
    options.listener = limit;
    if (is_foreign(checkup)) options.exchange.sync = SYNC_NONE;
    if (has_bad_mapping(checkup->bandwidth)) options.exchange.transport = TRANSPORT_HOST;
    return trainer_create(devices, checkup->request->model, dataset, &options, &checkup->obstacle);
}

static bool time_steps(Checkup *checkup, Trainer *trainer, Limit *limit, double *step_ms) {
    TrainResult result;
    limit->started = provider->now();
    if (!trainer_run(trainer, &result, &checkup->obstacle)) return false;
    *step_ms = 1e3 * trainer_facts(trainer)->global_batch / result.images_per_second;
    checkup->input_ms = 1e3 * result.input_seconds / (double)result.steps;
    checkup->read_ms = 1e3 * result.read_seconds / (double)result.steps;
    checkup->decode_ms = 1e3 * result.decode_seconds / (double)result.steps;
    return true;
}

static bool train_alone(Checkup *checkup, const DeviceSet *devices, const Dataset *dataset) {
    DeviceSet first = *devices;
    first.count = 1;
    Limit limit = {.steps = ALONE_STEPS, .seconds = ALONE_SECONDS};
    Trainer *trainer = make_trainer(checkup, &first, dataset, &limit);
    bool trained = trainer && time_steps(checkup, trainer, &limit, &checkup->alone_ms);
    if (trainer) trainer_free(trainer);
    return trained;
}

/* Adds a last reading, so that even a run too short for the sampler has one. */
static void keep_logs(Checkup *checkup, Sampler *sampler) {
    int cards;
    checkup->logs = sampler_stop(sampler, &cards);
    for (CardLog *log = checkup->logs; log < checkup->logs + cards; log++) {
        Telemetry reading = telemetry_read(log->card);
        card_log_add(log, &reading);
    }
}

static void race(Checkup *checkup, const Trainer *trainer) {
    double seconds_per_image[MAX_DEVICES];
    trainer_race(trainer, seconds_per_image);
    for (int i = 0; i < checkup->devices.count; i++) {
        double *ms = &checkup->pass_ms[gpu_of(checkup, i)];
        *ms = fmax(*ms, 1e3 * seconds_per_image[i] * checkup->request->options.recipe.batch);
    }
}

static bool train_together(Checkup *checkup, const DeviceSet *devices, const Dataset *dataset) {
    double asked = checkup->request->load_seconds;
    Limit limit = {.steps = asked > 0 ? ENDLESS_STEPS : TOGETHER_STEPS,
                   .seconds = asked > 0 ? asked : TOGETHER_SECONDS};
    Trainer *trainer = make_trainer(checkup, devices, dataset, &limit);
    if (!trainer) return false;
    Sampler *sampler = sampler_start(devices, SAMPLE_SECONDS);
    bool trained = time_steps(checkup, trainer, &limit, &checkup->step_ms[FRAMEWORK_OWN]);
    keep_logs(checkup, sampler);
    if (trained) {
        checkup->split = trainer_split(trainer);
        race(checkup, trainer);
    }
    if (devices->count == 1) checkup->alone_ms = checkup->step_ms[FRAMEWORK_OWN];
    trainer_free(trainer);
    return trained;
}

static void train(Checkup *checkup, const DeviceSet *devices) {
    Dataset dataset = *checkup->request->dataset;
    dataset.train.blank = devices->request.timing_only;
    checkup->trained =
        (devices->count == 1 || train_alone(checkup, devices, &dataset)) && train_together(checkup, devices, &dataset);
    checkup->timed = checkup->trained;
    for (int i = 0; i < checkup->gpu_count; i++)
        checkup->compute_ms = fmax(checkup->compute_ms, checkup->pass_ms[checkup->gpus[i]]);
}

/* NCCL takes a slow mapping as it is. One that fails has to be turned off before the job can run at all. */
static TransportChoice foreign_transport(const Checkup *checkup) {
    const Bandwidth *bandwidth = checkup->bandwidth;
    if (has_bad_mapping(bandwidth)) return TRANSPORT_HOST;
    for (const RingEdge *edge = bandwidth->ring; edge < bandwidth->ring + bandwidth->ring_count; edge++)
        if (ring_pair(checkup, edge) && mapping_is_slow(ring_pair(checkup, edge))) return TRANSPORT_PEER;
    return TRANSPORT_AUTO;
}

/* The job's own step is taken to be that of the fastest card. Training has shown how far the slowest one lags. */
static void replay(Checkup *checkup, const DeviceSet *devices) {
    const ForeignJob *job = &checkup->request->foreign;
    ExchangeOptions options = checkup->request->options.exchange;
    options.transport = foreign_transport(checkup);
    checkup->alone_ms = job->step_ms;
    checkup->compute_ms = job->step_ms * (checkup->trained ? checkup->compute_ms / fastest_pass_ms(checkup) : 1);
    checkup->timed = replay_run(devices, job, &options, checkup->compute_ms, &checkup->replay, &checkup->obstacle);
    checkup->step_ms[FRAMEWORK_OWN] = checkup->replay.step_ms;
    checkup->input_ms = fmax(0, checkup->replay.upload_ms - checkup->compute_ms);
}

/* Simulated GPUs are timed on the virtual clock, since the wall clock would only tell how busy the host is. They move
 * real bytes while the links are checked, and skip the arithmetic in training. */
static bool reopen_simulator(const Checkup *checkup, DeviceSet *devices, bool timing_only, Error *error) {
    DeviceRequest request = devices->request;
    if (!devices->simulated || (request.machine && request.timing_only == timing_only)) return true;
    if (request.split > 1) request.split = 0, request.devices = checkup->device_list;
    if (!request.machine) request.machine = "the simulator's machine", request.described = checkup->machine;
    request.timing_only = timing_only;
    devices_close(devices);
    return devices_open(&request, devices, error);
}

static void list_gpus(Checkup *checkup) {
    bool listed[MAX_GPUS] = {0};
    for (int i = 0; i < checkup->devices.count; i++) {
        int gpu = gpu_of(checkup, i);
        if (!listed[gpu]) checkup->gpus[checkup->gpu_count++] = gpu;
        listed[gpu] = true;
        PHRASE_ADD(checkup->device_list, ",", "%d", gpu);
    }
}

static bool measure_links(Checkup *checkup, const DeviceSet *devices, Error *error) {
    BandwidthPlan plan = bandwidth_default_plan(devices->simulated);
    plan.one_way_only = true;
    checkup->bandwidth = bandwidth_measure(devices, checkup->machine, &plan, error);
    return checkup->bandwidth != NULL;
}

bool checkup_run(DeviceSet *devices, Checkup *checkup, Error *error) {
    checkup->devices = *devices;
    checkup->machine = provider->describe();
    list_gpus(checkup);
    bool done = reopen_simulator(checkup, devices, false, error) && measure_links(checkup, devices, error);
    if (done && checkup->bandwidth->stuck) {
        error_set(&checkup->obstacle, STATUS_FAILED, "a peer copy is still stuck on the GPUs");
        return true;
    }
    done = done && reopen_simulator(checkup, devices, true, error);
    if (done) train(checkup, devices);
    if (done && is_foreign(checkup)) replay(checkup, devices);
    devices_close(devices);
    return done;
}
