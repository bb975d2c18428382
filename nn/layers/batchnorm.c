/* In training, each direction needs two sums over the batch and then one pass. The sums are maps here, and fusion moves
 * them into the kernels that make x and dy.
 *
 * Both passes are linear in each value, so where the kernels that read their results take a prologue, only the
 * coefficients are worked out here, and the tensor is never stored.
 *
 * With its running statistics, BatchNorm is only a factor and a shift for each channel. That is one instruction, which
 * rides on the convolution before it. It serves for evaluation, and in training where the layer is frozen. */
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

/* The ports of the two passes of training. */
enum { IN_X, IN_SCALE, IN_SHIFT, IN_SUMS, IN_SQUARES, IN_DY, IN_DY_SUMS, IN_DY_PRODUCTS, IN_DY_CHOICES };
enum { OUT_RUNNING_MEAN, OUT_RUNNING_VARIANCE, OUT_WINNERS, OUT_AFFINE, OUT_SCALE_GRADIENT, OUT_COEFFICIENTS };

/* An operation that only makes coefficients reads neither tensor, and has these in their ports. */
enum { IN_EARLIER_SLOPES = IN_X, IN_EARLIER_OFFSETS = IN_DY };

#define INPUT_NAMES "x", "scale", "shift", "sums", "squares", "dy", "dy_sums", "dy_products", "dy_choices"
#define OUTPUT_NAMES "running_mean", "running_var", "winners", "affine", "d_scale", "coefficients"

static float epsilon_of(const Op *op) { return (float)layer_real(op->layer, "eps"); }

static BatchNormArgs forward_args(const Binding *binding, const Op *op) {
    return (BatchNormArgs){.x = bound(binding, op->inputs[IN_X]),
                           .scale = bound(binding, op->inputs[IN_SCALE]),
                           .shift = bound(binding, op->inputs[IN_SHIFT]),
                           .sums = bound(binding, op->inputs[IN_SUMS]),
                           .squares = bound(binding, op->inputs[IN_SQUARES]),
                           .running_mean = bound(binding, op->outputs[OUT_RUNNING_MEAN]),
                           .running_variance = bound(binding, op->outputs[OUT_RUNNING_VARIANCE]),
                           .winners = bound(binding, op->outputs[OUT_WINNERS]),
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
                                   .dy_choices = bound(binding, op->inputs[IN_DY_CHOICES]),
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

static TensorId row_of(Graph *graph, TensorId rows, TensorId x, int row) {
    int64_t channels = graph_shape(graph, x).c;
    return graph_view(graph, rows, row * channels, channels);
}

static TensorId saved_affine(Graph *graph, Op *op) {
    if (!op->outputs[OUT_AFFINE]) op->outputs[OUT_AFFINE] = floats_per_channel(graph, op->inputs[IN_X], 2);
    return op->outputs[OUT_AFFINE];
}

static void make_only_coefficients(Op *op, const OpType *type) {
    op->type = type;
    op->inputs[IN_X] = op->inputs[IN_DY] = op->result = 0;
    op->epilogue = (OpEpilogue){.shape = op->epilogue.shape};
}

/* The gradient of an activation such as SiLU needs the normalised value. It reads x anyway, for this layer's sums, and
 * can normalise that again. So the forward pass leaves it the factors and shifts, and does not store the tensor. */
static void recompute_normalized(Graph *graph, const Use *uses, Op *op) {
    OpEpilogue *epilogue = &op->epilogue;
    TensorId normalized = epilogue->program[0].operand;
    if (epilogue->program[0].opcode != OPCODE_STORE || epilogue->pool || uses[normalized].readers != 1) return;
    for (Op *reader = op + 1; reader < graph->ops + graph->op_count; reader++)
        for (OpInstruction *slope = reader->epilogue.program;
             slope < reader->epilogue.program + reader->epilogue.length; slope++) {
            if (slope->opcode != OPCODE_FUNCTION_GRADIENT || slope->operand != normalized) continue;
            slope->operand = op->inputs[IN_X];
            slope->affine = saved_affine(graph, op);
            for (int i = 1; i < epilogue->length; i++) epilogue->program[i - 1] = epilogue->program[i];
            epilogue->length--;
            return;
        }
}

/* What an epilogue amounts to, if that is one function which keeps the zeros of padding. Otherwise FUNCTION_COUNT. */
static Function lone_function(const OpEpilogue *epilogue) {
    const OpInstruction *first = &epilogue->program[0];
    if (epilogue->pool || epilogue->unpool_choices || epilogue->sums || epilogue->length > 1) return FUNCTION_COUNT;
    if (!epilogue->length) return FUNCTION_IDENTITY;
    if (first->opcode == OPCODE_RELU) return FUNCTION_RELU;
    return first->opcode == OPCODE_FUNCTION && function_value(first->function, 0) == 0 ? (Function)first->function
                                                                                       : FUNCTION_COUNT;
}

/* Nobody writes ReLU's mask any more, so its gradient looks at x, which it reads anyway for this layer's sums. */
static void replace_mask(Graph *graph, const Op *op) {
    TensorId mask = op->epilogue.program[0].operand;
    for (Op *reader = graph->ops; mask && reader < graph->ops + graph->op_count; reader++)
        for (int i = 0; i < reader->epilogue.length; i++) {
            OpInstruction *slope = &reader->epilogue.program[i];
            if (slope->opcode == OPCODE_RELU_GRADIENT && slope->operand == mask)
                *slope = (OpInstruction){OPCODE_FUNCTION_GRADIENT, FUNCTION_RELU, .operand = op->inputs[IN_X],
                                         .affine = op->outputs[OUT_AFFINE]};
        }
}

static void defer_forward(Graph *graph, Op *op) {
    TensorId x = op->inputs[IN_X];
    OpPrologue prologue = {.function = lone_function(&op->epilogue)};
    if (prologue.function == FUNCTION_COUNT || !graph_can_replace_by_prologue(graph, op->result, &prologue)) return;
    TensorId affine = saved_affine(graph, op);
    prologue.scales = row_of(graph, affine, x, 0), prologue.shifts = row_of(graph, affine, x, 1);
    graph_replace_by_prologue(graph, op->result, x, &prologue);
    if (prologue.function == FUNCTION_RELU) replace_mask(graph, op);
    make_only_coefficients(op, &affine_op);
}

static void rewrite_forward(Graph *graph, const Use *uses, Op *op) {
    recompute_normalized(graph, uses, op);
    defer_forward(graph, op);
}

static void gradient(Graph *graph, Op *op, TensorId dy);

const OpType batchnorm_op = {"batchnorm",
                             {INPUT_NAMES},
                             {OUTPUT_NAMES},
                             lower_forward,
                             gradient,
                             .rewrite = rewrite_forward,
                             .pitched_ports = 1 << IN_X};

/* Behind a 2x2 maximum, three quarters of dy are zeros. So dy stays pooled until this operation reads it, and its
 * sums are taken against the values of x that won, which the forward pass sets aside. */
static void keep_dy_pooled(Graph *graph, const Use *uses, Op *op) {
    TensorId x = op->inputs[IN_X], dy = op->inputs[IN_DY];
    Op *above = &graph->ops[uses[dy].maker];
    TensorId choices = above->epilogue.unpool_choices;
    if (!choices || above->result != dy || above->epilogue.partner != x || uses[dy].readers > 1) return;
    Op *pooling = &graph->ops[uses[choices].maker];
    if (pooling->type != &batchnorm_op || pooling->inputs[IN_X] != x) return;

    ImageShape pooled = graph_image(graph, pooling->result);
    above->epilogue.unpool_choices = 0;
    above->epilogue.partner = pooling->outputs[OUT_WINNERS] = graph_activation(graph, pooled);
    above->result = op->inputs[IN_DY] = graph_activation(graph, pooled);
    op->inputs[IN_DY_CHOICES] = choices;
}

static void defer_dx(Graph *graph, Op *op) {
    TensorId x = op->inputs[IN_X];
    OpPrologue prologue = {.partner = x, .function = FUNCTION_IDENTITY};
    if (op->inputs[IN_DY_CHOICES] || lone_function(&op->epilogue) != FUNCTION_IDENTITY ||
        !graph_can_replace_by_prologue(graph, op->result, &prologue))
        return;
    TensorId rows = op->outputs[OUT_COEFFICIENTS] = floats_per_channel(graph, x, COEFFICIENT_ROWS);
    prologue.scales = row_of(graph, rows, x, DY_FACTORS), prologue.shifts = row_of(graph, rows, x, OFFSETS);
    prologue.partner_scales = row_of(graph, rows, x, X_FACTORS);
    graph_replace_by_prologue(graph, op->result, op->inputs[IN_DY], &prologue);
    make_only_coefficients(op, &coefficients_op);
}

static void rewrite_dx(Graph *graph, const Use *uses, Op *op) {
    keep_dy_pooled(graph, uses, op);
    defer_dx(graph, op);
}

static const OpType dx_op = {"batchnorm dx", {INPUT_NAMES}, {OUTPUT_NAMES}, lower_dx, .rewrite = rewrite_dx};

/* dx is dy times the forward factor, which can ride on the kernel that makes dy, plus a term that is linear in x, which
 * can wait. `dx` is the operation that would have made both. */
static void add_gradient_in_two_parts(Graph *graph, Op *forward, Op dx) {
    TensorId x = dx.inputs[IN_X], factors = row_of(graph, saved_affine(graph, forward), x, 0);
    OpInstruction scale = {.opcode = OPCODE_MUL, .broadcast = ACROSS_IMAGES | ACROSS_PIXELS, .operand = factors};
    graph_add_gradient(graph, x, graph_apply(graph, dx.inputs[IN_DY], scale));

    TensorId rows = dx.outputs[OUT_COEFFICIENTS] = floats_per_channel(graph, x, COEFFICIENT_ROWS);
    TensorId slopes = row_of(graph, rows, x, X_FACTORS), offsets = row_of(graph, rows, x, OFFSETS);
    Tensor *tensor = &graph->tensors[x];
    dx.epilogue.shape = tensor->shape;
    make_only_coefficients(&dx, &coefficients_op);
    dx.inputs[IN_EARLIER_SLOPES] = tensor->gradient_slopes, dx.inputs[IN_EARLIER_OFFSETS] = tensor->gradient_offsets;
    tensor->gradient_slopes = slopes, tensor->gradient_offsets = offsets;
    graph_append(graph, dx);
}

/* The convolution that made x takes the coefficients into its own gradients. */
static void add_gradient_to_expansion(Graph *graph, Expansion *expansion, Op dx) {
    TensorId x = dx.inputs[IN_X], dy = dx.inputs[IN_DY];
    graph_sum_channels(graph, dy, dx.inputs[IN_DY_SUMS], 0, 0);
    expansion_add_products(graph, expansion, dy, dx.inputs[IN_DY_PRODUCTS]);
    TensorId rows = dx.outputs[OUT_COEFFICIENTS] = floats_per_channel(graph, x, COEFFICIENT_ROWS);
    dx.epilogue.shape = graph_shape(graph, x);
    make_only_coefficients(&dx, &coefficients_op);
    graph_append(graph, dx);
    expansion_add_gradients(graph, expansion, dy, row_of(graph, rows, x, DY_FACTORS), row_of(graph, rows, x, X_FACTORS),
                            row_of(graph, rows, x, OFFSETS));
}

/* The pass needs somewhere to put both, even if one of the two parameters is frozen. */
static TensorId gradient_or_scratch(Graph *graph, TensorId parameter) {
    TensorId stored = graph_parameter_gradient(graph, parameter);
    return stored ? stored : floats_per_channel(graph, parameter, 1);
}

/* The sum of dy is the shift's gradient. The pass that makes dx also makes the scale's, so it runs even if x needs
 * none. */
static void gradient(Graph *graph, Op *op, TensorId dy) {
    TensorId x = op->inputs[IN_X];
    Op dx = {.type = &dx_op,
             .inputs = {[IN_X] = x,
                        [IN_SCALE] = op->inputs[IN_SCALE],
                        [IN_SUMS] = op->inputs[IN_SUMS],
                        [IN_SQUARES] = op->inputs[IN_SQUARES],
                        [IN_DY] = dy}};
    dx.inputs[IN_DY_SUMS] = gradient_or_scratch(graph, op->inputs[IN_SHIFT]);
    dx.inputs[IN_DY_PRODUCTS] = floats_per_channel(graph, x, 1);
    dx.outputs[OUT_SCALE_GRADIENT] = gradient_or_scratch(graph, op->inputs[IN_SCALE]);
    Expansion expansion;
    if (!graph_joint_rows(graph) && expansion_find(graph, x, &expansion)) {
        add_gradient_to_expansion(graph, &expansion, dx);
        return;
    }
    graph_sum_whole_batch(graph, dy, dx.inputs[IN_DY_SUMS], dx.inputs[IN_DY_PRODUCTS], x);
    if (graph_keeps_linear_terms(graph, x)) add_gradient_in_two_parts(graph, op, dx);
    else graph_add_gradient(graph, x, graph_make(graph, dx, graph_image(graph, x)));
}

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
