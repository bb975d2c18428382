/* Each direction needs two sums over the batch and then one pass. The sums are operations of their own here, and
 * fusion moves them into the kernels that make x and dy. */
#include "cu/batchnorm.h"
#include "nn/layers/layer.h"

enum { SCALE, SHIFT, RUNNING_MEAN, RUNNING_VARIANCE }; /* parameters */
enum { SUMS, SQUARES };                                /* kept for the backward pass */

static bool resolve(Model *model, Layer *layer, Error *error) {
    (void)error;
    Distribution zero = {0}, one = {.centre = 1};
    layer_add_vector(model, layer, "weight", PARAMETER_VECTOR, one);
    layer_add_vector(model, layer, "bias", PARAMETER_VECTOR, zero);
    layer_add_vector(model, layer, "running_mean", PARAMETER_STATISTIC, zero);
    layer_add_vector(model, layer, "running_var", PARAMETER_STATISTIC, one);
    return true;
}

static void launch_forward(LaunchList *list, const Binding *binding, const Op *op) {
    BatchNormArgs args = {.x = bound(binding, op->reads[0]),
                          .scale = bound(binding, op->reads[1]),
                          .shift = bound(binding, op->reads[2]),
                          .sums = bound(binding, op->reads[3]),
                          .squares = bound(binding, op->reads[4]),
                          .running_mean = bound(binding, op->writes[0]),
                          .running_variance = bound(binding, op->writes[1]),
                          .winners = bound(binding, op->writes[2]),
                          .step = binding->step,
                          .epilogue = bound_epilogue(binding, op)};
    batchnorm_forward_launch(list, &args);
}

static void launch_backward(LaunchList *list, const Binding *binding, const Op *op) {
    BatchNormGradientArgs args = {.x = bound(binding, op->reads[0]),
                                  .dy = bound(binding, op->reads[1]),
                                  .scale = bound(binding, op->reads[2]),
                                  .sums = bound(binding, op->reads[3]),
                                  .squares = bound(binding, op->reads[4]),
                                  .dy_sums = bound(binding, op->reads[5]),
                                  .dy_products = bound(binding, op->reads[6]),
                                  .dy_choices = bound(binding, op->reads[7]),
                                  .scale_gradient = bound(binding, op->writes[0]),
                                  .step = binding->step,
                                  .epilogue = bound_epilogue(binding, op)};
    batchnorm_backward_launch(list, &args);
}

static const OpType normalize = {"batchnorm", .launch = launch_forward};

/* Behind a 2x2 maximum, three quarters of dy are zeros. So dy stays pooled until this operation reads it, and its
 * sums are taken against the values of x that won, which the forward pass sets aside. */
static void keep_dy_pooled(Graph *graph, const Use *uses, Op *op) {
    TensorId x = op->reads[0], dy = op->reads[1];
    Op *above = &graph->ops[uses[dy].maker];
    TensorId choices = above->stages[STAGE_UNPOOL].reads;
    if (!choices || above->stages[STAGE_SUMS].reads != x || uses[dy].readers > 1) return;
    Op *pooling = &graph->ops[uses[choices].maker];
    if (pooling->type != &normalize || pooling->reads[0] != x) return;

    above->stages[STAGE_SUMS].reads = pooling->writes[2] = graph_tensor(graph, above->shape);
    above->stages[STAGE_UNPOOL] = (Stage){0};
    graph_reshape(graph, dy, above->shape);
    op->reads[7] = choices;
}

static const OpType gradient = {"batchnorm dx", launch_backward, keep_dy_pooled};

static TensorId float_per_channel(Graph *graph, TensorId x) {
    return graph_bytes(graph, (size_t)graph_shape(graph, x).c * sizeof(float));
}

static TensorId forward(Graph *graph, Node *node) {
    if (graph->spec.training) {
        node->kept[SUMS] = float_per_channel(graph, node->x);
        node->kept[SQUARES] = float_per_channel(graph, node->x);
        graph_map(graph, node->x, STAGE_SUMS, (Stage){.writes = {node->kept[SUMS], node->kept[SQUARES]}});
    }
    Op op = {.type = &normalize,
             .reads = {node->x, graph_parameter(graph, SCALE), graph_parameter(graph, SHIFT), node->kept[SUMS],
                       node->kept[SQUARES]},
             .writes = {graph_parameter(graph, RUNNING_MEAN), graph_parameter(graph, RUNNING_VARIANCE)}};
    return graph_make(graph, op, graph_shape(graph, node->x));
}

/* The pass that makes dx also makes the scale's gradient, so it runs even if nothing wants dx. */
static void backward(Graph *graph, const Node *node) {
    TensorId dy_sums = graph_parameter_gradient(graph, SHIFT), dy_products = float_per_channel(graph, node->x);
    graph_map(graph, node->dy, STAGE_SUMS, (Stage){.reads = node->x, .writes = {dy_sums, dy_products}});
    Op op = {.type = &gradient,
             .reads = {node->x, node->dy, graph_parameter(graph, SCALE), node->kept[SUMS], node->kept[SQUARES], dy_sums,
                       dy_products},
             .writes = {graph_parameter_gradient(graph, SCALE)}};
    graph_add_gradient(graph, node->x, graph_make(graph, op, graph_shape(graph, node->x)));
}

const LayerType batchnorm_layer = {
    .name = "batchnorm", .has_parameters = true, .resolve = resolve, .forward = forward, .backward = backward};
