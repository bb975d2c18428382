/* Saved weights: safetensors in PyTorch's names and layouts. Ours also say how to use them; foreign ones do not. */
#pragma once

#include "data/dataset.h"
#include "data/safetensors.h"
#include "nn/model.h"

typedef struct {
    const char *path;
    Safetensors contents;

    const char *model_text; /* for model_parse(); NULL if the file has none */
    char **class_names;     /* NULL likewise */
    int class_count;
    bool has_normalization;
    Normalization normalization;
    bool normalizes_inside; /* that is a part of someone else's graph, so --mean and --std come before it */

    bool ours; /* ringtrain wrote it */
    bool has_fit;
    Fit fit;
    bool has_conversion; /* it is ours, or was exported from ours */
    PixelConversion conversion;
    bool multi_label;
    bool knows_images; /* false for foreign weights, and for those of release 0.1.0 */
    SeenImages seen;
    const char *built_in_data; /* "digits" or "synthetic" if it was trained on that, else NULL */

    bool from_transformers; /* which resamples a position table in its own way */
    char **remarks;         /* for the banner: what was assumed or changed in reading it */
    int remark_count;
} WeightsFile;

/* Also opens checkpoints. Borrows `path`. After a failure there is nothing to close. */
bool weights_file_open(const char *path, WeightsFile *file, Error *error);
void weights_file_close(WeightsFile *file);

void weights_file_remark(WeightsFile *file, const char *format, ...) PRINTF_LIKE(2);

/* False too if it cannot be read. */
bool weights_file_is_checkpoint(const char *path);

/* NULL if there is none. */
const StoredTensor *weights_file_find(const WeightsFile *file, const char *name, const char *suffix);

/* What to give model_resolve() so that `model` fits the file: the size of its `out=classes` layer there. Failing that,
 * the count of class names, which may be 0. */
int32_t weights_file_classes(const WeightsFile *file, const Model *model);

/* Replaces the class names by the lines of a text file (--class-names). */
bool weights_file_name_classes(WeightsFile *file, const char *path, Error *error);

/* Adds to a draft of nn/weights.h the metadata that weights_file_open() reads. The set's `seen` goes in if it has a
 * fingerprint. */
void weights_file_describe(Safetensors *draft, const Model *model, const Dataset *dataset,
                           const Normalization *normalization);

/* The part of that metadata that an ONNX graph cannot hold: the class names, the fit, the pixels' conversion, and
 * whether it is multi-label. Any of it may be missing. */
void weights_file_describe_usage(Safetensors *draft, const WeightsFile *file, Fit fit);
bool weights_file_read_usage(WeightsFile *file, Error *error);

/* One entry of a draft's metadata. Borrows the key, and takes over the value, which is from the heap. */
void weights_file_note(Safetensors *draft, const char *key, char *value);
