#include "data/formats/array.h"

#include "base/heap.h"
#include "data/bytes.h"
#include "data/image/image.h"

#include <inttypes.h>

size_t array_blob_bytes(const Array *array) {
    double bytes = array->value_bytes;
    for (int i = 0; i < array->rank; i++) bytes *= (double)array->sizes[i];
    return (size_t)fmin(bytes + (double)array->header_bytes, MAX_BLOB_BYTES + 1);
}

bool array_check_size(const Array *array, Error *error) {
    size_t bytes = array_blob_bytes(array);
    if (bytes > MAX_BLOB_BYTES)
        return fail(error, "its header claims more than the limit of %zu GiB", MAX_BLOB_BYTES >> 30);
    if (bytes == array->header_bytes) return fail(error, "it holds no values");
    if (array->sizes[0] > MAX_SAMPLES) return fail(error, "more than the limit of %d samples", MAX_SAMPLES);
    return bytes == array->blob.size ||
           fail(error, "%s: its header promises %zu bytes, and there are %zu",
                bytes > array->blob.size ? "cut short" : "too long", bytes, array->blob.size);
}

static double value_at(const Array *array, int64_t index) {
    int size = array->value_bytes;
    const uint8_t *bytes = array->blob.bytes + array->header_bytes + index * size;
    union {
        uint64_t bits;
        double wide;
        float single; /* the low half, on a little-endian host */
    } value = {array->big_endian ? bytes_big(bytes, size) : bytes_little(bytes, size)};
    if (array->kind == 'f')
        return size == 8 ? value.wide : size == 4 ? value.single : f16_to_float((uint16_t)value.bits);
    int spare = 64 - 8 * size;
    return array->kind == 'i' ? (double)((int64_t)(value.bits << spare) >> spare) : (double)value.bits;
}

/* An axis that the array lacks has one place. */
typedef struct {
    int64_t size, stride;
} Axis;

static Axis axis_of(const Array *array, int number) {
    if (number >= array->rank) return (Axis){1, 0};
    Axis axis = {array->sizes[number], 1};
    for (int i = 0; i < array->rank; i++)
        if (array->column_major ? i < number : i > number) axis.stride *= array->sizes[i];
    return axis;
}

static bool channels_come_first(const Array *array, ImageShape input) {
    const int64_t *sizes = array->sizes;
    if (array->rank != 4 || (sizes[1] == input.h && sizes[2] == input.w && sizes[3] == input.c)) return false;
    if (sizes[1] == input.c && sizes[2] == input.h && sizes[3] == input.w) return true;
    return sizes[3] > 4 && (sizes[1] <= 4 || (sizes[1] == input.c && sizes[3] != input.c));
}

/* What turns the values into levels. Fractions that pass 1 are neither on one scale nor on the other: read as levels,
 * they would be rounded to a few shades of black. */
static bool find_scale(const Array *array, double *scale, Error *error) {
    int64_t count = (int64_t)(array->blob.size - array->header_bytes) / array->value_bytes;
    Axis images = axis_of(array, 0);
    double most = 0, sum = 0, rounding = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = value_at(array, i);
        if (!(value >= 0 && value <= 255))
            return fail(error,
                        "image %" PRId64 " has the value %g; pixels must run from 0 to 255, or from 0.0 to 1.0, "
                        "and not be normalised yet",
                        i / images.stride % images.size, value);
        if (value > most) most = value;
        sum += value;
        rounding += fabs(value - (int)(value + 0.5));
    }
    *scale = most * 255 < 255.5 && (array->kind == 'f' || array->kind == 'b') ? 255 : 1;
    return *scale > 1 || rounding <= 0.05 * sum ||
           fail(error, "its pixels are small fractions, but reach %g; they must run from 0.0 to 1.0, or from 0 to 255",
                most);
}

static void gather_images(const Array *array, const Axis axes[3], double scale, Split *split) {
    uint8_t *to = split->originals.pixels;
    int64_t image_stride = axis_of(array, 0).stride;
    for (int64_t n = 0; n < split->count; n++)
        for (int64_t y = 0; y < axes[0].size; y++)
            for (int64_t x = 0; x < axes[1].size; x++)
                for (int64_t c = 0; c < axes[2].size; c++) {
                    int64_t index = n * image_stride + y * axes[0].stride + x * axes[1].stride + c * axes[2].stride;
                    *to++ = (uint8_t)lrint(value_at(array, index) * scale);
                }
}

/* Bytes that are in order already need no second home. */
static void take_over_blob(Array *array, Split *split) {
    free(split->originals.pixels);
    split->originals.pixels =
        memmove(array->blob.bytes, array->blob.bytes + array->header_bytes, array->blob.size - array->header_bytes);
    array->blob = (Blob){0};
}

bool array_to_images(Array *array, ImageShape input, Split *split, Error *error) {
    if (array->rank < 2) return fail(error, "expected images, but it has only one dimension");
    static const int flat[] = {2, 1, 3}, planar[] = {2, 3, 1}, interleaved[] = {1, 2, 3}; /* the axes of h, w and c */
    const int *order = array->rank == 2 ? flat : channels_come_first(array, input) ? planar : interleaved;
    Axis axes[] = {axis_of(array, order[0]), axis_of(array, order[1]), axis_of(array, order[2])};
    if (axes[0].size * axes[1].size * axes[2].size > MAX_IMAGE_PIXELS)
        return fail(error, "its images are over the limit of %d values", MAX_IMAGE_PIXELS);

    bool bytes = array->kind == 'u' && array->value_bytes == 1;
    double scale = 1;
    if (!bytes && !find_scale(array, &scale, error)) return false;
    split_allocate(split, (int32_t)array->sizes[0],
                   (ImageShape){(int32_t)axes[2].size, (int32_t)axes[0].size, (int32_t)axes[1].size});
    if (bytes && !array->column_major && order != planar) take_over_blob(array, split);
    else gather_images(array, axes, scale, split);
    return true;
}

/* NaN unless exactly one value of the row is 1 and the others are 0. */
static double hot_column(const Array *array, int64_t row) {
    Axis rows = axis_of(array, 0), columns = axis_of(array, 1);
    double hot = NAN;
    for (int64_t i = 0; i < columns.size; i++) {
        double value = value_at(array, row * rows.stride + i * columns.stride);
        if (value != 0 && (value != 1 || !isnan(hot))) return NAN;
        if (value == 1) hot = (double)i;
    }
    return hot;
}

bool array_to_labels(const Array *array, Split *split, Error *error) {
    if (array->rank > 2) return fail(error, "expected labels, but it has %d dimensions", array->rank);
    if (array->sizes[0] != split->count)
        return fail(error, "%" PRId64 " labels for %d images", array->sizes[0], split->count);
    bool one_hot = axis_of(array, 1).size > 1;
    for (int32_t i = 0; i < split->count; i++) {
        double label = one_hot ? hot_column(array, i) : value_at(array, i);
        if (one_hot && isnan(label)) return fail(error, "row %d is not one-hot; each image must have one class", i);
        if (!(label >= 0 && label < MAX_CLASSES) || label != floor(label))
            return fail(error, "label %d is %g; labels must be whole numbers from 0 to %d", i, label, MAX_CLASSES - 1);
        split->labels[i] = (int32_t)label;
    }
    return true;
}
