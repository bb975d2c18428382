// Stands in for cu/hopper/wgmma.cuh.
#pragma once

#include "cu/hopper/ptx.cuh"

typedef float Accumulators[WGMMA_N / 2];

INLINE void wgmma(Accumulators &d, uint64_t a, uint64_t b, uint32_t accumulate) {
    Wgmma instruction = {a, b, A_MN_MAJOR, B_MN_MAJOR, accumulate != 0, WGMMA_N};
    card->wgmma(&instruction, d);
}

INLINE void wgmma_fence() { card->wgmma_fence(); }
INLINE void wgmma_commit() { card->wgmma_commit(); }
INLINE void wgmma_wait_previous() { card->wgmma_wait_previous(); }
INLINE void wgmma_wait_all(Accumulators &d) { card->wgmma_wait_all(d, WGMMA_N); }
