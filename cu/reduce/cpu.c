#include "cu/reduce/cpu.h"

#include "cu/reduce/args.h"

#include <string.h>

void reduce_twin(const void *args) {
    const ReduceArgs reduce = *(const ReduceArgs *)args;
    if (reduce.add)
        for (size_t i = 0; i < reduce.count; i++) reduce.to[i] += reduce.from[i];
    else memcpy(reduce.to, reduce.from, reduce.count * sizeof(float));
}

void sum_all_twin(const void *args) {
    const SumAllArgs *sum = args;
    for (int i = 1; i < sum->array_count; i++)
        reduce_twin(&(ReduceArgs){.to = sum->arrays[0], .from = sum->arrays[i], .count = sum->count, .add = true});
    for (int i = 1; i < sum->array_count; i++)
        reduce_twin(&(ReduceArgs){.to = sum->arrays[i], .from = sum->arrays[0], .count = sum->count});
}
