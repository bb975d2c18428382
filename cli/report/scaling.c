#include "cli/report/scaling.h"

#include "cli/flags/groups.h"
#include "cli/report/banner.h"
#include "cli/report/figure.h"
#include "runtime/telemetry.h"

#include <stdlib.h>

/* The share of a step from which a loss is worth a sentence. */
static const double NOTABLE_LOSS = 0.1;

const char *const step_part_names[STEP_PARTS] = {"compute", "communication", "waiting", "input", "launching"};

StepParts step_parts(const StepSplit *split) {
    StepParts parts = {
        .ms = {split->compute_ms, split->communication_ms, split->waiting_ms, split->input_ms, split->launch_ms}};
    for (int i = 0; i < STEP_PARTS; i++) parts.step_ms += parts.ms[i];
    return parts;
}

static const Column row_columns[] = {
    {"sync", "sync", TEXT},
    {"workers", "workers", 0},
    {"batch_size", "batch", 0},
    {"global_batch_size", "global", 0},
    {"images_per_second", "images/s", 1},
    {"stddev", "stddev", 1},
    {"speedup", "speed-up", 2},
    {"efficiency", "efficiency", PERCENT},
    {"share_of_independent", "of none", PERCENT},
    {"seconds", "seconds", 3},
    {"seconds_stddev", "stddev", 3},
    {"celsius", "Celsius", 0},
    {"clock_mhz", "MHz", 0},
    {"throttle", "held back by", TEXT},
    {"step_ms", NULL, 0},
    {"compute_ms", NULL, 0},
    {"communication_ms", NULL, 0},
    {"waiting_ms", NULL, 0},
    {"input_ms", NULL, 0},
    {"launch_ms", NULL, 0},
    {0},
};

static const Column split_columns[] = {
    {NULL, "sync", TEXT}, {NULL, "workers", 0},       {NULL, "ms a step", 3},
    {NULL, "compute", 3}, {NULL, "communication", 3}, {NULL, "waiting", 3},
    {NULL, "input", 3},   {NULL, "launching", 3},     {0},
};

static void add_name(Table *table, const ScalingRow *row) {
    table_text(table, "%s", sync_name(row->sync));
    table_number(table, row->workers);
}

static void add_figures(Table *table, const ScalingRow *row) {
    table_number(table, row->batch);
    table_number(table, (double)row->batch * row->workers);
    table_number(table, row->images_per_second.mean);
    table_number(table, row->images_per_second.deviation);
    table_number(table, row->speedup);
    table_number(table, row->efficiency);
    table_number(table, row->share_of_independent);
    table_number(table, row->seconds.mean);
    table_number(table, row->seconds.deviation);
    table_number(table, row->celsius);
    table_number(table, row->clock_mhz);
    table_text(table, "%s", throttle_names(row->throttle).text);
}

static void add_split(Table *table, const ScalingRow *row) {
    StepParts parts = step_parts(&row->split);
    table_number(table, parts.step_ms);
    for (int i = 0; i < STEP_PARTS; i++) table_number(table, parts.ms[i]);
}

/* Of the chosen scheme on the most workers. */
static void name_cause(const Scaling *scaling, char *text, size_t size) {
    static const char *const causes[STEP_PARTS] = {
        "computing", "communication that computing does not hide", "waiting for the slowest worker",
        "waiting for images to be decoded and uploaded", "waiting for the host to launch work"};
    const ScalingRow *row = scaling_choose(scaling);
    while (row + 1 < scaling->rows + scaling->row_count && row[1].sync == row->sync) row++;
    StepParts parts = step_parts(&row->split);
    int worst = 1;
    for (int i = 2; i < STEP_PARTS; i++)
        if (parts.ms[i] > parts.ms[worst]) worst = i;
    if (parts.ms[worst] > NOTABLE_LOSS * parts.step_ms)
        snprintf(text, size, "With --sync %s on %d worker%s, %.0f%% of a step goes to %s.", sync_name(row->sync),
                 row->workers, plural(row->workers), 100 * parts.ms[worst] / parts.step_ms, causes[worst]);
}

static void advise(const Scaling *scaling, char *text, size_t size) {
    const ScalingRow *chosen = scaling_choose(scaling);
    int fewest = scaling->rows[0].workers, most = scaling->rows[scaling->row_count - 1].workers;
    const char *reason = most == fewest ? "no other number was tried" : "more are not clearly faster";
    const char *sync = sync_name(chosen->sync);
    if (chosen->workers == 1) snprintf(text, size, "Use 1 worker: %s.", reason);
    else if (chosen->workers == fewest)
        snprintf(text, size, "Use %d workers with --sync %s: %s.", fewest, sync, reason);
    else
        snprintf(text, size, "Use %d workers with --sync %s: %.2f times the speed of %d, at %.0f%% efficiency%s.",
                 chosen->workers, sync, chosen->speedup, fewest, 100 * chosen->efficiency,
                 chosen->workers < most ? "; more are not clearly faster" : "");
}

ScalingReport scaling_report_make(const Job *job, const Scaling *scaling) {
    ScalingReport report = {
        .job = job, .scaling = scaling, .rows.columns = row_columns, .splits.columns = split_columns};
    for (const ScalingRow *row = scaling->rows; row < scaling->rows + scaling->row_count; row++) {
        add_name(&report.rows, row);
        add_figures(&report.rows, row);
        add_split(&report.rows, row);
        add_name(&report.splits, row);
        add_split(&report.splits, row);
    }
    name_cause(scaling, report.cause, sizeof report.cause);
    advise(scaling, report.advice, sizeof report.advice);
    return report;
}

void scaling_report_free(ScalingReport *report) {
    table_free(&report->rows);
    table_free(&report->splits);
}

void scaling_print_banner(const Job *job, FILE *file) {
    const Recipe *recipe = &job->flags->recipe;
    job_print_banner(job, file);
    if (recipe->steps) banner_line(file, "each run", "%s step%s", grouped(recipe->steps).text, plural(recipe->steps));
    else banner_line(file, "each run", "%d epoch%s, timed whole", recipe->epochs, plural(recipe->epochs));
}

static void print_json(const ScalingReport *report) {
    const ScalingRow *chosen = scaling_choose(report->scaling);
    JsonWriter json = {.file = stdout};
    json_open_object(&json, NULL);
    table_write_json(&report->rows, &json, "rows");
    job_write_json(report->job, &json);
    json_integer(&json, "repeats", report->scaling->repeats);
    json_integer(&json, "best_workers", chosen->workers);
    json_string(&json, "best_sync", sync_name(chosen->sync));
    json_string(&json, "cause", *report->cause ? report->cause : NULL);
    json_string(&json, "advice", report->advice);
    json_close(&json);
}

static void print_text(const ScalingReport *report) {
    int repeats = report->scaling->repeats;
    table_print(&report->rows, stdout);
    putchar('\n');
    table_print(&report->splits, stdout);
    char *devices = banner_describe_devices(&report->job->devices);
    printf("\nMeans of %d run%s of %s on %s.\n", repeats, plural(repeats), report->job->model.source, devices);
    free(devices);
    if (*report->cause) puts(report->cause);
    puts(report->advice);
}

void scaling_report_print(const ScalingReport *report, const Output *output) {
    if (output->json) print_json(report);
    else if (output->csv) table_print_csv(&report->rows, stdout);
    else print_text(report);
}
