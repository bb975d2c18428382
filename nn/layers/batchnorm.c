/* In training, each direction needs two sums over the batch and then one pass. The sums are maps here, and fusion moves
 * them into the kernels that make x and dy. batchnorm_fusion.c has the ways to do without the passes too.
 *
 * With its running statistics, BatchNorm is only a factor and a shift for each channel. That is one instruction, which
 * rides on the convolution before it. It serves for evaluation, and in training where the layer is frozen. */
#include "nn/layers/batchnorm.h"

#include "cu/batchnorm.h"
#include "nn/graph/distribute.h"
#include "nn/layers/conv.h"

enum { SCALE, SHIFT, RUNNING_MEAN, RUNNING_VARIANCE }; /* its parameters */

static bool resolve(Model *model, Layer *layer, Error *error) {
    (void)error;
    Distribution zero = {0}, one = {.centre = 1};
    layer_add_vector(model, layer, "weight", PARAMETER_VECTOR, one)->fixed = layer_integer(layer, "scale");
    layer_add_vector(model, layer, "bias", PARAMETER_VECTOR, zero);
    layer_add_vector(model, layer, "running_mean", PARAMETER_STATISTIC, zero);
    layer_add_vector(model, layer, "running_var", PARAMETER_STATISTIC, one);
    return true;
}

#define INPUT_NAMES "x", "scale", "shift", "sums", "squares", "dy", "dy_sums", "dy_products"
#define OUTPUT_NAMES "running_mean", "running_var", "affine", "d_scale", "coefficients"

static float epsilon_of(const Op *op) { return (float)layer_real(op->layer, "eps"); }

static BatchNormArgs forward_args(const Binding *binding, const Op *op) {
    return (BatchNormArgs){.x = bound(binding, op->inputs[IN_X]),
                           .scale = bound(binding, op->inputs[IN_SCALE]),
                           .shift = bound(binding, op->inputs[IN_SHIFT]),
                           .sums = bound(binding, op->inputs[IN_SUMS]),
                           .squares = bound(binding, op->inputs[IN_SQUARES]),
                           .running_mean = bound(binding, op->outputs[OUT_RUNNING_MEAN]),
                           .running_variance = bound(binding, op->outputs[OUT_RUNNING_VARIANCE]),
                           .affine = bound(binding, op->outputs[OUT_AFFINE]),
                           .joint_rows = graph_joint_rows(binding->graph),
                           .momentum = (float)layer_real(op->layer, "momentum"),
                           .step = binding->step,
                           .epilogue = bound_epilogue(binding, op),
                           .epsilon = epsilon_of(op)};
}

/* A prologue can follow a pitch, which this layer's own kernel cannot. */
static void lower_forward(LaunchList *list, const Binding *binding, const Op *op) {
    BatchNormArgs args = forward_args(binding, op);
    int32_t channels = args.epilogue.shape.c, pitch = binding->graph->tensors[op->inputs[IN_X]].pitch;
    if (!pitch) {
        batchnorm_forward_launch(list, &args);
        return;
    }
    if (!args.affine) args.affine = launch_scratch(list, 2 * (size_t)channels * sizeof(float));
    batchnorm_affine_launch(list, &args);
    Prologue normalize = {args.affine, args.affine + channels, .step = args.step, .function = FUNCTION_IDENTITY,
                          .pitch = pitch};
    prologue_launch(list, &(PrologueArgs){args.x, normalize, args.epilogue});
}

static void lower_affine(LaunchList *list, const Binding *binding, const Op *op) {
    BatchNormArgs args = forward_args(binding, op);
    batchnorm_affine_launch(list, &args);
}

static BatchNormGradientArgs gradient_args(const Binding *binding, const Op *op) {
    return (BatchNormGradientArgs){.x = bound(binding, op->inputs[IN_X]),
                                   .dy = bound(binding, op->inputs[IN_DY]),
                                   .scale = bound(binding, op->inputs[IN_SCALE]),
                                   .sums = bound(binding, op->inputs[IN_SUMS]),
                                   .squares = bound(binding, op->inputs[IN_SQUARES]),
                                   .dy_sums = bound(binding, op->inputs[IN_DY_SUMS]),
                                   .dy_products = bound(binding, op->inputs[IN_DY_PRODUCTS]),
                                   .scale_gradient = bound(binding, op->outputs[OUT_SCALE_GRADIENT]),
                                   .step = binding->step,
                                   .epilogue = bound_epilogue(binding, op),
                                   .epsilon = epsilon_of(op)};
}

static void lower_dx(LaunchList *list, const Binding *binding, const Op *op) {
    BatchNormGradientArgs args = gradient_args(binding, op);
    batchnorm_backward_launch(list, &args);
}

enum { X_FACTORS, OFFSETS, DY_FACTORS, COEFFICIENT_ROWS };

static void lower_coefficients(LaunchList *list, const Binding *binding, const Op *op) {
    float *rows = bound(binding, op->outputs[OUT_COEFFICIENTS]);
    int64_t channels = op->epilogue.shape.c;
    batchnorm_coefficients_launch(list,
                                  &(BatchNormCoefficientArgs){gradient_args(binding, op), rows + X_FACTORS * channels,
                                                              rows + OFFSETS * channels, rows + DY_FACTORS * channels,
                                                              bound(binding, op->inputs[IN_EARLIER_SLOPES]),
                                                              bound(binding, op->inputs[IN_EARLIER_OFFSETS])});
}

static const OpType affine_op = {"batchnorm coefficients", {INPUT_NAMES}, {OUTPUT_NAMES}, .lower = lower_affine};
static const OpType coefficients_op = {
    "batchnorm dx coefficients", {INPUT_NAMES}, {OUTPUT_NAMES}, .lower = lower_coefficients};

static TensorId floats_per_channel(Graph *graph, TensorId x, int count) {
    return graph_array(graph, DTYPE_F32, (int64_t)count * graph_shape(graph, x).c);
}

static TensorId row_of(Graph *graph, TensorId rows, TensorId x, int first, int count) {
    int64_t channels = graph_shape(graph, x).c;
    return graph_view(graph, rows, first * channels, count * channels);
}

TensorId batchnorm_affine(Graph *graph, Op *forward) {
    TensorId *affine = &forward->outputs[OUT_AFFINE];
    if (!*affine) *affine = floats_per_channel(graph, forward->inputs[IN_X], 2);
    return *affine;
}

static void drop_pass(Graph *graph, Op *op, const OpType *type) {
    op->type = type;
    op->epilogue = (OpEpilogue){.shape = graph_shape(graph, op->inputs[IN_X])};
    op->inputs[IN_X] = op->inputs[IN_DY] = op->result = 0;
}

ForwardCoefficients batchnorm_drop_forward_pass(Graph *graph, Op *forward) {
    TensorId x = forward->inputs[IN_X], affine = batchnorm_affine(graph, forward);
    drop_pass(graph, forward, &affine_op);
    return (ForwardCoefficients){affine, row_of(graph, affine, x, 0, 1), row_of(graph, affine, x, 1, 1)};
}

BackwardCoefficients batchnorm_drop_backward_pass(Graph *graph, Op *dx) {
    TensorId x = dx->inputs[IN_X],
             rows = dx->outputs[OUT_COEFFICIENTS] = floats_per_channel(graph, x, COEFFICIENT_ROWS);
    drop_pass(graph, dx, &coefficients_op);
    return (BackwardCoefficients){.dy_factors = row_of(graph, rows, x, DY_FACTORS, 1),
                                  .x_factors = row_of(graph, rows, x, X_FACTORS, 1),
                                  .offsets = row_of(graph, rows, x, OFFSETS, 1),
                                  .x_affine = row_of(graph, rows, x, X_FACTORS, 2)};
}

/* The gradient */

static const OpType dx_op = {"batchnorm dx", {INPUT_NAMES}, {OUTPUT_NAMES}, lower_dx, .rewrite = batchnorm_rewrite_dx};

/* The pass needs somewhere to put both, even if one of the two parameters is frozen. */
static TensorId gradient_or_scratch(Graph *graph, TensorId parameter) {
    TensorId stored = graph_parameter_gradient(graph, parameter);
    return stored ? stored : floats_per_channel(graph, parameter, 1);
}

/* The sum of dy is the shift's gradient. The operation that makes dx also makes the scale's, so it runs even if x needs
 * none. */
static Op dx_of(Graph *graph, const Op *forward, TensorId x, TensorId dy) {
    Op dx = {.type = &dx_op,
             .inputs = {[IN_X] = x,
                        [IN_SCALE] = forward->inputs[IN_SCALE],
                        [IN_SUMS] = forward->inputs[IN_SUMS],
                        [IN_SQUARES] = forward->inputs[IN_SQUARES],
                        [IN_DY] = dy}};
    dx.inputs[IN_DY_SUMS] = gradient_or_scratch(graph, forward->inputs[IN_SHIFT]);
    dx.inputs[IN_DY_PRODUCTS] = floats_per_channel(graph, x, 1);
    dx.outputs[OUT_SCALE_GRADIENT] = gradient_or_scratch(graph, forward->inputs[IN_SCALE]);
    return dx;
}

/* The first term of dx. Its factors are the forward ones, so it can ride on the kernel that makes dy. */
static TensorId times_factors(Graph *graph, TensorId dy, TensorId affine) {
    OpInstruction scale = {.opcode = OPCODE_MUL, .broadcast = ACROSS_IMAGES | ACROSS_PIXELS, .operand = affine};
    return graph_apply(graph, dy, scale);
}

/* The other two terms of dx can wait, and join those of the layers that read x later. */
static void add_gradient_in_two_parts(Graph *graph, Op *forward, Op dx) {
    TensorId x = dx.inputs[IN_X];
    graph_add_gradient(graph, x, times_factors(graph, dx.inputs[IN_DY], batchnorm_affine(graph, forward)));
    BackwardCoefficients coefficients = batchnorm_drop_backward_pass(graph, &dx);
    Tensor *tensor = &graph->tensors[x];
    dx.inputs[IN_EARLIER_SLOPES] = tensor->gradient_slopes, dx.inputs[IN_EARLIER_OFFSETS] = tensor->gradient_offsets;
    tensor->gradient_slopes = coefficients.x_factors, tensor->gradient_offsets = coefficients.offsets;
    graph_append(graph, dx);
}

/* The convolution that made x takes the coefficients into its own gradients. */
static void add_gradient_to_expansion(Graph *graph, Expansion expansion, Op dx) {
    TensorId dy = dx.inputs[IN_DY];
    graph_sum_channels(graph, dy, dx.inputs[IN_DY_SUMS], 0, 0);
    expansion_add_products(graph, &expansion, dy, dx.inputs[IN_DY_PRODUCTS]);
    BackwardCoefficients coefficients = batchnorm_drop_backward_pass(graph, &dx);
    graph_append(graph, dx);
    expansion_add_gradients(graph, &expansion, dy, coefficients.dy_factors, coefficients.x_factors,
                            coefficients.offsets);
}

static void gradient(Graph *graph, Op *op, TensorId dy) {
    TensorId x = op->inputs[IN_X];
    Op dx = dx_of(graph, op, x, dy);
    if (op->attributes) {
        add_gradient_to_expansion(graph, *(const Expansion *)op->attributes, dx);
        return;
    }
    graph_sum_whole_batch(graph, dy, dx.inputs[IN_DY_SUMS], dx.inputs[IN_DY_PRODUCTS], x);
    if (graph_keeps_linear_terms(graph, x)) add_gradient_in_two_parts(graph, op, dx);
    else graph_add_gradient(graph, x, graph_make(graph, dx, graph_image(graph, x)));
}

const OpType batchnorm_op = {"batchnorm",
                             {INPUT_NAMES},
                             {OUTPUT_NAMES},
                             lower_forward,
                             gradient,
                             .reorder = batchnorm_reorder,
                             .rewrite = batchnorm_rewrite_forward,
                             .pitched_ports = 1 << IN_X};

/* Only the winners of a pool have a dy, so the sums are taken over those. The pool's gradient takes the first term of
 * dx back to their places, and the other two ride on its kernel. */
static void add_gradient_through_pool(Graph *graph, const Op *op, TensorId dy) {
    TensorId winners = op->inputs[IN_X];
    int place = graph_maker(graph, winners);
    Op pool = graph->ops[place];
    TensorId x = pool.inputs[0];
    Op dx = dx_of(graph, op, x, dy);
    graph_sum_whole_batch(graph, dy, dx.inputs[IN_DY_SUMS], dx.inputs[IN_DY_PRODUCTS], winners);
    BackwardCoefficients coefficients = batchnorm_drop_backward_pass(graph, &dx);
    graph_append(graph, dx);
    if (!graph_needs_gradient(graph, x)) return;

    graph->layer = pool.layer;
    pool.type->gradient(graph, &pool, times_factors(graph, dy, op->epilogue.program[0].affine));
    graph->ops[place] = pool;
    OpInstruction rest = {.opcode = OPCODE_ADD, .operand = x, .affine = coefficients.x_affine, .zeroes_filler = true};
    TensorId sum = graph_apply(graph, graph->tensors[x].gradient, rest);
    graph->tensors[x].gradient = sum;
}

/* Once its gradient is built it is an ordinary map, which fuses. */
static void applying_gradient(Graph *graph, Op *op, TensorId dy) {
    if (op->attributes) gradient(graph, op, dy);
    else add_gradient_through_pool(graph, op, dy);
    op->type = &map_op;
    for (int port = IN_X + 1; port < MAX_PORTS; port++) op->inputs[port] = 0;
}

static void lower_applying(LaunchList *list, const Binding *binding, const Op *op) { map_op.lower(list, binding, op); }

const OpType batchnorm_applying_op = {
    "batchnorm", {INPUT_NAMES}, .lower = lower_applying, .gradient = applying_gradient};

/* The layer */

static TensorId normalize_by_batch(Graph *graph, TensorId x, TensorId scale, TensorId shift) {
    Op op = {.type = &batchnorm_op, .inputs = {[IN_X] = x, [IN_SCALE] = scale, [IN_SHIFT] = shift}};
    op.inputs[IN_SUMS] = floats_per_channel(graph, x, 1);
    op.inputs[IN_SQUARES] = floats_per_channel(graph, x, 1);
    op.outputs[OUT_RUNNING_MEAN] = graph_parameter(graph, RUNNING_MEAN);
    op.outputs[OUT_RUNNING_VARIANCE] = graph_parameter(graph, RUNNING_VARIANCE);
    graph_sum_whole_batch(graph, x, op.inputs[IN_SUMS], op.inputs[IN_SQUARES], 0);
    return graph_make(graph, op, graph_image(graph, x));
}

/* Its inputs are the layer's four parameters. */
static void lower_fold(LaunchList *list, const Binding *binding, const Op *op) {
    BatchNormFoldArgs args = {.scale = bound(binding, op->inputs[SCALE]),
                              .shift = bound(binding, op->inputs[SHIFT]),
                              .running_mean = bound(binding, op->inputs[RUNNING_MEAN]),
                              .running_variance = bound(binding, op->inputs[RUNNING_VARIANCE]),
                              .affine = bound(binding, op->outputs[0]),
                              .channels = graph_shape(binding->graph, op->inputs[SCALE]).c,
                              .epsilon = epsilon_of(op)};
    batchnorm_fold_launch(list, &args);
}

static const OpType fold_op = {
    "batchnorm fold", {"scale", "shift", "running_mean", "running_var"}, {"affine"}, .lower = lower_fold};

/* The factors and shifts are worked out ahead of the kernel that makes x, so that it can apply them. */
static TensorId normalize_by_running_statistics(Graph *graph, TensorId x) {
    Op fold = {.type = &fold_op, .outputs = {floats_per_channel(graph, x, 2)}};
    for (int parameter = SCALE; parameter <= RUNNING_VARIANCE; parameter++)
        fold.inputs[parameter] = graph_parameter(graph, parameter);
    graph_append(graph, fold);
    graph_move_up(graph, graph->op_count - 1, graph_maker(graph, x));
    return graph_apply(graph, x, (OpInstruction){.opcode = OPCODE_AFFINE, .affine = fold.outputs[0]});
}

static TensorId build(Graph *graph, const Layer *layer, const TensorId *inputs) {
    (void)layer;
    TensorId scale = graph_parameter(graph, SCALE), shift = graph_parameter(graph, SHIFT);
    bool trained = graph_needs_gradient(graph, scale) || graph_needs_gradient(graph, shift);
    return trained ? normalize_by_batch(graph, inputs[0], scale, shift)
                   : normalize_by_running_statistics(graph, inputs[0]);
}

const LayerType batchnorm_layer = {.name = "batchnorm",
                                   .attributes = {{"eps", ATTRIBUTE_REAL, "1e-5", .least = 1e-30, .most = 1},
                                                  {"momentum", ATTRIBUTE_REAL, "0.1", .least = 0, .most = 1},
                                                  {"scale", ATTRIBUTE_CHOICE, "trained", .choices = "trained|fixed"}},
                                   .has_parameters = true,
                                   .resolve = resolve,
                                   .build = build};
