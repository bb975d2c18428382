#include "cu/batchnorm/launch.h"

#include "cu/batchnorm/cpu.h"
#include "cu/epilogue/launch.h"

static const char source[] = "cu/batchnorm/portable.cu";

/* Each input is read once and costs a multiplication and an addition a value. */
static void count_work(Launch *twin, const Epilogue *epilogue, int inputs) {
    double values = inputs * (double)shape_values(epilogue->shape);
    twin->flops = 2 * values;
    twin->bytes = values * precision_bytes(epilogue->precision) + epilogue_bytes(epilogue);
}

void batchnorm_forward_launch(LaunchList *list, const BatchNormArgs *args) {
    const char *name = "batchnorm_forward";
    const Define defines[] = {{"TRAINING", args->sums != NULL}, {0}};
    if (list->target.tier != TIER_CPU)
        epilogue_stream(list, source, name, args, sizeof *args, &args->epilogue, defines);
    else count_work(launch_twin(list, name, batchnorm_forward_twin, args, sizeof *args), &args->epilogue, 1);
}

void batchnorm_backward_launch(LaunchList *list, const BatchNormGradientArgs *args) {
    const char *name = "batchnorm_backward";
    if (list->target.tier != TIER_CPU) epilogue_stream(list, source, name, args, sizeof *args, &args->epilogue, NULL);
    else count_work(launch_twin(list, name, batchnorm_backward_twin, args, sizeof *args), &args->epilogue, 2);
}
