#include "measure/scaling.h"

#include "base/heap.h"
#include "runtime/telemetry.h"

#include <math.h>

static const double SAMPLE_SECONDS = 0.25;

/* A gain below this share is not worth another worker, however steady it is. */
static const double LEAST_GAIN = 0.03;

typedef struct {
    const DeviceSet *devices;
    const Model *model;
    const Dataset *dataset;
    const ScalingRequest *request;
} Experiment;

Spread spread_of(const double *values, int count) {
    double sum = 0, squares = 0;
    for (int i = 0; i < count; i++) sum += values[i];
    double mean = sum / count;
    for (int i = 0; i < count; i++) squares += (values[i] - mean) * (values[i] - mean);
    return (Spread){mean, count > 1 ? sqrt(squares / (count - 1)) : 0};
}

static void note_telemetry(Sampler *sampler, ScalingRow *row) {
    int cards;
    CardLog *logs = sampler_stop(sampler, &cards);
    for (int i = 0; i < cards; i++) {
        Telemetry summary = card_log_summary(&logs[i]);
        row->celsius = fmax(row->celsius, summary.celsius);
        row->clock_mhz = fmin(row->clock_mhz, summary.clock_mhz);
        row->throttle |= summary.throttle;
    }
    free(logs);
}

static void add_split(StepSplit *sum, StepSplit split, double weight) {
    sum->compute_ms += weight * split.compute_ms;
    sum->communication_ms += weight * split.communication_ms;
    sum->waiting_ms += weight * split.waiting_ms;
    sum->input_ms += weight * split.input_ms;
    sum->launch_ms += weight * split.launch_ms;
}

static bool run_once(const Experiment *experiment, ScalingRow *row, double *rate, double *seconds, Error *error) {
    DeviceSet first_devices = *experiment->devices;
    first_devices.count = row->workers;
    if (devices_own(experiment->devices).first >= row->workers) return true; /* this process sits it out */
    TrainOptions options = experiment->request->options;
    options.recipe.batch = row->batch;
    options.exchange.sync = row->sync;
    options.no_evaluation = true;
    Trainer *trainer = trainer_create(&first_devices, experiment->model, experiment->dataset, &options, error);
    if (!trainer) return false;

    TrainResult result;
    Sampler *sampler = sampler_start(&first_devices, SAMPLE_SECONDS);
    bool trained = trainer_run(trainer, &result, error);
    note_telemetry(sampler, row);
    if (trained && !experiment->request->no_split)
        add_split(&row->split, trainer_split(trainer), 1.0 / experiment->request->repeats);
    trainer_free(trainer);
    if (!trained) return false;

    double images = (double)options.recipe.epochs * experiment->dataset->train.count;
    *rate = options.recipe.steps ? result.images_per_second : images / result.seconds;
    *seconds = result.seconds;
    return true;
}

static Scaling lay_out_rows(const ScalingRequest *request) {
    int count = request->sync_count * request->worker_counts;
    Scaling scaling = {NEW(ScalingRow, count), count, request->repeats};
    for (int i = 0; i < count; i++) {
        int workers = request->workers[i % request->worker_counts];
        int64_t batch =
            request->global_batch ? divide_up(request->global_batch, workers) : request->options.recipe.batch;
        scaling.rows[i] = (ScalingRow){.sync = request->syncs[i / request->worker_counts],
                                       .workers = workers,
                                       .batch = (int32_t)batch,
                                       .celsius = NAN,
                                       .clock_mhz = NAN};
    }
    return scaling;
}

/* `rates` and `seconds` are [row][repeat]. */
static bool run_rounds(const Experiment *experiment, Scaling *scaling, double *rates, double *seconds, Error *error) {
    const ScalingRequest *request = experiment->request;
    int runs = scaling->row_count * request->repeats;
    for (int run = 0; run < runs; run++) {
        int index = run % scaling->row_count, slot = index * request->repeats + run / scaling->row_count;
        ScalingRow *row = &scaling->rows[index];
        if (request->on_run) request->on_run(row, run, runs, request->listener);
        if (run_once(experiment, row, &rates[slot], &seconds[slot], error)) continue;
        error_set(error, error->status, "on %d of the workers: %s", row->workers, error->message);
        return false;
    }
    return true;
}

bool scaling_measure(const DeviceSet *devices, const Model *model, const Dataset *dataset,
                     const ScalingRequest *request, Scaling *scaling, Error *error) {
    *scaling = lay_out_rows(request);
    int repeats = request->repeats, runs = scaling->row_count * repeats;
    double *rates = NEW(double, runs), *seconds = NEW(double, runs);
    bool measured = run_rounds(&(Experiment){devices, model, dataset, request}, scaling, rates, seconds, error);
    for (int i = 0; i < scaling->row_count; i++) {
        scaling->rows[i].images_per_second = spread_of(rates + i * repeats, repeats);
        scaling->rows[i].seconds = spread_of(seconds + i * repeats, repeats);
    }
    scaling_compare(scaling);
    free(rates);
    free(seconds);
    return measured;
}

static double speed(const ScalingRow *row) { return row->images_per_second.mean; }

void scaling_compare(Scaling *scaling) {
    ScalingRow *rows = scaling->rows, *end = rows + scaling->row_count;
    const ScalingRow *base = rows;
    for (const ScalingRow *row = rows; row < end; row++)
        if (row->workers == base->workers && speed(row) > speed(base)) base = row;
    for (ScalingRow *row = rows; row < end; row++) {
        row->speedup = speed(row) / speed(base);
        row->efficiency = row->speedup * base->workers / row->workers;
        row->share_of_independent = NAN;
        for (const ScalingRow *other = rows; other < end; other++)
            if (other->sync == SYNC_NONE && other->workers == row->workers)
                row->share_of_independent = speed(row) / speed(other);
    }
}

/* By more than LEAST_GAIN, and by more than two standard errors of the difference. */
static bool clearly_slower(const ScalingRow *row, const ScalingRow *fastest, int repeats) {
    double noise = 2 * hypot(row->images_per_second.deviation, fastest->images_per_second.deviation) / sqrt(repeats);
    return speed(fastest) - speed(row) > fmax(noise, LEAST_GAIN * speed(row));
}

const ScalingRow *scaling_choose(const Scaling *scaling) {
    const ScalingRow *rows = scaling->rows, *end = rows + scaling->row_count, *fastest = NULL;
    bool shared = false;
    for (const ScalingRow *row = rows; row < end; row++) shared |= row->sync != SYNC_NONE;
    for (const ScalingRow *row = rows; row < end; row++)
        if ((row->sync != SYNC_NONE) == shared && (!fastest || speed(row) > speed(fastest))) fastest = row;

    const ScalingRow *chosen = fastest;
    for (const ScalingRow *row = rows; fastest && row < end; row++) {
        if ((row->sync != SYNC_NONE) != shared || clearly_slower(row, fastest, scaling->repeats)) continue;
        if (row->workers < chosen->workers || (row->workers == chosen->workers && speed(row) > speed(chosen)))
            chosen = row;
    }
    return chosen;
}
