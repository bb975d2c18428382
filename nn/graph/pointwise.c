#include "nn/graph/pointwise.h"

#include "cu/channels.h"
#include "cu/collective.h"

static bool is_parameter(const Graph *graph, TensorId id) { return graph->tensors[id].parameter >= 0; }
static int32_t pixels_of(ImageShape image) { return image.h * image.w; }
static bool same_size(ImageShape a, ImageShape b) { return a.c == b.c && pixels_of(a) == pixels_of(b); }

static TensorId map(Graph *graph, TensorId x, ImageShape image, OpEpilogue epilogue) {
    return graph_make(graph, (Op){.type = &map_op, .inputs = {[MAP_INPUT] = x}, .epilogue = epilogue}, image);
}

TensorId graph_apply(Graph *graph, TensorId x, OpInstruction instruction) {
    return map(graph, x, graph_image(graph, x), (OpEpilogue){.program = {instruction}, .length = 1});
}

TensorId graph_pool_2x2(Graph *graph, TensorId x) {
    return map(graph, x, graph_image(graph, x), (OpEpilogue){.pool = true});
}

void graph_sum_channels(Graph *graph, TensorId x, TensorId sums, TensorId products, TensorId partner) {
    OpEpilogue epilogue = {.shape = graph_shape(graph, x), .sums = sums, .products = products, .partner = partner};
    graph_append(graph, (Op){.type = &map_op, .inputs = {[MAP_INPUT] = x}, .epilogue = epilogue});
}

/* Broadcasting */

/* The axes along which a tensor must repeat to fill `image`. */
static int broadcast_to(const Graph *graph, TensorId id, ImageShape image) {
    ImageShape own = graph_image(graph, id);
    if (is_parameter(graph, id)) return pixels_of(own) == 1 ? ACROSS_IMAGES | ACROSS_PIXELS : ACROSS_IMAGES;
    return (pixels_of(own) < pixels_of(image) ? ACROSS_PIXELS : 0) | (own.c < image.c ? ACROSS_CHANNELS : 0);
}

/* Zeros plus the repeated tensor. */
static TensorId expand(Graph *graph, TensorId small, ImageShape image) {
    OpInstruction add = {.opcode = OPCODE_ADD, .broadcast = broadcast_to(graph, small, image), .operand = small};
    return add.broadcast ? map(graph, 0, image, (OpEpilogue){.program = {add}, .length = 1}) : small;
}

/* The running value is the larger side. Of two that are alike it is the one that is made later, because the instruction
 * can ride only on that one's kernel. */
static TensorId combine(Graph *graph, Opcode opcode, TensorId a, TensorId b) {
    ImageShape image = graph_image(graph, is_parameter(graph, a) ? b : a), other = graph_image(graph, b);
    if (pixels_of(other) > pixels_of(image)) image.h = other.h, image.w = other.w;
    image.c = (int32_t)larger(image.c, other.c);

    bool a_fills = !broadcast_to(graph, a, image), b_fills = !broadcast_to(graph, b, image);
    bool b_runs = b_fills && (!a_fills || b > a);
    TensorId value = expand(graph, b_runs ? b : a, image), operand = b_runs ? a : b;
    return graph_apply(
        graph, value,
        (OpInstruction){.opcode = opcode, .broadcast = broadcast_to(graph, operand, image), .operand = operand});
}

TensorId graph_add(Graph *graph, TensorId a, TensorId b) { return combine(graph, OPCODE_ADD, a, b); }
TensorId graph_mul(Graph *graph, TensorId a, TensorId b) { return combine(graph, OPCODE_MUL, a, b); }

enum { TERMS, FACTORS }; /* the inputs of collapse_op */

typedef struct {
    int across;
    float scale;
} Collapse;

static void lower_collapse(LaunchList *list, const Binding *binding, const Op *op) {
    const Collapse *collapse = op->attributes;
    CollapseArgs args = {.a = bound(binding, op->inputs[TERMS]),
                         .b = bound(binding, op->inputs[FACTORS]),
                         .prologues = {bound_prologue(binding, op, TERMS), bound_prologue(binding, op, FACTORS)},
                         .shape = graph_shape(binding->graph, op->inputs[TERMS]),
                         .across = collapse->across,
                         .scale = collapse->scale,
                         .epilogue = bound_epilogue(binding, op)};
    collapse_launch(list, &args);
}

static bool collapse_takes_prologue(const Graph *graph, const Op *op, int port, const OpPrologue *prologue) {
    (void)graph, (void)port, (void)prologue;
    return ((const Collapse *)op->attributes)->across == ACROSS_PIXELS;
}

static const OpType collapse_op = {"collapse", .inputs = {[TERMS] = "terms", [FACTORS] = "factors"},
                                   .lower = lower_collapse, .takes_prologue = collapse_takes_prologue};

/* Every pixel gets the same share of dy, so one pixel stands for all until some kernel adds it. */
static void mean_gradient(Graph *graph, Op *op, TensorId dy) {
    OpInstruction share = {.opcode = OPCODE_SCALE, .constant = ((const Collapse *)op->attributes)->scale};
    graph_add_gradient(graph, op->inputs[TERMS], graph_apply(graph, dy, share));
}

static const OpType mean_op = {"globalpool", .inputs = {[TERMS] = "x"}, .lower = lower_collapse,
                               .gradient = mean_gradient, .takes_prologue = collapse_takes_prologue};

TensorId graph_mean_of_pixels(Graph *graph, TensorId x) {
    ImageShape image = graph_image(graph, x);
    Collapse mean = {ACROSS_PIXELS, 1 / (float)pixels_of(image)};
    Op op = {.type = &mean_op, .inputs = {[TERMS] = x}, .attributes = graph_keep(graph, &mean, sizeof mean)};
    return graph_make(graph, op, (ImageShape){image.c, 1, 1});
}

/* What was repeated gets the sum of its copies' gradients. This sums terms * factors along one axis. */
static TensorId collapse(Graph *graph, TensorId terms, TensorId factors, int across) {
    ImageShape image = graph_image(graph, terms);
    if (across == ACROSS_PIXELS) image.h = image.w = 1;
    else image.c = 1;
    Op op = {.type = &collapse_op,
             .inputs = {[TERMS] = terms, [FACTORS] = factors},
             .attributes = graph_keep(graph, &(Collapse){across, 1}, sizeof(Collapse))};
    return graph_make(graph, op, image);
}

/* Copying and reshaping */

static void lower_copy(LaunchList *list, const Binding *binding, const Op *op) {
    size_t bytes = tensor_size_bytes(&binding->graph->tensors[op->inputs[0]]);
    sum_launch(list, &(SumArgs){.sources = {bound(binding, op->inputs[0])},
                                .targets = {bound(binding, op->outputs[0])},
                                .words = (uint32_t)(bytes / sizeof(uint32_t)),
                                .source_count = 1,
                                .target_count = 1});
}

const OpType copy_op = {"copy", .inputs = {"from"}, .outputs = {"to"}, .lower = lower_copy};

static void lower_nothing(LaunchList *list, const Binding *binding, const Op *op) {
    (void)list, (void)binding, (void)op;
}

static void reshape_gradient(Graph *graph, Op *op, TensorId dy) {
    graph_add_gradient(graph, op->inputs[0], graph_reshape(graph, dy, graph_image(graph, op->inputs[0])));
}

static const OpType reshape_op = {"reshape", .inputs = {"x"}, .lower = lower_nothing, .gradient = reshape_gradient,
                                  .no_epilogue = true};

TensorId graph_reshape(Graph *graph, TensorId x, ImageShape image) {
    TensorId view = graph_make(graph, (Op){.type = &reshape_op, .inputs = {x}}, image);
    graph->tensors[view].base = graph->tensors[x].base;
    return view;
}

/* Gradients */

void graph_add_gradient(Graph *graph, TensorId x, TensorId dx) {
    if (!graph_needs_gradient(graph, x)) return;
    TensorId earlier = graph->tensors[x].gradient, sum = earlier ? graph_add(graph, earlier, dx) : dx;
    graph->tensors[x].gradient = sum;
}

void graph_make_gradient(Graph *graph, TensorId x, Op op) {
    if (graph_needs_gradient(graph, x)) graph_add_gradient(graph, x, graph_make(graph, op, graph_image(graph, x)));
}

bool graph_keeps_linear_terms(const Graph *graph, TensorId x) {
    if (graph->spec.no_fusion || !graph_needs_gradient(graph, x)) return false;
    return graph->tensors[x].gradient_slopes || graph->ops[graph_maker(graph, x)].type->passes_linear_terms;
}

void graph_add_linear_term(Graph *graph, TensorId x, TensorId slopes, TensorId offsets) {
    if (!graph_needs_gradient(graph, x)) return;
    graph_settle_linear_term(graph, x);
    graph->tensors[x].gradient_slopes = slopes;
    graph->tensors[x].gradient_offsets = offsets;
}

void graph_settle_linear_term(Graph *graph, TensorId x) {
    Tensor *tensor = &graph->tensors[x];
    OpPrologue term = {tensor->gradient_slopes, tensor->gradient_offsets, .function = FUNCTION_IDENTITY};
    tensor->gradient_slopes = tensor->gradient_offsets = 0;
    if (term.scales)
        graph_make_gradient(graph, x,
                            (Op){.type = &map_op, .inputs = {[MAP_INPUT] = x}, .prologues = {[MAP_INPUT] = term}});
}

TensorId graph_take_gradient(Graph *graph, TensorId x) {
    TensorId dx = graph->tensors[x].gradient;
    if (!dx || same_size(graph_image(graph, dx), graph_image(graph, x))) return dx;
    return expand(graph, dx, graph_image(graph, x));
}

/* A parameter's gradient is summed over the batch. For one with a row for each pixel, an image counts as one pixel. */
static void sum_into_parameter(Graph *graph, const OpInstruction *binary, TensorId dy, TensorId factors) {
    TensorId gradient = graph_parameter_gradient(graph, binary->operand);
    if (!(binary->broadcast & ACROSS_PIXELS)) {
        ImageShape row = {(int32_t)values_per_image(graph_shape(graph, dy)), 1, 1};
        dy = graph_reshape(graph, dy, row);
        if (factors) factors = graph_reshape(graph, factors, row);
    }
    if (factors)
        graph_sum_channels(graph, dy, graph_array(graph, DTYPE_F32, graph_shape(graph, dy).c), gradient, factors);
    else graph_sum_channels(graph, dy, gradient, 0, 0);
}

/* The gradient of the operand of x + operand is dy, and of x * operand dy * x, both summed over what was repeated. */
static void operand_gradient(Graph *graph, const OpInstruction *binary, TensorId x, TensorId dy) {
    TensorId factors = binary->opcode == OPCODE_MUL ? x : 0;
    if (!graph_needs_gradient(graph, binary->operand)) return;
    if (binary->broadcast & ACROSS_IMAGES) {
        sum_into_parameter(graph, binary, dy, factors);
        return;
    }
    if (binary->broadcast & ACROSS_PIXELS) dy = collapse(graph, dy, factors, ACROSS_PIXELS), factors = 0;
    if (binary->broadcast & ACROSS_CHANNELS) dy = collapse(graph, dy, factors, ACROSS_CHANNELS), factors = 0;
    if (factors) dy = graph_apply(graph, dy, (OpInstruction){.opcode = OPCODE_MUL, .operand = factors});
    graph_add_gradient(graph, binary->operand, dy);
}

/* The gradient of the running value. Multiplying, scaling and dropping are their own gradients. */
static TensorId value_gradient(Graph *graph, OpInstruction *forward, TensorId x, TensorId dy) {
    OpInstruction backward = *forward;
    if (forward->opcode == OPCODE_ADD) return dy;
    if (forward->opcode == OPCODE_RELU) {
        forward->operand = graph_array(graph, DTYPE_U8, graph->tensors[x].count / VECTOR);
        backward = (OpInstruction){.opcode = OPCODE_RELU_GRADIENT, .operand = forward->operand};
    } else if (forward->opcode == OPCODE_FUNCTION) {
        backward = (OpInstruction){.opcode = OPCODE_FUNCTION_GRADIENT, .function = forward->function, .operand = x};
    } else if (forward->opcode == OPCODE_AFFINE) { /* its first row is the factors */
        backward = (OpInstruction){
            .opcode = OPCODE_MUL, .broadcast = ACROSS_IMAGES | ACROSS_PIXELS, .operand = forward->affine};
    }
    return graph_apply(graph, dy, backward);
}

/* Before fusion a map is a pool or one instruction. */
static void map_gradient(Graph *graph, Op *op, TensorId dy) {
    TensorId x = op->inputs[MAP_INPUT];
    OpInstruction *instruction = &op->epilogue.program[0];
    if (op->epilogue.pool) {
        op->epilogue.pool_choices = graph_array(graph, DTYPE_U16, graph->tensors[dy].count / VECTOR);
        OpEpilogue unpool = {.unpool_choices = op->epilogue.pool_choices};
        graph_add_gradient(graph, x, map(graph, dy, graph_image(graph, op->result), unpool));
        return;
    }
    if (instruction->opcode == OPCODE_ADD || instruction->opcode == OPCODE_MUL)
        operand_gradient(graph, instruction, x, dy);
    if (graph_needs_gradient(graph, x)) graph_add_gradient(graph, x, value_gradient(graph, instruction, x, dy));
}

static void lower_map(LaunchList *list, const Binding *binding, const Op *op) {
    MapArgs args = {bound(binding, op->inputs[MAP_INPUT]), bound_epilogue(binding, op)};
    Prologue prologue = bound_prologue(binding, op, MAP_INPUT);
    if (prologue.scales) prologue_launch(list, &(PrologueArgs){args.in, prologue, args.epilogue});
    else map_launch(list, &args);
}

static bool map_takes_prologue(const Graph *graph, const Op *op, int port, const OpPrologue *prologue) {
    (void)graph, (void)op, (void)port, (void)prologue;
    return true;
}

/* A map that only multiplies what comes out of its prologue by one value for each image and channel, as
 * squeeze-and-excite does, can itself become the prologue of its readers. */
static void defer_gates(Graph *graph, const Use *uses, Op *op) {
    (void)uses;
    OpPrologue prologue = op->prologues[MAP_INPUT];
    const OpEpilogue *epilogue = &op->epilogue;
    const OpInstruction *mul = &epilogue->program[0];
    if (!prologue.scales || prologue.gates || epilogue->length != 1 || mul->opcode != OPCODE_MUL ||
        mul->broadcast != ACROSS_PIXELS || epilogue->pool || epilogue->unpool_choices || epilogue->sums)
        return;
    prologue.gates = mul->operand;
    if (!graph_can_replace_by_prologue(graph, op->result, &prologue)) return;
    graph_replace_by_prologue(graph, op->result, op->inputs[MAP_INPUT], &prologue);
    op->type = NULL;
}

const OpType map_op = {"map",
                       .inputs = {[MAP_INPUT] = "x"},
                       .lower = lower_map,
                       .gradient = map_gradient,
                       .rewrite = defer_gates,
                       .takes_prologue = map_takes_prologue};
