// Each thread updates four parameters. That is up to four 16-byte loads in flight, which is enough to fill the bus.
#include "cu/block_sum.cuh"
#include "cu/update.h"
#include "cu/vector.cuh"

INLINE int64_t thread_index() { return (int64_t)blockIdx.x * THREADS + threadIdx.x; }

#ifdef ENTRY_update
#include "cu/update.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) update(const UpdateArgs args) {
    grid_dependency_wait();
    int64_t first = thread_index() * PER_THREAD;
    if (first >= args.count) return;
    Packed<float, PER_THREAD> gradient = *(const Packed<float, PER_THREAD> *)(args.gradient + first);
    Parameters<PER_THREAD> parameters = load_parameters<PER_THREAD>(args.update, first);
    update_parameters(args.update, update_rule(&args.update), first, parameters, gradient.values);
}
#endif

#ifdef ENTRY_array
extern "C" __global__ void __launch_bounds__(THREADS) array(const ArrayArgs args) {
    grid_dependency_wait();
    int64_t index = thread_index();
    if (index * PER_THREAD >= args.count) return;
    float4 from = ((const float4 *)args.from)[index], *to = (float4 *)args.to + index;
    auto blend = [&](float old, float value) {
        return ARRAY_OP == ARRAY_OP_AVERAGE ? moving_average(old, value, args.ema_decay) : old + value;
    };
    if (ARRAY_OP == ARRAY_OP_ROUND)
        ((uint2 *)args.to)[index] = make_uint2(pack_bf16(from.x, from.y), pack_bf16(from.z, from.w));
    else if (ARRAY_OP == ARRAY_OP_ACCUMULATE && args.step->micro_batch == 0) *to = from;
    else *to = make_float4(blend(to->x, from.x), blend(to->y, from.y), blend(to->z, from.z), blend(to->w, from.w));
}
#endif

#ifdef ENTRY_squares
extern "C" __global__ void __launch_bounds__(THREADS) squares(const SquaresArgs args) {
    grid_dependency_wait();
    float sum = 0;
#pragma unroll 8
    for (int64_t i = thread_index(); i < args.count / PER_THREAD; i += SQUARE_SUMS * THREADS) {
        float4 v = ((const float4 *)args.values)[i];
        sum = fmaf(v.x, v.x, fmaf(v.y, v.y, fmaf(v.z, v.z, fmaf(v.w, v.w, sum))));
    }
    sum = sum_of_block(sum);
    if (threadIdx.x == 0) args.sums[blockIdx.x] = sum;
}
#endif

#ifdef ENTRY_clip
extern "C" __global__ void __launch_bounds__(THREADS) clip(const ClipArgs args) {
    grid_dependency_wait();
    float sum = 0;
    for (int32_t i = threadIdx.x; i < args.count; i += THREADS) sum += args.sums[i];
    sum = sum_of_block(sum);
    if (threadIdx.x == 0) *args.factor = clip_factor(sum, args.most_norm);
}
#endif
