/* Everything that comes before step one. The cheap checks come first, so that a mistake is reported at once. */
#include "base/file.h"
#include "base/heap.h"
#include "comm/ranks/roster.h"
#include "nn/train/state.h"
#include "nn/weights.h"

#include <math.h>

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
    if (recipe->batch < 1 || (int64_t)recipe->batch * workers > MAX_SAMPLES)
        return fail(error, "the global batch must be 1 to %d images", MAX_SAMPLES);
    if (recipe->optimizer.nesterov && (recipe->optimizer.adamw || recipe->optimizer.momentum == 0))
        return fail(error, "--nesterov needs --optimizer sgd with a --momentum above 0");
    if (options->resume && !options->checkpoint) return fail(error, "--resume needs --checkpoint FILE");
    if (options->checkpoint && options->exchange.sync == SYNC_NONE && workers > 1)
        return fail(error, "a checkpoint holds one set of weights, but under --sync none each worker has its own");
    if (options->shares && !check_shares(options, workers, error)) return false;
    if (devices->items[0].remote) return true; /* another process writes the files */
    return (!options->save || file_check_writable(options->save, error)) &&
           (!options->checkpoint || file_check_writable(options->checkpoint, error));
}

/* A lone value is its own mean, so nothing would pass such a layer. */
static bool check_statistics(const Model *model, int32_t batch, Error *error) {
    for (int i = 0; batch == 1 && i < model->parameter_count; i++) {
        const Layer *layer = &model->layers[model->parameters[i].layer];
        if (model->parameters[i].role == PARAMETER_STATISTIC && layer->shape.h * layer->shape.w == 1)
            return fail(error, "%s:%d: batchnorm of a single pixel needs a --batch-size above 1", model->source,
                        layer->line);
    }
    return true;
}

static NetSpec net_spec(const Trainer *trainer) {
    const TrainOptions *options = &trainer->options;
    const Recipe *recipe = &trainer->schedule.recipe;
    const Dataset *dataset = trainer->dataset;
    return (NetSpec){.model = trainer->model,
                     .storage = &trainer->storage,
                     .train = &dataset->train,
                     .test = dataset->test.count && !options->no_evaluation ? &dataset->test : NULL,
                     .graph = {.precision = options->precision,
                               .no_fusion = options->no_fusion,
                               .label_smoothing = recipe->label_smoothing},
                     .loader = {.normalization = recipe->normalization,
                                .shuffle = !recipe->no_shuffle,
                                .augment = recipe->augment,
                                .workers = trainer->replicas.own.end - trainer->replicas.own.first},
                     .optimizer = recipe->optimizer};
}

/* The file that a run starts from, if there is one. */
typedef struct {
    WeightsFile file;
    bool open, is_checkpoint;
} Origin;

static bool fill_snapshot(Trainer *trainer, const Origin *origin, Snapshot *snapshot, Error *error) {
    const Model *model = trainer->model;
    *snapshot =
        snapshot_create(model, &trainer->storage, origin->is_checkpoint ? &trainer->schedule.recipe.optimizer : NULL);
    int loaded = 0;
    if (origin->open) {
        loaded = origin->is_checkpoint ? model->parameter_count : weights_reusable(&origin->file, model);
        if (!weights_load(&origin->file, snapshot, loaded, error)) return false;
        if (loaded < model->parameter_count)
            trainer->facts.renewed_layer = model->layers[model->parameters[loaded].layer].name;
    }
    snapshot_draw(snapshot, trainer->schedule.recipe.seed, loaded);
    return true;
}

/* Replaces any nets that there are by new ones, for the current shares. */
static bool build_nets(Trainer *trainer, const Origin *origin, Error *error) {
    replicas_free(&trainer->replicas);
    storage_free(&trainer->storage);
    trainer->replicas = replicas_plan(trainer->devices, 0, trainer->facts.shares);
    trainer->storage =
        storage_plan(trainer->model, &trainer->options.exchange, trainer->devices->count, trainer->replicas.most_rows);

    NetSpec spec = net_spec(trainer);
    Snapshot start = {0};
    bool built = replicas_check_memory(&trainer->replicas, &spec, error) &&
                 (trainer->devices->request.timing_only || fill_snapshot(trainer, origin, &start, error)) &&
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

static bool start_nets(Trainer *trainer, Error *error) {
    const TrainOptions *options = &trainer->options;
    Origin origin = {.is_checkpoint = options->resume && file_exists(options->checkpoint)};
    const char *path = origin.is_checkpoint ? options->checkpoint : options->init;
    origin.open = path;
    if (path && !weights_file_open(path, &origin.file, error)) return false;
    bool started = (!origin.is_checkpoint || checkpoint_resume(trainer, &origin.file, error)) &&
                   build_balanced_nets(trainer, &origin, error);
    if (path) weights_file_close(&origin.file);
    return started;
}

/* Fills `factors`, which has room for each bucket. */
static Replica replica_of(const Net *net, Factors *factors) {
    Binding binding = net_binding(net, &net->train);
    for (int i = 0; i < net->spec.storage->bucket_count; i++)
        factors[i] =
            (Factors){bound(&binding, binding.graph->factors[i].x), bound(&binding, binding.graph->factors[i].dy)};
    return (Replica){.compute = net->stream, .gradient = net->gradients, .update = net_update(net), .factors = factors};
}

static bool start_exchange(Trainer *trainer, Error *error) {
    const Storage *storage = &trainer->storage;
    size_t workers = (size_t)trainer->devices->count, buckets = (size_t)storage->bucket_count;
    Replica replicas[MAX_DEVICES];
    Factors *factors = NEW(Factors, workers * buckets);
    for (int rank = trainer->replicas.own.first; rank < trainer->replicas.own.end; rank++)
        replicas[rank] = replica_of(trainer->replicas.nets[rank], factors + rank * buckets);
    ExchangeLayout layout = {.options = trainer->options.exchange,
                             .buckets = storage->buckets,
                             .bucket_count = storage->bucket_count,
                             .precision = trainer->options.precision,
                             .batch = trainer->replicas.most_rows};
    trainer->exchange = exchange_create(trainer->devices, &layout, replicas, error);
    free(factors);
    return trainer->exchange;
}

/* A power of two, so that the marks with checksums fall on the others. */
static int64_t steps_per_mark(const Net *net) {
    Summary summary = summary_of(&net->train.plan, &net->spec.optimizer);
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
        trainer->workers[rank] = (Worker){net, exchange_worker(trainer->exchange, rank), trainer->replicas.shards[rank],
                                          meter_create(net, &trainer->progress, rank), mark_every};
    }
}

static void note_facts(Trainer *trainer) {
    TrainFacts *facts = &trainer->facts;
    const Schedule *schedule = &trainer->schedule;
    Position position = trainer->position;
    int64_t left = schedule_left(schedule, position), past_this_epoch = left - schedule_epoch_left(schedule, position);
    facts->global_batch = schedule->global_batch;
    facts->first_step = position.step;
    facts->steps = position.step + left;
    facts->epochs = position.epoch + (left || position.sample);
    facts->epochs +=
        (int32_t)smaller(divide_up(larger(past_this_epoch, 0), schedule->epoch_steps), INT32_MAX - facts->epochs);
    facts->batchnorm = trainer->storage.statistic_values;
    facts->exchange = exchange_description(trainer->exchange);
    for (int rank = trainer->replicas.own.first; rank < trainer->replicas.own.end; rank++)
        facts->device_bytes =
            (size_t)larger((int64_t)facts->device_bytes, (int64_t)trainer->replicas.nets[rank]->arena.capacity_bytes);
    facts->device_bytes += exchange_device_bytes(trainer->exchange);

    trainer->progress.epochs = facts->epochs;
    trainer->progress.steady_from = position.step + smaller((left + 2) / 4, MOST_WARM_UP_STEPS);
}

Trainer *trainer_create(const DeviceSet *devices, const Model *model, const Dataset *dataset,
                        const TrainOptions *options, Error *error) {
    if (!check_options(options, dataset, devices, error) || !check_statistics(model, options->recipe.batch, error))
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
    progress_open(&trainer->progress);
    for (int rank = 0; rank < devices->count; rank++)
        trainer->facts.shares[rank] = options->shares ? options->shares[rank] : options->recipe.batch;

    if (!start_nets(trainer, error) || !start_exchange(trainer, error)) {
        trainer_free(trainer);
        return NULL;
    }
    start_workers(trainer);
    note_facts(trainer);
    return trainer;
}

void trainer_free(Trainer *trainer) {
    if (!trainer) return;
    if (trainer->exchange) exchange_free(trainer->exchange);
    for (int rank = trainer->replicas.own.first; rank < trainer->replicas.own.end; rank++) {
        device_enter(&trainer->devices->items[rank]);
        meter_free(&trainer->workers[rank].meter);
    }
    replicas_free(&trainer->replicas);
    storage_free(&trainer->storage);
    progress_close(&trainer->progress);
    free(trainer);
}

const TrainFacts *trainer_facts(const Trainer *trainer) { return &trainer->facts; }
