/* All that `doctor` tells: the findings and the answer as text, CSV, JSON or a page. */
#pragma once

#include "cli/job.h"
#include "cli/report/table.h"
#include "measure/doctor/doctor.h"

void diagnosis_print(const Diagnosis *diagnosis, const Job *job, const Output *output);
bool diagnosis_write_page(const Diagnosis *diagnosis, const Job *job, const char *path, Error *error);
