#include "cu/reduce.h"
#include "tests/shim/families.h"

/* Ragged and whole, from less than one load to several rounds of a block. */
static const uint32_t counts[] = {2051, 1, 3, 4, 512, 70001};

static void lay_out_reduce(Trial *trial, int index) {
    ReduceArgs args = {.count = counts[index / 2], .add = index % 2 == 0};
    trial_name(trial, "%s %u", args.add ? "add" : "copy", args.count);
    args.from = trial_floats(trial, "from", args.count, -1, 1);
    trial_floats(trial, "to", args.count, -4, 4);
    args.to = trial_writable(trial, 0);
    reduce_launch(trial_launches(trial), &args);
}

static void naive_reduce(const void *args) {
    const ReduceArgs *reduce = args;
    for (uint32_t i = 0; i < reduce->count; i++) reduce->to[i] = reduce->from[i] + (reduce->add ? reduce->to[i] : 0);
}

static void lay_out_sum_all(Trial *trial, int index) {
    static const char *const names[] = {"a", "b", "c", "d", "e", "f", "g", "h"};
    SumAllArgs args = {.array_count = COUNT_OF(names) - index, .count = counts[index]};
    trial_name(trial, "%d arrays of %u", args.array_count, args.count);
    for (int i = 0; i < args.array_count; i++) {
        trial_floats(trial, names[i], args.count, -1, 1);
        args.arrays[i] = trial_writable(trial, 0);
    }
    sum_all_launch(trial_launches(trial), &args);
}

static void naive_sum_all(const void *args) {
    const SumAllArgs *all = args;
    for (uint32_t i = 0; i < all->count; i++) {
        double sum = 0;
        for (int array = 0; array < all->array_count; array++) sum += all->arrays[array][i];
        for (int array = 0; array < all->array_count; array++) all->arrays[array][i] = (float)sum;
    }
}

static const Family reduce_family = {"reduce", 2 * COUNT_OF(counts), lay_out_reduce, naive_reduce};
static const Family sum_all_family = {"sum_all", COUNT_OF(counts), lay_out_sum_all, naive_sum_all};

FAMILY_TESTS(reduce)
FAMILY_TESTS(sum_all)
SHIM_PORTABLE(reduce)
SHIM_PORTABLE(sum_all)
