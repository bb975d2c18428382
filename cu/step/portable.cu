#include "cu/step/args.h"
#include "cu/turn.cuh"

extern "C" __global__ void set_step(SetStepArgs args) {
    await_turn();
    *args.to = args.value;
}
