#include "nn/fleet.h"

#include "base/heap.h"
#include "comm/ranks/roster.h"
#include "runtime/stream.h"

Fleet fleet_plan(const DeviceSet *devices, int32_t batch, const int32_t *shares) {
    Fleet fleet = {.devices = devices, .own = devices_own(devices)};
    for (int rank = 0; rank < devices->count; rank++) {
        fleet.shards[rank] = (Shard){fleet.global_batch, shares ? shares[rank] : batch};
        fleet.global_batch += fleet.shards[rank].rows;
        fleet.most_rows = (int32_t)larger(fleet.most_rows, fleet.shards[rank].rows);
    }
    return fleet;
}

static NetSpec with_rows(NetSpec spec, int32_t rows, int32_t most_rows) {
    spec.graph.rows = rows;
    spec.graph.factor_rows = most_rows;
    return spec;
}

static size_t bytes_for(const Device *device, const NetSpec *spec, int32_t rows) {
    NetSpec sized = with_rows(*spec, rows, rows);
    return net_bytes(device->target, &sized);
}

static size_t room_on(const DeviceSet *devices, const Device *device) {
    size_t sharers = 0;
    for (int i = 0; i < devices->count; i++)
        sharers += devices->items[i].card == device->card && devices->items[i].host == device->host;
    device_enter(device);
    return arena_room_bytes() / (sharers ? sharers : 1);
}

/* Leaves a twentieth for the kernels' code, and for the exchange as much again as the gradients take. */
static int32_t largest_batch(const Device *device, const NetSpec *spec, size_t room_bytes, int32_t too_many) {
    size_t spare_bytes = room_bytes / 20;
    if (spec->train && !spec->storage->local) spare_bytes += (size_t)spec->storage->gradient_values * sizeof(float);
    int32_t fits = 0;
    while (fits + 1 < too_many) {
        int32_t middle = fits + (too_many - fits) / 2;
        if (bytes_for(device, spec, middle) + spare_bytes <= room_bytes) fits = middle;
        else too_many = middle;
    }
    return fits;
}

static bool check_device(const Fleet *fleet, const Device *device, const NetSpec *spec, Error *error) {
    int32_t rows = fleet->shards[device->index].rows, countable = (int32_t)smaller(rows, plan_most_rows(spec->model));
    size_t room_bytes = room_on(fleet->devices, device), bytes = bytes_for(device, spec, countable);
    if (bytes <= room_bytes) return plan_check_rows(spec->model, rows, error);

    error_set(error, STATUS_FAILED,
              "too little memory: %s with a batch of %d needs %s%.0f MiB on worker %d (%s), which has %.0f",
              spec->model->source, rows, countable < rows ? "more than " : "", (double)bytes / (1 << 20), device->index,
              device->name, (double)room_bytes / (1 << 20));
    int32_t fits = largest_batch(device, spec, room_bytes, countable);
    if (!fits) return fail_run(error, "%s; not even a batch of 1 fits", error->message);
    return fail_run(error, "%s; the largest batch that fits is --batch-size %d", error->message, fits);
}

bool fleet_check_memory(const Fleet *fleet, const NetSpec *spec, Error *error) {
    for (int rank = fleet->own.first; rank < fleet->own.end; rank++)
        if (!check_device(fleet, &fleet->devices->items[rank], spec, error)) return false;
    return true;
}

typedef struct {
    Fleet *fleet;
    const NetSpec *spec;
    const Snapshot *start;
    Error *errors;
} Building;

static void build_net(const Device *device, void *shared) {
    Building *building = shared;
    Fleet *fleet = building->fleet;
    NetSpec spec = with_rows(*building->spec, fleet->shards[device->index].rows, fleet->most_rows);
    Net *net = fleet->nets[device->index] = net_create(device, &spec, &building->errors[device->index]);
    if (net) net_upload(net, building->start);
}

bool fleet_build(Fleet *fleet, const NetSpec *spec, Snapshot *start, Error *error) {
    if (start->arrays[ARRAY_WEIGHTS] && spec->graph.precision == PRECISION_BF16) snapshot_round(start);
    Building building = {fleet, spec, start, NEW(Error, (size_t)fleet->devices->count)};
    devices_run(fleet->devices, build_net, &building);

    int built = fleet->own.first;
    while (built < fleet->own.end && fleet->nets[built]) built++;
    if (built < fleet->own.end) *error = building.errors[built];
    free(building.errors);
    return built == fleet->own.end;
}

void fleet_free(Fleet *fleet) {
    for (int rank = 0; rank < MAX_DEVICES; rank++) {
        if (!fleet->nets[rank]) continue;
        device_enter(&fleet->devices->items[rank]);
        net_free(fleet->nets[rank]);
        fleet->nets[rank] = NULL;
    }
}

typedef struct {
    const Fleet *fleet;
    int workers;
    float *probabilities;
    Gauges gauges[MAX_DEVICES];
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
    const Fleet *fleet = run->fleet;
    Net *net = fleet->nets[device->index];
    Shard last = fleet->shards[run->workers - 1];
    int32_t samples = net->spec.test->count, global_batch = last.first + last.rows;

    for (int64_t first = 0; first < samples; first += global_batch) {
        StepState state = shard_state(fleet->shards[device->index], global_batch, first, samples);
        if (!state.samples) break;
        net_begin(net, &net->test, &state);
        net_run_stretch(net, &net->test, 0);
        if (run->probabilities) fetch_probabilities(net, &state, run->probabilities);
    }
    stream_download(net->stream, &run->gauges[device->index], net->gauges, sizeof(Gauges));
    CU(cuMemsetD8Async(address_of(net->gauges), 0, sizeof(Gauges), net->stream));
}

Evaluation fleet_evaluate(const Fleet *fleet, int workers, float *probabilities) {
    TestRun run = {.fleet = fleet, .workers = workers, .probabilities = probabilities};
    devices_run(fleet->devices, evaluate_shards, &run);
    roster_gather(fleet->devices, run.gauges, sizeof *run.gauges);
    Tally total = {0};
    for (int rank = 0; rank < workers; rank++) tally_add(&total, run.gauges[rank].tally);
    return (Evaluation){total.loss / (double)total.samples, (double)total.correct / (double)total.samples,
                        total.samples};
}
