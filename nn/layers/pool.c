/* Maxima and averages over a window, and the average over the whole image. */
#include "cu/pool.h"

#include "nn/layers/batchnorm.h"

extern const LayerType maxpool_layer;

static bool resolve_window(Model *model, Layer *layer, Error *error) {
    (void)model;
    Window window = layer_window(layer);
    ExtentText kernel = extent_text(layer_extent(layer, "kernel"));
    if (layer->type == &maxpool_layer && window.h * window.w > MAX_POOL_PLACES)
        return fail(error, "kernel=%s is too large: a maximum takes at most %d values", kernel.text, MAX_POOL_PLACES);
    if (2 * window.pad_h > window.h || 2 * window.pad_w > window.w)
        return fail(error, "pad=%s is more than half of kernel=%s", extent_text(layer_extent(layer, "pad")).text,
                    kernel.text);
    return layer_slide_window(layer, window, layer_integer(layer, "ceil"), error);
}

enum { IMAGES, CHOICES, SIGNS }; /* the inputs. Only a gradient reads choices, which the forward pass outputs */

/* An operation's attribute is its PoolArgs, but for the addresses. */
static PoolArgs args_of(const Binding *binding, const Op *op, TensorId choices) {
    PoolArgs args = *(const PoolArgs *)op->attributes;
    args.in = bound(binding, op->inputs[IMAGES]);
    args.signs = bound(binding, op->inputs[SIGNS]);
    args.choices = bound(binding, choices);
    args.epilogue = bound_epilogue(binding, op);
    return args;
}

static void lower_forward(LaunchList *list, const Binding *binding, const Op *op) {
    PoolArgs args = args_of(binding, op, op->outputs[0]);
    pool_forward_launch(list, &args);
}

static void lower_dx(LaunchList *list, const Binding *binding, const Op *op) {
    PoolArgs args = args_of(binding, op, op->inputs[CHOICES]);
    pool_backward_launch(list, &args);
}

static const OpType maximum_dx_op = {"maxpool dx", .inputs = {[IMAGES] = "dy", [CHOICES] = "choices"},
                                     .lower = lower_dx};
static const OpType average_dx_op = {"avgpool dx", .inputs = {[IMAGES] = "dy"}, .lower = lower_dx};

static void maximum_gradient(Graph *graph, Op *op, TensorId dy) {
    op->outputs[0] = graph_array(graph, DTYPE_U8, graph->tensors[dy].count);
    graph_make_gradient(graph, op->inputs[IMAGES],
                        (Op){.type = &maximum_dx_op,
                             .inputs = {[IMAGES] = dy, [CHOICES] = op->outputs[0]},
                             .attributes = op->attributes});
}

static void average_gradient(Graph *graph, Op *op, TensorId dy) {
    graph_make_gradient(graph, op->inputs[IMAGES],
                        (Op){.type = &average_dx_op, .inputs = {[IMAGES] = dy}, .attributes = op->attributes});
}

static const OpType maximum_op = {"maxpool",
                                  .inputs = {[IMAGES] = "x", [SIGNS] = "signs"},
                                  .outputs = {"choices"},
                                  .lower = lower_forward,
                                  .gradient = maximum_gradient,
                                  .takes_maxima = true};
static const OpType average_op = {"avgpool", .inputs = {"x"}, .lower = lower_forward, .gradient = average_gradient};

static TensorId add_pool(Graph *graph, const OpType *type, TensorId x, Window window) {
    ImageShape image = graph->layer->shape;
    PoolArgs args = {.x = graph_shape(graph, x),
                     .y = graph_stored_shape(graph, image),
                     .window = window,
                     .average = type == &average_op,
                     .skips_padding = type == &average_op && !layer_integer(graph->layer, "count_pad")};
    return graph_make(graph,
                      (Op){.type = type, .inputs = {[IMAGES] = x}, .attributes = graph_keep(graph, &args, sizeof args)},
                      image);
}

void pool_by_signs(Graph *graph, Op *pool, TensorId x, TensorId signs) {
    PoolArgs args = {
        .x = graph_shape(graph, x), .y = graph_shape(graph, pool->result), .window = layer_window(pool->layer)};
    pool->type = &maximum_op;
    pool->attributes = graph_keep(graph, &args, sizeof args);
    pool->inputs[IMAGES] = x, pool->inputs[SIGNS] = signs;
    pool->epilogue = (OpEpilogue){.shape = args.y};
}

/* The usual 2x2 maximum is a part of the epilogue, so the tensor before it need never be stored. */
static TensorId build_maximum(Graph *graph, const Layer *layer, const TensorId *inputs) {
    Window window = layer_window(layer);
    bool halves = window.h == 2 && window.w == 2 && window.stride_h == 2 && window.stride_w == 2 && !window.pad_h &&
                  !window.pad_w;
    if (halves && layer->input.h % 2 == 0 && layer->input.w % 2 == 0) return graph_pool_2x2(graph, inputs[0]);
    return add_pool(graph, &maximum_op, inputs[0], window);
}

static TensorId build_average(Graph *graph, const Layer *layer, const TensorId *inputs) {
    return add_pool(graph, &average_op, inputs[0], layer_window(layer));
}

static bool resolve_global(Model *model, Layer *layer, Error *error) {
    (void)model, (void)error;
    layer->shape.h = layer->shape.w = 1;
    return true;
}

static TensorId build_global(Graph *graph, const Layer *layer, const TensorId *inputs) {
    (void)layer;
    return graph_mean_of_pixels(graph, inputs[0]);
}

/* clang-format off */
#define KEY_CEIL {"ceil", ATTRIBUTE_CHOICE, "no", .choices = "no|yes"}
/* clang-format on */

const LayerType maxpool_layer = {.name = "maxpool",
                                 .attributes = {KEY_KERNEL, KEY_STRIDE("kernel"), KEY_PAD, KEY_CEIL},
                                 .resolve = resolve_window,
                                 .build = build_maximum};
const LayerType avgpool_layer = {.name = "avgpool",
                                 .attributes = {KEY_KERNEL,
                                                KEY_STRIDE("kernel"),
                                                KEY_PAD,
                                                KEY_CEIL,
                                                {"count_pad", ATTRIBUTE_CHOICE, "yes", .choices = "no|yes"}},
                                 .resolve = resolve_window,
                                 .build = build_average};
const LayerType globalpool_layer = {.name = "globalpool", .resolve = resolve_global, .build = build_global};
