// A prologue straight into an epilogue.
#include "cu/epilogue/stream.cuh"
#include "cu/prologue.cuh"

extern "C" __global__ void STREAM_BOUNDS prologue(const PrologueArgs args) {
    grid_dependency_wait();
    VectorPrologue<PROLOGUE, PIXEL_VECTORS, IMAGE_PIXELS> input(args.prologue, stream_vector());
    stream_through(args.epilogue, [&](uint32_t pixel) { return input.read(args.in, pixel); });
}
