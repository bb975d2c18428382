#include "cu/step/cpu.h"

#include "cu/step/args.h"

void set_step_twin(const void *args) {
    const SetStepArgs *set = args;
    *set->to = set->value;
}
