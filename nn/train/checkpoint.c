/* A checkpoint is a weights file that also has the optimizer's state, the position, and the recipe to hold the next
 * run against. No generator has state to save: every random number follows from the seed and the position. */
#include "base/counting.h"
#include "base/heap.h"
#include "base/text.h"
#include "nn/train/state.h"
#include "nn/weights.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char STEP_KEY[] = "checkpoint.step", EPOCH_KEY[] = "checkpoint.epoch", SAMPLE_KEY[] = "checkpoint.sample",
                  LOSS_KEY[] = "checkpoint.loss", SHARES_KEY[] = "checkpoint.shares",
                  HISTORY_KEY[] = "checkpoint.history", IMAGES_KEY[] = "recipe.images",
                  INHERITED_KEY[] = "checkpoint.inherited", SKIPPED_KEY[] = "checkpoint.skipped-first";

static const char SYNC_BATCHNORM_KEY[] = "recipe.sync-batchnorm";
static const char *const SYNC_BATCHNORM_WORDS[] = {"auto", "yes", "no"};

static uint64_t hash_normalization(const Normalization *normalization, int32_t channels) {
    size_t bytes = (channels <= NORMALIZED_CHANNELS ? (size_t)channels : 1) * sizeof(float);
    return hash_add(hash_add(HASH_START, normalization->mean, bytes), normalization->std, bytes);
}

/* Something that a resumed run must share with the first. The length, the workers and the precision are not. */
typedef struct {
    const char *key, *name;
    const char *absent; /* what a checkpoint without the key was trained with; NULL if there is no telling */
    char *value;        /* after a '#', a code that means nothing to a person */
} Setting;

typedef struct {
    Setting *items;
    int count;
} Settings;

static PRINTF_LIKE(5) void add(Settings *settings, const char *key, const char *name, const char *absent,
                               const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    *APPEND(settings->items, settings->count) = (Setting){key, name, absent, heap_vformat(format, arguments)};
    va_end(arguments);
}

/* A new setting is one more line. Its third text is the value that training had before the setting existed. */
static Settings settings_of(const Trainer *trainer) {
    static const char *const schedules[] = {"constant", "cosine", "step", "linear"};
    const Recipe *recipe = &trainer->schedule.recipe;
    const Optimizer *optimizer = &recipe->optimizer;
    unsigned long long normalization = hash_normalization(&recipe->normalization, trainer->model->input.c);
    Settings all = {0};
    const Dataset *dataset = trainer->dataset;
    /* The fingerprint is from before bad images are skipped, so a run that met one can go on without it. */
    if (dataset->fingerprint)
        add(&all, IMAGES_KEY, "data set: its images or their labels have changed", NULL, "#%016llx",
            (unsigned long long)dataset->fingerprint);
    else
        add(&all, "recipe.data", "data set", NULL, "%d images in %d classes", dataset->train.count,
            dataset->class_count);
    add(&all, "recipe.normalization", "--mean, --std or data set", NULL, "#%016llx", normalization);
    add(&all, "recipe.optimizer", "--optimizer", "sgd", "%s",
        optimizer->adamw  ? "adamw"
        : optimizer->muon ? "muon"
                          : "sgd");
    if (optimizer->muon)
        add(&all, "recipe.muon", "--muon-momentum, --muon-rounds or --muon-rescale", NULL, "%g %d %s",
            recipe->muon.momentum, recipe->muon.rounds, recipe->muon.rescale ? "on" : "off");
    add(&all, "recipe.lr", "--lr", NULL, "%g", recipe->learning_rate);
    add(&all, "recipe.momentum", "--momentum", "0", "%g", optimizer->adamw ? 0 : optimizer->momentum);
    add(&all, "recipe.nesterov", "--nesterov", "off", "%s", optimizer->nesterov ? "on" : "off");
    add(&all, "recipe.weight-decay", "--weight-decay", "0", "%g", optimizer->weight_decay);
    add(&all, "recipe.label-smoothing", "--label-smoothing", "0", "%g", recipe->label_smoothing);
    add(&all, "recipe.schedule", "--schedule", "constant", "%s", schedules[recipe->schedule]);
    add(&all, "recipe.warmup-epochs", "--warmup-epochs", "0", "%g", recipe->warmup_epochs);
    add(&all, "recipe.seed", "--seed", "1", "%llu", (unsigned long long)recipe->seed);
    add(&all, "recipe.no-shuffle", "--no-shuffle", "off", "%s", recipe->no_shuffle ? "on" : "off");
    add(&all, "recipe.augment", "--augment", "#0", "#%d", recipe->augment);
    add(&all, "recipe.mixup", "--mixup", "0", "%g", recipe->mixing.mixup);
    add(&all, "recipe.cutmix", "--cutmix", "0", "%g", recipe->mixing.cutmix);
    add(&all, "recipe.freeze", "--freeze", "nothing", "%s",
        recipe->freeze && *recipe->freeze ? recipe->freeze : "nothing");
    add(&all, "recipe.backbone-lr-scale", "--backbone-lr-scale", "1", "%g",
        recipe->backbone_rate_scale > 0 ? recipe->backbone_rate_scale : 1);
    add(&all, "recipe.decay", "--decay", "all", "%s", recipe->decay == DECAY_ALL ? "all" : "matrices");
    add(&all, "recipe.clip-grad", "--clip-grad", "0", "%g", recipe->clip_norm);
    add(&all, "recipe.accumulate", "--accumulate", "1", "%d", recipe->accumulate);
    add(&all, "recipe.ema", "--ema", "0", "%.7g", optimizer->ema_decay);
    add(&all, "recipe.last-batch", "--drop-last", "#0", "#%d", recipe->last_batch);
    add(&all, "recipe.keep", "--keep", "last", "%s", recipe->keep_best ? "best" : "last");
    add(&all, "recipe.validation", "--patience", "#0", "#%d", dataset->carved_validation);
    size_t weights_bytes = recipe->class_weights ? (size_t)trainer->model->outputs * sizeof(float) : 0;
    add(&all, "recipe.class-weights", "--class-weights", "#0", "#%llx",
        (unsigned long long)hash_add(0, recipe->class_weights, weights_bytes));
    add(&all, "recipe.fit", "--fit", "#0 0 0", "#%d %d %g", dataset->fit.mode, dataset->fit.interpolation,
        dataset->fit.crop_share);
    add(&all, SYNC_BATCHNORM_KEY, "--sync-batchnorm", "no", "%s", SYNC_BATCHNORM_WORDS[recipe->sync_batchnorm]);
    return all;
}

static void settings_free(Settings *settings) {
    for (int i = 0; i < settings->count; i++) free(settings->items[i].value);
    free(settings->items);
}

static char *shares_text(const int32_t *shares, int workers) {
    char text[MAX_DEVICES * 12] = "";
    for (int rank = 0; rank < workers; rank++) PHRASE_ADD(text, ",", "%d", shares[rank]);
    return heap_copy(text);
}

bool checkpoint_write(Trainer *trainer, Error *error) {
    if (!trainer_gather(trainer)) return true;
    Safetensors draft = {0};
    if (!trainer_draft(trainer, true, &draft, error)) return false;
    weights_file_note(&draft, STEP_KEY, heap_format("%lld", (long long)trainer->position.step));
    weights_file_note(&draft, EPOCH_KEY, heap_format("%d", trainer->position.epoch));
    weights_file_note(&draft, SAMPLE_KEY, heap_format("%d", trainer->position.sample));
    weights_file_note(&draft, LOSS_KEY, heap_format("%.17g", trainer->progress.last_loss));
    weights_file_note(&draft, SHARES_KEY, shares_text(trainer->facts.shares, trainer->devices->count));
    weights_file_note(&draft, HISTORY_KEY, history_to_text(&trainer->history));
    if (trainer->best.model) weights_draft_best(&draft, &trainer->best);
    if (trainer->options.inherited) weights_file_note(&draft, INHERITED_KEY, seen_to_text(trainer->options.inherited));
    if (trainer->dataset->skipped_first) weights_file_note(&draft, SKIPPED_KEY, heap_copy("yes"));
    Settings settings = settings_of(trainer);
    for (int i = 0; i < settings.count; i++)
        weights_file_note(&draft, settings.items[i].key, heap_copy(settings.items[i].value));
    settings_free(&settings);
    return weights_write(&draft, trainer->options.checkpoint, error);
}

static const char *entry(const WeightsFile *file, const char *key) {
    const char *value = safetensors_metadata(&file->contents, key);
    return value ? value : "";
}

static bool refuse(const WeightsFile *file, const char *what, const char *then, const char *now, Error *error) {
    char values[240] = "";
    if (now[0] != '#') snprintf(values, sizeof values, " (%.100s, not %.100s)", then, now);
    return fail(error,
                "%s is from a run with another %s%s. Repeat that run's options, or start a new run from its weights "
                "with --init and another --checkpoint",
                file->path, what, values);
}

static bool check_settings(const Trainer *trainer, const WeightsFile *file, Error *error) {
    Settings settings = settings_of(trainer);
    bool same = true;
    for (const Setting *now = settings.items; same && now < settings.items + settings.count; now++) {
        const char *then = safetensors_metadata(&file->contents, now->key);
        if (!then) then = now->absent;
        same = !then || !strcmp(then, now->value) || refuse(file, now->name, then, now->value, error);
    }
    settings_free(&settings);
    return same;
}

/* The checkpoint holds its model's text, so a layer key that was added since then takes its default. */
static bool check_model(const Trainer *trainer, const WeightsFile *file, Error *error) {
    Model then;
    if (!file->model_text) return fail(error, "%s has damaged metadata: it holds no model", file->path);
    if (!model_parse(file->path, file->model_text, &then, error)) return false;
    bool same =
        model_resolve(&then, trainer->dataset->class_count, error) && model_hash(&then) == model_hash(trainer->model);
    model_free(&then);
    return same || refuse(file, "model", "", "#", error);
}

/* A stored name with U+FFFD has lost bytes that were not UTF-8, so it cannot be compared. */
static bool check_classes(const Dataset *dataset, const WeightsFile *file, Error *error) {
    for (int i = 0; i < dataset->class_count && i < file->class_count; i++)
        if (strcmp(file->class_names[i], dataset->class_names[i]) != 0 && !strstr(file->class_names[i], "\uFFFD"))
            return refuse(file, "class name", file->class_names[i], dataset->class_names[i], error);
    return true;
}

static bool read_position(Trainer *trainer, const WeightsFile *file, Error *error) {
    Position *position = &trainer->position;
    return text_to_integer(entry(file, STEP_KEY), 0, INT64_MAX / 4, &position->step, error) &&
           text_to_int(entry(file, EPOCH_KEY), 0, INT32_MAX / 2, &position->epoch, error) &&
           text_to_int(entry(file, SAMPLE_KEY), 0, MAX_SAMPLES, &position->sample, error) &&
           text_to_real(entry(file, LOSS_KEY), -INFINITY, INFINITY, &trainer->progress.last_loss, error);
}

/* The old shares hold unless the workers or the global batch have changed, or new ones were given. */
static bool read_shares(Trainer *trainer, const WeightsFile *file, Error *error) {
    char *text = heap_copy(entry(file, SHARES_KEY)), *rest = text;
    int32_t shares[MAX_DEVICES] = {0};
    int64_t global_batch = 0;
    int workers = 0;
    bool good = true;
    for (; good && rest && workers < MAX_DEVICES; global_batch += shares[workers++])
        good = text_to_int(strsep(&rest, ","), 1, MAX_SAMPLES, &shares[workers], error);
    free(text);
    if (!good) return false;

    global_batch *= trainer->schedule.recipe.accumulate;
    bool same_batch = global_batch == trainer->schedule.global_batch;
    if (!same_batch && !trainer->devices->items[0].remote)
        warning("%s was trained with a global batch of %lld and goes on with %d, at the same learning rate", file->path,
                (long long)global_batch, trainer->schedule.global_batch);
    if (same_batch && workers == trainer->devices->count && !trainer->options.shares) {
        memcpy(trainer->facts.shares, shares, sizeof shares);
        trainer->options.balance = false;
    }
    return true;
}

/* Left to itself, a run goes on as it began. */
static void inherit_sync_batchnorm(Recipe *recipe, const WeightsFile *file) {
    const char *then = entry(file, SYNC_BATCHNORM_KEY);
    if (recipe->sync_batchnorm != SYNC_BATCHNORM_AUTO || !strcmp(then, "auto")) return;
    recipe->sync_batchnorm = strcmp(then, "yes") ? SYNC_BATCHNORM_NO : SYNC_BATCHNORM_YES;
}

bool checkpoint_resume(Trainer *trainer, const WeightsFile *file, Error *error) {
    if (!*entry(file, STEP_KEY))
        return fail(error, "%s holds weights, not a checkpoint; start a new run from them with --init", file->path);
    inherit_sync_batchnorm(&trainer->schedule.recipe, file);
    if (!check_classes(trainer->dataset, file, error) || !check_settings(trainer, file, error) ||
        !check_model(trainer, file, error))
        return false;
    const char *history = safetensors_metadata(&file->contents, HISTORY_KEY);
    if (!read_position(trainer, file, error) || !read_shares(trainer, file, error) ||
        (history && !history_parse(history, &trainer->history, error)))
        return fail(error, "%s has damaged metadata: %s", file->path, error->message);

    /* Skipped images or another batch size can make an epoch shorter than it was. */
    if (trainer->position.sample >= trainer->schedule.samples)
        trainer->position = (Position){trainer->position.step, trainer->position.epoch + 1, 0};
    return true;
}

bool checkpoint_read_selection(const WeightsFile *file, DataRequest *request, SeenImages *inherited, Error *error) {
    request->identify = *entry(file, IMAGES_KEY);
    request->skip_last = request->identify && !*entry(file, SKIPPED_KEY);
    request->seen = inherited;
    return seen_parse(entry(file, INHERITED_KEY), inherited, error) ||
           fail(error, "%s has damaged metadata: %s", file->path, error->message);
}
