#include "nn/replicas.h"

#include "base/heap.h"
#include "comm/ranks/roster.h"
#include "runtime/stream.h"

#include <string.h>

Replicas replicas_plan(const DeviceSet *devices, int32_t batch, const int32_t *shares) {
    Replicas replicas = {.devices = devices, .own = devices_own(devices)};
    for (int rank = 0; rank < devices->count; rank++) {
        replicas.shards[rank] = (Shard){replicas.global_batch, shares ? shares[rank] : batch};
        replicas.global_batch += replicas.shards[rank].rows;
        replicas.most_rows = (int32_t)larger(replicas.most_rows, replicas.shards[rank].rows);
    }
    return replicas;
}

static NetSpec spec_for(NetSpec spec, const Device *device, int32_t rows) {
    spec.graph.rank = device->index;
    spec.graph.rows = rows;
    return spec;
}

static size_t bytes_for(const Device *device, const NetSpec *spec, int32_t rows) {
    NetSpec sized = spec_for(*spec, device, rows);
    return net_bytes(device->target, &sized);
}

static size_t room_on(const DeviceSet *devices, const Device *device) {
    size_t sharers = 0;
    for (int i = 0; i < devices->count; i++) sharers += devices_share_card(&devices->items[i], device);
    device_enter(device);
    return arena_room_bytes() / (sharers ? sharers : 1);
}

/* Leaves a twentieth for the kernels' code, and for the exchange as much again as the gradients take. */
static int32_t largest_batch(const Device *device, const NetSpec *spec, size_t room_bytes, int32_t too_many) {
    size_t spare_bytes = room_bytes / 20;
    if (spec->train && !spec->parameters->local)
        spare_bytes += (size_t)spec->parameters->gradient_values * sizeof(float);
    int32_t fits = 0;
    while (fits + 1 < too_many) {
        int32_t middle = fits + (too_many - fits) / 2;
        if (bytes_for(device, spec, middle) + spare_bytes <= room_bytes) fits = middle;
        else too_many = middle;
    }
    return fits;
}

static bool check_device(const Replicas *replicas, const Device *device, const NetSpec *spec, Error *error) {
    int32_t rows = replicas->shards[device->index].rows,
            countable = (int32_t)smaller(rows, plan_most_rows(spec->model));
    size_t room_bytes = room_on(replicas->devices, device), bytes = bytes_for(device, spec, countable);
    if (bytes <= room_bytes) return plan_check_rows(spec->model, rows, error);

    error_set(error, STATUS_FAILED,
              "too little memory: %s with a batch of %d needs %s%.0f MiB on worker %d (%s), which has %.0f",
              spec->model->source, rows, countable < rows ? "more than " : "", (double)bytes / (1 << 20), device->index,
              device->name, (double)room_bytes / (1 << 20));
    int32_t fits = largest_batch(device, spec, room_bytes, countable);
    if (!fits) return fail_run(error, "%s; not even a batch of 1 fits", error->message);
    return fail_run(error, "%s; the largest batch that fits is --batch-size %d", error->message, fits);
}

bool replicas_check_memory(const Replicas *replicas, const NetSpec *spec, Error *error) {
    for (int rank = replicas->own.first; rank < replicas->own.end; rank++)
        if (!check_device(replicas, &replicas->devices->items[rank], spec, error)) return false;
    return true;
}

typedef struct {
    Replicas *replicas;
    const NetSpec *spec;
    const Snapshot *start;
    Error *errors;
} Building;

static void build_net(const Device *device, void *shared) {
    Building *building = shared;
    Replicas *replicas = building->replicas;
    NetSpec spec = spec_for(*building->spec, device, replicas->shards[device->index].rows);
    Net *net = replicas->nets[device->index] = net_create(device, &spec, &building->errors[device->index]);
    if (net) net_upload(net, building->start);
}

bool replicas_build(Replicas *replicas, const NetSpec *spec, Snapshot *start, Error *error) {
    if (start->arrays[ARRAY_WEIGHTS] && spec->graph.precision == PRECISION_BF16) snapshot_round(start);
    Building building = {replicas, spec, start, NEW(Error, (size_t)replicas->devices->count)};
    devices_run(replicas->devices, build_net, &building);

    int built = replicas->own.first;
    while (built < replicas->own.end && replicas->nets[built]) built++;
    if (built < replicas->own.end) *error = building.errors[built];
    free(building.errors);
    return built == replicas->own.end;
}

void replicas_free(Replicas *replicas) {
    for (int rank = 0; rank < MAX_DEVICES; rank++) {
        if (!replicas->nets[rank]) continue;
        device_enter(&replicas->devices->items[rank]);
        net_free(replicas->nets[rank]);
        replicas->nets[rank] = NULL;
    }
}

/* A pass over a whole split, which may leave a row of bytes for each image: its features, or else its predictions. */
typedef struct {
    const Replicas *replicas;
    const Split *split;
    int workers;
    size_t row_bytes;

    int32_t global_batch;
    size_t worker_bytes;
    uint8_t *rows; /* [workers][steps][most_rows][row_bytes] */
    StepMetrics metrics[MAX_DEVICES];
} SplitRun;

static uint8_t *rows_of(const SplitRun *run, int rank, int64_t first_sample) {
    size_t row = (size_t)(first_sample / run->global_batch * run->replicas->most_rows);
    return run->rows + (size_t)rank * run->worker_bytes + row * run->row_bytes;
}

static void fetch_rows(const Net *net, const Pass *pass, size_t count, size_t row_bytes, void *rows) {
    Binding binding = net_binding(net, pass);
    if (binding.graph->features) {
        stream_download(net->stream, rows, bound(&binding, binding.graph->features), count * row_bytes);
        return;
    }
    size_t outputs = (size_t)net->spec.model->outputs, top = row_bytes / sizeof(Prediction);
    float *probabilities = NEW(float, count *outputs);
    stream_download(net->stream, probabilities, bound(&binding, binding.graph->probabilities),
                    count * outputs * sizeof(float));
    for (size_t row = 0; row < count; row++)
        predictions_choose(probabilities + row * outputs, (int)outputs, (int)top, (Prediction *)rows + row * top);
    free(probabilities);
}

static void run_shards(const Device *device, void *shared) {
    SplitRun *run = shared;
    int rank = device->index;
    if (rank >= run->workers) return;
    Net *net = run->replicas->nets[rank];
    const Pass *pass = run->split == net->spec.validation ? &net->validation : &net->test;

    for (int64_t first = 0; first < run->split->count; first += run->global_batch) {
        StepState state = shard_state(run->replicas->shards[rank], run->global_batch, first, run->split->count);
        if (!state.samples) break;
        net_begin(net, pass, &state);
        net_compute(net, pass);
        if (run->row_bytes) fetch_rows(net, pass, (size_t)state.samples, run->row_bytes, rows_of(run, rank, first));
    }
    stream_download(net->stream, &run->metrics[rank], net->metrics, sizeof(StepMetrics));
    CU(cuMemsetD8Async(address_of(net->metrics), 0, sizeof(StepMetrics), net->stream));
}

/* From each worker's own order into the split's. */
static void *gather_rows(const SplitRun *run) {
    int32_t samples = run->split->count;
    roster_gather(run->replicas->devices, run->rows, run->worker_bytes);
    uint8_t *ordered = heap_alloc((size_t)samples, run->row_bytes);
    for (int64_t first = 0; first < samples; first += run->global_batch)
        for (int rank = 0; rank < run->workers; rank++) {
            StepState state = shard_state(run->replicas->shards[rank], run->global_batch, first, samples);
            if (!state.samples) break;
            memcpy(ordered + (size_t)(first + state.first_position) * run->row_bytes, rows_of(run, rank, first),
                   (size_t)state.samples * run->row_bytes);
        }
    return ordered;
}

/* Takes a run with its first four fields set. Returns the rows, for free(), or NULL if they have no bytes. */
static void *run_split(SplitRun *run) {
    const Replicas *replicas = run->replicas;
    Shard last = replicas->shards[run->workers - 1];
    run->global_batch = last.first + last.rows;
    run->worker_bytes =
        (size_t)(divide_up(run->split->count, run->global_batch) * replicas->most_rows) * run->row_bytes;
    run->rows = heap_alloc((size_t)replicas->devices->count, run->worker_bytes);
    devices_run(replicas->devices, run_shards, run);
    roster_gather(replicas->devices, run->metrics, sizeof *run->metrics);
    void *ordered = run->row_bytes ? gather_rows(run) : NULL;
    free(run->rows);
    return ordered;
}

uint8_t *replicas_features(const Replicas *replicas, const Split *split, size_t row_bytes) {
    return run_split(&(SplitRun){replicas, split, replicas->devices->count, .row_bytes = row_bytes});
}

Evaluation replicas_evaluate(const Replicas *replicas, const Scoring *scoring) {
    const uint8_t *label_sets = replicas_first_net(replicas)->spec.label_sets;
    const Split *split = scoring->split;
    Evaluation result = evaluation_none();
    result.top = !scoring->classes ? scoring->top : label_sets ? scoring->classes : (int)larger(scoring->top, 1);
    SplitRun run = {replicas, split, scoring->workers, .row_bytes = (size_t)result.top * sizeof(Prediction)};
    result.predictions = run_split(&run);

    Tally total = {0};
    for (int rank = 0; rank < scoring->workers; rank++) tally_add(&total, run.metrics[rank].tally);
    result.samples = total.samples;
    result.loss = total.loss / (double)total.samples;
    result.accuracy = (double)total.correct / (double)total.samples;
    if (scoring->classes)
        evaluation_add_classes(&result, &(Answers){split->labels, split->stored, scoring->classes, label_sets});
    return result;
}
