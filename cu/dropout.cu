#include "cu/dropout.h"
#include "cu/epilogue/stream.cuh"

extern "C" __global__ void STREAM_BOUNDS dropout(const DropoutArgs args) {
    grid_dependency_wait();
    DropoutRule rule = dropout_rule(&args);
    stream_through(args.epilogue, [&](uint32_t pixel) {
        Floats floats = read(args.in, pixel);
        dropout_vector(&rule, pixel * PIXEL_VECTORS + stream_vector(), floats.values);
        return floats;
    });
}
