#include "nn/parameters.h"

#include "base/heap.h"

#include <fnmatch.h>
#include <string.h>

/* Nothing can hide the journey of the bucket that is completed last, so it is small. Those before it grow, since each
 * costs a graph launch and a round of latencies. DDP's are all alike. In values: */
enum { LAST_BUCKET = 1 << 17, BUCKET_GROWTH = 8, LARGEST_BUCKET = 1 << 22, DDP_BUCKET = (25 << 20) / sizeof(float) };

/* With fewer weights than this, a launch of its own costs a linear layer more than storing its gradient. */
enum { LEAST_FACTORED = 1 << 18 };

/* In values. Copy engines like every matrix to start on 128 bytes, in bf16 too. */
enum { SLOT_ALIGNMENT = 64 };

/* The backbone is all but the last layer that has parameters. */
static bool in_backbone(const Model *model, const Parameter *parameter) {
    return parameter->layer != model->parameters[model->parameter_count - 1].layer;
}

/* "layer1" stands for "layer1.*" too, but not for "layer10". */
static bool matches(const Model *model, const Parameter *parameter, const char *pattern) {
    if (!strcmp(pattern, "backbone")) return in_backbone(model, parameter);
    if (!strcmp(pattern, "batchnorm")) return !strcmp(layer_type_name(&model->layers[parameter->layer]), pattern);
    char *inside = heap_format("%s.*", pattern);
    bool found = !fnmatch(pattern, parameter->name, 0) || !fnmatch(inside, parameter->name, 0);
    free(inside);
    return found;
}

/* Sets trained[i] for each parameter. Returns a pattern that matches nothing, for free(), or NULL. */
static char *choose_trained(const Model *model, const char *freeze, bool *trained) {
    for (int i = 0; i < model->parameter_count; i++)
        trained[i] = model->parameters[i].role != PARAMETER_STATISTIC && !model->parameters[i].fixed;
    char *patterns = freeze && *freeze && strcmp(freeze, "none") != 0 ? heap_copy(freeze) : NULL, *idle = NULL;
    for (char *rest = patterns; rest;) {
        const char *pattern = strsep(&rest, ",");
        bool used = false;
        for (int i = 0; i < model->parameter_count; i++)
            if (model->parameters[i].role != PARAMETER_STATISTIC && matches(model, &model->parameters[i], pattern))
                trained[i] = false, used = true;
        if (!used && !idle) idle = heap_copy(pattern);
    }
    free(patterns);
    return idle;
}

bool parameters_check_frozen(const Model *model, const Recipe *recipe, Error *error) {
    bool *trained = NEW(bool, (size_t)model->parameter_count);
    char *idle = choose_trained(model, recipe->freeze, trained);
    bool good =
        memchr(trained, true, (size_t)model->parameter_count) ||
        (recipe->freeze ? fail(error, "--freeze %s leaves nothing of %s to train", recipe->freeze, model->source)
                        : fail(error, "%s has nothing to train: all its parameters are fixed", model->source));
    if (idle)
        good = fail(error, "--freeze: '%s' matches no parameter of %s; they have names such as %s", idle, model->source,
                    model->parameters[0].name);
    free(idle);
    free(trained);
    return good;
}

/* Depthwise filters have one row, and mix no channels. */
static bool is_hidden_matrix(const Model *model, const Parameter *parameter) {
    return parameter->role == PARAMETER_MATRIX && parameter->rows > 1 && !parameter->embedding &&
           in_backbone(model, parameter);
}

static ParameterSlot slot_of(const ParameterTable *table, const Parameter *parameter) {
    const Recipe *recipe = &table->recipe;
    ParameterSlot slot = {.rows = parameter->rows, .channel_pitch = parameter->channels, .bucket = -1};
    if (parameter->role == PARAMETER_MATRIX) slot.rows = (int32_t)round_up(slot.rows, VECTOR);
    if (!parameter->dense) slot.channel_pitch = (int32_t)round_up(slot.channel_pitch, VECTOR);
    slot.row_pitch = (int32_t)round_up((int64_t)parameter->pixels * slot.channel_pitch, VECTOR);

    bool slowed = recipe->backbone_rate_scale > 0 && in_backbone(table->model, parameter);
    bool decays = recipe->decay == DECAY_ALL || (parameter->rank > 1 && !parameter->embedding);
    float rate = (float)table->model->layers[parameter->layer].rate; /* leaves the decay of a step as it is */
    slot.group = (ParameterGroup){.rate_scale = rate * (slowed ? recipe->backbone_rate_scale : 1),
                                  .weight_decay = decays && rate > 0 ? recipe->optimizer.weight_decay / rate : 0,
                                  .muon = recipe->optimizer.muon && is_hidden_matrix(table->model, parameter)};
    return slot;
}

static int add_bucket(ParameterTable *table, Bucket bucket) {
    *APPEND(table->buckets, table->bucket_count) = bucket;
    return table->bucket_count - 1;
}

/* Between workers, factors that are no larger than the weights halve the traffic at least, which pays for the repeated
 * arithmetic. A gradient that accumulates, or that Muon reads, has to be stored. */
static bool is_factored(const ParameterTable *table, Sync sync, int parameter) {
    const ParameterSlot *slot = &table->slots[parameter];
    if (!table->model->parameters[parameter].factorable || slot_values(slot) < LEAST_FACTORED ||
        table->recipe.accumulate > 1 || slot->group.muon)
        return false;
    int64_t factors = (int64_t)table->workers.count * table->workers.most_rows * (slot->rows + slot->row_pitch);
    return table->local || (sync == SYNC_AUTO && factors <= slot_values(slot));
}

static void reverse_buckets(ParameterTable *table) {
    int last = table->bucket_count - 1;
    for (int i = 0; i < last - i; i++) {
        Bucket bucket = table->buckets[i];
        table->buckets[i] = table->buckets[last - i];
        table->buckets[last - i] = bucket;
    }
    for (int i = 0; i < table->model->parameter_count; i++)
        if (table->slots[i].bucket >= 0) table->slots[i].bucket = last - table->slots[i].bucket;
}

/* Fills the buckets from the first layer on, and then turns them round. */
static void bucket_matrices(ParameterTable *table, Sync sync, const bool *trained) {
    int open = -1;
    int64_t held = 0, room = !table->overlapped ? INT64_MAX : sync == SYNC_DDP ? DDP_BUCKET : LAST_BUCKET;
    for (int i = 0; i < table->model->parameter_count; i++) {
        ParameterSlot *slot = &table->slots[i];
        if (!trained[i] || table->model->parameters[i].role != PARAMETER_MATRIX) continue;
        if (is_factored(table, sync, i)) {
            slot->bucket = add_bucket(table, (Bucket){.factored = true});
            continue;
        }
        if (open >= 0 && slot_values(slot) > room - held) {
            if (sync != SYNC_DDP) room = smaller(room * BUCKET_GROWTH, LARGEST_BUCKET);
            held = 0;
            open = -1;
        }
        if (open < 0) open = add_bucket(table, (Bucket){0});
        slot->bucket = open;
        held += slot_values(slot);
    }
    reverse_buckets(table);
}

static void bucket_vectors(ParameterTable *table, const bool *trained) {
    int bucket = -1;
    for (int i = 0; i < table->model->parameter_count; i++) {
        if (!trained[i] || table->model->parameters[i].role != PARAMETER_VECTOR) continue;
        if (bucket < 0) bucket = add_bucket(table, (Bucket){.read_as_fp32 = true});
        table->slots[i].bucket = bucket;
    }
}

/* Lays out the slots of one bucket, last layer first. Those that decay come before those that do not, so that each
 * group is one run, which one launch updates. */
static void place_slots(ParameterTable *table, int bucket, bool statistics) {
    for (int decayed = 1; decayed >= 0; decayed--)
        for (int i = table->model->parameter_count - 1; i >= 0; i--) {
            ParameterSlot *slot = &table->slots[i];
            if (slot->bucket != bucket || (slot->group.weight_decay != 0) != decayed ||
                (table->model->parameters[i].role == PARAMETER_STATISTIC) != statistics)
                continue;
            slot->first = table->values;
            table->values += round_up(slot_values(slot), SLOT_ALIGNMENT);
        }
}

static void place_buckets(ParameterTable *table, bool factored) {
    for (int i = 0; i < table->bucket_count; i++) {
        Bucket *bucket = &table->buckets[i];
        if (bucket->factored != factored) continue;
        bucket->first = table->values;
        place_slots(table, i, false);
        bucket->count = table->values - bucket->first;
    }
}

static void place_all(ParameterTable *table) {
    place_buckets(table, false);
    table->gradient_values = table->values;
    place_buckets(table, true);
    table->trained_values = table->values;
    place_slots(table, -1, false);
    table->first_statistic = table->values;
    place_slots(table, -1, true);
}

bool parameters_can_shard(const ParameterTable *table) {
    return table->recipe.clip_norm == 0 && !table->recipe.optimizer.muon;
}

/* SYNC_AUTO takes whichever sends least. All are exact, and differ only in the order of their sums. */
static void choose_scheme(const ParameterTable *table, Sync sync, Bucket *bucket) {
    Workers workers = table->workers;
    bucket->all_reduce = all_reduce_for(workers.count, workers.span_hosts, (size_t)bucket->count * sizeof(float));
    if (sync != SYNC_AUTO && !workers.span_hosts) bucket->all_reduce = ALL_REDUCE_RING;

    if (table->local) bucket->scheme = SCHEME_LOCAL;
    else if (bucket->factored) bucket->scheme = SCHEME_FACTORS;
    else if (sync == SYNC_CHIEF) bucket->scheme = SCHEME_CHIEF;
    else if (bucket->all_reduce == ALL_REDUCE_TWO_SHOT && parameters_can_shard(table)) bucket->scheme = SCHEME_SHARDED;
    else bucket->scheme = SCHEME_ALL_REDUCE;
    if (bucket->scheme == SCHEME_SHARDED) bucket->sharded = bucket->count;
}

static ParameterTable with_slots(ParameterTable table) {
    table.slots = NEW(ParameterSlot, (size_t)table.model->parameter_count);
    for (int i = 0; i < table.model->parameter_count; i++)
        table.slots[i] = slot_of(&table, &table.model->parameters[i]);
    return table;
}

ParameterTable parameters_plan(const Model *model, const Recipe *recipe, const ExchangeOptions *exchange,
                               Workers workers) {
    ParameterTable table = with_slots((ParameterTable){.model = model, .recipe = *recipe, .workers = workers});
    table.local = workers.count == 1 || exchange->sync == SYNC_NONE;
    table.overlapped = !table.local && !exchange->no_overlap;

    bool *trained = NEW(bool, (size_t)model->parameter_count);
    free(choose_trained(model, recipe->freeze, trained));
    bucket_matrices(&table, exchange->sync, trained);
    bucket_vectors(&table, trained);
    free(trained);

    place_all(&table);
    for (int i = 0; i < table.bucket_count; i++) choose_scheme(&table, exchange->sync, &table.buckets[i]);
    return table;
}

ParameterTable parameters_plan_untrained(const Model *model) {
    ParameterTable table = with_slots((ParameterTable){.model = model, .workers = {.count = 1}, .local = true});
    place_all(&table);
    return table;
}

void parameters_free(ParameterTable *table) {
    free(table->slots);
    free(table->buckets);
    *table = (ParameterTable){0};
}

int64_t array_values(const ParameterTable *table, StateArray array) {
    const Optimizer *optimizer = &table->recipe.optimizer;
    bool has_velocity = optimizer->adamw || optimizer->muon || optimizer->momentum != 0;
    if (array == ARRAY_VELOCITY) return has_velocity ? table->trained_values : 0;
    if (array == ARRAY_VARIANCE) return optimizer->adamw ? table->trained_values : 0;
    return array == ARRAY_WEIGHTS || optimizer->ema_decay > 0 ? table->values : 0;
}

const char *bucket_scheme_name(const ParameterTable *table, const Bucket *bucket) {
    static const char *const schemes[] = {[SCHEME_LOCAL] = "none",
                                          [SCHEME_SHARDED] = "sharded update",
                                          [SCHEME_CHIEF] = "chief",
                                          [SCHEME_FACTORS] = "gathered factors"};
    static const char *const all_reduces[] = {[ALL_REDUCE_RING] = "ring",
                                              [ALL_REDUCE_TWO_SHOT] = "two shots",
                                              [ALL_REDUCE_ONE_SHOT] = "one hop",
                                              [ALL_REDUCE_HOSTS] = "rings within and between hosts"};
    if (bucket->scheme == SCHEME_FACTORS && bucket->sharded) return "sharded factors";
    if (bucket->scheme == SCHEME_CHIEF && table->workers.span_hosts) return "chiefs within and between hosts";
    return bucket->scheme == SCHEME_ALL_REDUCE ? all_reduces[bucket->all_reduce] : schemes[bucket->scheme];
}
