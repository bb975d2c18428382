/* While training runs: the banner, the progress line, and keeping what the other reports need. */
#include "cli/report/training.h"

#include "base/heap.h"
#include "base/text.h"
#include "cli/report/banner.h"
#include "cli/report/classes.h"
#include "cli/report/figure.h"
#include "cli/report/input.h"

#include <inttypes.h>
#include <math.h>

static void on_progress(const ProgressReport *progress, void *listener) {
    TrainReport *report = listener;
    history_add_loss(report->history, progress->step, progress->steps, progress->loss, progress->learning_rate);
    run_log_update(&report->log, report->history, false);
    progress_show(
        &report->line, (double)(progress->step - report->facts->first_step), (double)(progress->steps - progress->step),
        "epoch %d/%d  step %" PRId64 "/%" PRId64 "  loss %.4f  %s images/s", progress->epoch, progress->epochs,
        progress->step, progress->steps, progress->loss, grouped(llround(progress->images_per_second)).text);
}

static void print_percent(const char *name, double share) {
    if (!isnan(share)) fprintf(stderr, "  %s %.2f%%", name, 100 * share);
}

static void on_epoch(const EpochReport *epoch, void *listener) {
    TrainReport *report = listener;
    run_log_update(&report->log, report->history, false);
    progress_clear(&report->line);
    fprintf(stderr, "epoch %.0f/%d  loss %.4f", epoch->epoch, report->facts->epochs, epoch->loss);
    print_percent("train accuracy", epoch->train_accuracy);
    print_percent("test accuracy", epoch->test_accuracy);
    if (isnan(epoch->test_accuracy)) {
        print_percent("validation accuracy", epoch->validation_accuracy);
        print_percent("balanced", epoch->validation_balanced_accuracy);
        print_percent("mAP", epoch->validation_mean_average_precision);
    }
    fprintf(stderr, "  %s\n", duration(epoch->seconds).text);
}

/* It comes before the banner, and on a CPU it takes a while. */
static void on_features(void *listener) {
    (void)listener;
    fprintf(stderr, "Running the frozen layers once over each image\n");
}

void train_report_listen(TrainReport *report, TrainOptions *options) {
    report->options = options;
    options->on_progress = on_progress;
    options->on_epoch = on_epoch;
    options->on_features = on_features;
    options->listener = report;
}

static void print_batch(const TrainFacts *facts, const TrainOptions *options, int workers, FILE *file) {
    bool even = !options->balance;
    char shares[MAX_DEVICES * 12] = "";
    for (int i = 0; i < workers; i++) {
        even &= facts->shares[i] == facts->shares[0];
        PHRASE_ADD(shares, ",", "%d", facts->shares[i]);
    }
    if (even) banner_line(file, "batch size", "%d per worker, %d global", facts->shares[0], facts->global_batch);
    else banner_line(file, "batch size", "%d global, as --shares %s", facts->global_batch, shares);

    if (facts->dropped_samples)
        banner_line(file, "", "each epoch drops its last batch, of %d image%s", facts->dropped_samples,
                    plural(facts->dropped_samples));
    if (!facts->batchnorm) return;
    if (facts->sync_batchnorm) banner_line(file, "", "BatchNorm's statistics are synchronised over all workers");
    else if (even) banner_line(file, "", "BatchNorm's statistics are per worker, in groups of %d", facts->shares[0]);
    else banner_line(file, "", "BatchNorm's statistics are per worker, so its groups are these shares");
}

static void print_recipe(const Recipe *recipe, bool fine_tunes, FILE *file) {
    static const char *const schedules[] = {"", ", cosine schedule", ", step schedule", ", linear schedule"};
    const Optimizer *optimizer = &recipe->optimizer;
    banner_start(file, "recipe");
    if (fine_tunes) fputs("fine-tuning: ", file);
    fprintf(file, "%s, lr %g",
            optimizer->adamw  ? "AdamW"
            : optimizer->muon ? "Muon and SGD"
                              : "SGD",
            recipe->learning_rate);
    if (optimizer->momentum)
        fprintf(file, ", %smomentum %g", optimizer->nesterov ? "Nesterov " : "", optimizer->momentum);
    if (optimizer->weight_decay) fprintf(file, ", weight decay %g", optimizer->weight_decay);
    fputs(schedules[recipe->schedule], file);
    if (recipe->warmup_epochs) fprintf(file, ", warm-up epochs %g", recipe->warmup_epochs);
    if (recipe->label_smoothing) fprintf(file, ", label smoothing %g", recipe->label_smoothing);
    if (recipe->class_weights) fputs(", class weights", file);
    if (recipe->tta) fputs(", scored on six views", file);
    if (recipe->keep_best) fputs(", keep best", file);
    if (recipe->patience) fprintf(file, ", patience %d", recipe->patience);
    char augmentations[128];
    augment_describe(recipe->augment, augmentations, sizeof augmentations);
    if (*augmentations) fprintf(file, ", %s", augmentations);
    if (recipe->mixing.mixup) fprintf(file, ", mixup %g", recipe->mixing.mixup);
    if (recipe->mixing.cutmix) fprintf(file, ", cutmix %g", recipe->mixing.cutmix);
    fputc('\n', file);

    char update[512] = "";
    if (recipe->freeze && *recipe->freeze) PHRASE_ADD(update, ", ", "frozen: %s", recipe->freeze);
    if (recipe->backbone_rate_scale != 1) PHRASE_ADD(update, ", ", "backbone lr x %g", recipe->backbone_rate_scale);
    if (optimizer->weight_decay && recipe->decay == DECAY_MATRICES) PHRASE_ADD(update, ", ", "only matrices decay");
    if (recipe->clip_norm) PHRASE_ADD(update, ", ", "gradient clipped to %g", recipe->clip_norm);
    if (recipe->accumulate > 1) PHRASE_ADD(update, ", ", "%d batches accumulated", recipe->accumulate);
    if (optimizer->ema_decay) PHRASE_ADD(update, ", ", "EMA %g", optimizer->ema_decay);
    if (*update) banner_line(file, "", "%s", update);
}

static void print_start(const TrainReport *report, FILE *file) {
    const TrainFacts *facts = report->facts;
    const TrainOptions *options = report->options;
    if (facts->first_step)
        banner_line(file, "start", "resuming %s after step %s", options->checkpoint, grouped(facts->first_step).text);
    else if (facts->renewal.layer)
        banner_line(file, "start", "the weights of %s, but layer %s is renewed for %d classes", options->init,
                    facts->renewal.layer, report->job->dataset.class_count);
    else if (options->init) banner_line(file, "start", "the weights of %s", options->init);
    else if (options->resume) banner_line(file, "start", "afresh: %s does not exist yet", options->checkpoint);
    if (facts->renewal.kept_classes)
        banner_line(file, "", "%d of them the weights know by name, and those keep their rows",
                    facts->renewal.kept_classes);
}

void train_report_print_banner(const TrainReport *report, FILE *file) {
    const Job *job = report->job;
    const TrainFacts *facts = report->facts;
    job_print_banner(job, file);
    Dataset read = job->dataset;
    if (report->options->no_evaluation) read.validation.count = read.test.count = 0;
    input_print_routes(&read, report->facts->caches, &report->job->devices, file);
    classes_print_counts(&job->dataset, file);
    print_batch(facts, report->options, job->devices.count, file);
    if (job->devices.count > 1) banner_line(file, "exchange", "%s", facts->exchange);
    print_recipe(&report->options->recipe, job->fine_tunes, file);
    banner_line(file, "length", "%s step%s in %d epoch%s", grouped(facts->steps).text, plural(facts->steps),
                facts->epochs, plural(facts->epochs));
    banner_line(file, "memory", "%s per worker", in_bytes((double)facts->device_bytes).text);
    print_start(report, file);
    if (facts->feature_layer)
        banner_line(file, "features", "the layers up to %s ran once for each image, in %s; steps run only the others",
                    layer_label(&job->model.layers[facts->feature_layer]).text, duration(facts->feature_seconds).text);
}

void train_report_begin(TrainReport *report) {
    train_report_print_banner(report, stderr);
    job_warn_if_slow(report->job, stderr);
    fputc('\n', stderr);
    run_log_update(&report->log, report->history, false);
    report->line = progress_start();
}

void train_report_free(TrainReport *report) {
    if (report->history) run_log_update(&report->log, report->history, true);
    run_log_close(&report->log);
    evaluation_free(&report->result.test);
    free(report->cards);
    summary_free(&report->profile);
}
