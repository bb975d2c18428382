/* The results of `scale`, as a page with charts. */
#include "cli/report/scaling.h"

#include "cli/flags/groups.h"
#include "cli/report/banner.h"
#include "cli/report/chart.h"
#include "cli/report/figure.h"
#include "cli/report/page.h"

static Spread speed_of(const ScalingRow *row) { return row->images_per_second; }
static Spread time_of(const ScalingRow *row) { return row->seconds; }

/* With a line for each scheme. */
static Chart chart_rows(const Scaling *scaling, const char *title, Spread (*figure)(const ScalingRow *)) {
    Chart chart = {.title = title, .x_label = "workers", .whole_x = true};
    Series *series = NULL;
    for (const ScalingRow *row = scaling->rows; row < scaling->rows + scaling->row_count; row++) {
        if (!series || row->sync != row[-1].sync) series = chart_add_series(&chart, sync_name(row->sync));
        series_add(series, (Point){row->workers, figure(row).mean, figure(row).deviation});
    }
    return chart;
}

void scaling_draw_speeds(const Scaling *scaling, FILE *page) {
    const ScalingRow *first = scaling->rows, *last = first + scaling->row_count - 1;
    double ideal_each = first->images_per_second.mean / first->efficiency / first->workers;
    Chart speeds = chart_rows(scaling, "Images a second", speed_of);
    Series *ideal = chart_add_series(&speeds, "ideal");
    ideal->guide = true;
    series_add(ideal, (Point){first->workers, ideal_each * first->workers, 0});
    series_add(ideal, (Point){last->workers, ideal_each * last->workers, 0});
    chart_finish(&speeds, page);
}

static void print_curves(const Scaling *scaling, FILE *page) {
    scaling_draw_speeds(scaling, page);
    Chart times = chart_rows(scaling, "Seconds a run", time_of);
    chart_finish(&times, page);
    fprintf(page, "<p>Means of %d run%s. Bars reach one standard deviation up and down.</p>\n", scaling->repeats,
            plural(scaling->repeats));
}

static void print_split(const Scaling *scaling, Sync sync, FILE *page) {
    char title[64];
    snprintf(title, sizeof title, "Milliseconds of a step, with --sync %s", sync_name(sync));
    Chart chart = {.title = title, .x_label = "workers", .whole_x = true};
    for (int part = 0; part < STEP_PARTS; part++) {
        Series *series = chart_add_series(&chart, step_part_names[part]);
        for (const ScalingRow *row = scaling->rows; row < scaling->rows + scaling->row_count; row++)
            if (row->sync == sync) series_add(series, (Point){row->workers, step_parts(&row->split).ms[part], 0});
    }
    chart_finish(&chart, page);
}

bool scaling_report_write_page(const ScalingReport *report, const char *path, Error *error) {
    const Job *job = report->job;
    FileWriter page;
    if (!page_begin(path, &page, error, "Scaling %s%s", job->model.source, banner_label(&job->devices))) return false;
    page_element(page.stream, "p class=\"answer\"", report->advice);
    page_element(page.stream, "p", report->cause);
    print_curves(report->scaling, page.stream);
    for (Sync sync = SYNC_AUTO; sync <= SYNC_NONE; sync++) print_split(report->scaling, sync, page.stream);
    page_table(page.stream, "Speed", &report->rows);
    page_table(page.stream, "Where a step's time goes", &report->splits);

    HeapText listing;
    scaling_print_banner(job, heap_text_open(&listing));
    page_listing(page.stream, "Setup", &listing);
    return page_commit(&page, error);
}
