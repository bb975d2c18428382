#include "cu/step/launch.h"

#include "cu/step/cpu.h"

void set_step_launch(LaunchList *list, const SetStepArgs *args) {
    if (list->target.tier == TIER_CPU)
        launch_twin(list, "set_step", set_step_twin, args, sizeof *args)->bytes = sizeof args->value;
    else launch_kernel(list, "cu/step/portable.cu", "set_step", args, sizeof *args);
}
