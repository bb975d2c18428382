#include "cu/vector.cuh"
#include "cu/views.h"

extern "C" __global__ void view(const ViewArgs args) {
    grid_dependency_wait();
    uint32_t index = (blockIdx.x * blockDim.x + threadIdx.x) * RUN;
    if (index >= (uint32_t)args.layout.rows * args.layout.image_pitch) return;
    uint32_t source = view_source(&args, index);
    if (RUN == VECTOR) store_vector(args.out, index / VECTOR, load_vector(args.in, source / VECTOR));
    else if (BF16) ((uint16_t *)args.out)[index] = ((const uint16_t *)args.in)[source];
    else ((float *)args.out)[index] = ((const float *)args.in)[source];
}
