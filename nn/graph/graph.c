#include "nn/graph/graph.h"

#include "base/heap.h"

#include <string.h>

int dtype_bytes(DType dtype) {
    static const int bytes[] = {[DTYPE_F32] = 4, [DTYPE_BF16] = 2, [DTYPE_I32] = 4, [DTYPE_U16] = 2, [DTYPE_U8] = 1};
    return bytes[dtype];
}

static TensorId add_tensor(Graph *graph, Memory memory, DType dtype, int64_t count) {
    TensorId id = graph->tensor_count;
    *APPEND(graph->tensors, graph->tensor_count) =
        (Tensor){.dtype = dtype, .count = count, .memory = memory, .base = id, .parameter = -1};
    return id;
}

/* Each bucket's stored gradients are a part of one array. A factored one's may never be stored, so it is in the pool.
 */
static void add_gradients(Graph *graph) {
    const ParameterTable *table = graph->parameters;
    TensorId stored = graph_lasting_array(graph, DTYPE_F32, table->gradient_values);
    graph->bucket_gradients = NEW(TensorId, (size_t)table->bucket_count);
    for (int i = 0; i < table->bucket_count; i++) {
        const Bucket *bucket = &table->buckets[i];
        graph->bucket_gradients[i] = bucket->factored ? graph_array(graph, DTYPE_F32, bucket->count)
                                                      : graph_view(graph, stored, bucket->first, bucket->count);
    }
}

Graph graph_start(const ParameterTable *parameters, const GraphSpec *spec) {
    Graph graph = {.model = parameters->model, .parameters = parameters, .spec = *spec, .bucket = -1};
    graph_array(&graph, DTYPE_U8, 0); /* takes the id that means none */
    for (StateArray array = 0; array < ARRAY_COUNT; array++) {
        int64_t count = array_values(parameters, array);
        if (count) graph.state[array] = add_tensor(&graph, MEMORY_STATE + array, DTYPE_F32, count);
    }
    if (spec->precision == PRECISION_BF16)
        graph.rounded = add_tensor(&graph, MEMORY_ROUNDED, DTYPE_BF16, parameters->values);
    if (spec->training) add_gradients(&graph);
    return graph;
}

void graph_free(Graph *graph) {
    for (int i = 0; i < graph->attribute_count; i++) free(graph->attributes[i]);
    free(graph->attributes);
    free(graph->tensors);
    free(graph->ops);
    free(graph->bucket_gradients);
    *graph = (Graph){0};
}

Shape graph_stored_shape(const Graph *graph, ImageShape image) {
    return (Shape){graph->spec.rows, image.h, image.w, (int32_t)round_up(image.c, VECTOR)};
}

TensorId graph_activation(Graph *graph, ImageShape image) {
    Shape shape = graph_stored_shape(graph, image);
    TensorId id =
        graph_array(graph, graph->spec.precision == PRECISION_BF16 ? DTYPE_BF16 : DTYPE_F32, shape_values(shape));
    graph->tensors[id].image = image;
    graph->tensors[id].shape = shape;
    return id;
}

TensorId graph_array(Graph *graph, DType dtype, int64_t count) { return add_tensor(graph, MEMORY_POOL, dtype, count); }
TensorId graph_lasting_array(Graph *graph, DType dtype, int64_t count) {
    return add_tensor(graph, MEMORY_LASTING, dtype, count);
}

/* From the start of its base. */
static size_t start_bytes(const Graph *graph, TensorId id) {
    return graph->tensors[id].base == id ? 0 : graph->tensors[id].offset_bytes;
}

TensorId graph_view(Graph *graph, TensorId whole, int64_t first, int64_t count) {
    if (!whole) return 0;
    Tensor of = graph->tensors[whole];
    TensorId id = add_tensor(graph, of.memory, of.dtype, count);
    graph->tensors[id].base = of.base;
    graph->tensors[id].offset_bytes = start_bytes(graph, whole) + (size_t)first * (size_t)dtype_bytes(of.dtype);
    return id;
}

void graph_nest(Graph *graph, TensorId part, TensorId whole, int32_t first) {
    Tensor outer = graph->tensors[whole];
    size_t offset_bytes = start_bytes(graph, whole) + (size_t)first * (size_t)dtype_bytes(outer.dtype);
    for (Tensor *view = graph->tensors; view < graph->tensors + graph->tensor_count; view++) {
        if (view->base != part) continue;
        view->base = outer.base;
        view->offset_bytes += offset_bytes;
        view->pitch = outer.pitch ? outer.pitch : outer.shape.c;
    }
}

bool graph_tensors_overlap(const Graph *graph, TensorId a, TensorId b) {
    if (graph->tensors[a].base != graph->tensors[b].base) return false;
    return start_bytes(graph, a) < start_bytes(graph, b) + tensor_size_bytes(&graph->tensors[b]) &&
           start_bytes(graph, b) < start_bytes(graph, a) + tensor_size_bytes(&graph->tensors[a]);
}

TensorId graph_parameter(Graph *graph, int index) {
    int number = graph->layer->first_parameter + index;
    const Parameter *parameter = &graph->model->parameters[number];
    const ParameterSlot *slot = &graph->parameters->slots[number];
    TensorId array =
        parameter->role == PARAMETER_MATRIX && graph->rounded ? graph->rounded : graph->state[ARRAY_WEIGHTS];
    TensorId id = graph_view(graph, array, slot->first, slot_values(slot));
    Tensor *tensor = &graph->tensors[id];
    tensor->parameter = number;
    tensor->image = (ImageShape){parameter->channels, 1, parameter->rows};
    tensor->shape = (Shape){1, 1, slot->rows, slot->row_pitch};
    tensor->needs_gradient = graph->spec.training && slot->bucket >= 0;
    return id;
}

TensorId graph_parameter_gradient(Graph *graph, TensorId parameter) {
    if (!graph_needs_gradient(graph, parameter)) return 0;
    int number = graph->tensors[parameter].parameter;
    const ParameterSlot *slot = &graph->parameters->slots[number];
    const Bucket *bucket = &graph->parameters->buckets[slot->bucket];
    TensorId id = graph->bucket_gradients[slot->bucket];
    if (!bucket->factored) id = graph_view(graph, id, slot->first - bucket->first, slot_values(slot));
    graph->tensors[id].parameter = number;
    return id;
}

const void *graph_keep(Graph *graph, const void *attributes, size_t bytes) {
    void *copy = memcpy(heap_alloc(1, bytes), attributes, bytes);
    *APPEND(graph->attributes, graph->attribute_count) = copy;
    return copy;
}

void graph_append(Graph *graph, Op op) {
    op.layer = graph->layer;
    op.bucket = graph->bucket;
    op.phase = graph->phase;
    op.stream = graph->stream;
    *APPEND(graph->ops, graph->op_count) = op;
}

TensorId graph_make(Graph *graph, Op op, ImageShape image) {
    op.epilogue.shape = graph_stored_shape(graph, image);
    op.epilogue.padding = op.epilogue.shape.c - image.c;
    if (op.epilogue.pool) image.h /= 2, image.w /= 2;
    if (op.epilogue.unpool_choices) image.h *= 2, image.w *= 2;
    op.result = graph_activation(graph, image);

    TensorList reads = op_reads(&op);
    for (int i = 0; i < reads.count; i++)
        graph->tensors[op.result].needs_gradient |= graph_needs_gradient(graph, reads.ids[i]);
    graph_append(graph, op);
    return op.result;
}

void graph_move_up(Graph *graph, int first, int place) {
    for (; first < graph->op_count; first++, place++) {
        Op op = graph->ops[first];
        memmove(&graph->ops[place + 1], &graph->ops[place], (size_t)(first - place) * sizeof op);
        graph->ops[place] = op;
    }
}

void graph_insert(Graph *graph, int place, Op op) {
    *APPEND(graph->ops, graph->op_count) = op;
    graph_move_up(graph, graph->op_count - 1, place);
}

void graph_remove(Graph *graph, int op) {
    graph->op_count--;
    memmove(&graph->ops[op], &graph->ops[op + 1], (size_t)(graph->op_count - op) * sizeof *graph->ops);
}

int graph_maker(const Graph *graph, TensorId id) {
    for (int op = graph->op_count - 1; op >= 0; op--) {
        TensorList writes = op_writes(&graph->ops[op]);
        for (int i = 0; i < writes.count; i++)
            if (writes.ids[i] == id) return op;
    }
    return -1;
}

static void list(TensorList *tensors, TensorId id) {
    if (id) tensors->ids[tensors->count++] = id;
}

static bool writes_operand(const OpInstruction *instruction) {
    return instruction->opcode == OPCODE_STORE || instruction->opcode == OPCODE_RELU;
}

TensorList op_reads(const Op *op) {
    const OpEpilogue *epilogue = &op->epilogue;
    TensorList reads = {0};
    for (int port = 0; port < MAX_PORTS; port++) list(&reads, op->inputs[port]);
    for (const OpPrologue *next = op->prologues; next < op->prologues + PROLOGUE_PORTS; next++) {
        list(&reads, next->scales), list(&reads, next->shifts), list(&reads, next->gates);
        list(&reads, next->partner), list(&reads, next->partner_scales);
    }
    list(&reads, epilogue->bias);
    for (int i = 0; i < epilogue->length; i++) {
        if (!writes_operand(&epilogue->program[i])) list(&reads, epilogue->program[i].operand);
        list(&reads, epilogue->program[i].affine);
    }
    list(&reads, epilogue->unpool_choices);
    list(&reads, epilogue->partner);
    return reads;
}

TensorList op_writes(const Op *op) {
    const OpEpilogue *epilogue = &op->epilogue;
    TensorList writes = {0};
    list(&writes, op->result);
    for (int port = 0; port < MAX_PORTS; port++) list(&writes, op->outputs[port]);
    list(&writes, epilogue->pool_choices);
    for (int i = 0; i < epilogue->length; i++)
        if (writes_operand(&epilogue->program[i])) list(&writes, epilogue->program[i].operand);
    list(&writes, epilogue->sums);
    list(&writes, epilogue->products);
    return writes;
}

Use *graph_uses(const Graph *graph) {
    Use *uses = NEW(Use, (size_t)graph->tensor_count);
    for (int id = 0; id < graph->tensor_count; id++) uses[id].maker = -1;
    for (int i = 0; i < graph->op_count; i++) {
        TensorList reads = op_reads(&graph->ops[i]), writes = op_writes(&graph->ops[i]);
        for (int j = 0; j < reads.count; j++) uses[reads.ids[j]].readers++;
        for (int j = 0; j < writes.count; j++) uses[writes.ids[j]].maker = i;
    }
    return uses;
}

void *bound(const Binding *binding, TensorId id) {
    if (!id) return NULL;
    const Graph *graph = binding->graph;
    const Tensor *base = &graph->tensors[graph->tensors[id].base];
    return binding->memory[base->memory] + base->offset_bytes + start_bytes(graph, id);
}

static int32_t pitch_of(const Binding *binding, TensorId id) { return binding->graph->tensors[id].pitch; }

Prologue bound_prologue(const Binding *binding, const Op *op, int port) {
    const OpPrologue *own = &op->prologues[port];
    if (!own->scales) return (Prologue){0};
    return (Prologue){.scales = bound(binding, own->scales),
                      .shifts = bound(binding, own->shifts),
                      .partner_scales = bound(binding, own->partner_scales),
                      .partner = bound(binding, own->partner),
                      .gates = bound(binding, own->gates),
                      .step = binding->step,
                      .function = own->function,
                      .pitch = pitch_of(binding, op->inputs[port])};
}

static Instruction bound_instruction(const Binding *binding, const OpInstruction *instruction) {
    bool needs_step = instruction->opcode == OPCODE_DROPOUT || instruction->opcode == OPCODE_ZERO_FILLER ||
                      instruction->zeroes_filler;
    return (Instruction){.opcode = (uint8_t)instruction->opcode,
                         .function = (uint8_t)instruction->function,
                         .broadcast = (uint8_t)instruction->broadcast,
                         .key = instruction->key,
                         .constant = instruction->constant,
                         .pitch = pitch_of(binding, instruction->operand),
                         .operand = bound(binding, instruction->operand),
                         .affine = bound(binding, instruction->affine),
                         .step = needs_step ? binding->step : NULL};
}

Epilogue bound_epilogue(const Binding *binding, const Op *op) {
    const OpEpilogue *own = &op->epilogue;
    Epilogue epilogue = {.shape = own->shape,
                         .precision = binding->graph->spec.precision,
                         .padding = own->length ? own->padding : 0,
                         .bias = bound(binding, own->bias),
                         .pool = own->pool,
                         .pool_choices = bound(binding, own->pool_choices),
                         .unpool_choices = bound(binding, own->unpool_choices),
                         .out = bound(binding, op->result),
                         .sums = bound(binding, own->sums),
                         .products = bound(binding, own->products),
                         .partner = bound(binding, own->partner),
                         .out_pitch = pitch_of(binding, op->result),
                         .partner_pitch = pitch_of(binding, own->partner),
                         /* Sums alone are a gradient's, and filler images have no gradient to leave out. */
                         .step = own->products ? binding->step : NULL};
    for (int i = 0; i < own->length; i++) epilogue.program[i] = bound_instruction(binding, &own->program[i]);
    return epilogue;
}
