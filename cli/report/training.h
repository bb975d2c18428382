/* All that `train` tells: the banner and progress while it runs, then the results as text, JSON or a page. */
#pragma once

#include "cli/job.h"
#include "cli/report/log.h"
#include "cli/report/progress.h"
#include "cli/report/table.h"
#include "runtime/telemetry.h"

typedef struct {
    const Job *job;
    const TrainOptions *options;
    const TrainFacts *facts;
    History *history;

    /* Kept while the trainer runs. */
    ProgressLine line;
    RunLog log;

    /* Filled in by the caller afterwards. */
    TrainResult result;
    CardLog *cards;
    int card_count;
    Summary profile; /* without operations unless one was asked for */
} TrainReport;

/* Has the trainer call the report, which must stay where it is. */
void train_report_listen(TrainReport *report, TrainOptions *options);

/* Once `facts` and `history` are set. Prints the banner to stderr, and starts the clock of the progress line. */
void train_report_begin(TrainReport *report);
void train_report_free(TrainReport *report);

void train_report_print_banner(const TrainReport *report, FILE *file);
void train_report_print(const TrainReport *report, FILE *file);
void train_report_print_scores(const TrainReport *report, FILE *file);
void train_report_print_json(const TrainReport *report);
bool train_report_write_page(const TrainReport *report, const char *path, Error *error);

Table train_report_profile(const TrainReport *report);
bool train_report_input_bound(const TrainReport *report);
