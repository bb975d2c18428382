#include "cli/flags/fine_tuning.h"

#include "base/file.h"
#include "base/text.h"

#include <string.h>

/* Backbones that people publish take images of at least this size. */
enum { PUBLISHED_SIDE = 128 };

/* A small set trains for about WANTED_STEPS, with a global batch of SMALL_BATCH if each worker then has enough images
 * for BatchNorm. From LARGE_SET images on, each worker has that batch, and the warm-up is shorter than an epoch. */
enum { WANTED_STEPS = 240, LEAST_EPOCHS = 5, MOST_EPOCHS = 60, SMALL_BATCH = 32, LEAST_BATCH = 16, LARGE_SET = 10000 };

static bool given(const Job *job, const char *flag) { return invocation_given(job->invocation, flag); }

static bool has_own_rate(const Model *model) {
    for (int i = 0; i < model->default_count; i++)
        if (!strcmp(model->defaults[i].key, "lr")) return true;
    return false;
}

/* A hub's folder or an ONNX file brings its model, and only an optimizer together with a rate is a recipe of the
 * person's own. A weights file gets this recipe only where no part of one is spelled out, in flags or in a model file.
 */
static bool applies(const Job *job) {
    const WeightsFile *weights = &job->weights;
    const char *name = job->flags->model;
    bool optimizer = given(job, "optimizer") || given(job, "momentum") || given(job, "nesterov"),
         rate = given(job, "lr");
    if (!job->has_weights || text_is_among(job->flags->data, "digits|synthetic")) return false;
    if (job->checkpoint.ours && !job->checkpoint.knows_images)
        return false; /* a run of release 0.1.0 goes on as it began */
    if (!weights->ours && weights->model_text && !name) return !(optimizer && rate);

    if (optimizer || rate || smaller(job->model.input.h, job->model.input.w) < PUBLISHED_SIDE) return false;
    if (weights->ours) return weights->knows_images && !has_own_rate(&job->model);
    return name && !file_exists(name);
}

static bool trains_backbone(const Recipe *recipe) { return !recipe->freeze || strcmp(recipe->freeze, "backbone") != 0; }

void fine_tuning_begin(Job *job) {
    Recipe *recipe = &job->flags->recipe;
    Optimizer *optimizer = &recipe->optimizer;
    job->fine_tunes = applies(job);
    if (!job->fine_tunes) return;
    if (!given(job, "optimizer")) optimizer->adamw = !given(job, "momentum") && !given(job, "nesterov");
    if (!given(job, "momentum") || optimizer->adamw) optimizer->momentum = optimizer->adamw ? 0 : 0.9F;
    if (!given(job, "lr")) recipe->learning_rate = optimizer->adamw ? 0.003 : 0.03;
    if (!given(job, "weight-decay")) optimizer->weight_decay = optimizer->adamw ? 0.01F : 1e-4F;
    if (!given(job, "decay")) recipe->decay = DECAY_MATRICES;
    if (!given(job, "schedule")) recipe->schedule = SCHEDULE_COSINE;
    if (!given(job, "augment")) recipe->augment = trains_backbone(recipe) ? AUGMENT_CROP | AUGMENT_FLIP : 0;
    recipe->last_batch = LAST_BATCH_DROP_TINY;
}

static bool has_batchnorm(const Model *model) {
    for (int i = 0; i < model->parameter_count; i++)
        if (model->parameters[i].role == PARAMETER_STATISTIC) return true;
    return false;
}

static int32_t batch_for(int32_t images, int workers, bool batch_statistics) {
    if (images >= LARGE_SET) return SMALL_BATCH;
    int64_t global = smaller(SMALL_BATCH, larger(images / 4, LEAST_BATCH));
    return (int32_t)larger(divide_up(global, workers), batch_statistics ? LEAST_BATCH : 1);
}

void fine_tuning_complete(Job *job) {
    if (!job->fine_tunes) return;
    Recipe *recipe = &job->flags->recipe;
    int32_t images = job->dataset.train.count;
    bool frozen = !trains_backbone(recipe);

    /* A few images in small batches give worse statistics than the published ones, so BatchNorm keeps those. It then no
     * longer corrects the layers before it, which must move as slowly as a transformer's. */
    bool batch_statistics = !frozen && has_batchnorm(&job->model);
    if (batch_statistics && images < LARGE_SET && !given(job, "freeze")) recipe->freeze = "batchnorm";
    if (recipe->freeze && !strcmp(recipe->freeze, "batchnorm")) batch_statistics = false;
    if (!given(job, "backbone-lr-scale") && !frozen) recipe->backbone_rate_scale = batch_statistics ? 0.1F : 0.02F;
    if (!given(job, "label-smoothing") && !frozen && !job->dataset.label_sets) recipe->label_smoothing = 0.1F;
    if (!given(job, "warmup-epochs")) recipe->warmup_epochs = frozen ? 0 : images < LARGE_SET ? 1 : 0.25;
    if (!given(job, "batch-size")) recipe->batch = batch_for(images, job->devices.count, batch_statistics);
    if (!given(job, "steps")) recipe->steps = 0;
    if (!given(job, "epochs")) {
        int64_t global_batch = (int64_t)recipe->batch * job->devices.count * larger(recipe->accumulate, 1);
        int64_t epochs = divide_up(WANTED_STEPS, divide_up(images, global_batch));
        recipe->epochs = (int32_t)smaller(larger(epochs, LEAST_EPOCHS), MOST_EPOCHS);
    }
    recipe->keep_best = job->dataset.validation.count && !given(job, "no-eval");
}
