#include "cu/step/args.h"

extern "C" __global__ void set_step(SetStepArgs args) { *args.to = args.value; }
