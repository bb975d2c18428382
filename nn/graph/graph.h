/* A whole step as one graph: typed tensors, and the operations on them in the order in which they are enqueued. The
 * forward pass, the loss, the backward pass, the collectives and the update are all operations.
 *
 * Layers build the forward part with the functions here and in pointwise.h. The passes of plan.h add the rest and
 * rewrite it. Tensors have no addresses until the end, when a Binding supplies them and the operations become launches.
 * `ringtrain show --graph` prints the result. */
#pragma once

#include "cu/epilogue/epilogue.h"
#include "cu/loss.h"
#include "cu/prologue.h"
#include "data/loader.h"
#include "nn/parameters.h"

typedef int TensorId; /* 0 is none */

typedef enum { DTYPE_F32, DTYPE_BF16, DTYPE_I32, DTYPE_U16, DTYPE_U8 } DType;

/* The allocation that a tensor is part of. */
typedef enum {
    MEMORY_POOL,    /* shared with tensors that live at other times */
    MEMORY_LASTING, /* starts as zeros and is never shared, so it suits another stream or a later step */
    MEMORY_ROUNDED, /* the weights' bf16 copy */
    MEMORY_STATE,   /* plus a StateArray */
    MEMORY_COUNT = MEMORY_STATE + ARRAY_COUNT
} Memory;

typedef struct {
    DType dtype;
    int64_t count;    /* of stored values */
    ImageShape image; /* the true sizes of one image of an activation or its gradient; otherwise zeros */
    Shape shape;      /* its stored sizes: the whole batch, with channels in whole vectors */

    Memory memory;
    TensorId base;       /* the tensor that it is a view of, or itself */
    size_t offset_bytes; /* of a view, from the start of its base. Of a base, from the start of its memory */
    int32_t pitch;       /* of a view that is some of the channels of its base: how many that stores; otherwise 0 */

    int parameter;       /* the model's parameter that it is, or is the gradient of; otherwise -1 */
    bool needs_gradient; /* a trained parameter went into it */
    TensorId gradient;   /* the sum of what its readers have sent back so far */
    TensorId gradient_slopes, gradient_offsets; /* or 0. A further term of it, slope[c] * value + offset[c] */
} Tensor;

/* An Instruction and an Epilogue of cu/epilogue/epilogue.h, with tensors in place of addresses. */
typedef struct {
    Opcode opcode;
    int function, broadcast;
    uint32_t key;
    float constant;
    TensorId operand, affine;
    bool zeroes_filler; /* its `affine` does */
} OpInstruction;

typedef struct {
    Shape shape;
    int32_t padding;
    TensorId bias;
    bool pool;
    TensorId pool_choices;
    OpInstruction program[MAX_INSTRUCTIONS];
    int length;
    TensorId unpool_choices;
    TensorId sums, products, partner;
} OpEpilogue;

/* Likewise a Prologue of cu/prologue.h. It always reads filler images as zeros. */
typedef struct {
    TensorId scales, shifts, partner, partner_scales, gates;
    Function function;
    bool pitched; /* only in asking an operation whether it would take one */
} OpPrologue;

typedef enum { PHASE_FORWARD, PHASE_BACKWARD, PHASE_UPDATE } Phase;
typedef enum { STREAM_COMPUTE, STREAM_COMMUNICATION, STREAM_COUNT } StreamKind;

enum { PROLOGUE_PORTS = 2, MAX_PORTS = 10 };

typedef struct Graph Graph;
typedef struct OpType OpType;
typedef struct Binding Binding;

typedef struct {
    const OpType *type;
    TensorId inputs[MAX_PORTS],
        outputs[MAX_PORTS];               /* by the ports of its type. What it changes in place is an output */
    const void *attributes;               /* of its type's choice, from graph_keep() */
    OpPrologue prologues[PROLOGUE_PORTS]; /* of its first inputs */
    OpEpilogue epilogue;
    TensorId result; /* the activation or gradient that it makes, after the epilogue */

    /* Filled in when it is added. */
    const Layer *layer; /* NULL for the exchange and the update */
    int bucket;         /* of those; otherwise -1 */
    Phase phase;
    StreamKind stream;
} Op;

/* Who makes and who reads a tensor. */
typedef struct {
    int maker; /* an operation, or -1 */
    int readers;
} Use;

/* All that the passes know of a kind of operation. Only `name` and `lower` are required. */
struct OpType {
    const char *name;
    const char *inputs[MAX_PORTS], *outputs[MAX_PORTS]; /* the names of its ports */

    /* Adds its launches, on any tier. NULL for a collective, which the step runs itself. */
    void (*lower)(LaunchList *list, const Binding *binding, const Op *op);

    /* Adds the operations that take dy, the gradient of the result, back to the inputs. It may give `op` further
     * outputs, in which the forward pass then saves what those need. */
    void (*gradient)(Graph *graph, Op *op, TensorId dy);

    /* Before the backward pass is added, may add, move and replace operations around itself, number `index`. */
    void (*reorder)(Graph *graph, int index);

    /* After fusion, trades work with a neighbouring operation. `uses` is from before any such change. An operation
     * that is no longer needed clears its type. */
    void (*rewrite)(Graph *graph, const Use *uses, Op *op);

    /* The same once more, from the last operation to the first, for one that could do without moving any data. */
    void (*nest)(Graph *graph, const Use *uses, Op *op);

    /* Whether its kernel can read an input through that prologue. */
    bool (*takes_prologue)(const Graph *graph, const Op *op, int port, const OpPrologue *prologue);

    unsigned pitched_ports;   /* a bit for each input that may have a pitch */
    bool passes_linear_terms; /* gradient() hands its result's gradient_slopes and gradient_offsets on to the inputs */

    bool no_epilogue;  /* its kernel stores the result as it is */
    bool takes_maxima; /* its result is maxima of its first input, so ReLU may as well come after it as before */

    /* Of a weight gradient that is a product of its inputs x and dy, row by row: the same product ending in the update.
     */
    const OpType *with_update;
};

typedef struct {
    int32_t rows;
    int rank; /* of the worker */
    Precision precision;
    Tier tier; /* which prologues pay depends on it */
    bool training, no_fusion;
    bool fuse_small;    /* rewrite even where the tensors are too small to pay for the extra launches, as tests need */
    bool tta;           /* unless training, the logits are the mean over six views */
    bool probabilities; /* keep each row's */
    int first_layer;    /* if not 0, the loader has that layer's results, and only the layers after it run */
    int last_layer;     /* if not 0, the graph ends in that layer's result, `features`, and has no loss */
    float label_smoothing;
} GraphSpec;

struct Graph {
    const Model *model;
    const ParameterTable *parameters;
    GraphSpec spec;

    Tensor *tensors;
    Op *ops;
    void **attributes;
    int tensor_count, op_count, attribute_count;

    TensorId state[ARRAY_COUNT], rounded; /* the parameter table's arrays, each whole; 0 for one that is not kept */
    TensorId *bucket_gradients;
    TensorId labels, probabilities, features;

    /* What new operations are marked with. */
    const Layer *layer;
    int bucket;
    Phase phase;
    StreamKind stream;
};

/* Borrows the table. */
Graph graph_start(const ParameterTable *parameters, const GraphSpec *spec);
void graph_free(Graph *graph);

/* Tensors. */

int dtype_bytes(DType dtype);
static inline size_t tensor_size_bytes(const Tensor *tensor) {
    return (size_t)tensor->count * (size_t)dtype_bytes(tensor->dtype);
}
static inline Shape graph_shape(const Graph *graph, TensorId id) { return graph->tensors[id].shape; }
static inline ImageShape graph_image(const Graph *graph, TensorId id) { return graph->tensors[id].image; }
static inline bool graph_needs_gradient(const Graph *graph, TensorId id) { return graph->tensors[id].needs_gradient; }
Shape graph_stored_shape(const Graph *graph, ImageShape image);

/* New ones: a batch of images in the compute precision, and a flat array in the pool or in lasting memory. */
TensorId graph_activation(Graph *graph, ImageShape image);
TensorId graph_array(Graph *graph, DType dtype, int64_t count);
TensorId graph_lasting_array(Graph *graph, DType dtype, int64_t count);

/* `count` values from `first` on. A view of no tensor is no tensor. */
TensorId graph_view(Graph *graph, TensorId whole, int64_t first, int64_t count);

/* Makes a tensor, and every view of it, the channels of `whole` from `first` on, or its values if it is flat. */
void graph_nest(Graph *graph, TensorId part, TensorId whole, int32_t first);

/* The current layer's parameter number `index`, as kernels read it. Its shape is 1 x 1 x rows x row_pitch. */
TensorId graph_parameter(Graph *graph, int index);

/* Where the gradient of such a tensor is to be written, or 0 if it is frozen. Only one operation may write it. */
TensorId graph_parameter_gradient(Graph *graph, TensorId parameter);

/* Whether two tensors have a byte in common. Before placement, only views of one base can. */
bool graph_tensors_overlap(const Graph *graph, TensorId a, TensorId b);

/* Operations. */

/* A copy that lives as long as the graph. */
const void *graph_keep(Graph *graph, const void *attributes, size_t bytes);

/* Adds an operation as it is. */
void graph_append(Graph *graph, Op op);

/* Adds one whose kernel makes a batch of `image`, and returns its result. */
TensorId graph_make(Graph *graph, Op op, ImageShape image);

/* Moves the operations from number `first` on up to `place`, ahead of those that were there. */
void graph_move_up(Graph *graph, int first, int place);
void graph_insert(Graph *graph, int place, Op op); /* as it is, with its layer and phase */
void graph_remove(Graph *graph, int op);

/* The last operation that writes a tensor, or -1. */
int graph_maker(const Graph *graph, TensorId id);

static inline bool op_takes_maxima(const Op *op) { return op->type->takes_maxima || op->epilogue.pool; }

/* Every tensor that an operation reads or writes, its epilogue's included, once for each use. */
typedef struct {
    TensorId ids[MAX_PORTS + 5 * PROLOGUE_PORTS + 2 * MAX_INSTRUCTIONS + 4];
    int count;
} TensorList;

TensorList op_reads(const Op *op);
TensorList op_writes(const Op *op);

/* One for each tensor, for free(). */
Use *graph_uses(const Graph *graph);

/* For rewrites (unstored.c). */

int op_count_reads(const Op *op, TensorId id);

/* The operation that reads a tensor, if there is no other read of it. Otherwise NULL. */
Op *graph_only_reader(const Graph *graph, TensorId id);

/* The instruction that adds a tensor as it is, if that is all that reads it. Otherwise NULL. */
OpInstruction *graph_only_addition(const Graph *graph, TensorId id);

/* Whether every reader of a tensor could work it out through a prologue, and making them do so from `in`. */
bool graph_can_replace_by_prologue(const Graph *graph, TensorId id, const OpPrologue *prologue);
void graph_replace_by_prologue(Graph *graph, TensorId id, TensorId in, const OpPrologue *prologue);

/* Whether it is an activation of whole vectors whose every reader could follow a pitch. */
bool graph_can_nest(const Graph *graph, TensorId part);

/* Lowering. */

/* One worker's device memory. */
struct Binding {
    const Graph *graph;
    char *memory[MEMORY_COUNT];
    const StepState *step; /* that of the operation's stream */
    Tally *tally;
    const float *class_weights; /* like the next, as in cu/loss.h */
    const uint8_t *label_sets;
    const Loader *loader; /* NULL: plan no launch for the input */
};

/* NULL for no tensor. */
void *bound(const Binding *binding, TensorId id);
Prologue bound_prologue(const Binding *binding, const Op *op, int port);
Epilogue bound_epilogue(const Binding *binding, const Op *op);

/* For the type that `with_update` names: the update that the operation ends in. */
Update bound_update(const Binding *binding, const Op *op);
