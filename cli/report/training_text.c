/* The results of training, for people. */
#include "cli/report/training.h"

#include "base/heap.h"
#include "base/utf8.h"
#include "cli/report/banner.h"
#include "cli/report/classes.h"
#include "cli/report/figure.h"
#include "cli/report/input.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* The share of a run's time from which waiting for images is worth a line. */
static const double INPUT_BOUND_SHARE = 0.05;

static double profile_ms(const Summary *profile) {
    double ms = 0;
    for (int i = 0; i < profile->operation_count; i++) ms += profile->operations[i].ms;
    return ms;
}

Table train_report_profile(const TrainReport *report) {
    static const Column columns[] = {
        {"layer", "layer", TEXT}, {"name", "operation", TEXT}, {"shape", "shape", TEXT}, {"ms", "ms", 3},
        {"percent", "%", 1},      {"tflops", "TFLOP/s", 2},    {"gbps", "GB/s", 1},      {0}};
    const Summary *profile = &report->profile;
    Table table = {.columns = columns};
    double total_ms = profile_ms(profile);
    for (int i = 0; i < profile->operation_count; i++) {
        const OperationSummary *row = &profile->operations[i];
        table_text(&table, "%s", row->layer);
        table_text(&table, "%s", row->name);
        table_text(&table, "%s", row->shape);
        table_number(&table, row->ms);
        table_number(&table, 100 * row->ms / total_ms);
        table_number(&table, row->flops > 0 && row->ms > 0 ? row->flops / row->ms / 1e9 : NAN);
        table_number(&table, row->bytes > 0 && row->ms > 0 ? row->bytes / row->ms / 1e6 : NAN);
    }
    return table;
}

static void print_profile(const TrainReport *report, FILE *file) {
    Table table = train_report_profile(report);
    table_print(&table, file);
    table_free(&table);
    fprintf(file, "sum of worker 0's operations%s: %.3f ms a step\n\n", banner_label(&report->job->devices),
            profile_ms(&report->profile));
}

static void print_replicas(const TrainResult *result, FILE *file) {
    bool same = true;
    for (int i = 1; i < result->workers; i++) same &= result->replica_checksums[i] == result->replica_checksums[0];
    fprintf(file, "replica checksum%s:", same ? "" : "s");
    for (int i = 0; i < (same ? 1 : result->workers); i++) fprintf(file, " %016" PRIx64, result->replica_checksums[i]);
    fputs(same && result->workers > 1 ? " on every worker\n" : "\n", file);
}

/* A run that ends before the first reading, or a card that tells nothing, gets no line. */
static void print_card(const CardLog *log, FILE *file) {
    Telemetry card = card_log_summary(log);
    if (isnan(card.celsius) || isnan(card.clock_mhz)) return;
    fprintf(file, "GPU %d: up to %.0f Celsius, %.0f MHz", log->card, card.celsius, card.clock_mhz);
    if (!isnan(card.watts)) fprintf(file, ", %.0f W", card.watts);
    if (card.link_width) fprintf(file, ", PCIe Gen%d x%d", card.link_generation, card.link_width);
    fprintf(file, "%s%s\n", card.throttle ? ", held back by: " : "", throttle_names(card.throttle).text);
}

bool train_report_input_bound(const TrainReport *report) {
    return report->result.input_seconds > INPUT_BOUND_SHARE * report->result.seconds;
}

void train_report_print_scores(const TrainReport *report, FILE *file) {
    const TrainResult *result = &report->result;
    int32_t best = report->history->best_epoch, patience = report->options->recipe.patience;
    if (result->out_of_patience)
        fprintf(file, "ended early, after %d epoch%s without a better one\n", patience, plural(patience));
    if (best)
        fprintf(file, "best on the validation split: epoch %d%s\n", best,
                report->options->recipe.keep_best ? ", whose weights are kept" : "");
    classes_print_summary(&report->job->dataset, &result->test, file);
    if (!isnan(result->test_accuracy)) fprintf(file, "test accuracy: %.2f%%\n", 100 * result->test_accuracy);
}

static void print_saved(const char *path, FILE *file) {
    char *plain = utf8_make_plain(heap_copy(path));
    fprintf(file, "saved: %s\n", plain);
    free(plain);
}

void train_report_print(const TrainReport *report, FILE *file) {
    const TrainResult *result = &report->result;
    int64_t steps = result->steps - report->facts->first_step;
    if (report->profile.operation_count) print_profile(report, file);

    char *devices = banner_describe_devices(&report->job->devices);
    fprintf(file, "trained %s step%s in %s on %s\n", grouped(steps).text, plural(steps), duration(result->seconds).text,
            devices);
    free(devices);
    for (int i = 0; i < report->card_count; i++) print_card(&report->cards[i], file);
    if (train_report_input_bound(report))
        input_print_wait(result->input_seconds, result->read_seconds, result->decode_seconds, result->seconds, file);
    if (report->options->save) print_saved(report->options->save, file);
    print_replicas(result, file);
    if (steps) fprintf(file, "final loss: %.4f\n", result->final_loss);
    train_report_print_scores(report, file);
    fprintf(file, "total images/sec: %.2f\n", result->images_per_second);
}
