#pragma once

#include "cu/launch.h"
#include "cu/reduce/args.h"

/* Each is always a single launch. program_run_with() may give it other arrays and any other `count`, for which the
 * grid is then merely not the best. */
void reduce_launch(LaunchList *list, const ReduceArgs *args);
void sum_all_launch(LaunchList *list, const SumAllArgs *args);
