/* One pass over a model as a list of operations on numbered tensors, in the order in which they run.
 *
 * An operation that makes an activation or its gradient ends in the stages of cu/epilogue/epilogue.h. One that is
 * nothing but stages is a map. Tensors have no addresses here: a Binding supplies them when the operations become
 * launches. */
#pragma once

#include "cu/epilogue/epilogue.h"
#include "cu/loss.h"
#include "data/loader.h"
#include "nn/plan/storage.h"

typedef int TensorId; /* 0 is none */

/* The array that a tensor is part of. */
typedef enum {
    HOME_POOL,    /* shares memory with tensors that live at other times */
    HOME_FACTORS, /* read by the exchange, so it has memory of its own */
    HOME_WEIGHTS,
    HOME_ROUNDED,
    HOME_GRADIENTS,
    HOME_STATISTICS,
    HOME_COUNT
} Home;

typedef struct {
    Home home;
    size_t offset_bytes, bytes;
    Shape shape; /* of an activation or its gradient; otherwise zeros */
    int bucket;  /* of a trained parameter or its gradient; otherwise -1 */
    bool wants_gradient;
    TensorId gradient; /* the sum of what its readers have sent back so far */
} Tensor;

/* In the order in which an epilogue applies them. */
typedef enum {
    STAGE_BIAS,     /* reads the bias */
    STAGE_POOL,     /* writes the choices */
    STAGE_ADD,      /* reads the addend */
    STAGE_RELU,     /* writes the mask */
    STAGE_LATE_ADD, /* in place of STAGE_ADD */
    STAGE_GATE,     /* reads a mask */
    STAGE_UNPOOL,   /* reads choices */
    STAGE_SUMS,     /* writes the sums; may read a partner and write the products */
    STAGE_COUNT
} StageKind;

typedef struct {
    bool on;
    TensorId reads, writes[2];
} Stage;

typedef struct {
    int maker;   /* the operation that writes a tensor, or -1 for a parameter */
    int readers; /* the exchange counts as one */
} Use;

typedef struct Graph Graph;
typedef struct Op Op;
typedef struct Binding Binding;

typedef struct {
    const char *name;
    void (*launch)(LaunchList *list, const Binding *binding, const Op *op);
    /* Optional: once the stages are fused, it may share work anew with others. `uses` is from before any such change.
     */
    void (*refine)(Graph *graph, const Use *uses, Op *op);
} OpType;

enum { MAX_READS = 8, MAX_WRITES = 3 };

struct Op {
    const OpType *type;
    const Layer *layer;
    TensorId reads[MAX_READS], writes[MAX_WRITES]; /* in whatever order its type likes */

    /* The epilogue, if there is one. */
    Shape shape; /* of the values that enter it */
    Stage stages[STAGE_COUNT];
    TensorId out;
};

extern const OpType map_op, loss_op;

typedef struct {
    int32_t rows;
    int32_t factor_rows; /* the most that any worker has: the exchange reads as many, and the surplus stays zero */
    Precision precision;
    bool training, no_fusion;
    bool probabilities; /* keep each row's */
    float label_smoothing;
} GraphSpec;

typedef struct {
    TensorId x, dy;
} FactorIds;

struct Graph {
    const Model *model;
    const Storage *storage;
    GraphSpec spec;

    Tensor *tensors;
    Op *ops;
    int tensor_count, op_count;
    TensorId labels, probabilities;
    FactorIds *factors; /* for each bucket */

    const Layer *layer; /* the one that is adding operations */
};

/* Borrows the model and the storage. */
Graph graph_start(const Model *model, const Storage *storage, const GraphSpec *spec);
void graph_free(Graph *graph);

Shape graph_stored_shape(const Graph *graph, ImageShape image);
static inline Shape graph_shape(const Graph *graph, TensorId id) { return graph->tensors[id].shape; }

/* New tensors: an activation, and plain bytes. */
TensorId graph_tensor(Graph *graph, Shape shape);
TensorId graph_bytes(Graph *graph, size_t bytes);

/* The current layer's parameter number `index`, as kernels read it, and its gradient. */
TensorId graph_parameter(Graph *graph, int index);
TensorId graph_parameter_gradient(Graph *graph, int index);

/* If that parameter's bucket is factored, notes its factors and returns true. It then has no gradient. */
bool graph_hand_over_factors(Graph *graph, int index, TensorId x, TensorId dy);

/* New operations: one without an epilogue, one whose epilogue takes values of `shape`, and a map of one stage.
 * They return what is made; a map that only sums makes nothing. */
void graph_run(Graph *graph, Op op);
TensorId graph_make(Graph *graph, Op op, Shape shape);
TensorId graph_map(Graph *graph, TensorId in, StageKind kind, Stage stage);
TensorId graph_add(Graph *graph, TensorId a, TensorId b);

/* Add dx, or what `op` makes, to the gradient of x. They do nothing if x wants none. */
void graph_add_gradient(Graph *graph, TensorId x, TensorId dx);
void graph_make_gradient(Graph *graph, TensorId x, Op op);

/* Every tensor that an operation reads or writes, its epilogue's included, once for each use. */
typedef struct {
    TensorId ids[MAX_READS + 2 * STAGE_COUNT];
    int count;
} TensorList;

TensorList op_reads(const Op *op);
TensorList op_writes(const Op *op);

/* One for each tensor, for free(). */
Use *graph_uses(const Graph *graph);

/* Gives an activation or its gradient another shape. */
void graph_reshape(Graph *graph, TensorId id, Shape shape);

/* One worker's device memory. */
struct Binding {
    const Graph *graph;
    char *homes[HOME_COUNT];
    const StepState *step;
    Tally *tally;
    const float *class_weights; /* like the next, as in cu/loss.h */
    const uint8_t *label_sets;
    const Loader *loader; /* NULL: plan no launch for the input */
};

/* NULL for no tensor. */
void *bound(const Binding *binding, TensorId id);
Epilogue bound_epilogue(const Binding *binding, const Op *op);
