// The products of gemm.h on the portable and mma tiers: two stored matrices, and somewhere for the result to go.
#include "cu/gemm/gemm.h"

#ifdef ENTRY_gemm
#include "cu/gemm/to_epilogue.cuh"

struct HeadAndTail {
    static constexpr uint32_t HEAD_K = SIZE_K - TAIL_K;
    Dense<HEAD_K> head;
    Dense<TAIL_K> tail;
    METHOD Place at(Line row, Line column) const {
        if (!TAIL_K || column.number() < HEAD_K) return head.at(row, column);
        return tail.at(row, {column.number() - HEAD_K, 0});
    }
};

extern "C" __global__ void TILE_BOUNDS gemm(const GemmArgs args) {
    grid_dependency_wait();
    HeadAndTail a = {{args.a}, {args.tail}};
    Dense<B_IS_TRANSPOSED ? SIZE_N : SIZE_K> b = {args.b};
    to_epilogue(multiply<false, B_IS_TRANSPOSED>(a, b), args.epilogue);
}
#endif

#ifdef ENTRY_outer
#include "cu/gemm/to_floats.cuh"

extern "C" __global__ void TILE_BOUNDS outer(const OuterArgs args) {
    grid_dependency_wait();
    to_floats(multiply<true, true>(Dense<SIZE_M>{args.a}, Dense<SIZE_N>{args.b}), args.out);
}
#endif

#ifdef ENTRY_outer_update
#include "cu/gemm/to_update.cuh"

extern "C" __global__ void TILE_BOUNDS outer_update(const OuterArgs args) {
    grid_dependency_wait();
    to_update(multiply<true, true>(Dense<SIZE_M>{args.a}, Dense<SIZE_N>{args.b}), args.update);
}
#endif
