/* Fixed random noise of the model's input shape, for timing. An epoch draws on a pool of images that is quick to make
 * yet too large for a GPU's cache, so each step reads and converts its batch as it would with real data. */
#include "cu/launch.h"
#include "cu/random.h"
#include "data/formats/format.h"

#include <string.h>

enum { CLASSES = 1000, EPOCH_SAMPLES = 51200, POOL_BYTES = 64 << 20, TEST_SAMPLES = 1000, TEST_BYTES = 1 << 20 };

static void make_split(Split *split, ImageShape shape, int32_t most_images, int32_t most_bytes, uint64_t key) {
    split_allocate(split, (int32_t)smaller(most_images, divide_up(most_bytes, image_values(shape))), shape);
    uint8_t *pixels = split->originals.pixels;
    size_t size = (size_t)split->stored * image_values(shape), at = 0;
    for (; at + sizeof key <= size; at += sizeof key)
        memcpy(pixels + at, &(uint64_t){random_draw(key, at)}, sizeof key);
    for (; at < size; at++) pixels[at] = (uint8_t)random_draw(key, at);
    for (int32_t i = 0; i < split->stored; i++) split->labels[i] = (int32_t)(random_draw(key, size + i) % CLASSES);
    split->labels[0] = CLASSES - 1; /* the largest label says how many classes there are */
}

static bool make_set(const Place *place, const DataRequest *request, Dataset *dataset, Error *error) {
    (void)place, (void)error;
    make_split(&dataset->test, request->shape, TEST_SAMPLES, TEST_BYTES, random_key(0, RANDOM_DATA, ROLE_TEST));
    if (request->test_only) return true;
    make_split(&dataset->train, request->shape, EPOCH_SAMPLES, POOL_BYTES, random_key(0, RANDOM_DATA, ROLE_TRAIN));
    dataset->train.count = EPOCH_SAMPLES;
    return true;
}

const Format synthetic_format = {.name = "synthetic", .read = make_set};
