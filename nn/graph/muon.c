/* Muon's step for one matrix X, as operations of the graph. The Newton-Schulz iteration
 *
 *     A = X X^T,    X <- a X + (b A + c A^2) X
 *
 * leaves the singular vectors alone and drives every singular value towards 1. Each round is three of the matrix
 * products that linear layers use, with the sums in their epilogues. */
#include "cu/muon.h"

#include "cu/gemm/gemm.h"
#include "nn/graph/optimizer.h"

static const float COEFFICIENT_A = 3.4445F, COEFFICIENT_B = -4.7750F, COEFFICIENT_C = 2.0315F;

static TensorId new_matrix(Graph *graph, int32_t rows, int32_t columns) {
    TensorId id = graph_activation(graph, (ImageShape){columns, 1, 1});
    graph->tensors[id].shape.n = rows;
    graph->tensors[id].count = (int64_t)rows * columns;
    return id;
}

enum { LEFT, RIGHT };

/* Every worker makes the same step, so all must add in the same order. They plan as if their cards were alike. */
static void lower_product(LaunchList *list, const Binding *binding, const Op *op) {
    enum { PLANNED_SMS = 128 };
    GemmArgs args = {.a = bound(binding, op->inputs[LEFT]),
                     .b = bound(binding, op->inputs[RIGHT]),
                     .m = op->epilogue.shape.n,
                     .n = op->epilogue.shape.c,
                     .k = graph_shape(binding->graph, op->inputs[LEFT]).c,
                     .b_transposed = op->inputs[LEFT] != op->inputs[RIGHT],
                     .epilogue = bound_epilogue(binding, op)};
    Target own = list->target;
    list->target.sm_count = PLANNED_SMS;
    gemm_launch(list, &args);
    list->target = own;
}

static const OpType product_op = {"newton-schulz", .inputs = {[LEFT] = "left", [RIGHT] = "right"},
                                  .lower = lower_product};

/* left * right, or left * left^T if the two are the same. */
static TensorId multiply(Graph *graph, TensorId left, TensorId right, OpEpilogue epilogue) {
    int32_t rows = graph_shape(graph, left).n;
    TensorId result = new_matrix(graph, rows, left == right ? rows : graph_shape(graph, right).c);
    epilogue.shape = graph_shape(graph, result);
    graph_append(
        graph,
        (Op){.type = &product_op, .inputs = {[LEFT] = left, [RIGHT] = right}, .epilogue = epilogue, .result = result});
    return result;
}

/* product_share * the product + own_share * `own` */
static OpEpilogue weighted_sum(float product_share, TensorId own, float own_share) {
    return (OpEpilogue){.program = {{.opcode = OPCODE_SCALE, .constant = product_share / own_share},
                                    {.opcode = OPCODE_ADD, .operand = own},
                                    {.opcode = OPCODE_SCALE, .constant = own_share}},
                        .length = 3};
}

static TensorId orthogonalize(Graph *graph, TensorId x) {
    for (int round = 0; round < graph->parameters->recipe.muon.rounds; round++) {
        TensorId gram = multiply(graph, x, x, (OpEpilogue){0});
        TensorId polynomial = multiply(graph, gram, gram, weighted_sum(COEFFICIENT_C, gram, COEFFICIENT_B));
        x = multiply(graph, polynomial, x, weighted_sum(1, x, COEFFICIENT_A));
    }
    return x;
}

/* The three kernels have the update's ports, and these. */
enum { IN_SQUARES = UPDATE_INPUTS, IN_MATRIX };
enum { OUT_SQUARES = UPDATE_OUTPUTS };

static const OpType stage_ops[MUON_UPDATE + 1];

/* As in torch.optim.Muon, a tall matrix takes a longer step. */
static void lower_stage(LaunchList *list, const Binding *binding, const Op *op) {
    const Graph *graph = binding->graph;
    const Muon *muon = &graph->parameters->recipe.muon;
    const Parameter *parameter = &graph->model->parameters[graph->tensors[op->inputs[UPDATE_GRADIENT]].parameter];
    float rows = (float)parameter->rows, columns = (float)parameter->channels * (float)parameter->pixels;
    MuonArgs args = {.stage = (MuonStage)(op->type - stage_ops),
                     .gradient = bound(binding, op->inputs[UPDATE_GRADIENT]),
                     .count = graph->tensors[op->inputs[UPDATE_GRADIENT]].count,
                     .squares =
                         bound(binding, op->inputs[IN_SQUARES] ? op->inputs[IN_SQUARES] : op->outputs[OUT_SQUARES]),
                     .matrix = bound(binding, op->result ? op->result : op->inputs[IN_MATRIX]),
                     .precision = graph->spec.precision,
                     .momentum = muon->momentum,
                     .gain = sqrtf(fmaxf(1, rows / columns)),
                     .weight_norm = muon->rescale ? sqrtf(rows) : 0,
                     .update = bound_update(binding, op)};
    args.update.clip = bound(binding, op->inputs[UPDATE_CLIP]);
    muon_launch(list, &args);
}

static const OpType stage_ops[] = {
    [MUON_MOMENTUM] = {"muon momentum", .inputs = {"gradient", "clip"}, .lower = lower_stage},
    [MUON_DIRECTION] = {"muon direction", .inputs = {"gradient", "clip", "squares"}, .lower = lower_stage},
    [MUON_UPDATE] = {"muon update", .inputs = {"gradient", "clip", "squares", "direction"}, .lower = lower_stage},
};

void add_muon_update(Graph *graph, Op update, int parameter) {
    const ParameterSlot *slot = &graph->parameters->slots[parameter];
    graph->tensors[update.inputs[UPDATE_GRADIENT]].parameter = parameter;
    Op momentum = update, direction = update;
    momentum.type = &stage_ops[MUON_MOMENTUM];
    momentum.outputs[OUT_SQUARES] = graph_array(graph, DTYPE_F32, (int64_t)2 * MUON_PARTS);
    graph_append(graph, momentum);

    direction.type = &stage_ops[MUON_DIRECTION];
    direction.inputs[IN_SQUARES] = update.inputs[IN_SQUARES] = momentum.outputs[OUT_SQUARES];
    direction.result = new_matrix(graph, slot->rows, slot->row_pitch);
    graph_append(graph, direction);

    update.type = &stage_ops[MUON_UPDATE];
    update.inputs[IN_MATRIX] = orthogonalize(graph, direction.result);
    graph_append(graph, update);
}
