/* Once its sums are known, BatchNorm is linear in each value, and so is its gradient. Other kernels can then apply it,
 * and its own passes over the tensor go:
 *
 *     conv -> batchnorm -> add        the sums are had from the convolution's input, so its epilogue normalises
 *     batchnorm -> maxpool            the pool goes first, and only its winners are normalised
 *     batchnorm -> add's operand      the addition normalises it
 *     batchnorm -> any other reader   a prologue normalises it, if every reader takes one; likewise for dx */
#include "nn/layers/batchnorm.h"
#include "nn/layers/conv.h"

/* Before the backward pass is added */

/* Leaves only the coefficients in the pass's place, and returns the operation that applies them. */
static Op split_off_applying(Graph *graph, Op *forward) {
    Op applying = *forward;
    TensorId affine = batchnorm_drop_forward_pass(graph, forward).affine;
    applying.type = &batchnorm_applying_op;
    applying.outputs[OUT_RUNNING_MEAN] = applying.outputs[OUT_RUNNING_VARIANCE] = 0;
    applying.epilogue.program[0] = (OpInstruction){.opcode = OPCODE_AFFINE, .affine = affine, .zeroes_filler = true};
    applying.epilogue.length = 1;
    return applying;
}

/* The largest normalised value comes from the largest x, or from the smallest where the channel's factor is negative.
 */
static void pool_first(Graph *graph, Op *forward, Op *pool) {
    Op applying = split_off_applying(graph, forward);
    TensorId winners = graph_activation(graph, graph_image(graph, pool->result));
    pool_by_signs(graph, pool, applying.inputs[IN_X], applying.epilogue.program[0].affine);
    applying.result = pool->result;
    applying.inputs[IN_X] = pool->result = winners;
    applying.epilogue.shape = pool->epilogue.shape;
    graph_insert(graph, (int)(pool - graph->ops) + 1, applying);
}

/* The gradient of these does not need the value that goes in, which therefore need not be stored. */
static bool ends_residual_branch(const Op *reader) {
    if (!reader || reader->type != &map_op) return false;
    const OpInstruction *only = &reader->epilogue.program[0];
    return only->opcode == OPCODE_DROPOUT || (only->opcode == OPCODE_ADD && !only->broadcast);
}

/* The convolution moves down to the reader, and makes the running value of its addition. So the addition can ride on
 * it, even if the other branch was the later one. */
static void normalize_in_convolution(Graph *graph, TensorId normalized) {
    Op applying = split_off_applying(graph, &graph->ops[graph_maker(graph, normalized)]);
    int conv_place = graph_maker(graph, applying.inputs[IN_X]);
    Op conv = graph->ops[conv_place];
    graph_remove(graph, conv_place);

    Op *reader = graph_only_reader(graph, normalized);
    if (reader->inputs[MAP_INPUT] != normalized) {
        reader->epilogue.program[0].operand = reader->inputs[MAP_INPUT];
        reader->inputs[MAP_INPUT] = normalized;
    }
    int place = (int)(reader - graph->ops);
    graph_insert(graph, place, conv);
    graph_insert(graph, place + 1, applying);
}

void batchnorm_reorder(Graph *graph, int index) {
    Op forward = graph->ops[index], *reader = graph_only_reader(graph, forward.result);
    bool residual = ends_residual_branch(reader);
    if (forward.attributes) return; /* it has had its turn, and has moved */
    if (reader && op_takes_maxima(reader)) {
        pool_first(graph, &graph->ops[index], reader);
    } else if (expansion_pays(graph, forward.inputs[IN_X], residual)) {
        const Expansion *expansion =
            expansion_add_statistics(graph, forward.inputs[IN_X], forward.inputs[IN_SUMS], forward.inputs[IN_SQUARES]);
        graph->ops[graph_maker(graph, forward.result)].attributes = expansion;
        if (residual) normalize_in_convolution(graph, forward.result);
    }
}

/* After fusion */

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
            slope->affine = batchnorm_affine(graph, op);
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
static void replace_mask(Graph *graph, TensorId mask, TensorId x, TensorId affine) {
    for (Op *reader = graph->ops; mask && reader < graph->ops + graph->op_count; reader++)
        for (int i = 0; i < reader->epilogue.length; i++) {
            OpInstruction *slope = &reader->epilogue.program[i];
            if (slope->opcode == OPCODE_RELU_GRADIENT && slope->operand == mask)
                *slope = (OpInstruction){OPCODE_FUNCTION_GRADIENT, FUNCTION_RELU, .operand = x, .affine = affine};
        }
}

static void normalize_in_prologues(Graph *graph, Op *op, Function function) {
    TensorId x = op->inputs[IN_X], result = op->result, mask = op->epilogue.program[0].operand;
    OpPrologue prologue = {.function = function};
    if (!graph_can_replace_by_prologue(graph, result, &prologue)) return;
    ForwardCoefficients coefficients = batchnorm_drop_forward_pass(graph, op);
    prologue.scales = coefficients.factors, prologue.shifts = coefficients.shifts;
    graph_replace_by_prologue(graph, result, x, &prologue);
    if (function == FUNCTION_RELU) replace_mask(graph, mask, x, coefficients.affine);
}

static void normalize_in_addition(Graph *graph, Op *op, OpInstruction *add) {
    add->operand = op->inputs[IN_X];
    add->affine = batchnorm_drop_forward_pass(graph, op).affine;
    add->zeroes_filler = true;
}

void batchnorm_rewrite_forward(Graph *graph, const Use *uses, Op *op) {
    recompute_normalized(graph, uses, op);
    Function function = lone_function(&op->epilogue);
    OpInstruction *add = function == FUNCTION_IDENTITY ? graph_only_addition(graph, op->result) : NULL;
    if (add) normalize_in_addition(graph, op, add);
    else if (function != FUNCTION_COUNT) normalize_in_prologues(graph, op, function);
}

void batchnorm_rewrite_dx(Graph *graph, const Use *uses, Op *op) {
    (void)uses;
    TensorId dy = op->inputs[IN_DY], result = op->result;
    OpPrologue prologue = {.partner = op->inputs[IN_X], .function = FUNCTION_IDENTITY};
    if (lone_function(&op->epilogue) != FUNCTION_IDENTITY || !graph_can_replace_by_prologue(graph, result, &prologue))
        return;
    BackwardCoefficients coefficients = batchnorm_drop_backward_pass(graph, op);
    prologue.scales = coefficients.dy_factors, prologue.shifts = coefficients.offsets;
    prologue.partner_scales = coefficients.x_factors;
    graph_replace_by_prologue(graph, result, dy, &prologue);
}
