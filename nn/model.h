/* A model is a text file with one layer a line (docs/models.md). It is read in two steps, because `out=classes` has
 * no value until the data is known, and the data is chosen with the help of the model's input size and defaults:
 *
 *     model_load("lenet", &model, error);     layers, input size, defaults
 *     model_resolve(&model, 10, error);       shapes and parameters
 */
#pragma once

#include "base/error.h"
#include "cu/input.h"
#include "nn/attributes.h"

/* One key=value of a `defaults` line: a flag without its dashes. `value` is NULL after a bare key. */
typedef struct {
    char *key, *value;
    int line;
} ModelDefault;

typedef struct LayerType LayerType;

enum { MAX_LAYER_INPUTS = 64, MAX_LAYER_CHANNELS = 1 << 20, MAX_WINDOW = 255 };

typedef struct {
    const LayerType *type;
    char *name; /* NULL if the line gives none and the layer needs none */
    int line;
    int inputs[MAX_LAYER_INPUTS]; /* the layers that it reads: the one before or `from`, and then those of `with` */
    int input_count;
    double rate;                           /* times the learning rate, for its parameters. 0 fixes them */
    AttributeValue values[MAX_ATTRIBUTES]; /* of its type's attributes */

    /* Set by model_resolve(). */
    ImageShape input, shape; /* of what it reads first and of what it makes, without padding */
    int first_parameter, parameter_count;
} Layer;

typedef enum {
    PARAMETER_MATRIX,    /* trained, and read in the compute precision */
    PARAMETER_VECTOR,    /* trained, and read in fp32: biases, BatchNorm's scale and shift */
    PARAMETER_STATISTIC, /* not trained: BatchNorm's running mean and variance */
} ParameterRole;

/* First values: centre + spread * x, with x standard normal or else uniform in [-1, 1). */
typedef struct {
    float centre, spread;
    bool normal;
    bool identity; /* but filter i, for each input channel i, passes that channel on as it is */
    bool whiten;   /* but training sets them from its images: nn/whitening.c */
} Distribution;

/* A tensor of PyTorch's state_dict. */
typedef struct {
    char *name; /* such as "conv1.weight" */
    int layer;
    ParameterRole role;
    int rank;
    int64_t sizes[4];
    int32_t rows, channels, pixels; /* the same values as [rows][channels][pixels]; a vector is [1][channels][1] */
    Distribution start;
    bool fixed;      /* it keeps its first values */
    bool dense;      /* its channels are stored without padding */
    bool factorable; /* its gradient is a product of two matrices that have a row for each image */
    bool embedding;  /* a table of tokens or positions. Like a bias, it is spared by --decay matrices */
} Parameter;

typedef struct {
    char *source; /* the built-in name or the path */
    char *text;
    ImageShape input;
    ModelDefault *defaults;
    int default_count;
    Layer *layers; /* layer 0 is the input */
    int layer_count;

    /* Set by model_resolve(). */
    bool dense_input; /* only linear layers read the input, so its channels need no padding */
    int32_t outputs;  /* of the last layer: at least as many as there are classes */
    Parameter *parameters;
    int parameter_count;
} Model;

/* Errors name the source, the line and the cause. After a failure there is nothing to free. */
bool model_load(const char *name_or_path, Model *model, Error *error);
bool model_parse(const char *source, const char *text, Model *model, Error *error);

/* Fails if the model has fewer outputs than `classes`. With 0 classes, which stands for unknown, `out=classes` is
 * 1,000. May be called again. */
bool model_resolve(Model *model, int32_t classes, Error *error);
void model_free(Model *model);

/* The names of the built-in models, as in "alexnet, lenet, ...", for free(). */
char *model_builtin_names(void);

/* Of what the layers compute, so that a model's comments and defaults do not count. It may change between releases. */
uint64_t model_hash(const Model *model);

const char *layer_type_name(const Layer *layer);

/* Whether its line says out=classes. */
bool layer_makes_classes(const Layer *layer);

/* The value of a key that the layer's type has. A choice counts as an integer. */
int32_t layer_integer(const Layer *layer, const char *key);
double layer_real(const Layer *layer, const char *key);
Extent layer_extent(const Layer *layer, const char *key);

/* For people: its name, or else its type and line, as in "relu:7". */
typedef struct {
    char text[64];
} LayerLabel;
LayerLabel layer_label(const Layer *layer);

/* How the layers want a batch of images. */
InputLayout model_input_layout(const Model *model, int32_t rows, Precision precision);

/* The number of trained values, as PyTorch counts them. */
int64_t layer_trained_values(const Model *model, const Layer *layer);
int64_t model_trained_values(const Model *model);

static inline int64_t parameter_values(const Parameter *parameter) {
    return (int64_t)parameter->rows * parameter->channels * parameter->pixels;
}
