#include "cu/step.h"
#include "tests/cu/harness.h"

/* Both are static and copied whole, so that their padding is zero whether or not a kernel writes it. */
static const StepState before = {1, 2, 3, 4, 5, 6, 7, 8, 9, {10, 11}, 12};
static const StepState after = {1234567890123, 41, 5248, 3, 128, 100, 228, 2, 0.05F, {0.1F, 0.001F}, 1.5F};

static void lay_out(Trial *trial, int index) {
    (void)index;
    trial_tensor(trial, "step", VALUE_BYTE, sizeof before, &before);
    SetStepArgs args = {.to = trial_writable(trial, 0)};
    memcpy(&args.value, &after, sizeof after);
    set_step_launch(trial_launches(trial), &args);
}

static void naive(const void *args) { memcpy(((const SetStepArgs *)args)->to, &after, sizeof after); }

const Family set_step_family = {"set_step", 1, lay_out, naive};

FAMILY_TESTS(set_step)
