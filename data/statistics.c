/* Mean and std from sums of whole numbers, which are exact in any order and so the same on any number of cores. */
#include "data/split.h"

#include "base/heap.h"
#include "base/parallel.h"
#include "cu/launch.h"
#include "data/preview.h"

#include <math.h>
#include <stdatomic.h>

/* A group's squares must fit 32 bits. */
enum { GROUP_BYTES = 1 << 20, MAX_GROUP_IMAGES = 1024 };

typedef struct {
    const Split *split;
    int32_t images, group_images;
    _Atomic uint64_t pixels, sums[NORMALIZED_CHANNELS], squares[NORMALIZED_CHANNELS];
} Totals;

/* Sums for each place in a slot, not for each channel, make a loop that vectorises. */
static void add_image(const uint8_t *restrict image, int32_t count, uint32_t *restrict sums,
                      uint32_t *restrict squares) {
    for (int32_t i = 0; i < count; i++) {
        sums[i] += image[i];
        squares[i] += (uint16_t)(image[i] * image[i]);
    }
}

static int32_t distinct_channels(ImageShape shape) { return shape.c <= NORMALIZED_CHANNELS ? shape.c : 1; }

static void add_channels(_Atomic uint64_t *totals, const uint32_t *places, const Split *split) {
    int32_t channels = distinct_channels(split->shape);
    for (int32_t c = 0; c < channels; c++) {
        uint64_t total = 0;
        for (int32_t i = c; i < split->slot_bytes; i += channels) total += places[i];
        totals[c] += total;
    }
}

static bool add_group(void *shared, int32_t group, Error *error) {
    Totals *totals = shared;
    const Split *split = totals->split;
    uint32_t *sums = NEW(uint32_t, split->slot_bytes), *squares = NEW(uint32_t, split->slot_bytes);
    uint8_t *fetched = NEW(uint8_t, split->slot_bytes);
    int64_t first = (int64_t)group * totals->group_images, end = smaller(first + totals->group_images, totals->images);
    uint64_t values = 0;
    bool fine = true;
    for (int64_t i = first; i < end && fine; i++) {
        int32_t index = (int32_t)(i * split->stored / totals->images);
        Extent extent = split->extents ? split->extents[index] : (Extent){split->shape.h, split->shape.w};
        fine = split->slots || split_fetch(split, index, fetched, &extent, error);
        int32_t count = extent.h * extent.w * split->shape.c;
        add_image(split->slots ? split->slots + (size_t)index * split->slot_bytes : fetched, count, sums, squares);
        values += count;
    }
    totals->pixels += values / distinct_channels(split->shape);
    add_channels(totals->sums, sums, split);
    add_channels(totals->squares, squares, split);
    free(fetched);
    free(squares);
    free(sums);
    return fine;
}

bool split_statistics(const Split *split, Normalization *normalization, Error *error) {
    Totals totals = {.split = split,
                     .images = (int32_t)smaller(split->stored, divide_up(STATISTICS_SAMPLE_BYTES, split->slot_bytes)),
                     .group_images = (int32_t)smaller(divide_up(GROUP_BYTES, split->slot_bytes), MAX_GROUP_IMAGES)};
    if (!attempt_all((int32_t)divide_up(totals.images, totals.group_images), add_group, &totals, error)) return false;
    for (int32_t c = 0; c < distinct_channels(split->shape); c++) {
        double mean = (double)totals.sums[c] / (double)totals.pixels;
        double variance = (double)totals.squares[c] / (double)totals.pixels - mean * mean;
        normalization->mean[c] = (float)(mean / 255);
        normalization->std[c] = variance > 0 ? (float)(sqrt(variance) / 255) : 1;
    }
    return true;
}
