#include "cu/reduce.h"

#include <string.h>

static void reduce_reference(const void *args) {
    const ReduceArgs reduce = *(const ReduceArgs *)args;
    if (reduce.add)
        for (size_t i = 0; i < reduce.count; i++) reduce.to[i] += reduce.from[i];
    else memcpy(reduce.to, reduce.from, reduce.count * sizeof(float));
}

static void sum_all_reference(const void *args) {
    const SumAllArgs *sum = args;
    for (int i = 1; i < sum->array_count; i++)
        reduce_reference(&(ReduceArgs){.to = sum->arrays[0], .from = sum->arrays[i], .count = sum->count, .add = true});
    for (int i = 1; i < sum->array_count; i++)
        reduce_reference(&(ReduceArgs){.to = sum->arrays[i], .from = sum->arrays[0], .count = sum->count});
}

enum { THREADS = 128, FLOATS_PER_LOAD = 4 };

/* At most one block on each SM: that is all the room that a convolution leaves. */
static void plan_kernel(LaunchList *list, const char *entry, const void *args, size_t args_bytes, uint32_t count,
                        int arrays) {
    Launch *launch = launch_kernel(list, "cu/reduce.cu", entry, args, args_bytes);
    DEFINES(launch, {"THREADS", THREADS}, {"ARRAYS", arrays});
    launch->threads = THREADS;
    launch->grid[0] = (uint32_t)larger(1, smaller(list->target.sm_count, divide_up(count, THREADS * FLOATS_PER_LOAD)));
}

void reduce_launch(LaunchList *list, const ReduceArgs *args) {
    if (list->target.tier != TIER_CPU) {
        plan_kernel(list, args->add ? "reduce_add" : "reduce_copy", args, sizeof *args, args->count, 2);
        return;
    }
    Launch *launch = launch_reference(list, "reduce", reduce_reference, args, sizeof *args);
    launch->flops = args->add ? args->count : 0;
    launch->bytes = (args->add ? 3.0 : 2.0) * args->count * sizeof(float);
}

void sum_all_launch(LaunchList *list, const SumAllArgs *args) {
    if (list->target.tier != TIER_CPU) {
        plan_kernel(list, "sum_all", args, sizeof *args, args->count, args->array_count);
        return;
    }
    Launch *launch = launch_reference(list, "sum_all", sum_all_reference, args, sizeof *args);
    launch->flops = (args->array_count - 1.0) * args->count;
    launch->bytes = 2.0 * args->array_count * args->count * sizeof(float);
}
