/* Small models and data, and whole training runs on them. */
#pragma once

#include "nn/trainer.h"
#include "nn/weights_file.h"
#include "tests/test.h"

/* Both take 3x8x8. The first has every layer but batchnorm, so its result does not depend on the number of workers.
 * One of its linear layers is wide enough to be handed over as factors. */
extern const char PLAIN_MODEL[], RESIDUAL_MODEL[];

/* Two layers that are handed over as factors. Three workers can share the rows of only one of them evenly. */
extern const char WIDE_MODEL[];

/* Also 3x8x8: every activation, every kind of broadcast, and concat, on channels that do not fill their vectors. */
extern const char POINTWISE_MODEL[];

/* An inverted residual block with squeeze-and-excite, and a block of DenseNet. */
extern const char MOBILE_MODEL[], DENSE_MODEL[];

/* ResNet-50's stem and three kinds of block, and an expansion that is not added to a skip. */
extern const char BOTTLENECK_MODEL[];

enum { LAB_CLASSES = 5, LAB_SAMPLES = 29, LAB_TEST_SAMPLES = 23 };

typedef struct {
    Model model;
    Dataset dataset; /* noise, with one row brighter for each class */
    DeviceRequest devices;
    TrainOptions options;
    TrainFacts facts;   /* of the last run; its strings are gone */
    char exchange[160]; /* but for this one */
} Lab;

/* One simulated worker, fp32, 4 steps of 12 images, SGD with momentum and decay. Valid until the test ends. */
Lab *lab_open(const char *model_text);
Lab *lab_open_with_classes(const char *model_text, int classes);

/* Shares the global batch of 12 among that many. */
void lab_set_workers(Lab *lab, int workers);

/* Takes the options that --freeze, --backbone-lr-scale, --decay, --clip-grad, --accumulate and --ema set. */
void lab_add_options(Lab *lab, Recipe options);

/* Skips the test where the request names a GPU that is not there. */
void lab_open_devices(const Lab *lab, DeviceSet *devices);

bool lab_try(Lab *lab, TrainResult *result, Error *error);

/* Must succeed, and with equal replicas. `save` may be NULL. */
TrainResult lab_train(Lab *lab, const char *save);

/* Must fail with this status and message. */
void lab_refuse(Lab *lab, Status status, const char *message);

/* Every tensor of `got` must differ from that of `want` by at most `share` of how far that is from `start`. */
void check_weights_near(const char *got, const char *want, const char *start, double share);
void check_weights_same(const char *got, const char *want);

/* Saves the weights that the lab's runs start from. */
void lab_save_start(Lab *lab, const char *path);

/* For free(). */
float *read_tensor(const char *path, const char *name, int64_t *count);
