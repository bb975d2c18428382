/* Frozen layers make the same of an image in every epoch, unless it is augmented. So they run once, before training,
 * and what they make replaces the images:
 *
 *     once         images -> frozen layers -> features, a row for each image
 *     each step                               features -> trained layers -> loss
 */

#include "nn/layers/layer.h"
#include "nn/train/state.h"

/* Of all splits together, on the host and on each device. */
static const int64_t MAX_FEATURE_BYTES = 1 << 30;

static bool varies(const ParameterTable *table, const Layer *layer) {
    for (int i = 0; i < layer->parameter_count; i++)
        if (table->slots[layer->first_parameter + i].bucket >= 0) return true;
    for (const Attribute *key = layer->type->attributes; key < layer->type->attributes + MAX_ATTRIBUTES && key->name;
         key++)
        if (key->kind == ATTRIBUTE_DROP_RATE && layer_real(layer, key->name) > 0) return true;
    return false;
}

/* Whether later layers read nothing from before this one. */
static bool divides(const Model *model, int index) {
    for (const Layer *later = model->layers + index + 1; later < model->layers + model->layer_count; later++)
        for (int i = 0; i < later->input_count; i++)
            if (later->inputs[i] < index) return false;
    return true;
}

/* The last layer whose result is the same in every epoch and is all that the rest need. 0 if no weights precede it. */
static int last_constant_layer(const ParameterTable *table) {
    const Model *model = table->model;
    int last = 0;
    while (last + 2 < model->layer_count && !varies(table, &model->layers[last + 1])) last++;
    while (last > 0 && !divides(model, last)) last--;
    return last >= model->parameters[0].layer ? last : 0;
}

static int64_t row_bytes(const NetSpec *spec, int layer) {
    ImageShape shape = spec->model->layers[layer].shape;
    return round_up(shape.c, VECTOR) * shape.h * shape.w * precision_bytes(spec->graph.precision);
}

/* It pays from one epoch on. --balance must time the whole model. */
int features_plan(const Trainer *trainer, const NetSpec *spec) {
    const Schedule *schedule = &trainer->schedule;
    const Recipe *recipe = &schedule->recipe;
    const Dataset *dataset = trainer->dataset;
    if (!trainer->options.reuse_features || trainer->options.balance || recipe->augment || recipe->tta ||
        mixing_is_on(recipe->mixing) || schedule->steps < schedule->epoch_steps ||
        dataset->train.count != dataset->train.stored)
        return 0;
    int layer = last_constant_layer(spec->parameters);
    int64_t images = (int64_t)dataset->train.count + dataset->validation.count + dataset->test.count;
    return images <= MAX_FEATURE_BYTES / row_bytes(spec, layer) ? layer : 0;
}

/* A net has two passes that do not train, so it serves two splits. The second may be NULL. */
static bool compute_two(Trainer *trainer, NetSpec spec, Snapshot *start, const Split *first, const Split *second,
                        Split *features, Error *error) {
    spec.train = NULL, spec.test = first, spec.validation = second;
    spec.graph.last_layer = trainer->facts.feature_layer;
    int32_t bytes = (int32_t)row_bytes(&spec, spec.graph.last_layer);
    Replicas replicas = replicas_plan(trainer->devices, 0, trainer->facts.shares);
    bool built = replicas_check_memory(&replicas, &spec, error) && replicas_build(&replicas, &spec, start, error);
    const Split *splits[] = {first, second};
    for (int i = 0; built && i < 2 && splits[i]; i++)
        features[i] = (Split){.count = splits[i]->count,
                              .stored = splits[i]->count,
                              .labels = splits[i]->labels,
                              .holds_features = true,
                              .slot_bytes = bytes,
                              .slots = replicas_features(&replicas, splits[i], (size_t)bytes)};
    replicas_free(&replicas);
    return built;
}

bool features_compute(Trainer *trainer, NetSpec *spec, Snapshot *start, Error *error) {
    Split *features = trainer->features;
    if (trainer->options.on_features) trainer->options.on_features(trainer->options.listener);
    double started = provider->now();
    if (!compute_two(trainer, *spec, start, spec->train, spec->test, features, error) ||
        (spec->validation && !compute_two(trainer, *spec, start, spec->validation, NULL, features + 2, error)))
        return false;
    trainer->facts.feature_seconds = provider->now() - started;

    spec->graph.first_layer = trainer->facts.feature_layer;
    spec->train = &features[0];
    if (spec->test) spec->test = &features[1];
    if (spec->validation) spec->validation = &features[2];
    return true;
}
