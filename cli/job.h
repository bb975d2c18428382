/* A job is what the flags name, opened: a model, perhaps saved weights, a data set and devices.
 *
 *     Job job = {.invocation = invocation, .flags = &settings->job};
 *     bool done = job_load_model(&job, weights, error) && job_open_training(&job, &request, error) && work(&job);
 *     job_close(&job);                     however far it got */
#pragma once

#include "base/json.h"
#include "cli/flags/job_flags.h"
#include "nn/trainer.h"
#include "nn/weights_file.h"

#include <stdio.h>

typedef struct {
    const Invocation *invocation;
    JobFlags *flags;

    WeightsFile weights;    /* zeroed if there are none */
    WeightsFile checkpoint; /* that is being resumed; likewise */
    SeenImages inherited;   /* by that checkpoint, from the weights that its run began with */
    Model model;
    Dataset dataset;
    DeviceSet devices;
    bool fine_tunes; /* with the recipe of cli/flags/fine_tuning.h */
    bool has_weights, has_model, has_dataset, has_devices;
} Job;

/* Whether --model names an ONNX file or a hub's folder. */
bool job_model_has_weights(const Job *job);

/* Opens the weights at that path, or else those that come with --model, if any. Then the model, whose defaults complete
 * the flags. */
bool job_load_model(Job *job, const char *weights_path, Error *error);

/* Gives the weights the class names in a file, unless `path` is NULL. */
bool job_name_classes(Job *job, const char *path, Error *error);

/* Resolves the model where no data set has a say: for the weights' classes, else for 10 if the input is as small as
 * CIFAR's or MNIST's, else for 1,000. */
bool job_resolve_alone(Job *job, Error *error);

/* Unless the flags name data, names the built-in set whose classes suit the model. */
bool job_choose_timing_data(Job *job, Error *error);

/* What the flags ask of dataset_open(). */
DataRequest job_data_request(const Job *job);

/* Opens the data set while the devices start, since either can take a second. */
bool job_open(Job *job, const DataRequest *data, const DeviceRequest *devices, Error *error);

/* job_open() for training, after which the model is resolved for the data set's classes. The first takes the request
 * that the second makes, so that a caller can change it. */
bool job_open_for(Job *job, const DataRequest *data, const DeviceRequest *devices, Error *error);
bool job_open_training(Job *job, const DeviceRequest *devices, Error *error);

void job_close(Job *job);

/* Without open devices, the fastest precision is taken to be bf16. */
Precision job_precision(const Job *job);
const char *precision_name(Precision precision);

/* From the command line, else the weights, else the model's defaults, else ImageNet's for foreign weights of a
 * model from torchvision, else the data set. A resumed run takes the last two from its checkpoint. */
Normalization job_normalization(const Job *job);
bool job_needs_data_statistics(const Job *job);

/* With the recipe, the precision and the exchange filled in. */
TrainOptions job_train_options(const Job *job, const ExchangeOptions *exchange);

/* The banner's lines on devices, kernels, model and data; or only the second. */
void job_print_banner(const Job *job, FILE *file);
void job_print_precision(const Job *job, FILE *file);

/* More of the banner, if simulated GPUs are to train a model that is sized for real ones. */
void job_warn_if_slow(const Job *job, FILE *file);

/* The members `device`, `simulated`, `precision`, `kernels` and `model`. */
void job_write_json(const Job *job, JsonWriter *json);
