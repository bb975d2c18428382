#include "cli/report/forecast.h"

#include "base/text.h"
#include "cli/report/chart.h"
#include "cli/report/figure.h"
#include "cli/report/page.h"
#include "cli/report/scaling.h"
#include "cli/report/wiring.h"
#include "comm/ring_order.h"

static const Column columns[] = {
    {"workers", "workers", 0},         {"images_per_second", "images/s", 1},
    {"speedup", "speed-up", 2},        {"efficiency", "efficiency", PERCENT},
    {"step_ms", "step (ms)", 2},       {"compute_ms", "compute (ms)", 2},
    {"epoch_seconds", "epoch (s)", 2}, {0},
};

static double step_ms(const ScalingRow *row) { return 1e3 * row->batch * row->workers / row->images_per_second.mean; }

static void add_row(Table *table, const ScalingRow *row, double alone) {
    table_number(table, row->workers);
    table_number(table, row->images_per_second.mean);
    table_number(table, row->speedup);
    table_number(table, row->efficiency);
    table_number(table, step_ms(row));
    table_number(table, 1e3 * row->batch / alone);
    table_number(table, row->seconds.mean);
}

static Table make_table(const ForecastReport *report) {
    Table table = {.columns = columns};
    for (int i = 0; i < report->scaling.row_count; i++) add_row(&table, &report->scaling.rows[i], report->alone[i]);
    return table;
}

static void print_json(const ForecastReport *report, const Table *table) {
    JsonWriter json = {.file = stdout};
    json_open_object(&json, NULL);
    table_write_json(table, &json, "rows");
    json_bool(&json, "simulated", true);
    json_string(&json, "model", report->foreign ? NULL : report->job->model.source);
    json_string(&json, "precision", report->foreign ? NULL : precision_name(report->options->precision));
    json_integer(&json, "batch_size", report->options->recipe.batch);
    json_integer(&json, "best_workers", scaling_choose(&report->scaling)->workers);
    json_open_array(&json, "assumptions");
    for (int i = 0; i < report->assumption_count; i++) json_string(&json, NULL, report->assumptions[i]);
    json_close(&json);
    json_close(&json);
}

static void print_assumptions(const ForecastReport *report, FILE *file) {
    if (report->foreign)
        fprintf(file,
                "A forecast for %s of gradients and a step of %g ms, with images/s at --batch-size %d. It assumes:\n",
                in_bytes((double)report->foreign->gradient_bytes).text, report->foreign->step_ms,
                report->options->recipe.batch);
    else
        fprintf(file, "A forecast from simulated runs of %s in %s, at %d images for each worker. It assumes:\n",
                report->job->model.source, precision_name(report->options->precision), report->options->recipe.batch);
    for (int i = 0; i < report->assumption_count; i++) fprintf(file, "- %s\n", report->assumptions[i]);
}

static void print_answer(const Scaling *scaling, FILE *file) {
    const ScalingRow *best = scaling_choose(scaling);
    if (scaling->row_count == 1) {
        fprintf(file, "Expect %.1f images/s on %d worker%s.\n", best->images_per_second.mean, best->workers,
                plural(best->workers));
        return;
    }
    fprintf(file, "Use %d worker%s: ", best->workers, plural(best->workers));
    if (best == scaling->rows) fputs("more are not clearly faster.\n", file);
    else fprintf(file, "%.2f times the speed of %d.\n", best->speedup, scaling->rows[0].workers);
}

static void print_text(const ForecastReport *report, const Table *table) {
    table_print(table, stdout);
    putchar('\n');
    print_assumptions(report, stdout);
    putchar('\n');
    print_answer(&report->scaling, stdout);
}

void forecast_report_print(const ForecastReport *report, const Output *output) {
    Table table = make_table(report);
    if (output->json) print_json(report, &table);
    else if (output->csv) table_print_csv(&table, stdout);
    else print_text(report, &table);
    table_free(&table);
}

static void draw_steps(const ForecastReport *report, FILE *page) {
    Chart chart = {.title = "Milliseconds of a step", .x_label = "workers", .whole_x = true};
    chart_add_series(&chart, "whole step");
    chart_add_series(&chart, "compute");
    for (int i = 0; i < report->scaling.row_count; i++) {
        const ScalingRow *row = &report->scaling.rows[i];
        series_add(&chart.series[0], (Point){row->workers, step_ms(row), 0});
        series_add(&chart.series[1], (Point){row->workers, 1e3 * row->batch / report->alone[i], 0});
    }
    chart_finish(&chart, page);
}

/* With the ring of the most workers. */
static void draw_machine(const ForecastReport *report, FILE *page) {
    int ring[MAX_DEVICES], count = report->scaling.rows[report->scaling.row_count - 1].workers;
    ring_order(report->machine, report->gpus, count, ring);
    for (int i = 0; i < count; i++) ring[i] = report->gpus[ring[i]];
    tree_draw(report->machine, ring, count, NULL, page);
}

bool forecast_report_write_page(const ForecastReport *report, const char *path, Error *error) {
    FileWriter page;
    if (!page_begin(path, &page, error, "Forecast for %s (simulated)",
                    report->foreign ? "your job" : report->job->model.source))
        return false;
    HeapText listing;
    print_answer(&report->scaling, heap_text_open(&listing));
    page_answer(page.stream, &listing);
    scaling_draw_speeds(&report->scaling, page.stream);
    draw_steps(report, page.stream);
    draw_machine(report, page.stream);
    Table table = make_table(report);
    page_table(page.stream, "Speed", &table);
    table_free(&table);
    print_assumptions(report, heap_text_open(&listing));
    page_listing(page.stream, "Assumptions", &listing);
    return page_commit(&page, error);
}
