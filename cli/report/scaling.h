/* All that `scale` tells: the banner, then the rows and the answer as text, CSV, JSON or a page. */
#pragma once

#include "cli/job.h"
#include "cli/report/table.h"
#include "measure/scaling.h"

enum { STEP_PARTS = 5 };

/* A StepSplit as an array. All parts but the first are losses. */
typedef struct {
    double ms[STEP_PARTS], step_ms;
} StepParts;

extern const char *const step_part_names[STEP_PARTS];
StepParts step_parts(const StepSplit *split);

typedef struct {
    const Job *job;
    const Scaling *scaling;
    Table rows, splits; /* people get the splits as a second table; CSV and JSON have them in the first */
    char cause[200];    /* what the most workers lose most to; empty if they lose little */
    char advice[200];
} ScalingReport;

ScalingReport scaling_report_make(const Job *job, const Scaling *scaling);
void scaling_report_free(ScalingReport *report);

void scaling_print_banner(const Job *job, FILE *file);
void scaling_report_print(const ScalingReport *report, const Output *output);
bool scaling_report_write_page(const ScalingReport *report, const char *path, Error *error);

/* A curve for each scheme, against the ideal. */
void scaling_draw_speeds(const Scaling *scaling, FILE *page);
