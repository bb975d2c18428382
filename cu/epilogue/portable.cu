// The epilogue with the two simplest sources: a stored tensor, and the sum of a split matrix product's parts.
#include "cu/epilogue/stream.cuh"

#ifdef ENTRY_map
extern "C" __global__ void STREAM_BOUNDS map(const MapArgs args) {
    grid_dependency_wait();
    stream_through(args.epilogue, [&](uint32_t pixel) { return WITH_INPUT ? read(args.in, pixel) : Floats{}; });
}
#endif

#ifdef ENTRY_merge
extern "C" __global__ void STREAM_BOUNDS merge(const MergeArgs args) {
    grid_dependency_wait();
    int64_t part_values = shape_values(args.epilogue.shape);
    stream_through(args.epilogue, [&](uint32_t pixel) {
        Floats sum = {};
#pragma unroll 4
        for (int split = 0; split < args.splits; split++) {
            Floats part = load_floats(args.partials + split * part_values, pixel * PIXEL_VECTORS + stream_vector());
#pragma unroll
            for (int i = 0; i < VECTOR; i++) sum[i] += part[i];
        }
        return sum;
    });
}
#endif
