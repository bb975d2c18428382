/* All that `forecast` tells: the rows, the assumptions and the answer as text, CSV, JSON or a page. */
#pragma once

#include "cli/job.h"
#include "cli/report/table.h"
#include "measure/replay.h"
#include "measure/scaling.h"

enum { MAX_ASSUMPTIONS = 6 };

typedef struct {
    const Job *job;
    const ForeignJob *foreign; /* NULL unless it stands for the job's model */
    const TrainOptions *options;
    const Machine *machine;
    int gpus[MAX_DEVICES]; /* each worker's, in that machine */
    Scaling scaling;
    double alone[MAX_DEVICES]; /* for each row, the images per second of a worker that waits for nothing */
    char assumptions[MAX_ASSUMPTIONS][320];
    int assumption_count;
} ForecastReport;

void forecast_report_print(const ForecastReport *report, const Output *output);
bool forecast_report_write_page(const ForecastReport *report, const char *path, Error *error);
