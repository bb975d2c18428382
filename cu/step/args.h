/* Writes a step's state on the device. It travels in the launch itself, so the host has no buffer to keep alive. */
#pragma once

#include "cu/types.h"

typedef struct {
    StepState *to;
    StepState value;
} SetStepArgs;
