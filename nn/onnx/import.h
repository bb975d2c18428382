/* The importer runs a graph once, on shapes instead of images. What does not depend on the image is computed on the
 * spot. What does is an activation: the output of a drafted layer, seen through a view (view.h) and a curve (curves.c).
 *
 *     Conv -> Transpose -> Div -> Erf -> Add -> Mul -> Mul -> MatMul
 *     conv    a view       a curve, which turns out to be gelu  tokenlinear
 *
 * This header is for the importer's own files. */
#pragma once

#include "nn/onnx/file.h"
#include "nn/weights_file.h"

typedef enum {
    VALUE_UNMADE,
    VALUE_REFUSED, /* by its node, or by one before that */
    VALUE_CONSTANT,
    VALUE_ACTIVATION,
    VALUE_SCORES, /* of attention: queries times keys */
    VALUE_SHARES, /* their softmax */
    VALUE_PARTS,  /* a sequence of the parts of a tensor, whose lengths are the `constant` */
} ValueKind;

typedef struct Value {
    ValueKind kind;
    View view;         /* of any kind; only an activation's has loops that matter */
    Constant constant; /* of a constant */

    int layer;
    const double *curve;       /* NULL for none */
    const OnnxNode *curve_end; /* the node that made it */
    bool alone;                /* nothing else reads the layer, so it may still be changed */

    const struct Value *query, *key; /* of scores and shares, both as tokens x channels */
    double scale;

    const struct Value *whole; /* of parts */
    int64_t axis;
} Value;

typedef struct {
    const char *suffix; /* such as ".weight" */
    Sizes shape;
    float *values;
} DraftTensor;

/* A line of the model's text, and the tensors that go with it. */
typedef struct {
    const char *type;
    const char *name; /* as the graph's tensors suggest it, or NULL */
    int inputs[MAX_LAYER_INPUTS], input_count;
    ImageShape shape;
    bool multiplies; /* it has `out` and `bias` keys, a weight, and perhaps a bias */
    bool fixed;      /* its tensors stand for no parameters of the graph, and are not trained */
    char keys[160];  /* the others */
    DraftTensor tensors[4];
    int tensor_count;
} Draft;

typedef struct {
    OnnxFile file;
    WeightsFile *result;
    Value *values;
    Draft *layers; /* the first is the input */
    int layer_count;
    int64_t batch;
    int64_t budget_bytes; /* for computed constants and copied weights */
    const OnnxNode *node;
    const OnnxNode *blamed; /* for a refusal, if that is an earlier node */
    Error *error;
} Import;

#define REFUSE(import, ...) fail((import)->error, __VA_ARGS__)

/* The node's inputs and attributes (draft.c) */

/* NULL if it is left out. */
Value *operand(const Import *import, int input);

/* That input if it is there, or else that attribute, or else NULL. Use -1 or NULL for what the operator never has. */
const Constant *argument(const Import *import, int input, const char *name);
double argument_real(const Import *import, int input, const char *name, double usual);
int64_t argument_integer(const Import *import, const char *name, int64_t usual);
const char *argument_text(const Import *import, const char *name);

/* Turns a negative axis into one that counts from the front. */
bool find_axis(const Import *import, int64_t given, int rank, int *axis);

/* A list of at most MAX_RANK integers. It may be NULL, which is the empty one. */
bool read_sizes(const Import *import, const Constant *list, Sizes *sizes);

/* Which of the axes a list names. `listed` has room for MAX_RANK. */
bool read_axes(const Import *import, const Constant *list, int rank, bool *listed);

/* That no size is negative, and that sums and products of them do not overflow. */
bool check_sizes(const Import *import, const Sizes *shape);

/* Constants (draft.c) */

bool spend(Import *import, int64_t values, int value_bytes);
Value constant_value(Constant constant);

/* Room for a constant of that shape, filled by constant_set(). */
bool constant_create(Import *import, const Sizes *shape, bool real, const char *name, Value *result);
void constant_set(Value *value, int64_t index, double number);

/* Layers (draft.c) */

Pitches draft_pitches(const Draft *layer);
static inline int64_t draft_pixels(const Draft *layer) { return (int64_t)layer->shape.h * layer->shape.w; }

/* Adds a layer that reads `from` and has its shape. Earlier pointers to layers go stale. NULL if there are too many. */
Draft *draft_add(Import *import, const char *type, int from);
bool draft_set_shape(const Import *import, Draft *layer, int64_t channels, int64_t height, int64_t width);

/* Gives the layer a tensor of zeros, or of the values of `source`, and returns them. NULL if it is too large. */
float *draft_add_tensor(Import *import, Draft *layer, const char *suffix, Sizes shape, const Constant *source);

/* Names the layer after the tensor, if that is called NAME.weight or NAME.bias and the layer has no name yet. */
void draft_name_after(Import *import, Draft *layer, const Constant *tensor);

/* The last layer's output, channels first; or in the view of `like`, whose layer must have the same shape. */
Value activation_of_images(const Import *import);
Value activation_like(const Import *import, const Value *like);

/* Whether the loops visit, in any order, `length` values from each image of that pitch. */
bool loops_cover(const Import *import, const Loops *loops, int64_t image_pitch, int64_t length);

/* Drafts the layers that the value's curve and its choice of tokens or channels stand for, so that it is all of one
 * layer. */
bool settle(Import *import, Value *value);

/* settle(), so that this axis is the layer's channels in their order. */
bool settle_channels(Import *import, Value *value, int axis);

/* settle(), and checks that the value is batch x channels x height x width of its layer. */
bool settle_images(Import *import, Value *value);

/* Moves (moves.c) */

/* Whether the axis runs over channels of the value's layer, in any order, and the others over all images and pixels. */
bool axis_picks_channels(const Import *import, const Value *value, int axis);

/* Drafts a layer with just the channels that the axis picks, and moves the value to it. */
bool take_channels(Import *import, Value *value, int axis);

/* Pads settled images with zeros. Both pairs are a height and a width. */
bool pad_images(Import *import, const int64_t *before, const int64_t *after, Value *images);

/* Curves (curves.c) */

bool curve_apply(Import *import, Value *value);

/* Whether the curve only multiplies, and by what. */
bool curve_is_scale(const double *curve, double *scale);

/* Operators. Each gets room for all the node's outputs. */

typedef struct {
    const char *type;
    bool (*import)(Import *import, Value *results);
    int least_inputs;
    int variable_inputs; /* the rest must be constants */
} Operator;

/* Each is ended by a zeroed entry. */
extern const Operator constant_operators[], shape_operators[], layer_operators[];

/* NULL unless it works value by value, like Relu and Add. */
const Operator *find_pointwise_operator(const char *type);

/* The parts of operators that are in another file than the operator. */
bool import_join_layers(Import *import, int axis, Value *result);
bool import_with_tensor(Import *import, Value *x, const Constant *tensor, bool adds, bool inverted, Value *result);
bool import_with_number(Import *import, Value *x, double number, bool adds);
bool import_pair(Import *import, Value *a, Value *b, bool adds, Value *result);
bool import_attention_product(Import *import, Value *result);
bool import_attention(Import *import, Value *results);

/* Gives the result the text and the tensors of the layers that lead to `last` (text.c). */
void import_write_model(Import *import, int last);
