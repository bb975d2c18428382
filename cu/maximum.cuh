// The running maximum of a window, channel by channel, and the place where each was found. As in PyTorch, the first
// of equal values wins, and so does the last NaN.
#pragma once

#include "cu/vector.cuh"

#if BF16 && __CUDA_ARCH__ >= 900 // which compares two bf16 values at once

class Maximum {
    Vector best;
    uint32_t places[VECTOR / 2];

  public:
    METHOD Maximum(const Vector &first, uint32_t place) : best(first) {
#pragma unroll
        for (uint32_t &pair : places) pair = place * 0x10001;
    }

    METHOD void challenge(const Vector &rival, uint32_t place) {
#pragma unroll
        for (int i = 0; i < VECTOR / 2; i++) {
            uint32_t greater, not_a_number;
            asm("set.gt.u32.bf16x2 %0, %1, %2;" : "=r"(greater) : "r"(rival.pairs[i]), "r"(best.pairs[i]));
            asm("set.nan.u32.bf16x2 %0, %1, %1;" : "=r"(not_a_number) : "r"(rival.pairs[i]));
            uint32_t wins = greater | not_a_number;
            best.pairs[i] = (rival.pairs[i] & wins) | (best.pairs[i] & ~wins);
            places[i] = (place * 0x10001 & wins) | (places[i] & ~wins);
        }
    }

    METHOD Vector value() const { return best; }

    // The places of channels 2i and 2i + 1, in the two halves of a word.
    METHOD uint32_t place_pair(int i) const { return places[i]; }
};

#else // the same, a channel at a time

class Maximum {
    Floats best;
    uint32_t places[VECTOR];

  public:
    METHOD Maximum(const Vector &first, uint32_t place) : best(widen(first)) {
#pragma unroll
        for (uint32_t &each : places) each = place;
    }

    METHOD void challenge(const Vector &vector, uint32_t place) {
        Floats rival = widen(vector);
#pragma unroll
        for (int i = 0; i < VECTOR; i++) {
            bool wins = (rival[i] > best[i]) | (rival[i] != rival[i]);
            best[i] = wins ? rival[i] : best[i];
            places[i] = wins ? place : places[i];
        }
    }

    METHOD Vector value() const { return narrow(best); }
    METHOD uint32_t place_pair(int i) const { return places[2 * i] | places[2 * i + 1] << 16; }
};

#endif
