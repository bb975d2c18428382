/* A model is a text file with one layer a line (docs/models.md). It is read in two steps, because `out=classes` has
 * no value until the data is known, and the data is chosen with the help of the model's input size and defaults:
 *
 *     model_load("lenet", &model, error);     layers, input size, defaults
 *     model_resolve(&model, 10, error);       shapes and parameters
 */
#pragma once

#include "base/error.h"
#include "cu/input.h"

/* One key=value of a `defaults` line: a flag without its dashes. `value` is NULL after a bare key. */
typedef struct {
    char *key, *value;
    int line;
} ModelDefault;

typedef struct LayerType LayerType;

enum { OUT_CLASSES = -1 };

/* PyTorch's default, and the two that torchvision's models use in its place. */
typedef enum { INIT_DEFAULT, INIT_KAIMING, INIT_SMALL } Init;

typedef struct {
    const LayerType *type;
    char *name; /* NULL if the line gives none and the layer needs none */
    int line;
    int from, with; /* the layers that it reads; `with` is -1 for all but `add` */

    /* The line's keys, as far as its type has them. */
    int32_t out, kernel, stride, pad;
    bool no_bias;
    float probability;
    Init init;

    /* Set by model_resolve(). */
    ImageShape input, shape; /* of what it reads and of what it makes, without padding */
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
    int32_t outputs; /* of the last layer: at least as many as there are classes */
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

const char *layer_type_name(const Layer *layer);

/* For people: its name, or else its type and line, as in "relu:7". */
typedef struct {
    char text[64];
} LayerLabel;
LayerLabel layer_label(const Layer *layer);

/* The number of trained values, as PyTorch counts them. */
int64_t layer_trained_values(const Model *model, const Layer *layer);
int64_t model_trained_values(const Model *model);

static inline int64_t parameter_values(const Parameter *parameter) {
    return (int64_t)parameter->rows * parameter->channels * parameter->pixels;
}
