/* The flags that say which model runs on which data, and how it is trained. All four groups fill a JobFlags. */
#pragma once

#include "cli/command.h"
#include "data/dataset.h"
#include "nn/model.h"
#include "nn/recipe.h"

typedef enum { WANT_FASTEST, WANT_BF16, WANT_FP32 } WantedPrecision;

/* One number for all channels, or one for each. */
typedef struct {
    float items[NORMALIZED_CHANNELS];
    int count;
} ChannelValues;

typedef struct {
    const char *model, *data, *labels, *label_columns;
    bool multi_label, skip_bad_images, stream, no_fusion;
    WantedPrecision precision;
    ChannelValues mean, std;
    Extent image_size; /* zero unless it is given */
    Fit fit;
    InputRoute route;
    Recipe recipe; /* but for its normalization */
} JobFlags;

extern const OptionGroup model_options;  /* model, image-size */
extern const OptionGroup data_options;   /* data, labels, label-column, skip-bad-images, stream */
extern const OptionGroup pass_options;   /* batch-size, precision, mean, std: what even a forward pass needs */
extern const OptionGroup recipe_options; /* epochs, steps, optimizer, lr and the like */

/* Lets the model's `defaults` lines set what the command line has not, then checks that the flags agree. They can set
 * the last two groups only, so that a downloaded model never chooses a file or a device. */
bool job_flags_complete(JobFlags *flags, const Invocation *invocation, const Model *model, Error *error);
