#pragma once

#include "cu/launch.h"
#include "cu/step/args.h"

/* Always a single launch. Give it each new value through program_run_with(). */
void set_step_launch(LaunchList *list, const SetStepArgs *args);
