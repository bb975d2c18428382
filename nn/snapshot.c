#include "nn/snapshot.h"

#include "base/heap.h"
#include "base/parallel.h"
#include "cu/bf16.h"
#include "cu/random.h"

#include <math.h>

enum { PIECE_VALUES = 1 << 18 }; /* about what is worth a thread */

Snapshot snapshot_create(const ParameterTable *parameters, bool with_state) {
    Snapshot snapshot = {.model = parameters->model, .parameters = parameters};
    for (StateArray array = 0; array < ARRAY_COUNT; array++)
        if (array == ARRAY_WEIGHTS || (with_state && array_values(parameters, array)))
            snapshot.arrays[array] = NEW(float, (size_t)array_values(parameters, array));
    return snapshot;
}

void snapshot_free(Snapshot *snapshot) {
    for (StateArray array = 0; array < ARRAY_COUNT; array++) free(snapshot->arrays[array]);
    free(snapshot->rounded);
    *snapshot = (Snapshot){0};
}

/* Box and Muller's method makes a normal number from a random radius and a random angle. Taking both from tables is
 * several times faster than computing them, which shows in a model of a hundred million weights. */
enum { POLAR_STEPS = 1 << 14 };

typedef struct {
    float radii[POLAR_STEPS], cosines[POLAR_STEPS];
} PolarTables;

static PolarTables *polar_tables(void) {
    PolarTables *tables = NEW(PolarTables, 1);
    for (int i = 0; i < POLAR_STEPS; i++) {
        double share = (i + 0.5) / POLAR_STEPS;
        tables->radii[i] = (float)sqrt(-2 * log(share));
        tables->cosines[i] = (float)cos(M_PI * share);
    }
    return tables;
}

static float draw(const PolarTables *tables, Distribution start, uint64_t bits) {
    float x = start.normal ? tables->radii[bits % POLAR_STEPS] * tables->cosines[bits / POLAR_STEPS % POLAR_STEPS]
                           : 2 * random_uniform(bits) - 1;
    return start.centre + start.spread * x;
}

/* Moves one parameter between the two layouts, or draws its first values. The cores share it by rows. */
typedef struct {
    const Parameter *parameter;
    const ParameterSlot *slot;
    float *stored;
    const float *from; /* in PyTorch's layout, like `to` */
    float *to;
    const PolarTables *tables;
    uint64_t key;
    int32_t piece_rows;
} Transfer;

static float first_value(const Transfer *transfer, int64_t row, int64_t channel, int64_t pixel, int64_t index) {
    const Parameter *parameter = transfer->parameter;
    if (!parameter->start.identity || row >= parameter->channels)
        return draw(transfer->tables, parameter->start, random_draw(transfer->key, (uint64_t)index));
    int64_t centre = parameter->sizes[2] / 2 * parameter->sizes[3] + parameter->sizes[3] / 2;
    return channel == row && pixel == centre ? 1 : 0;
}

static void transfer_row(const Transfer *transfer, int64_t row) {
    const Parameter *parameter = transfer->parameter;
    for (int64_t pixel = 0; pixel < parameter->pixels; pixel++) {
        float *stored = transfer->stored + row * transfer->slot->row_pitch + pixel * transfer->slot->channel_pitch;
        for (int64_t channel = 0; channel < parameter->channels; channel++) {
            int64_t index = (row * parameter->channels + channel) * parameter->pixels + pixel;
            if (transfer->to) transfer->to[index] = stored[channel];
            else if (transfer->from) stored[channel] = transfer->from[index];
            else stored[channel] = first_value(transfer, row, channel, pixel, index);
        }
    }
}

static void transfer_piece(int piece, void *shared) {
    const Transfer *transfer = shared;
    int64_t first = (int64_t)piece * transfer->piece_rows,
            end = smaller(first + transfer->piece_rows, transfer->parameter->rows);
    for (int64_t row = first; row < end; row++) transfer_row(transfer, row);
}

static void transfer_parameter(const Snapshot *snapshot, StateArray array, int parameter, Transfer transfer) {
    transfer.parameter = &snapshot->model->parameters[parameter];
    transfer.slot = &snapshot->parameters->slots[parameter];
    transfer.stored = snapshot->arrays[array] + transfer.slot->first;
    transfer.piece_rows = (int32_t)divide_up(PIECE_VALUES, transfer.slot->row_pitch);
    parallel_for((int)divide_up(transfer.parameter->rows, transfer.piece_rows), transfer_piece, &transfer);
}

void snapshot_draw(Snapshot *snapshot, uint64_t seed, int first) {
    PolarTables *tables = polar_tables();
    for (int i = first; i < snapshot->model->parameter_count; i++)
        transfer_parameter(snapshot, ARRAY_WEIGHTS, i,
                           (Transfer){.tables = tables, .key = random_key(seed, RANDOM_WEIGHTS, (uint64_t)i)});
    free(tables);
}

void snapshot_set(Snapshot *snapshot, StateArray array, int parameter, const float *values) {
    transfer_parameter(snapshot, array, parameter, (Transfer){.from = values});
}

void snapshot_get(const Snapshot *snapshot, StateArray array, int parameter, float *values) {
    transfer_parameter(snapshot, array, parameter, (Transfer){.to = values});
}

void snapshot_start_average(Snapshot *snapshot) {
    size_t count = (size_t)array_values(snapshot->parameters, ARRAY_AVERAGE);
    if (count)
        snapshot->arrays[ARRAY_AVERAGE] =
            memcpy(NEW(float, count), snapshot->arrays[ARRAY_WEIGHTS], count * sizeof(float));
}

bool snapshot_is_finite(const Snapshot *snapshot) {
    bool finite = true;
    for (StateArray array = 0; array < ARRAY_COUNT; array++) {
        int64_t count = snapshot->arrays[array] ? array_values(snapshot->parameters, array) : 0;
        for (int64_t i = 0; i < count; i++) finite &= isfinite(snapshot->arrays[array][i]) != 0;
    }
    return finite;
}

static void round_piece(int piece, void *shared) {
    Snapshot *snapshot = shared;
    int64_t first = (int64_t)piece * PIECE_VALUES, end = smaller(first + PIECE_VALUES, snapshot->parameters->values);
    for (int64_t i = first; i < end; i++) snapshot->rounded[i] = bf16_from_float(snapshot->arrays[ARRAY_WEIGHTS][i]);
}

void snapshot_round(Snapshot *snapshot) {
    snapshot->rounded = heap_resize(snapshot->rounded, (size_t)snapshot->parameters->values, sizeof *snapshot->rounded);
    parallel_for((int)divide_up(snapshot->parameters->values, PIECE_VALUES), round_piece, snapshot);
}
