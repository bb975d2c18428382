#include "nn/summary.h"

#include "base/heap.h"
#include "base/text.h"
#include "nn/graph/plan.h"
#include "nn/layers/layer.h"
#include "runtime/arena.h"

static const char *const PHASES[] = {
    [PHASE_FORWARD] = "forward", [PHASE_BACKWARD] = "backward", [PHASE_UPDATE] = "update"};

/* The parts of an epilogue in their order, each with the tensors that it reads or writes. */
typedef struct {
    const char *name, *suffix;
    TensorId tensors[3];
} EpiloguePart;

static const char *function_name(int function) {
    return function == FUNCTION_RELU ? "relu" : function_layers[function].name;
}

static EpiloguePart instruction_part(const OpInstruction *instruction) {
    static const char *const names[] = {
        [OPCODE_ADD] = "add",         [OPCODE_MUL] = "mul",     [OPCODE_SCALE] = "scale",
        [OPCODE_AFFINE] = "affine",   [OPCODE_RELU] = "relu",   [OPCODE_RELU_GRADIENT] = "relu",
        [OPCODE_DROPOUT] = "dropout", [OPCODE_STORE] = "store", [OPCODE_ZERO_FILLER] = "zero filler"};
    Opcode opcode = instruction->opcode;
    bool of_function = opcode == OPCODE_FUNCTION || opcode == OPCODE_FUNCTION_GRADIENT;
    bool gradient = opcode == OPCODE_RELU_GRADIENT || opcode == OPCODE_FUNCTION_GRADIENT;
    return (EpiloguePart){of_function ? function_name(instruction->function) : names[opcode],
                          gradient                                      ? " dx"
                          : opcode == OPCODE_ADD && instruction->affine ? " affine"
                                                                        : "",
                          {instruction->operand, instruction->affine}};
}

enum { MAX_EPILOGUE_PARTS = MAX_INSTRUCTIONS + 4 };

static int epilogue_parts(const OpEpilogue *epilogue, EpiloguePart parts[MAX_EPILOGUE_PARTS]) {
    int count = 0;
    if (epilogue->bias) parts[count++] = (EpiloguePart){"bias", "", {epilogue->bias}};
    if (epilogue->pool) parts[count++] = (EpiloguePart){"pool", "", {epilogue->pool_choices}};
    EpiloguePart sums = {"sums", "", {epilogue->sums, epilogue->products, epilogue->partner}};
    bool summed = false;
    for (int i = 0; i < epilogue->length; i++) {
        bool takes_sums = epilogue->program[i].opcode == OPCODE_SUMS;
        parts[count++] = takes_sums ? sums : instruction_part(&epilogue->program[i]);
        summed |= takes_sums;
    }
    if (epilogue->unpool_choices) parts[count++] = (EpiloguePart){"unpool", "", {epilogue->unpool_choices}};
    if (epilogue->sums && !summed) parts[count++] = sums;
    return count;
}

/* In brackets, ahead of the operation: "[affine+silu] depthwise". */
static void name_prologue(const OpPrologue *prologue, OperationSummary *summary) {
    if (!prologue->scales) return;
    PHRASE_ADD(summary->name, " ", "[%s", prologue->partner ? "batchnorm dx" : "affine");
    if (prologue->function != FUNCTION_IDENTITY)
        PHRASE_ADD(summary->name, "+", "%s", function_name(prologue->function));
    PHRASE_ADD(summary->name, "", "%s]", prologue->gates ? "+mul" : "");
}

static void name_operation(const Op *op, OperationSummary *summary) {
    EpiloguePart parts[MAX_EPILOGUE_PARTS];
    int count = epilogue_parts(&op->epilogue, parts);
    for (int port = 0; port < PROLOGUE_PORTS; port++) name_prologue(&op->prologues[port], summary);
    if (op->type != &map_op) PHRASE_ADD(summary->name, " ", "%s", op->type->name);
    for (int i = 0; i < count; i++) PHRASE_ADD(summary->name, "+", "%s%s", parts[i].name, parts[i].suffix);
    if (op->layer) PHRASE_ADD(summary->layer, "", "%s", layer_label(op->layer).text);
    else if (op->bucket >= 0) PHRASE_ADD(summary->layer, "", "bucket %d", op->bucket);
}

static void add_size(const Graph *graph, TensorId id, const char *separator, OperationSummary *summary) {
    Shape shape = graph_shape(graph, id);
    if (shape.c) PHRASE_ADD(summary->shape, separator, "%dx%dx%d", shape.c, shape.h, shape.w);
}

/* Stored sizes, of what it reads first and of what it makes, or else of what it reads second. */
static void describe_sizes(const Graph *graph, const Op *op, OperationSummary *summary) {
    add_size(graph, op->inputs[0], "", summary);
    add_size(graph, op->result ? op->result : op->inputs[1], op->result ? " -> " : ", ", summary);
    TensorId flat = op->inputs[0] ? op->inputs[0] : op->outputs[0];
    if (!*summary->shape) PHRASE_ADD(summary->shape, "", "%lld", (long long)graph->tensors[flat].count);
}

/* The CPU references know what each operation costs. They are planned on addresses that are never used. An operation
 * that has none is charged for what it writes. */
static void add_costs(const Plan *plan, Summary *summary) {
    const Graph *graph = &plan->graph;
    Arena nowhere = {0};
    char *address = arena_take(&nowhere, 0);
    const StepState *steps[STREAM_COUNT] = {(StepState *)address, (StepState *)address};
    Binding binding = {0};
    for (Memory memory = 0; memory < MEMORY_COUNT; memory++) binding.memory[memory] = address;
    LaunchList list = {.target = {.tier = TIER_CPU, .sm_count = 1}};
    Span *launches = NEW(Span, (size_t)graph->op_count);
    plan_lower(plan, binding, steps, &list, launches);
    for (int i = 0; i < graph->op_count; i++) {
        OperationSummary *operation = &summary->operations[i];
        TensorId written = op_writes(&graph->ops[i]).ids[0];
        bool is_view = written == graph->ops[i].result && graph->tensors[written].base != written;
        if (launches[i].first == launches[i].end && !is_view)
            operation->bytes = (double)tensor_size_bytes(&graph->tensors[written]);
        for (int j = launches[i].first; j < launches[i].end; j++) {
            operation->flops += list.items[j].flops;
            operation->bytes += list.items[j].bytes;
        }
        summary->flops += operation->flops;
    }
    free(launches);
    launch_list_free(&list);
}

static void describe_operations(const Plan *plan, Summary *summary) {
    for (int i = 0, segment = 0; i < plan->graph.op_count; i++) {
        const Op *op = &plan->graph.ops[i];
        OperationSummary *operation = APPEND(summary->operations, summary->operation_count);
        segment += i == plan->segments[segment].ops.end;
        *operation = (OperationSummary){
            .pass = PHASES[op->phase], .communicates = op->stream == STREAM_COMMUNICATION, .segment = segment};
        name_operation(op, operation);
        describe_sizes(&plan->graph, op, operation);
    }
    add_costs(plan, summary);
}

static BucketSummary describe_bucket(const ParameterTable *table, int index) {
    const Model *model = table->model;
    const Bucket *bucket = &table->buckets[index];
    BucketSummary summary = {.values = bucket->count,
                             .factored = bucket->factored,
                             .read_as_fp32 = bucket->read_as_fp32,
                             .scheme = bucket_scheme_name(table, bucket)};
    const char *first = NULL, *last = NULL;
    for (int i = 0; i < model->parameter_count; i++) {
        if (table->slots[i].bucket != index) continue;
        last = model->layers[model->parameters[i].layer].name;
        if (!first) first = last;
    }
    snprintf(summary.layers, sizeof summary.layers, "%s%s%s", last ? last : "", first == last ? "" : " to ",
             first == last ? "" : first);
    return summary;
}

static MemorySummary describe_memory(const Plan *plan) {
    const Graph *graph = &plan->graph;
    MemorySummary memory = {.weights_bytes = tensor_size_bytes(&graph->tensors[graph->state[ARRAY_WEIGHTS]]) +
                                             tensor_size_bytes(&graph->tensors[graph->rounded]),
                            .gradients_bytes = plan->lasting_bytes,
                            .activations_bytes = plan->pool_bytes};
    for (StateArray array = ARRAY_VELOCITY; array < ARRAY_COUNT; array++)
        memory.optimizer_bytes += tensor_size_bytes(&graph->tensors[graph->state[array]]);
    memory.total_bytes =
        memory.weights_bytes + memory.optimizer_bytes + memory.gradients_bytes + memory.activations_bytes;
    return memory;
}

Summary summary_of(const Plan *plan) {
    const ParameterTable *table = plan->graph.parameters;
    Summary summary = {.memory = describe_memory(plan)};
    describe_operations(plan, &summary);
    for (int i = 0; i < table->bucket_count; i++)
        *APPEND(summary.buckets, summary.bucket_count) = describe_bucket(table, i);
    return summary;
}

/* The listing:  %9:bf16[64,56,56,128] = conv(x=%7, weight=conv2.weight) + bias(conv2.bias) + relu(%31)  */

/* A parameter goes by its name, and a part of an array by its range. */
static void list_tensor(const Graph *graph, TensorId id, FILE *out) {
    static const char *const arrays[MEMORY_COUNT] = {
        [MEMORY_ROUNDED] = "bf16_weights", "weights", "velocity", "variance", "average"};
    const Tensor *tensor = &graph->tensors[id];
    int64_t first = (int64_t)tensor->offset_bytes / dtype_bytes(tensor->dtype);
    if (tensor->parameter >= 0) {
        fprintf(out, "%s%s", graph->model->parameters[tensor->parameter].name, tensor->shape.c ? "" : ".grad");
    } else if (tensor->base == id || tensor->shape.c) {
        fprintf(out, "%%%d", id);
    } else {
        if (arrays[tensor->memory]) fputs(arrays[tensor->memory], out);
        else fprintf(out, "%%%d", tensor->base);
        fprintf(out, "[%lld:%lld]", (long long)first, (long long)first + tensor->count);
    }
}

static void list_type(const Tensor *tensor, FILE *out) {
    static const char *const dtypes[] = {
        [DTYPE_F32] = "f32", [DTYPE_BF16] = "bf16", [DTYPE_I32] = "i32", [DTYPE_U16] = "u16", [DTYPE_U8] = "u8"};
    fprintf(out, ":%s", dtypes[tensor->dtype]);
    if (tensor->shape.c)
        fprintf(out, "[%d,%d,%d,%d]", tensor->shape.n, tensor->image.h, tensor->image.w, tensor->image.c);
    else fprintf(out, "[%lld]", (long long)tensor->count);
}

static void list_ports(const Graph *graph, const TensorId *ids, const char *const *names, int count, FILE *out) {
    for (int port = 0, listed = 0; port < count; port++) {
        if (!ids[port]) continue;
        fputs(listed++ ? ", " : "", out);
        if (names && names[port]) fprintf(out, "%s=", names[port]);
        list_tensor(graph, ids[port], out);
    }
}

static void list_prologue(const Graph *graph, const Op *op, int port, FILE *out) {
    static const char *const names[] = {"scales", "shifts", "partner", "partner_scales", "gates"};
    const OpPrologue *prologue = &op->prologues[port];
    const TensorId ids[] = {prologue->scales, prologue->shifts, prologue->partner, prologue->partner_scales,
                            prologue->gates};
    if (!prologue->scales) return;
    fprintf(out, " with %s through %s(", op->type->inputs[port],
            prologue->function == FUNCTION_IDENTITY ? "affine" : function_name(prologue->function));
    list_ports(graph, ids, names, COUNT_OF(ids), out);
    fputc(')', out);
}

static void list_operation(const Graph *graph, const Op *op, FILE *out) {
    fputs("  ", out);
    if (op->result) {
        list_tensor(graph, op->result, out);
        list_type(&graph->tensors[op->result], out);
        fputs(" = ", out);
    }
    fprintf(out, "%s(", op->type->name);
    list_ports(graph, op->inputs, op->type->inputs, MAX_PORTS, out);
    fputc(')', out);
    for (int port = 0; port < PROLOGUE_PORTS; port++) list_prologue(graph, op, port, out);

    EpiloguePart parts[MAX_EPILOGUE_PARTS];
    for (int i = 0, count = epilogue_parts(&op->epilogue, parts); i < count; i++) {
        fprintf(out, " + %s%s(", parts[i].name, parts[i].suffix);
        list_ports(graph, parts[i].tensors, NULL, COUNT_OF(parts[i].tensors), out);
        fputc(')', out);
    }
    bool has_outputs = false;
    for (int port = 0; port < MAX_PORTS; port++) has_outputs |= op->outputs[port] != 0;
    fputs(has_outputs ? " -> " : "", out);
    list_ports(graph, op->outputs, op->type->outputs, MAX_PORTS, out);
    fputc('\n', out);
}

static void list_plan(const Plan *plan, FILE *out) {
    for (int i = 0; i < plan->segment_count; i++) {
        const Segment *segment = &plan->segments[i];
        fprintf(out, "segment %d, %s", i, segment->stream == STREAM_COMPUTE ? "compute" : "communication");
        if (segment->awaits >= 0)
            fprintf(out, ", after segment %d%s", segment->awaits, segment->awaits > i ? " of the previous step" : "");
        fputs(segment->last_micro_batch ? ", in the last micro-batch\n" : "\n", out);
        for (int op = segment->ops.first; op < segment->ops.end; op++)
            list_operation(&plan->graph, &plan->graph.ops[op], out);
    }
}

bool summary_make(const Model *model, const SummaryRequest *request, Summary *summary, Error *error) {
    const Recipe *recipe = &request->recipe;
    if (!plan_check_rows(model, recipe->batch, error) || !parameters_check_frozen(model, recipe, error)) return false;
    ParameterTable table =
        parameters_plan(model, recipe, &request->exchange, (Workers){request->workers, .most_rows = recipe->batch});
    GraphSpec spec = {
        .rows = recipe->batch, .precision = request->precision, .training = true, .no_fusion = request->no_fusion};
    Plan plan = plan_make(&table, &spec);
    *summary = summary_of(&plan);
    if (request->listing) list_plan(&plan, request->listing);
    plan_free(&plan);
    parameters_free(&table);
    return true;
}

void summary_free(Summary *summary) {
    free(summary->operations);
    free(summary->buckets);
    *summary = (Summary){0};
}
