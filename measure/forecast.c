#include "measure/forecast.h"

#include "base/heap.h"

#include <math.h>

/* The clock is exact, so a run need only be long enough for the overlap of one step with the next to settle. */
enum { STEPS = 8, CALIBRATION_ROUNDS = 12 };
static const double CALIBRATION_TOLERANCE = 1e-3;

/* How much more arithmetic per byte of memory traffic a card does in bf16, where the description does not say. */
static const double TENSOR_CORE_GAIN = 6;

/* Between the slices of one card. */
static const Link WITHIN_CARD = {.rate = 300e9};

typedef struct {
    const Model *model;
    const Dataset *dataset;
    TrainOptions options;
} Training;

static bool open_simulated(DeviceRequest request, DeviceSet *devices, Error *error) {
    request.machine = "the forecast's machine";
    request.timing_only = true;
    return devices_open(&request, devices, error);
}

static bool fit_links(Machine *machine, const ForecastRequest *request, Error *error) {
    DeviceSet devices;
    if (!open_simulated((DeviceRequest){.described = machine}, &devices, error)) return false;
    double described_rate;
    bool timed = ring_rate_idle(&devices, &described_rate, error);
    devices_close(&devices);
    if (!timed) return false;
    for (int i = 0; i < machine->part_count; i++) machine->parts[i].uplink.rate *= request->host_rate / described_rate;
    for (int i = 0; request->busy_host_rate > 0 && i < machine->gpu_count; i++)
        machine->gpus[i].behaviour.busy_copy = fmin(1, request->busy_host_rate / request->host_rate);
    return true;
}

/* One short run on the devices of `request`. */
static bool simulate(const Training *work, DeviceRequest request, Sync sync, ScalingRow *row, Error *error) {
    DeviceSet devices;
    if (!open_simulated(request, &devices, error)) return false;
    ScalingRequest run = {.options = work->options,
                          .workers = &devices.count,
                          .worker_counts = 1,
                          .syncs = &sync,
                          .sync_count = 1,
                          .repeats = 1,
                          .no_split = true};
    run.options.recipe.steps = STEPS;
    Dataset whole_steps = *work->dataset; /* a short last batch would count for far more here than in an epoch */
    whole_steps.train.count = STEPS * run.options.recipe.batch * devices.count;
    whole_steps.train.blank = true;
    Scaling scaling;
    bool done = scaling_measure(&devices, work->model, &whole_steps, &run, &scaling, error);
    *row = scaling.rows[0];
    free(scaling.rows);
    devices_close(&devices);
    return done;
}

/* The time of an image on a healthy GPU like the machine's first, at `speed`, behind a link without limit. */
static bool time_alone(const Training *work, const Machine *machine, double speed, double *seconds, Error *error) {
    Machine *lone = machine_create();
    lone->launch_seconds = machine->launch_seconds;
    machine_add_gpu(lone, machine_add_part(lone, PART_SOCKET, NO_PART, (Link){0}), (Link){0});
    lone->gpus[0].behaviour.flops = machine->gpus[0].behaviour.flops;
    lone->gpus[0].behaviour.memory_rate = machine->gpus[0].behaviour.memory_rate;
    lone->gpus[0].behaviour.speed = speed;
    ScalingRow row;
    bool done = simulate(work, (DeviceRequest){.described = lone}, SYNC_NONE, &row, error);
    if (done) *seconds = 1 / row.images_per_second.mean;
    free(lone);
    return done;
}

/* An image takes a / speed + b seconds, where b is latency. So the secant method on 1 / speed needs few rounds. */
static bool calibrate(const Training *work, const Machine *machine, double one_gpu, double *speed, Error *error) {
    double wanted = 1 / one_gpu, slowness = 1, seconds = 0, last_slowness = 0, last_seconds = 0;
    for (int round = 0; round < CALIBRATION_ROUNDS; round++) {
        *speed = 1 / slowness;
        if (!time_alone(work, machine, *speed, &seconds, error)) return false;
        if (fabs(seconds / wanted - 1) < CALIBRATION_TOLERANCE) return true;
        if (seconds == last_seconds) break;
        double next = slowness + (wanted - seconds) * (slowness - last_slowness) / (seconds - last_seconds);
        last_slowness = slowness, last_seconds = seconds;
        slowness = next > 0 ? next : slowness / 100;
    }
    return fail(
        error,
        "one GPU cannot reach %g images/s at this batch size: launching its kernels alone holds it to about %.0f",
        one_gpu, 1 / seconds);
}

/* As training would find it: a mapping into a faulty GPU fails its check, and the host carries those copies. */
static Machine *prepare(const Machine *described, Precision precision) {
    Machine *machine = machine_copy(described);
    for (int to = 0; to < machine->gpu_count; to++) {
        Behaviour *gpu = &machine->gpus[to].behaviour;
        if (precision == PRECISION_BF16 && gpu->flops == ORDINARY_BEHAVIOUR.flops) gpu->flops *= TENSOR_CORE_GAIN;
        for (int from = 0; from < machine->gpu_count; from++) machine->peer_access[from][to] &= !gpu->fault;
        gpu->fault = FAULT_NONE;
        if (gpu->throttle < 1) gpu->throttle_after_seconds = 0; /* training lasts long enough for any card to warm up */
    }
    return machine;
}

/* The short run has the start and the end of an epoch, such as the first upload, which nothing hides. */
static void extend_to_epoch(ScalingRow *row, const Dataset *dataset) {
    double images = dataset->train.count, simulated = (double)STEPS * row->batch * row->workers;
    double start_and_end = fmax(0, row->seconds.mean - simulated / row->images_per_second.mean);
    row->seconds.mean = start_and_end + images / row->images_per_second.mean;
    row->images_per_second.mean = images / row->seconds.mean;
}

static bool forecast_row(const Training *work, const Machine *machine, double speed, DeviceRequest request,
                         ScalingRow *row, Error *error) {
    Machine *scaled = machine_copy(machine);
    for (int i = 0; i < scaled->gpu_count; i++) scaled->gpus[i].behaviour.speed *= speed;
    request.described = scaled;
    bool done = simulate(work, request, work->options.exchange.sync, row, error);
    if (done) extend_to_epoch(row, work->dataset);
    free(scaled);
    return done;
}

bool forecast_replay(const DeviceSet *devices, const ForeignJob *job, const TrainOptions *options, double compute_ms,
                     ScalingRow *row, Error *error) {
    Replay replay;
    if (!replay_run(devices, job, &options->exchange, compute_ms, &replay, error)) return false;
    *row = (ScalingRow){.sync = options->exchange.sync,
                        .workers = devices->count,
                        .batch = options->recipe.batch,
                        .images_per_second.mean = 1e3 * options->recipe.batch * devices->count / replay.step_ms,
                        .seconds.mean = NAN};
    return true;
}

static bool foreign_row(const ForecastRequest *request, const Machine *machine, int workers, ScalingRow *row,
                        Error *error) {
    DeviceSet devices;
    if (!open_simulated((DeviceRequest){.devices = request->devices, .workers = workers, .described = machine},
                        &devices, error))
        return false;
    double slowest = INFINITY;
    for (int i = 0; i < devices.count; i++) {
        const Behaviour *gpu = &machine->gpus[devices.items[i].card].behaviour;
        slowest = fmin(slowest, gpu->speed * gpu->throttle);
    }
    bool done =
        forecast_replay(&devices, request->foreign, &request->options, request->foreign->step_ms / slowest, row, error);
    devices_close(&devices);
    return done;
}

static bool foreign_rows(const ForecastRequest *request, const Machine *machine, ScalingRow *rows, double *alone,
                         Error *error) {
    for (int i = 0; i < request->worker_counts; i++) {
        alone[i] = 1e3 * request->options.recipe.batch / request->foreign->step_ms;
        if (!foreign_row(request, machine, request->workers[i], &rows[i], error)) return false;
    }
    return true;
}

static bool model_rows(const Training *work, const ForecastRequest *request, const Machine *machine, ScalingRow *rows,
                       double *alone, Error *error) {
    bool calibrated = request->speed && *request->speed > 0;
    double speed = calibrated ? *request->speed : 1, described_seconds = 0;
    if (request->one_gpu[0] == 0 && !time_alone(work, machine, speed, &described_seconds, error)) return false;
    for (int i = 0; i < request->worker_counts; i++) {
        alone[i] = request->one_gpu[i] > 0 ? request->one_gpu[i] : 1 / described_seconds;
        bool new_speed = request->one_gpu[i] > 0 && (i == 0 ? !calibrated : alone[i] != alone[i - 1]);
        if (new_speed && !calibrate(work, machine, alone[i], &speed, error)) return false;
        if (request->speed) *request->speed = speed;
        DeviceRequest devices = {.devices = request->devices, .workers = request->workers[i]};
        if (!forecast_row(work, machine, speed, devices, &rows[i], error)) return false;
    }
    return true;
}

bool forecast_run(const Model *model, const Dataset *dataset, const ForecastRequest *request, Scaling *forecast,
                  double *alone, Error *error) {
    Training work = {model, dataset, request->options};
    Machine *machine = prepare(request->machine, work.options.precision);
    *forecast = (Scaling){NEW(ScalingRow, request->worker_counts), request->worker_counts, 1};
    bool done = (request->host_rate == 0 || fit_links(machine, request, error)) &&
                (request->foreign ? foreign_rows(request, machine, forecast->rows, alone, error)
                                  : model_rows(&work, request, machine, forecast->rows, alone, error));
    if (done) scaling_compare(forecast);
    free(machine);
    return done;
}

Machine *forecast_machine_of(const DeviceSet *devices) {
    Machine *cards = provider->describe(), *machine = machine_copy(cards);
    machine->gpu_count = 0;
    for (int i = 0; i < cards->gpu_count; i++) machine->parts[cards->gpus[i].part].kind = PART_SWITCH;
    for (int a = 0; a < devices->count; a++) {
        int card = devices->items[a].card;
        if (machine_add_gpu(machine, cards->gpus[card].part, WITHIN_CARD) == NO_PART)
            fatal("this machine has too many parts to be described");
        for (int b = 0; b < devices->count; b++) {
            int other = devices->items[b].card;
            machine->nvlinks[a][b] = cards->nvlinks[card][other];
            machine->peer_access[a][b] = card == other ? a != b : cards->peer_access[card][other];
        }
    }
    free(cards);
    return machine;
}
