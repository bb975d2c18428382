#include "cu/tokens.h"
#include "cu/vector.cuh"

#ifdef ENTRY_patches
#include "cu/epilogue/stream.cuh"

// A thread's eight values come from a few neighbouring pixels, so all but the first read of each is from L1.
extern "C" __global__ void STREAM_BOUNDS patches(const PatchesArgs args) {
    grid_dependency_wait();
    stream_through(args.epilogue, [&](uint32_t pixel) {
        constexpr Shape image = {1, IMAGE_H, IMAGE_W, IMAGE_C};
        Floats values = {};
#pragma unroll
        for (int i = 0; i < VECTOR; i++) {
            int32_t at = patches_source(image, CHANNELS, SIDE, BACKWARD, pixel, stream_vector() * VECTOR + i);
            if (at >= 0) values[i] = BF16 ? low_bf16(((const uint16_t *)args.in)[at]) : ((const float *)args.in)[at];
        }
        return values;
    });
}
#endif

#ifdef ENTRY_tokens
#include "cu/epilogue/stream.cuh"

extern "C" __global__ void STREAM_BOUNDS tokens(const TokensArgs args) {
    grid_dependency_wait();
    stream_through(args.epilogue, [&](uint32_t pixel) {
        uint32_t token = pixel % TOKENS, from = token + FIRST; // which wraps round below 0
        Floats values = {}, leader = {};
        if (from < IN_TOKENS) values = read(args.in, pixel / TOKENS * IN_TOKENS + from);
        if (WITH_LEADER && token == 0) leader = load_floats(args.leader, stream_vector());
#pragma unroll
        for (int i = 0; i < VECTOR; i++) values[i] += leader[i];
        return values;
    });
}
#endif
