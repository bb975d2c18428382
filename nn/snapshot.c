#include "nn/snapshot.h"

#include "base/heap.h"
#include "base/parallel.h"
#include "cu/bf16.h"
#include "cu/random.h"

#include <math.h>

enum { PIECE_VALUES = 1 << 18 }; /* about what is worth a thread */

bool optimizer_keeps(const Optimizer *optimizer, StateArray array) {
    if (array == ARRAY_VELOCITY) return optimizer && (optimizer->adamw || optimizer->momentum != 0);
    return array != ARRAY_VARIANCE || (optimizer && optimizer->adamw);
}

int64_t array_values(const Storage *storage, StateArray array) {
    return array == ARRAY_STATISTICS ? storage->statistic_values : storage->values;
}

/* Where the values of a parameter themselves are. */
static StateArray array_of(const Parameter *parameter) {
    return parameter->role == PARAMETER_STATISTIC ? ARRAY_STATISTICS : ARRAY_WEIGHTS;
}

Snapshot snapshot_create(const Model *model, const Storage *storage, const Optimizer *optimizer) {
    Snapshot snapshot = {.model = model, .storage = storage};
    for (StateArray array = 0; array < ARRAY_COUNT; array++)
        if (optimizer_keeps(optimizer, array))
            snapshot.arrays[array] = NEW(float, (size_t)array_values(storage, array));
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

/* A walk over one parameter, shared among the cores by rows. It draws the values unless it copies them. */
typedef struct {
    const Parameter *parameter;
    const ParameterSlot *slot;
    float *stored;
    const float *from; /* in PyTorch's layout, like `to` */
    float *to;
    const PolarTables *tables;
    uint64_t key;
    int32_t piece_rows;
} Walk;

static void walk_row(const Walk *walk, int64_t row) {
    const Parameter *parameter = walk->parameter;
    for (int64_t pixel = 0; pixel < parameter->pixels; pixel++) {
        float *stored = walk->stored + row * walk->slot->row_pitch + pixel * walk->slot->channel_pitch;
        for (int64_t channel = 0; channel < parameter->channels; channel++) {
            int64_t index = (row * parameter->channels + channel) * parameter->pixels + pixel;
            if (walk->to) walk->to[index] = stored[channel];
            else if (walk->from) stored[channel] = walk->from[index];
            else stored[channel] = draw(walk->tables, parameter->start, random_draw(walk->key, (uint64_t)index));
        }
    }
}

static void walk_piece(int piece, void *shared) {
    const Walk *walk = shared;
    int64_t first = (int64_t)piece * walk->piece_rows, end = smaller(first + walk->piece_rows, walk->parameter->rows);
    for (int64_t row = first; row < end; row++) walk_row(walk, row);
}

static void walk_parameter(const Snapshot *snapshot, StateArray array, int parameter, Walk walk) {
    walk.parameter = &snapshot->model->parameters[parameter];
    walk.slot = &snapshot->storage->slots[parameter];
    walk.stored = snapshot->arrays[array] + walk.slot->first;
    walk.piece_rows = (int32_t)divide_up(PIECE_VALUES, walk.slot->row_pitch);
    parallel_for((int)divide_up(walk.parameter->rows, walk.piece_rows), walk_piece, &walk);
}

void snapshot_draw(Snapshot *snapshot, uint64_t seed, int first) {
    PolarTables *tables = polar_tables();
    for (int i = first; i < snapshot->model->parameter_count; i++)
        walk_parameter(snapshot, array_of(&snapshot->model->parameters[i]), i,
                       (Walk){.tables = tables, .key = random_key(seed, RANDOM_WEIGHTS, (uint64_t)i)});
    free(tables);
}

void snapshot_set(Snapshot *snapshot, StateArray array, int parameter, const float *values) {
    walk_parameter(snapshot, array, parameter, (Walk){.from = values});
}

void snapshot_get(const Snapshot *snapshot, StateArray array, int parameter, float *values) {
    walk_parameter(snapshot, array, parameter, (Walk){.to = values});
}

bool snapshot_is_finite(const Snapshot *snapshot) {
    bool finite = true;
    for (StateArray array = 0; array < ARRAY_COUNT; array++) {
        int64_t count = snapshot->arrays[array] ? array_values(snapshot->storage, array) : 0;
        for (int64_t i = 0; i < count; i++) finite &= isfinite(snapshot->arrays[array][i]) != 0;
    }
    return finite;
}

static void round_piece(int piece, void *shared) {
    Snapshot *snapshot = shared;
    int64_t first = (int64_t)piece * PIECE_VALUES, end = smaller(first + PIECE_VALUES, snapshot->storage->values);
    for (int64_t i = first; i < end; i++) snapshot->rounded[i] = bf16_from_float(snapshot->arrays[ARRAY_WEIGHTS][i]);
}

void snapshot_round(Snapshot *snapshot) {
    snapshot->rounded = heap_resize(snapshot->rounded, (size_t)snapshot->storage->values, sizeof *snapshot->rounded);
    parallel_for((int)divide_up(snapshot->storage->values, PIECE_VALUES), round_piece, snapshot);
}
