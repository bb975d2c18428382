/* A checksum of device memory, to tell whether replicas still agree. Each word is hashed with its place and the hashes
 * are added up, which as integers they may be in any order. */
#pragma once

#include "cu/random.h"

typedef struct {
    const uint64_t *words;
    int64_t count;
    int64_t first_place; /* of words[0], so that several runs of memory can make one checksum */
    uint64_t *sum;       /* added to */
} ChecksumArgs;

SHARED_INLINE uint64_t checksum_term(const ChecksumArgs *args, int64_t index) {
    return random_draw(args->words[index], (uint64_t)(args->first_place + index));
}

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

void checksum_launch(LaunchList *list, const ChecksumArgs *args);
#endif
