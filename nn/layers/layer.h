/* A type of layer says which keys its line takes, what shape and parameters follow from them, and which operations
 * compute it. Gradients belong to the operations, and fusion to nn/graph/fuse.c. */
#pragma once

#include "nn/graph/pointwise.h"

struct LayerType {
    const char *name;
    Attribute attributes[MAX_ATTRIBUTES]; /* the keys of its line, up to the first without a name */
    int most_with;                        /* how many layers `with=` may name. Any above 0 makes that key required */
    bool has_parameters;
    bool flattens; /* it reads an image as one row of values */
    int variant;   /* for types that share their functions */

    /* Checks the layer against its input, and sets its shape and parameters. The shape starts as the input's.
     * The caller puts the file and the line in front of an error. May be NULL. */
    bool (*resolve)(Model *model, Layer *layer, Error *error);

    /* Adds the forward operations, and returns their result. That is inputs[0] if there is nothing to do. */
    TensorId (*build)(Graph *graph, const Layer *layer, const TensorId *inputs);
};

extern const LayerType input_layer;

/* What a line may start with, for index 0, 1 and so on. NULL after the last. */
const LayerType *layer_type_at(int index);

/* The rest is for the layers' own files. */

extern const LayerType function_layers[]; /* one for each entry of cu/pointwise.h, then one without a name */

/* clang-format off */
#define KEY_OUT {"out", ATTRIBUTE_CHANNELS, .least = 1, .most = MAX_LAYER_CHANNELS}
#define KEY_BIAS {"bias", ATTRIBUTE_CHOICE, "yes", .choices = "no|yes"}
#define KEY_INIT KEY_INIT_OR("")
#define KEY_INIT_OR(more) {"init", ATTRIBUTE_CHOICE, "default", .choices = "default|kaiming|small|transformer" more, .only_first_values = true}
#define KEY_KERNEL {"kernel", ATTRIBUTE_EXTENT, .least = 1, .most = MAX_WINDOW}
#define KEY_STRIDE(fallback) {"stride", ATTRIBUTE_EXTENT, fallback, .least = 1, .most = MAX_WINDOW}
#define KEY_PAD {"pad", ATTRIBUTE_EXTENT, "0", .least = 0, .most = MAX_WINDOW}
/* clang-format on */

/* The choices of KEY_INIT: PyTorch's default, the two that torchvision's models use in its place, and timm's for ViT
 * and ConvNeXt. Only convolutions have the last two. */
typedef enum { INIT_DEFAULT, INIT_KAIMING, INIT_SMALL, INIT_TRANSFORMER, INIT_IDENTITY, INIT_WHITEN } Init;

/* From the keys kernel, stride, pad and, if the type has it, dilation. */
Window layer_window(const Layer *layer);

/* Sets the height and width that this window leaves of the layer's input. */
bool layer_slide_window(Layer *layer, Window window, bool ceil_mode, Error *error);

/* A layer's parameters are numbered in the order in which they are added. The pointers go stale with the next one. One
 * without a `name` takes the layer's own. */
enum { WEIGHT, BIAS };
Parameter *layer_add_parameter(Model *model, const Layer *layer, const char *name, ParameterRole role);
Parameter *layer_add_vector(Model *model, const Layer *layer, const char *name, ParameterRole role, Distribution start);

/* By the keys bias and init. `weight` gives the sizes. */
void layer_add_weight_and_bias(Model *model, const Layer *layer, Parameter weight);

/* The bias that those added, or 0. */
TensorId layer_bias(Graph *graph, const Layer *layer);

/* A 1x1 convolution of x with that weight and bias. */
TensorId layer_mix_channels(Graph *graph, const Layer *layer, TensorId x);
