#include "cli/job.h"

#include "base/file.h"
#include "base/heap.h"
#include "base/parallel.h"
#include "base/text.h"
#include "base/utf8.h"
#include "cli/ranks.h"
#include "cli/report/banner.h"
#include "cli/report/figure.h"
#include "comm/ranks/roster.h"
#include "nn/blocks.h"
#include "nn/hub/hub.h"
#include "nn/import.h"
#include "nn/summary.h"

#include <pthread.h>

static bool load_imported_model(const char *path, Extent size, Model *model, Error *error) {
    WeightsFile file;
    if (!import_open(path, size, &file, error)) return false;
    bool loaded = model_parse(path, file.model_text, model, error);
    weights_file_close(&file);
    return loaded;
}

static bool load_model(const Job *job, Model *model, Error *error) {
    const char *name = job->flags->model;
    const WeightsFile *weights = &job->weights;
    if (weights->model_text && (!name || name == weights->path))
        return model_parse(weights->path, weights->model_text, model, error);
    if (job_model_has_weights(job)) return load_imported_model(name, job->flags->image_size, model, error);
    if (!name && job->has_weights && hub_holds(weights->path))
        return fail(error, "%s is part of a hub's folder; give the folder, whose config.json describes the model",
                    weights->path);
    return model_load(name ? name : "lenet", model, error);
}

/* The new size goes into the model's text, and so into the weights that are saved. */
static bool resize_input(Model *model, Extent size, Error *error) {
    if (!size.h) return true;
    char *text = text_with_input(model->text, (ImageShape){model->input.c, size.h, size.w});
    Model resized;
    bool parsed = model_parse(model->source, text, &resized, error);
    free(text);
    model_free(model);
    if (parsed) *model = resized;
    return parsed;
}

/* A built-in name comes before a folder of that name. */
bool job_model_has_weights(const Job *job) {
    const char *name = job->flags->model;
    if (!name || !import_holds_model(name)) return false;
    Model builtin;
    Error ignored;
    if (!file_is_folder(name) || !model_load(name, &builtin, &ignored)) return true;
    model_free(&builtin);
    return false;
}

bool job_load_model(Job *job, const char *weights_path, Error *error) {
    if (!weights_path && job_model_has_weights(job)) weights_path = job->flags->model;
    if (weights_path) {
        job->has_weights = import_open(weights_path, job->flags->image_size, &job->weights, error);
        if (!job->has_weights) return false;
    }
    job->has_model = load_model(job, &job->model, error) && resize_input(&job->model, job->flags->image_size, error);
    if (!job->has_model) return false;
    utf8_make_plain(job->model.source); /* many reports print it */

    /* A model that does not resolve is reported later, when its classes are known. */
    if (job->has_weights && model_resolve(&job->model, 0, error) && !import_adapt(&job->weights, &job->model, error))
        return false;
    return job_flags_complete(job->flags, job->invocation, &job->model, error);
}

bool job_name_classes(Job *job, const char *path, Error *error) {
    if (!path) return true;
    if (!job->has_weights) return fail(error, "--class-names names the outputs of the weights in --init");
    if (!job_resolve_alone(job, error)) return false;
    int named = job->weights.class_count, outputs = job->model.outputs;
    if (!weights_file_name_classes(&job->weights, path, error)) return false;
    int count = job->weights.class_count;
    return count == outputs || count == named ||
           fail(error, "%s has %d names, but %s has %d outputs", path, count, job->weights.path, outputs);
}

bool job_resolve_alone(Job *job, Error *error) {
    enum { SMALL_SIDE = 64 };
    int32_t usual = job->model.input.h <= SMALL_SIDE && job->model.input.w <= SMALL_SIDE ? 10 : 1000;
    int32_t classes = job->has_weights ? weights_file_classes(&job->weights, &job->model) : usual;
    /* A last layer of a fixed, smaller size is no mistake while nothing is known of the classes. */
    return model_resolve(&job->model, classes, error) || (!job->has_weights && model_resolve(&job->model, 0, error));
}

bool job_choose_timing_data(Job *job, Error *error) {
    enum { DIGIT_CLASSES = 10 };
    if (!job_resolve_alone(job, error)) return false;
    if (!job->flags->data) job->flags->data = job->model.outputs > DIGIT_CLASSES ? "synthetic" : "digits";
    return true;
}

/* All the published weights of these models were trained with ImageNet's mean and deviation. */
static bool has_imagenet_weights(const Job *job) {
    return job->has_weights && !job->weights.has_normalization && job->flags->model &&
           text_is_among(job->flags->model, "alexnet|vgg16|resnet18|resnet34|resnet50|resnet101|resnet152|"
                                            "mobilenetv3_small_100|mobilenetv3_large_100|efficientnet_b0");
}

/* One of release 0.1.0 knows its data only by their statistics, so those are measured again and compared. */
static bool resumes_normalization(const Job *job) {
    return job->checkpoint.knows_images || (job->checkpoint.ours && has_imagenet_weights(job));
}

bool job_needs_data_statistics(const Job *job) {
    return !job->weights.has_normalization && !(job->flags->mean.count && job->flags->std.count) &&
           !has_imagenet_weights(job) && !resumes_normalization(job);
}

/* The command line, else the weights, else the model's defaults. A --fit of its own drops their crop share. */
static Fit job_fit(const Job *job) {
    const Invocation *invocation = job->invocation;
    const WeightsFile *weights = &job->weights;
    Fit given = job->flags->fit, fit = weights->has_fit ? weights->fit : given;
    if (invocation_given(invocation, "fit")) fit.mode = given.mode;
    if (invocation_given(invocation, "fit") && given.mode != FIT_CROP) fit.crop_share = 0;
    if (invocation_given(invocation, "crop-share")) fit.crop_share = given.crop_share;
    if (invocation_given(invocation, "crop-rounding")) fit.crop_rounding = given.crop_rounding;
    if (invocation_given(invocation, "interpolation")) fit.interpolation = given.interpolation;
    return fit;
}

DataRequest job_data_request(const Job *job) {
    const WeightsFile *trained = job->checkpoint.ours ? &job->checkpoint : &job->weights;
    return (DataRequest){.path = job->flags->data,
                         .conversion = trained->has_conversion ? &trained->conversion : NULL,
                         .seen = job->weights.knows_images ? &job->weights.seen : NULL,
                         .shape = job->model.input,
                         .fit = job_fit(job),
                         .multi_label = job->flags->multi_label || trained->multi_label,
                         .augment = job->flags->recipe.augment,
                         .skip_statistics = !job_needs_data_statistics(job),
                         .labels = job->flags->labels,
                         .label_columns = job->flags->label_columns,
                         .skip_bad_images = job->flags->skip_bad_images,
                         .route = job->flags->route,
                         .stream = job->flags->stream};
}

typedef struct {
    Job *job;
    const DataRequest *request;
    Error error;
} Reading;

static void *read_dataset(void *argument) {
    Reading *reading = argument;
    reading->job->has_dataset = dataset_open(reading->request, &reading->job->dataset, &reading->error);
    return NULL;
}

bool job_open(Job *job, const DataRequest *data, const DeviceRequest *devices, Error *error) {
    Reading reading = {.job = job, .request = data};
    pthread_t reader = thread_start(read_dataset, &reading);
    job->has_devices = roster_open(devices, &job->devices, error);
    pthread_join(reader, NULL);
    if (!job->has_dataset) *error = reading.error;
    return job->has_dataset && job->has_devices;
}

bool job_open_for(Job *job, const DataRequest *data, const DeviceRequest *devices, Error *error) {
    /* A first try finds the model's own mistakes before a large data set is read. */
    return model_resolve(&job->model, 0, error) && job_open(job, data, devices, error) &&
           model_resolve(&job->model, job->dataset.class_count, error) && ranks_check_job(job, error);
}

bool job_open_training(Job *job, const DeviceRequest *devices, Error *error) {
    DataRequest request = job_data_request(job);
    return job_open_for(job, &request, devices, error);
}

void job_close(Job *job) {
    if (job->has_devices) devices_close(&job->devices);
    if (job->has_dataset) dataset_close(&job->dataset);
    if (job->has_model) model_free(&job->model);
    if (job->has_weights) weights_file_close(&job->weights);
    if (job->checkpoint.path) weights_file_close(&job->checkpoint);
    seen_free(&job->inherited);
}

/* All devices of a set have the same. */
static Tier tier_of(const DeviceSet *devices) { return devices->count ? devices->items[0].target.tier : TIER_HOPPER; }

Precision job_precision(const Job *job) {
    WantedPrecision wanted = job->flags->precision;
    if (wanted != WANT_FASTEST) return wanted == WANT_BF16 ? PRECISION_BF16 : PRECISION_FP32;
    return tier_of(&job->devices) >= TIER_MMA ? PRECISION_BF16 : PRECISION_FP32;
}

const char *precision_name(Precision precision) { return precision == PRECISION_BF16 ? "bf16" : "fp32"; }

/* Tensor cores take only bf16 here, so fp32 runs on the portable kernels whatever the card has. */
static Tier tier_in_use(const Job *job) {
    Tier tier = tier_of(&job->devices);
    return job_precision(job) == PRECISION_FP32 && tier > TIER_PORTABLE ? TIER_PORTABLE : tier;
}

static void overlay(const Job *job, const char *flag, const ChannelValues *values, float *channels) {
    if (!values->count || (job->weights.has_normalization && !invocation_given(job->invocation, flag))) return;
    for (int c = 0; c < NORMALIZED_CHANNELS; c++) channels[c] = values->items[c < values->count ? c : 0];
}

/* The flags' normalisation and then the graph's, as one. */
static Normalization before_graph(const Job *job) {
    const Normalization *graph = &job->weights.normalization;
    Normalization both = {0};
    for (int c = 0; c < NORMALIZED_CHANNELS; c++) both.std[c] = 1;
    overlay(job, "mean", &job->flags->mean, both.mean);
    overlay(job, "std", &job->flags->std, both.std);
    for (int c = 0; c < NORMALIZED_CHANNELS; c++) {
        both.mean[c] += graph->mean[c] * both.std[c];
        both.std[c] *= graph->std[c];
    }
    return both;
}

Normalization job_normalization(const Job *job) {
    if (job->weights.normalizes_inside) return before_graph(job);
    static const Normalization imagenet = {{0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F, 1}};
    Normalization result = has_imagenet_weights(job) ? imagenet : job->dataset.normalization;
    if (job->weights.has_normalization) result = job->weights.normalization;
    if (resumes_normalization(job)) result = job->checkpoint.normalization;
    overlay(job, "mean", &job->flags->mean, result.mean);
    overlay(job, "std", &job->flags->std, result.std);
    return result;
}

TrainOptions job_train_options(const Job *job, const ExchangeOptions *exchange) {
    TrainOptions options = {.recipe = job->flags->recipe,
                            .precision = job_precision(job),
                            .exchange = *exchange,
                            .no_fusion = job->flags->no_fusion};
    options.recipe.normalization = job_normalization(job);
    return options;
}

void job_print_precision(const Job *job, FILE *file) {
    banner_line(file, "precision", "%s, on the %s kernels", precision_name(job_precision(job)),
                tier_name(tier_in_use(job)));
}

void job_print_banner(const Job *job, FILE *file) {
    const Model *model = &job->model;
    const Dataset *dataset = &job->dataset;
    banner_print_devices(&job->devices, file);
    job_print_precision(job, file);
    banner_line(file, "model", "%s: %dx%dx%d input, %s parameters", model->source, model->input.c, model->input.h,
                model->input.w, grouped(model_trained_values(model)).text);
    for (int i = 0; i < job->weights.remark_count; i++) banner_line(file, "", "%s", job->weights.remarks[i]);
    if (dataset->train.count)
        banner_line(file, "data", "%s (%s): %s training and %s test images, %s classes", job->flags->data,
                    dataset->format, grouped(dataset->train.count).text, grouped(dataset->test.count).text,
                    grouped(dataset->class_count).text);
    else if (job->flags->data)
        banner_line(file, "data", "%s (%s): %s test images", job->flags->data, dataset->format,
                    grouped(dataset->test.count).text);
    if (dataset->validation.count)
        banner_line(file, "", "and %s validation images", grouped(dataset->validation.count).text);
    if (has_imagenet_weights(job) && !(job->flags->mean.count && job->flags->std.count) && !job->checkpoint.ours)
        banner_line(file, "", "normalised with ImageNet's mean and std, like this model's published weights");
    for (int i = 0; i < dataset->note_count; i++) banner_line(file, "", "%s", dataset->notes[i]);
}

void job_warn_if_slow(const Job *job, FILE *file) {
    const double slow_flops = 1e11; /* about a second on a laptop */
    Summary summary;
    Error ignored; /* the trainer reports it */
    SummaryRequest request = {.recipe = job->flags->recipe, .workers = 1};
    if (!job->devices.simulated || !summary_make(&job->model, &request, &summary, &ignored)) return;
    if (summary.flops >= slow_flops) {
        banner_line(file, "slow", "the CPU computes %s GFLOP for each simulated GPU and step",
                    grouped((int64_t)(summary.flops / 1e9)).text);
        banner_line(file, "", "take a smaller --batch-size, or let 'ringtrain forecast' predict the speed in seconds");
    }
    summary_free(&summary);
}

void job_write_json(const Job *job, JsonWriter *json) {
    json_string(json, "device", job->devices.simulated ? "simulated GPU" : job->devices.items[0].name);
    json_bool(json, "simulated", job->devices.simulated);
    json_string(json, "precision", precision_name(job_precision(job)));
    json_string(json, "kernels", tier_name(tier_in_use(job)));
    json_string(json, "model", job->model.source);
}
