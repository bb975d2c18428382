/* Everything that comes before step one. The cheap checks come first, so that a mistake is reported at once. */
#include "base/file.h"
#include "base/heap.h"
#include "base/text.h"
#include "comm/ranks/roster.h"
#include "nn/import.h"
#include "nn/train/state.h"
#include "nn/weights.h"

#include <math.h>
#include <string.h>

enum { MOST_WARM_UP_STEPS = 10, MOST_STEPS_PER_MARK = 16 };
static const double FLOPS_PER_MARK = 2e10; /* so much work hides the cost of reading the metrics */

static bool check_shares(const TrainOptions *options, int workers, Error *error) {
    if (options->balance) return fail(error, "give --balance or --shares, not both");
    if (options->share_count != workers)
        return fail(error, "--shares has %d numbers, but there are %d workers", options->share_count, workers);
    int64_t sum = 0, global_batch = (int64_t)options->recipe.batch * workers;
    for (int rank = 0; rank < workers; rank++) {
        if (options->shares[rank] < 1) return fail(error, "--shares: every worker needs at least 1 image");
        sum += options->shares[rank];
    }
    return sum == global_batch ||
           fail(error, "--shares add up to %lld, but the global batch is %lld (%d workers x --batch-size %d)",
                (long long)sum, (long long)global_batch, workers, options->recipe.batch);
}

static bool check_options(const TrainOptions *options, const Dataset *dataset, const DeviceSet *devices, Error *error) {
    const Recipe *recipe = &options->recipe;
    int workers = devices->count;
    if (!dataset->train.count) return fail(error, "the data set has no images to train on");
    if (recipe->batch < 1 || (int64_t)recipe->batch * workers * larger(recipe->accumulate, 1) > MAX_SAMPLES)
        return fail(error, "the global batch must be 1 to %d images", MAX_SAMPLES);
    if (recipe->optimizer.nesterov && (recipe->optimizer.adamw || recipe->optimizer.momentum == 0))
        return fail(error, "--nesterov needs --optimizer sgd with a --momentum above 0");
    if ((recipe->keep_best || recipe->patience) && (options->no_evaluation || !dataset->validation.count))
        return fail(error, "--keep best and --patience go by the validation split, so they cannot do with --no-eval");
    if (options->resume && !options->checkpoint) return fail(error, "--resume needs --checkpoint FILE");
    if (options->checkpoint && options->exchange.sync == SYNC_NONE && workers > 1)
        return fail(error, "a checkpoint holds one set of weights, but under --sync none each worker has its own");
    if (options->shares && !check_shares(options, workers, error)) return false;
    if (devices->items[0].remote) return true; /* another process writes the files */
    return (!options->save || file_check_writable(options->save, error)) &&
           (!options->checkpoint || file_check_writable(options->checkpoint, error));
}

/* Whether a parameter is a running statistic of a layer that is trained, and so normalises by the batch. */
static bool is_tracked(const ParameterTable *table, int parameter) {
    const Model *model = table->model;
    if (model->parameters[parameter].role != PARAMETER_STATISTIC) return false;
    for (int i = model->layers[model->parameters[parameter].layer].first_parameter; i < parameter; i++)
        if (table->slots[i].bucket >= 0) return true;
    return false;
}

static bool normalizes_by_batch(const ParameterTable *table) {
    for (int i = 0; i < table->model->parameter_count; i++)
        if (is_tracked(table, i)) return true;
    return false;
}

/* A lone value is its own mean, so nothing would pass such a layer. */
static bool check_statistics(const ParameterTable *table, Error *error) {
    const Model *model = table->model;
    for (int i = 0; table->recipe.batch == 1 && !statistics_are_synchronized(table) && i < model->parameter_count;
         i++) {
        const Layer *layer = &model->layers[model->parameters[i].layer];
        if (is_tracked(table, i) && layer->shape.h * layer->shape.w == 1)
            return fail(error, "%s:%d: batchnorm of a single pixel needs a --batch-size above 1", model->source,
                        layer->line);
    }
    return true;
}

static bool check_outputs(const Model *model, const Dataset *dataset, Error *error) {
    return !dataset->label_sets || model->outputs == dataset->class_count ||
           fail(
               error,
               "%s has %d outputs, but a multi-label set needs one for each of its %d classes: end it with out=classes",
               model->source, model->outputs, dataset->class_count);
}

static NetSpec net_spec(const Trainer *trainer) {
    const TrainOptions *options = &trainer->options;
    const Recipe *recipe = &trainer->schedule.recipe;
    const Dataset *dataset = trainer->dataset;
    return (NetSpec){
        .model = trainer->model,
        .parameters = &trainer->parameters,
        .train = &dataset->train,
        .validation = dataset->validation.count && !options->no_evaluation ? &dataset->validation : NULL,
        .test = dataset->test.count && !options->no_evaluation ? &dataset->test : NULL,
        .graph = {.precision = options->precision,
                  .no_fusion = options->no_fusion,
                  .fuse_small = options->fuse_small,
                  .tta = recipe->tta,
                  .label_smoothing = recipe->label_smoothing},
        .loader = {.normalization = recipe->normalization,
                   .shuffle = !recipe->no_shuffle,
                   .order = {trainer->schedule.samples, trainer->schedule.global_batch, recipe->accumulate},
                   .augment = recipe->augment,
                   .mixing = recipe->mixing,
                   .workers = trainer->replicas.own.end - trainer->replicas.own.first},
        .class_weights = recipe->class_weights,
        .label_sets = dataset->label_sets,
        .label_set_count = dataset->label_set_count};
}

/* The file that a run starts from, if there is one. */
typedef struct {
    WeightsFile file;
    bool open, is_checkpoint;
} Origin;

static bool fill_snapshot(Trainer *trainer, const Origin *origin, Snapshot *snapshot, Error *error) {
    const Model *model = trainer->model;
    const WeightsFile *file = &origin->file;
    uint64_t seed = trainer->schedule.recipe.seed;
    *snapshot = snapshot_create(&trainer->parameters, origin->is_checkpoint);
    if (origin->is_checkpoint) return weights_load(file, snapshot, model->parameter_count, error);

    ClassNames from = trainer->options.init_classes,
               to = {trainer->dataset->class_names, trainer->dataset->class_count};
    if (!from.count) from = (ClassNames){file->class_names, file->class_count};
    if (!origin->open) {
        snapshot_draw(snapshot, seed, 0);
        double started = provider->now();
        snapshot_whiten(snapshot, &trainer->dataset->train, &trainer->schedule.recipe.normalization);
        trainer->facts.whitening_seconds = provider->now() - started;
    } else if (!weights_load_for(file, from, to, seed, snapshot, &trainer->facts.renewal, error)) {
        return false;
    }
    snapshot_start_average(snapshot);
    return true;
}

/* The graph's rule goes by the mean share, and this one by the smallest. */
static Recipe recipe_for_shares(const Trainer *trainer) {
    Recipe recipe = trainer->schedule.recipe;
    for (int rank = 0; recipe.sync_batchnorm == SYNC_BATCHNORM_AUTO && rank < trainer->devices->count; rank++)
        if (trainer->facts.shares[rank] < FEWEST_IMAGES_FOR_STATISTICS) recipe.sync_batchnorm = SYNC_BATCHNORM_YES;
    return recipe;
}

/* Replaces any nets that there are by new ones, for the current shares. */
static bool build_nets(Trainer *trainer, const Origin *origin, Error *error) {
    replicas_free(&trainer->replicas);
    parameters_free(&trainer->parameters);
    trainer->replicas = replicas_plan(trainer->devices, 0, trainer->facts.shares);
    Workers workers = {trainer->devices->count, devices_span_hosts(trainer->devices), trainer->replicas.most_rows};
    Recipe recipe = recipe_for_shares(trainer);
    trainer->parameters = parameters_plan(trainer->model, &recipe, &trainer->options.exchange, workers);

    NetSpec spec = net_spec(trainer);
    trainer->facts.feature_layer = features_plan(trainer, &spec);
    Snapshot start = {0};
    bool built = check_statistics(&trainer->parameters, error) &&
                 replicas_check_memory(&trainer->replicas, &spec, error) && shard_factors(trainer, error) &&
                 (trainer->devices->request.timing_only || fill_snapshot(trainer, origin, &start, error)) &&
                 (!trainer->facts.feature_layer || features_compute(trainer, &spec, &start, error)) &&
                 replicas_build(&trainer->replicas, &spec, &start, error);
    snapshot_free(&start);
    return built;
}

static bool build_balanced_nets(Trainer *trainer, const Origin *origin, Error *error) {
    if (!build_nets(trainer, origin, error)) return false;
    if (!trainer->options.balance || trainer->devices->count == 1) return true;
    balance_measure(trainer, trainer->facts.shares);
    return build_nets(trainer, origin, error);
}

static bool load_best(Trainer *trainer, const Origin *origin, Error *error) {
    if (!trainer->history.best_epoch || !trainer->options.recipe.keep_best) return true;
    trainer->best = snapshot_create(&trainer->parameters, false);
    return weights_load_best(&origin->file, &trainer->best, error);
}

static bool start_nets(Trainer *trainer, Error *error) {
    const TrainOptions *options = &trainer->options;
    Origin origin = {.is_checkpoint = options->resume && file_exists(options->checkpoint)};
    const char *path = origin.is_checkpoint ? options->checkpoint : options->init;
    origin.open = path;
    const Model *model = trainer->model;
    if (path && !import_open(path, (Extent){model->input.h, model->input.w}, &origin.file, error)) return false;
    bool started = (!path || import_adapt(&origin.file, model, error)) &&
                   (!origin.is_checkpoint || checkpoint_resume(trainer, &origin.file, error)) &&
                   build_balanced_nets(trainer, &origin, error) && load_best(trainer, &origin, error);
    if (path) weights_file_close(&origin.file);
    return started;
}

static void describe_exchange(Trainer *trainer) {
    const ParameterTable *table = &trainer->parameters;
    if (!table->local && trainer->options.exchange.sync == SYNC_DDP) PHRASE_ADD(trainer->exchange, "", "DDP's buckets");
    for (const Bucket *bucket = table->buckets; bucket < table->buckets + table->bucket_count; bucket++)
        if (!strstr(trainer->exchange, bucket_scheme_name(table, bucket)))
            PHRASE_ADD(trainer->exchange, " + ", "%s", bucket_scheme_name(table, bucket));
    if (table->local) return;
    PHRASE_ADD(trainer->exchange, " ", "%s", communicator_route(trainer->communicator));
    if (!table->overlapped) PHRASE_ADD(trainer->exchange, ", ", "without overlap");
}

static bool start_communicator(Trainer *trainer, Error *error) {
    if (trainer->parameters.local) return true;
    trainer->communicator = connect_nets(trainer->devices, trainer->replicas.nets, &trainer->options.exchange, error);
    return trainer->communicator;
}

/* A power of two, so that the marks with checksums fall on the others. */
static int64_t steps_per_mark(const Net *net) {
    Summary summary = summary_of(&net->train.plan);
    int64_t steps = MOST_STEPS_PER_MARK;
    while (steps > 1 && summary.flops * (double)steps > FLOPS_PER_MARK) steps /= 2;
    summary_free(&summary);
    return steps;
}

static void start_workers(Trainer *trainer) {
    int64_t mark_every = steps_per_mark(replicas_first_net(&trainer->replicas));
    roster_broadcast(trainer->devices, &mark_every, sizeof mark_every);
    for (int rank = trainer->replicas.own.first; rank < trainer->replicas.own.end; rank++) {
        Net *net = trainer->replicas.nets[rank];
        device_enter(&trainer->devices->items[rank]);
        trainer->workers[rank] =
            (Worker){.net = net,
                     .rank = trainer->communicator ? communicator_rank(trainer->communicator, rank) : NULL,
                     .progress = &trainer->progress,
                     .index = rank,
                     .shard = trainer->replicas.shards[rank],
                     .marks.every = mark_every};
        worker_open(&trainer->workers[rank]);
    }
}

static void note_facts(Trainer *trainer) {
    TrainFacts *facts = &trainer->facts;
    const Schedule *schedule = &trainer->schedule;
    Position position = trainer->position;
    int64_t left = schedule_left(schedule, position), past_this_epoch = left - schedule_epoch_left(schedule, position);
    facts->global_batch = schedule->global_batch;
    facts->dropped_samples = schedule->split_samples - schedule->samples;
    facts->first_step = position.step;
    facts->steps = position.step + left;
    facts->epochs = position.epoch + (left || position.sample);
    facts->epochs +=
        (int32_t)smaller(divide_up(larger(past_this_epoch, 0), schedule->epoch_steps), INT32_MAX - facts->epochs);
    facts->batchnorm = normalizes_by_batch(&trainer->parameters);
    facts->sync_batchnorm = statistics_are_synchronized(&trainer->parameters);
    facts->exchange = trainer->exchange;
    for (int rank = trainer->replicas.own.first; rank < trainer->replicas.own.end; rank++)
        facts->device_bytes =
            (size_t)larger((int64_t)facts->device_bytes, (int64_t)trainer->replicas.nets[rank]->arena.capacity_bytes);
    if (trainer->communicator) facts->device_bytes += communicator_device_bytes(trainer->communicator);

    trainer->progress.epochs = facts->epochs;
    trainer->progress.steady_from = position.step + smaller((left + 2) / 4, MOST_WARM_UP_STEPS);
}

static void start_caches(Trainer *trainer) {
    bool several_epochs = trainer->facts.epochs > trainer->position.epoch + 1;
    bool no_peers = trainer->options.exchange.transport == TRANSPORT_HOST;
    trainer->caches = caches_create(&trainer->replicas, several_epochs, no_peers);
    for (int i = 0; i < SPLITS; i++)
        if (trainer->caches.of[i]) trainer->facts.caches[i] = cache_plan(trainer->caches.of[i]);
}

Trainer *trainer_create(const DeviceSet *devices, const Model *model, const Dataset *dataset,
                        const TrainOptions *options, Error *error) {
    if (!check_options(options, dataset, devices, error) || !parameters_check_frozen(model, &options->recipe, error) ||
        !check_outputs(model, dataset, error))
        return NULL;
    Trainer *trainer = NEW(Trainer, 1);
    *trainer = (Trainer){.devices = devices,
                         .model = model,
                         .dataset = dataset,
                         .options = *options,
                         .schedule = schedule_make(&options->recipe, dataset->train.count, devices->count),
                         .progress = {.options = &trainer->options,
                                      .schedule = &trainer->schedule,
                                      .devices = devices,
                                      .workers = devices->count,
                                      .last_loss = NAN}};
    if (options->recipe.class_weights && !dataset->label_sets)
        trainer->schedule.labels = dataset->train.labels, trainer->schedule.label_count = dataset->train.stored;
    progress_open(&trainer->progress);
    for (int rank = 0; rank < devices->count; rank++)
        trainer->facts.shares[rank] = options->shares ? options->shares[rank] : options->recipe.batch;

    if (!start_nets(trainer, error) || !start_communicator(trainer, error)) {
        trainer_free(trainer);
        return NULL;
    }
    start_workers(trainer);
    describe_exchange(trainer);
    note_facts(trainer);
    start_caches(trainer);
    return trainer;
}

void trainer_free(Trainer *trainer) {
    if (!trainer) return;
    caches_free(&trainer->caches, &trainer->replicas);
    if (trainer->communicator) communicator_free(trainer->communicator);
    for (int rank = trainer->replicas.own.first; rank < trainer->replicas.own.end; rank++) {
        device_enter(&trainer->devices->items[rank]);
        worker_close(&trainer->workers[rank]);
    }
    replicas_free(&trainer->replicas);
    for (int i = 0; i < SPLITS; i++) free(trainer->features[i].slots);
    snapshot_free(&trainer->best);
    history_free(&trainer->history);
    parameters_free(&trainer->parameters);
    progress_close(&trainer->progress);
    free(trainer);
}

const TrainFacts *trainer_facts(const Trainer *trainer) { return &trainer->facts; }
History *trainer_history(Trainer *trainer) { return &trainer->history; }
