/* A type of layer says which keys its line takes, what shape and parameters follow from them, and which primitive
 * operations compute it, forward and backward. It never fuses: nn/plan/fuse.c does that for all of them. */
#pragma once

#include "nn/plan/graph.h"

/* A layer's place in one graph. */
typedef struct {
    const Layer *layer;
    int from, with;    /* nodes */
    TensorId x, other; /* their results */
    TensorId y, dy;
    TensorId kept[2]; /* what forward() leaves for backward() */
} Node;

struct LayerType {
    const char *name;
    const char *required_keys, *optional_keys; /* such as "stride|pad"; NULL for none */
    bool has_parameters;
    bool flattens; /* it reads an image as one row of values */

    /* Checks the layer against its input, and sets its shape and parameters. The shape starts as the input's.
     * The caller puts the file and the line in front of an error. May be NULL. */
    bool (*resolve)(Model *model, Layer *layer, Error *error);

    /* Returns y, which is x if there is nothing to do. */
    TensorId (*forward)(Graph *graph, Node *node);

    /* Called only if y wants a gradient. Hands dx to graph_add_gradient(). */
    void (*backward)(Graph *graph, const Node *node);
};

extern const LayerType input_layer, conv_layer, linear_layer, relu_layer, maxpool_layer, avgpool_layer,
    globalpool_layer, batchnorm_layer, dropout_layer, add_layer;

/* What a line may start with, ended by NULL. */
extern const LayerType *const layer_types[];

/* The rest is for the layers' own files. */

/* Sets the height and width that the layer's window leaves of its input. */
bool layer_slide_window(Layer *layer, Error *error);
Window layer_window(const Layer *layer);

/* The layer's parameters are numbered in the order of these calls. */
enum { WEIGHT, BIAS };
void layer_add_weight_and_bias(Model *model, const Layer *layer, int32_t pixels, int rank, const int64_t *sizes);
void layer_add_vector(Model *model, const Layer *layer, const char *name, ParameterRole role, Distribution start);

/* The operation that makes the layer's output from x and its weights, with its bias. */
TensorId layer_multiply(Graph *graph, const Node *node, const OpType *type);
void layer_bias_gradient(Graph *graph, const Node *node);
