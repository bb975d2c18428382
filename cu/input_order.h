/* An epoch's order as a function instead of a table, so that no list of indices is shuffled, stored or uploaded.
 *
 * A Feistel network permutes the numbers of some count of bits: each round flips bits in one half by a hash of the
 * other half, which can be undone whatever the hash is. Applying it again until the result is below `count` walks
 * along the permutation's cycles, and so permutes 0 to count - 1, in under two tries on average. */
#pragma once

#include "cu/random.h"

SHARED_INLINE uint32_t order_scramble(uint64_t key, uint32_t number, int bits) {
    int low_bits = bits / 2;
    uint32_t low_mask = (1U << low_bits) - 1, high_mask = (1U << (bits - low_bits)) - 1;
    uint32_t low = number & low_mask, high = number >> low_bits;
    for (uint64_t round = 0; round < 6; round += 2) {
        high ^= (uint32_t)random_draw(key, round << 32 | low) & high_mask;
        low ^= (uint32_t)random_draw(key, (round + 1) << 32 | high) & low_mask;
    }
    return high << low_bits | low;
}

/* Which of `count` samples comes at `place`, which is below `count`. */
SHARED_INLINE int32_t order_sample(uint64_t seed, int32_t epoch, int32_t count, int32_t place) {
    uint64_t key = random_key(seed, RANDOM_ORDER, epoch);
    int bits = 4; /* fewer would mix badly */
    while ((uint32_t)(count - 1) >> bits) bits++;
    uint32_t sample = place;
    do sample = order_scramble(key, sample, bits);
    while (sample >= (uint32_t)count);
    return (int32_t)sample;
}
