/* Random numbers without state: each is a hash of what it is for. So any thread of any worker can draw any of them,
 * and a run does not depend on how many workers share it or on where it was resumed. */
#pragma once

#include "cu/types.h"

typedef enum { RANDOM_WEIGHTS, RANDOM_ORDER, RANDOM_AUGMENT, RANDOM_DROPOUT, RANDOM_DATA } RandomUse;

/* Draw number `counter` under `key`, with SplitMix64's constants. A draw can be the key of further draws. */
SHARED_INLINE uint64_t random_draw(uint64_t key, uint64_t counter) {
    uint64_t bits = key + (counter + 1) * 0x9e3779b97f4a7c15ULL;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
    return bits ^ bits >> 31;
}

/* `occasion` is the step, the epoch or whatever else makes this use differ from the last. */
SHARED_INLINE uint64_t random_key(uint64_t seed, RandomUse use, uint64_t occasion) {
    return random_draw(random_draw(random_draw(0, seed), use), occasion);
}

/* In [0, 1). */
SHARED_INLINE float random_uniform(uint64_t bits) { return (float)(uint32_t)(bits >> 40) * (1.0F / 16777216); }
