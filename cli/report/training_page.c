/* The results of training, as a page with charts. */
#include "cli/report/training.h"

#include "cli/report/banner.h"
#include "cli/report/cards.h"
#include "cli/report/chart.h"
#include "cli/report/classes.h"
#include "cli/report/page.h"

static void print_loss(const TrainReport *report, FILE *page) {
    Chart chart = {.title = "Training loss", .x_label = "step", .whole_x = true};
    Series *series = chart_add_series(&chart, "");
    const History *history = report->history;
    for (const LossPoint *point = history->losses; point < history->losses + history->loss_count; point++)
        series_add(series, (Point){point->step, point->loss, 0});
    chart_finish(&chart, page);
}

static void print_accuracy(const TrainReport *report, FILE *page) {
    const History *history = report->history;
    bool validates = report->job->dataset.validation.count;
    Chart chart = {.title = "Accuracy in percent", .x_label = "epoch", .whole_x = true};
    chart_add_series(&chart, "training");
    chart_add_series(&chart, validates ? "validation" : "test");
    for (const EpochReport *epoch = history->epochs; epoch < history->epochs + history->epoch_count; epoch++) {
        series_add(&chart.series[0], (Point){epoch->epoch, 100 * epoch->train_accuracy, 0});
        series_add(&chart.series[1],
                   (Point){epoch->epoch, 100 * (validates ? epoch->validation_accuracy : epoch->test_accuracy), 0});
    }
    chart_finish(&chart, page);
}

bool train_report_write_page(const TrainReport *report, const char *path, Error *error) {
    const Job *job = report->job;
    FileWriter page;
    if (!page_begin(path, &page, error, "Training %s%s", job->model.source, banner_label(&job->devices))) return false;
    HeapText listing;
    if (report->result.test.samples) {
        train_report_print_scores(report, heap_text_open(&listing));
        page_answer(page.stream, &listing);
    }
    print_loss(report, page.stream);
    print_accuracy(report, page.stream);
    classes_draw(&job->dataset, &report->result.test, page.stream);
    cards_draw(report->cards, report->card_count, page.stream);

    train_report_print(report, heap_text_open(&listing));
    page_listing(page.stream, "Results", &listing);
    train_report_print_banner(report, heap_text_open(&listing));
    page_listing(page.stream, "Setup", &listing);
    return page_commit(&page, error);
}
