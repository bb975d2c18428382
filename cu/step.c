#include "cu/step.h"

static void set_step_reference(const void *args) {
    const SetStepArgs *set = args;
    *set->to = set->value;
}

void set_step_launch(LaunchList *list, const SetStepArgs *args) {
    if (list->target.tier == TIER_CPU)
        launch_reference(list, "set_step", set_step_reference, args, sizeof *args)->bytes = sizeof args->value;
    else launch_kernel(list, "cu/step.cu", "set_step", args, sizeof *args);
}
