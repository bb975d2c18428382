/* Joins the channels of its input and of the layers that `with` names, in that order. Where it can, it has
 * those layers write straight into their part of the result, and then does nothing itself. */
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
    const Tensor *tensor = &binding->graph->tensors[id];
    return (ChannelRange){bound(binding, id), tensor->pitch ? tensor->pitch : tensor->shape.c, first, count};
}

/* The gradient of one input is a slice of dy. The attribute is the slice's first channel. */
static void lower_slice(LaunchList *list, const Binding *binding, const Op *op) {
    ChannelRange slice =
        range_of(binding, op->inputs[0], *(const int32_t *)op->attributes, graph_image(binding->graph, op->result).c);
    join_launch(list, &(JoinArgs){.ranges = {slice}, .epilogue = bound_epilogue(binding, op)});
}

static bool only_stores(const OpEpilogue *epilogue) {
    return !epilogue->length && !epilogue->pool && !epilogue->unpool_choices;
}

static void nest_slice(Graph *graph, const Use *uses, Op *op) {
    (void)uses;
    int32_t first = *(const int32_t *)op->attributes;
    if (first % VECTOR || !only_stores(&op->epilogue) || op->epilogue.sums || !graph_can_nest(graph, op->result))
        return;
    graph_nest(graph, op->result, op->inputs[0], first);
    op->type = NULL;
}

static const OpType slice_op = {"concat dx", .inputs = {"dy"}, .lower = lower_slice, .nest = nest_slice,
                                .pitched_ports = 1};

static void lower(LaunchList *list, const Binding *binding, const Op *op) {
    JoinArgs args = {.epilogue = bound_epilogue(binding, op)};
    for (int i = 0; i < MAX_RANGES && op->inputs[i]; i++)
        args.ranges[i] = range_of(binding, op->inputs[i], 0, graph_image(binding->graph, op->inputs[i]).c);
    join_launch(list, &args);
}

static void gradient(Graph *graph, Op *op, TensorId dy) {
    TensorId slopes = graph->tensors[op->result].gradient_slopes, offsets = graph->tensors[op->result].gradient_offsets;
    int32_t first = 0;
    for (int i = 0; i < MAX_RANGES && op->inputs[i]; i++) {
        Op slice = {.type = &slice_op, .inputs = {dy}, .attributes = graph_keep(graph, &first, sizeof first)};
        graph_make_gradient(graph, op->inputs[i], slice);
        int32_t channels = graph_image(graph, op->inputs[i]).c;
        if (slopes)
            graph_add_linear_term(graph, op->inputs[i], graph_view(graph, slopes, first, channels),
                                  graph_view(graph, offsets, first, channels));
        first += channels;
    }
}

/* Whether an operation's sums, if it has any, are BatchNorm's, and stay on this worker. */
static bool has_plain_statistics(const Graph *graph, const Op *op) {
    const OpEpilogue *epilogue = &op->epilogue;
    int place = (int)(op - graph->ops);
    return !epilogue->sums ||
           (epilogue->products && !epilogue->partner && graph->tensors[epilogue->sums].memory == MEMORY_POOL &&
            graph_maker(graph, epilogue->sums) == place && graph_maker(graph, epilogue->products) == place);
}

static bool can_nest_input(const Graph *graph, const Use *uses, const Op *op, int port) {
    TensorId part = op->inputs[port];
    for (int earlier = 0; earlier < port; earlier++)
        if (op->inputs[earlier] == part) return false;
    const Op *maker = &graph->ops[uses[part].maker];
    return maker->result == part && !maker->type->no_epilogue && has_plain_statistics(graph, maker) &&
           graph_can_nest(graph, part);
}

static void nest_sums(Graph *graph, TensorId *part, TensorId whole, int32_t first, int32_t channels) {
    if (*part) graph_nest(graph, *part, whole, first);
    else *part = graph_view(graph, whole, first, channels);
}

/* BatchNorm's sums over the result are those over the inputs, side by side, so the inputs' makers take them too. */
static void nest_inputs(Graph *graph, const Use *uses, Op *op) {
    const OpEpilogue *whole = &op->epilogue;
    if (!only_stores(whole) || !has_plain_statistics(graph, op)) return;
    for (int port = 0; port < MAX_RANGES && op->inputs[port]; port++)
        if (!can_nest_input(graph, uses, op, port)) return;
    for (int32_t port = 0, first = 0; port < MAX_RANGES && op->inputs[port]; port++) {
        TensorId part = op->inputs[port];
        OpEpilogue *epilogue = &graph->ops[uses[part].maker].epilogue;
        int32_t channels = graph_image(graph, part).c;
        graph_nest(graph, part, op->result, first);
        if (whole->sums) nest_sums(graph, &epilogue->sums, whole->sums, first, channels);
        if (whole->sums) nest_sums(graph, &epilogue->products, whole->products, first, channels);
        first += channels;
    }
    op->type = NULL;
}

static const OpType concat_op = {"concat", .lower = lower, .gradient = gradient, .pitched_ports = ~0U};

/* One whose inputs are all whole vectors. */
static const OpType aligned_op = {"concat",
                                  .lower = lower,
                                  .gradient = gradient,
                                  .nest = nest_inputs,
                                  .pitched_ports = ~0U,
                                  .passes_linear_terms = true};

/* One kernel joins up to MAX_RANGES tensors. Any more are joined to its result. */
static TensorId build(Graph *graph, const Layer *layer, const TensorId *inputs) {
    TensorId joined = inputs[0];
    for (int next = 1; next < layer->input_count;) {
        ImageShape image = graph_image(graph, joined);
        Op op = {.type = image.c % VECTOR ? &concat_op : &aligned_op, .inputs = {joined}};
        for (int port = 1; port < MAX_RANGES && next < layer->input_count; port++, next++) {
            op.inputs[port] = inputs[next];
            image.c += graph_image(graph, inputs[next]).c;
            if (image.c % VECTOR) op.type = &concat_op;
        }
        joined = graph_make(graph, op, image);
    }
    return joined;
}

const LayerType concat_layer = {
    .name = "concat", .most_with = MAX_LAYER_INPUTS - 1, .resolve = resolve, .build = build};
