/* Tables and arrays of two dimensions store an image as one row of values, and do not say what shape it had. */
#include "data/formats/array.h"

#include "base/heap.h"
#include "cu/launch.h"

#include <math.h>
#include <string.h>

enum { COMPARED_VALUES = 1 << 20 };

bool flat_shape(int32_t values, ImageShape input, ImageShape *shape) {
    *shape = input;
    for (int32_t channels = 1; channels <= 3 && channels < values && image_values(*shape) != values; channels += 2) {
        int32_t side = (int32_t)sqrt((double)values / channels);
        *shape = values == channels * input.h * input.w ? (ImageShape){channels, input.h, input.w}
                                                        : (ImageShape){channels, side, side};
    }
    return image_values(*shape) == values;
}

static int64_t difference_at(const Split *split, int32_t distance) {
    const uint8_t *pixels = split->originals.pixels;
    int64_t count = smaller((int64_t)split->stored * split->originals.shape.w, COMPARED_VALUES), sum = 0;
    for (int64_t i = distance; i < count; i++) sum += abs(pixels[i] - pixels[i - distance]);
    return sum;
}

/* A value is most like the one above it, which is w values back in a plane, and w * c where channels alternate. */
static bool looks_interleaved(const Split *split, ImageShape shape) {
    return 10 * difference_at(split, shape.w * shape.c) < 9 * difference_at(split, shape.w);
}

static void interleave(Split *split, ImageShape shape) {
    int32_t values = image_values(shape), plane = shape.h * shape.w;
    uint8_t *planes = NEW(uint8_t, values);
    for (int32_t n = 0; n < split->stored; n++) {
        uint8_t *image = split->originals.pixels + (size_t)n * values;
        memcpy(planes, image, values);
        for (int32_t i = 0; i < plane; i++)
            for (int32_t c = 0; c < shape.c; c++) *image++ = planes[c * plane + i];
    }
    free(planes);
}

static bool is_flat(const Split *split) { return split->originals.shape.c == 1 && split->originals.shape.h == 1; }

bool flat_unfold(ImageShape input, Dataset *dataset, Error *error) {
    bool planar = false, decided = false;
    for (int i = 0; i < SPLITS; i++) {
        Split *split = dataset_split(dataset, i);
        if (!is_flat(split)) continue;
        int32_t values = split->originals.shape.w;
        ImageShape shape;
        if (!flat_shape(values, input, &shape))
            return fail(error, "%d values an image make neither a square nor the model's input, %dx%dx%d", values,
                        input.c, input.h, input.w);
        if (shape.c > 1 && !decided) {
            planar = !looks_interleaved(split, shape);
            decided = true;
            dataset_note(dataset, "each row is read as %dx%dx%d, %s", shape.c, shape.h, shape.w,
                         planar ? "one channel after another" : "a pixel's channels side by side");
        }
        if (planar) interleave(split, shape);
        split->originals.shape = shape;
    }
    return true;
}
