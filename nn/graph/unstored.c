/* Three ways to do without a tensor.
 *
 * A prologue (cu/prologue.h) lets the readers of a tensor work it out again from an earlier one. In an inverted
 * residual block of EfficientNet, none of the tensors in brackets is then stored:
 *
 *     conv -> [batchnorm -> silu] -> depthwise -> [batchnorm -> silu -> mul] -> conv
 *
 * Nesting makes a tensor some of the channels of a wider one, so that concatenating and slicing move nothing.
 *
 * Recomputing, which PyTorch calls activation checkpointing, frees a tensor between the two passes. */
#include "nn/graph/plan.h"
#include "nn/graph/pointwise.h"

int op_count_reads(const Op *op, TensorId id) {
    TensorList reads = op_reads(op);
    int count = 0;
    for (int i = 0; i < reads.count; i++) count += reads.ids[i] == id;
    return count;
}

Op *graph_only_reader(const Graph *graph, TensorId id) {
    Op *reader = NULL;
    int reads = 0;
    for (Op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        int own = op_count_reads(op, id);
        if (own) reader = op, reads += own;
    }
    return reads == 1 ? reader : NULL;
}

OpInstruction *graph_only_addition(const Graph *graph, TensorId id) {
    Op *reader = graph_only_reader(graph, id);
    for (int i = 0; reader && !reader->epilogue.pool && i < reader->epilogue.length; i++) {
        OpInstruction *add = &reader->epilogue.program[i];
        if (add->opcode == OPCODE_ADD && add->operand == id && !add->broadcast && !add->affine) return add;
    }
    return NULL;
}

static bool takes_prologue(const Graph *graph, const Op *op, int port, const OpPrologue *prologue) {
    return op->type->takes_prologue && op->type->takes_prologue(graph, op, port, prologue);
}

bool graph_can_replace_by_prologue(const Graph *graph, TensorId id, const OpPrologue *prologue) {
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        int reads = op_count_reads(op, id);
        for (int port = 0; reads && port < PROLOGUE_PORTS; port++)
            reads -= op->inputs[port] == id && !op->prologues[port].scales && takes_prologue(graph, op, port, prologue);
        if (reads) return false;
    }
    return true;
}

void graph_replace_by_prologue(Graph *graph, TensorId id, TensorId in, const OpPrologue *prologue) {
    for (Op *op = graph->ops; op < graph->ops + graph->op_count; op++)
        for (int port = 0; port < PROLOGUE_PORTS; port++)
            if (op->inputs[port] == id) op->inputs[port] = in, op->prologues[port] = *prologue;
}

/* How many of an operation's reads of a tensor can follow a pitch. */
static int count_pitched_reads(const Graph *graph, const Op *op, TensorId id) {
    int count = op->epilogue.partner == id;
    for (int i = 0; i < op->epilogue.length; i++) {
        const OpInstruction *instruction = &op->epilogue.program[i];
        count += instruction->operand == id && !instruction->broadcast && instruction->opcode != OPCODE_STORE;
    }
    for (int port = 0; port < MAX_PORTS; port++) {
        if (op->inputs[port] != id) continue;
        OpPrologue pitched = port < PROLOGUE_PORTS ? op->prologues[port] : (OpPrologue){0};
        pitched.pitched = true;
        count += pitched.scales ? takes_prologue(graph, op, port, &pitched) : op->type->pitched_ports >> port & 1;
    }
    return count;
}

bool graph_can_nest(const Graph *graph, TensorId part) {
    const Tensor *tensor = &graph->tensors[part];
    if (tensor->base != part || tensor->memory != MEMORY_POOL || tensor->image.c % VECTOR) return false;
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++)
        if (count_pitched_reads(graph, op, part) < op_count_reads(op, part)) return false;
    return true;
}

/* Whether the result is a stored value, normalised and perhaps put through ReLU. */
static bool normalizes_stored_value(const OpEpilogue *epilogue) {
    const OpInstruction *program = epilogue->program;
    bool then_relu = epilogue->length == 3 && program[2].opcode == OPCODE_RELU;
    return (epilogue->length == 2 || then_relu) && !epilogue->pool && program[0].opcode == OPCODE_STORE &&
           program[1].opcode == OPCODE_AFFINE;
}

static bool shares_memory(const Graph *graph, TensorId id) {
    for (TensorId other = 0; other < graph->tensor_count; other++)
        if (other != id && graph->tensors[other].base == id) return true;
    return graph->tensors[id].base != id;
}

/* The backward pass needs both the stored value and the result, and only the first is kept. */
static void recompute_result(Graph *graph, Op maker) {
    int first = 0;
    while (first < graph->op_count &&
           !(graph->ops[first].phase == PHASE_BACKWARD && op_count_reads(&graph->ops[first], maker.result)))
        first++;
    if (first == graph->op_count) return;

    const OpInstruction *program = maker.epilogue.program;
    Op again = {.type = &map_op,
                .inputs = {[MAP_INPUT] = program[0].operand},
                .epilogue = {.shape = maker.epilogue.shape,
                             .program = {program[1], {.opcode = program[2].opcode}},
                             .length = maker.epilogue.length - 1},
                .result = graph_activation(graph, graph_image(graph, maker.result)),
                .layer = maker.layer,
                .bucket = maker.bucket,
                .phase = PHASE_BACKWARD};
    for (Op *op = graph->ops + first; op < graph->ops + graph->op_count; op++)
        for (int port = 0; port < MAX_PORTS; port++)
            if (op->inputs[port] == maker.result) op->inputs[port] = again.result;
    graph_insert(graph, first, again);
}

void recompute_results(Graph *graph) {
    for (int i = 0; i < graph->op_count; i++) {
        const Op *op = &graph->ops[i];
        if (normalizes_stored_value(&op->epilogue) && !shares_memory(graph, op->result)) recompute_result(graph, *op);
    }
}
