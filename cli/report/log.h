/* --log DIR: a run's curves as it goes, in metrics.csv and in an event file for TensorBoard. Both only show the run's
 * history, so a resumed run writes them anew from its checkpoint's, and no step is missing or there twice. */
#pragma once

#include "nn/history.h"

#include <stdio.h>

typedef struct {
    const char *folder;
    FILE *table, *events; /* NULL if there is no log */
    int epochs, losses;   /* written so far */
    bool failed;
} RunLog;

/* Before training. Makes the folder, and refuses one that has an earlier run's log unless `may_replace`. */
bool run_log_check(const char *folder, bool may_replace, Error *error);

bool run_log_open(const char *folder, RunLog *log, Error *error);

/* Writes what is new in the history; its last loss only if `final`. A failure is a warning, since training matters
 * more than its log. Both also take a zeroed log. */
void run_log_update(RunLog *log, const History *history, bool final);
void run_log_close(RunLog *log);
