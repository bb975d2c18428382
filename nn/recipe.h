/* What decides a run's result besides the model and the data, and what follows from it for each step. All pure. */
#pragma once

#include "cu/input.h"
#include "cu/update.h"

/* Cosine and linear fall to 0 at the run's end. Step divides by 10 after each third of it. All start after the warm-up.
 */
typedef enum { SCHEDULE_CONSTANT, SCHEDULE_COSINE, SCHEDULE_STEP, SCHEDULE_LINEAR } RateSchedule;

/* Which parameters weight decay applies to: all, or all but biases, scales and embeddings. */
typedef enum { DECAY_ALL, DECAY_MATRICES } Decay;

/* An epoch's last batch, if it is short. It is tiny if under half of the others. The only batch is never dropped. */
typedef enum { LAST_BATCH_KEEP, LAST_BATCH_DROP, LAST_BATCH_DROP_TINY } LastBatch;

/* Whether BatchNorm takes its statistics over all workers' images. AUTO does where a worker has few. */
typedef enum { SYNC_BATCHNORM_AUTO, SYNC_BATCHNORM_YES, SYNC_BATCHNORM_NO } SyncBatchNorm;

typedef struct {
    float momentum;
    int32_t rounds; /* of the Newton-Schulz iteration */
    bool rescale;   /* before each step, bring a matrix to a norm of the root of its rows */
} Muon;

typedef struct {
    int32_t batch;  /* per worker */
    int32_t epochs; /* counts only where `steps` is 0 */
    int64_t steps;
    uint64_t seed;

    Optimizer optimizer; /* betas and epsilon of 0 mean PyTorch's defaults */
    Muon muon;
    double learning_rate, warmup_epochs;
    RateSchedule schedule;
    float label_smoothing;
    const float *class_weights; /* NULL, or one for each of the model's outputs */

    bool tta;         /* score each image by the mean over six views of it */
    bool eval_once;   /* score only the final weights, unless keep_best or patience need each epoch's */
    bool keep_best;   /* end on the weights of the epoch that did best on the validation split */
    int32_t patience; /* end after so many epochs without a better one; 0: never */
    LastBatch last_batch;

    const char *freeze;        /* NULL, or patterns between commas for the parameters that are not trained */
    float backbone_rate_scale; /* of the learning rate of all but the last layer; 0 counts as 1 */
    Decay decay;
    float clip_norm;    /* the most that the norm of the whole gradient may be; 0: no limit */
    int32_t accumulate; /* batches for each worker in a step; 0 counts as 1 */
    SyncBatchNorm sync_batchnorm;

    bool no_shuffle;
    int augment; /* what the data set was opened with */
    Mixing mixing;
    Normalization normalization;
} Recipe;

/* A recipe laid over a training split. */
typedef struct {
    Recipe recipe;
    int32_t samples, global_batch; /* of an epoch, and of a step */
    int32_t split_samples;         /* more than `samples` if a last batch is dropped */
    const int32_t *labels;         /* of the split, for a batch's class weights; NULL if it needs none */
    int32_t label_count;
    int64_t epoch_steps, steps;
} Schedule;

/* The step that comes next. */
typedef struct {
    int64_t step;
    int32_t epoch, sample;
} Position;

/* A worker's rows of every global batch. */
typedef struct {
    int32_t first, rows;
} Shard;

Schedule schedule_make(const Recipe *recipe, int32_t samples, int workers);

/* Steps from `position` to the end of its epoch, and to the end of the run. */
int64_t schedule_epoch_left(const Schedule *schedule, Position position);
int64_t schedule_left(const Schedule *schedule, Position position);

/* `steps` must not lead past the epoch's end. */
Position schedule_advance(const Schedule *schedule, Position position, int64_t steps);

double schedule_learning_rate(const Schedule *schedule, Position position);
StepState schedule_state(const Schedule *schedule, Position position, Shard shard);

/* The part of a step's state that says which samples a shard holds, of a split of `samples` from `first_sample` on. */
StepState shard_state(Shard shard, int32_t global_batch, int64_t first_sample, int32_t samples);
