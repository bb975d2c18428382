#include "nn/plan/storage.h"

#include "base/heap.h"
#include "nn/layers/layer.h"

/* Nothing can hide the journey of the bucket that is completed last, so it is small. Those before it grow, since each
 * costs a graph launch and a round of latencies. In values: */
enum { LAST_BUCKET = 1 << 17, BUCKET_GROWTH = 8, LARGEST_BUCKET = 1 << 22 };

/* In values. Copy engines like every matrix to start on 128 bytes, in bf16 too. */
enum { SLOT_ALIGNMENT = 64 };

static bool only_flatteners_read_input(const Model *model) {
    for (int i = 1; i < model->layer_count; i++) {
        const Layer *layer = &model->layers[i];
        if ((layer->from == 0 && !layer->type->flattens) || layer->with == 0) return false;
    }
    return true;
}

static ParameterSlot slot_of(const Model *model, const Parameter *parameter, bool dense_input) {
    bool matrix = parameter->role == PARAMETER_MATRIX;
    bool dense = matrix && dense_input && model->layers[parameter->layer].from == 0;
    ParameterSlot slot = {.rows = matrix ? (int32_t)round_up(parameter->rows, VECTOR) : 1, .bucket = -1};
    slot.channel_pitch = dense ? parameter->channels : (int32_t)round_up(parameter->channels, VECTOR);
    slot.row_pitch = (int32_t)round_up((int64_t)parameter->pixels * slot.channel_pitch, VECTOR);
    return slot;
}

static int add_bucket(Storage *storage, Bucket bucket) {
    *APPEND(storage->buckets, storage->bucket_count) = bucket;
    return storage->bucket_count - 1;
}

/* Fills buckets from the first layer on, so they come out in the reverse of their final order. */
static void group_matrices(Storage *storage, const Model *model, const ExchangeOptions *exchange, int workers,
                           int32_t batch) {
    int open = -1;
    int64_t held = 0, room = storage->overlapped ? LAST_BUCKET : INT64_MAX;
    for (int i = 0; i < model->parameter_count; i++) {
        if (model->parameters[i].role != PARAMETER_MATRIX) continue;
        ParameterSlot *slot = &storage->slots[i];
        if (model->layers[model->parameters[i].layer].type->flattens &&
            exchange_takes_factors(exchange, workers, batch, slot->row_pitch, slot->rows)) {
            slot->bucket = add_bucket(storage, (Bucket){.inputs = slot->row_pitch, .outputs = slot->rows});
            continue;
        }
        if (open >= 0 && slot_values(slot) > room - held) {
            room = smaller(room * BUCKET_GROWTH, LARGEST_BUCKET);
            held = 0;
            open = -1;
        }
        if (open < 0) open = add_bucket(storage, (Bucket){0});
        slot->bucket = open;
        held += slot_values(slot);
    }
}

static void reverse_buckets(Storage *storage, const Model *model) {
    int last = storage->bucket_count - 1;
    for (int i = 0; i < last - i; i++) {
        Bucket bucket = storage->buckets[i];
        storage->buckets[i] = storage->buckets[last - i];
        storage->buckets[last - i] = bucket;
    }
    for (int i = 0; i < model->parameter_count; i++)
        if (storage->slots[i].bucket >= 0) storage->slots[i].bucket = last - storage->slots[i].bucket;
}

static void group_vectors(Storage *storage, const Model *model) {
    int bucket = -1;
    for (int i = 0; i < model->parameter_count; i++) {
        if (model->parameters[i].role != PARAMETER_VECTOR) continue;
        if (bucket < 0) bucket = add_bucket(storage, (Bucket){.read_as_fp32 = true});
        storage->slots[i].bucket = bucket;
    }
}

/* Lays the slots of one bucket from `first` on, and returns where they end. */
static int64_t place_slots(Storage *storage, const Model *model, int bucket, int64_t first) {
    for (int i = model->parameter_count - 1; i >= 0; i--) {
        ParameterSlot *slot = &storage->slots[i];
        if (slot->bucket != bucket) continue;
        slot->first = first;
        first += round_up(slot_values(slot), SLOT_ALIGNMENT);
    }
    return first;
}

static void place_buckets(Storage *storage, const Model *model, bool factored) {
    for (int i = 0; i < storage->bucket_count; i++) {
        Bucket *bucket = &storage->buckets[i];
        if ((bucket->inputs != 0) != factored) continue;
        bucket->first = storage->values;
        storage->values = place_slots(storage, model, i, bucket->first);
        bucket->count = storage->values - bucket->first;
    }
}

Storage storage_plan(const Model *model, const ExchangeOptions *exchange, int workers, int32_t batch) {
    Storage storage = {.slots = NEW(ParameterSlot, (size_t)model->parameter_count),
                       .dense_input = only_flatteners_read_input(model),
                       .local = exchange_is_local(exchange, workers)};
    storage.overlapped = !storage.local && !exchange->no_overlap;
    for (int i = 0; i < model->parameter_count; i++)
        storage.slots[i] = slot_of(model, &model->parameters[i], storage.dense_input);

    group_matrices(&storage, model, exchange, workers, batch);
    reverse_buckets(&storage, model);
    group_vectors(&storage, model);

    place_buckets(&storage, model, false);
    storage.gradient_values = storage.values;
    place_buckets(&storage, model, true);
    storage.statistic_values = place_slots(&storage, model, -1, 0);
    return storage;
}

void storage_free(Storage *storage) {
    free(storage->slots);
    free(storage->buckets);
    *storage = (Storage){0};
}
