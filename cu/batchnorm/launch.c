#include "cu/batchnorm/launch.h"

#include "cu/batchnorm/cpu.h"
#include "cu/epilogue/launch.h"

static const char source[] = "cu/batchnorm/portable.cu";

/* Each tensor beside the epilogue's is moved once, and costs a multiplication and an addition a value. */
static void count_work(Launch *twin, const Epilogue *epilogue, double tensors) {
    double values = tensors * (double)shape_values(epilogue->shape);
    twin->flops = 2 * values;
    twin->bytes = values * precision_bytes(epilogue->precision) + epilogue_bytes(epilogue);
}

void batchnorm_forward_launch(LaunchList *list, const BatchNormArgs *args) {
    const char *name = "batchnorm_forward";
    const Define defines[] = {{"TRAINING", args->sums != NULL}, {"WITH_WINNERS", args->winners != NULL}, {0}};
    if (list->target.tier != TIER_CPU)
        epilogue_stream(list, (StreamKernel){source, name, args, sizeof *args, &args->epilogue, .defines = defines});
    else
        count_work(launch_twin(list, name, batchnorm_forward_twin, args, sizeof *args), &args->epilogue,
                   args->winners ? 1.25 : 1);
}

void batchnorm_backward_launch(LaunchList *list, const BatchNormGradientArgs *args) {
    const char *name = "batchnorm_backward";
    const Define defines[] = {{"POOLED_DY", args->dy_choices != NULL}, {0}};
    if (list->target.tier != TIER_CPU)
        epilogue_stream(list, (StreamKernel){source, name, args, sizeof *args, &args->epilogue, .defines = defines});
    else
        count_work(launch_twin(list, name, batchnorm_backward_twin, args, sizeof *args), &args->epilogue,
                   args->dy_choices ? 1.25 : 2);
}
