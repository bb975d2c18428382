#include "nn/replicas.h"

#include "base/heap.h"
#include "comm/ranks/roster.h"
#include "runtime/stream.h"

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

typedef struct {
    const Replicas *replicas;
    int workers;
    float *probabilities;
    StepMetrics metrics[MAX_DEVICES];
} TestRun;

static void fetch_probabilities(const Net *net, const StepState *state, float *probabilities) {
    Binding binding = net_binding(net, &net->test);
    size_t outputs = (size_t)net->spec.model->outputs, first = (size_t)(state->first_sample + state->first_position);
    stream_download(net->stream, probabilities + first * outputs, bound(&binding, binding.graph->probabilities),
                    (size_t)state->samples * outputs * sizeof(float));
}

static void evaluate_shards(const Device *device, void *shared) {
    TestRun *run = shared;
    if (device->index >= run->workers) return;
    const Replicas *replicas = run->replicas;
    Net *net = replicas->nets[device->index];
    Shard last = replicas->shards[run->workers - 1];
    int32_t samples = net->spec.test->count, global_batch = last.first + last.rows;

    for (int64_t first = 0; first < samples; first += global_batch) {
        StepState state = shard_state(replicas->shards[device->index], global_batch, first, samples);
        if (!state.samples) break;
        net_begin(net, &net->test, &state);
        net_compute(net, &net->test);
        if (run->probabilities) fetch_probabilities(net, &state, run->probabilities);
    }
    stream_download(net->stream, &run->metrics[device->index], net->metrics, sizeof(StepMetrics));
    CU(cuMemsetD8Async(address_of(net->metrics), 0, sizeof(StepMetrics), net->stream));
}

Evaluation replicas_evaluate(const Replicas *replicas, int workers, float *probabilities) {
    TestRun run = {.replicas = replicas, .workers = workers, .probabilities = probabilities};
    devices_run(replicas->devices, evaluate_shards, &run);
    roster_gather(replicas->devices, run.metrics, sizeof *run.metrics);
    Tally total = {0};
    for (int rank = 0; rank < workers; rank++) tally_add(&total, run.metrics[rank].tally);
    return (Evaluation){total.loss / (double)total.samples, (double)total.correct / (double)total.samples,
                        total.samples};
}
