/* Writes a step's state on the device. It travels in the launch itself, so the host has no buffer to keep alive. */
#pragma once

#include "cu/types.h"

typedef struct {
    StepState *to;
    StepState value;
} SetStepArgs;

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

/* Always a single launch. Give it each new value through program_run_with(). */
void set_step_launch(LaunchList *list, const SetStepArgs *args);
#endif
