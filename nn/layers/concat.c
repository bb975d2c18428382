/* Joins the channels of its input and of the layers that `with` names, in that order. */
#include "cu/channels.h"
#include "nn/layers/layer.h"

static bool resolve(Model *model, Layer *layer, Error *error) {
    for (int i = 1; i < layer->input_count; i++) {
        const Layer *with = &model->layers[layer->inputs[i]];
        if (with->shape.h != layer->input.h || with->shape.w != layer->input.w)
            return fail(error, "cannot join %dx%d pixels to the %dx%d of '%s'", layer->input.h, layer->input.w,
                        with->shape.h, with->shape.w, with->name);
        layer->shape.c += with->shape.c;
        if (layer->shape.c > MAX_LAYER_CHANNELS)
            return fail(error, "this makes more than %d channels", MAX_LAYER_CHANNELS);
    }
    return true;
}

static ChannelRange range_of(const Binding *binding, TensorId id, int32_t first, int32_t count) {
    return (ChannelRange){bound(binding, id), graph_shape(binding->graph, id).c, first, count};
}

/* The gradient of one input is a slice of dy. The attribute is the slice's first channel. */
static void lower_slice(LaunchList *list, const Binding *binding, const Op *op) {
    ChannelRange slice =
        range_of(binding, op->inputs[0], *(const int32_t *)op->attributes, graph_image(binding->graph, op->result).c);
    join_launch(list, &(JoinArgs){.ranges = {slice}, .epilogue = bound_epilogue(binding, op)});
}

static const OpType slice_op = {"concat dx", .inputs = {"dy"}, .lower = lower_slice};

static void lower(LaunchList *list, const Binding *binding, const Op *op) {
    JoinArgs args = {.epilogue = bound_epilogue(binding, op)};
    for (int i = 0; i < MAX_RANGES && op->inputs[i]; i++)
        args.ranges[i] = range_of(binding, op->inputs[i], 0, graph_image(binding->graph, op->inputs[i]).c);
    join_launch(list, &args);
}

static void gradient(Graph *graph, Op *op, TensorId dy) {
    int32_t first = 0;
    for (int i = 0; i < MAX_RANGES && op->inputs[i]; i++) {
        Op slice = {.type = &slice_op, .inputs = {dy}, .attributes = graph_keep(graph, &first, sizeof first)};
        graph_make_gradient(graph, op->inputs[i], slice);
        first += graph_image(graph, op->inputs[i]).c;
    }
}

static const OpType concat_op = {"concat", .lower = lower, .gradient = gradient};

/* One kernel joins up to MAX_RANGES tensors. Any more are joined to its result. */
static TensorId build(Graph *graph, const Layer *layer, const TensorId *inputs) {
    TensorId joined = inputs[0];
    for (int next = 1; next < layer->input_count;) {
        Op op = {.type = &concat_op, .inputs = {joined}};
        ImageShape image = graph_image(graph, joined);
        for (int port = 1; port < MAX_RANGES && next < layer->input_count; port++, next++) {
            op.inputs[port] = inputs[next];
            image.c += graph_image(graph, inputs[next]).c;
        }
        joined = graph_make(graph, op, image);
    }
    return joined;
}

const LayerType concat_layer = {
    .name = "concat", .most_with = MAX_LAYER_INPUTS - 1, .resolve = resolve, .build = build};
