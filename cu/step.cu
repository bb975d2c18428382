#include "cu/dependency.cuh"
#include "cu/step.h"

extern "C" __global__ void set_step(SetStepArgs args) {
    grid_dependency_wait();
    *args.to = args.value;
}
