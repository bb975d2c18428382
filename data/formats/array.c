#include "data/formats/array.h"

#include "base/counting.h"
#include "base/heap.h"
#include "cu/random.h"
#include "data/bytes.h"
#include "data/image/raster.h"
#include "data/steps.h"

#include <float.h>
#include <inttypes.h>

size_t array_blob_bytes(const Array *array) {
    double bytes = array->value_bytes;
    for (int i = 0; i < array->rank; i++) bytes *= (double)array->sizes[i];
    return (size_t)fmin(bytes + (double)array->header_bytes, MAX_MAPPED_BYTES + 1);
}

bool array_check_size(const Array *array, Error *error) {
    size_t bytes = array_blob_bytes(array);
    if (bytes > MAX_MAPPED_BYTES)
        return fail(error, "its header claims more than the limit of %zu TiB", MAX_MAPPED_BYTES >> 40);
    if (bytes == array->header_bytes) return fail(error, "it holds no values");
    if (array->sizes[0] > MAX_SAMPLES) return fail(error, "more than the limit of %d samples", MAX_SAMPLES);
    return bytes == array->blob.size ||
           fail(error, "%s: its header promises %zu bytes, and there are %zu",
                bytes > array->blob.size ? "cut short" : "too long", bytes, array->blob.size);
}

static bool holds_bytes(const Array *array) { return array->kind == 'u' && array->value_bytes == 1; }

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

/* Where an image's rows, columns and channels lie in the array. */
typedef struct {
    Axis images, h, w, c;
} Axes;

/* A list of pixels that is a square number long, such as N x 1024 x 3, is folded into that square. */
static bool fold(Axes *axes, Axis pixels, Axis channels) {
    enum { LEAST_SIDE = 8 };
    int64_t side = llrint(sqrt((double)pixels.size));
    if (channels.size != 3 || side < LEAST_SIDE || side * side != pixels.size) return false;
    *axes = (Axes){axes->images, {side, side * pixels.stride}, {side, pixels.stride}, channels};
    return true;
}

/* A column of values is turned into a row, to which flat_unfold() gives its shape. */
static Axes find_axes(const Array *array, ImageShape input) {
    static const int flat[] = {2, 1, 3}, planar[] = {2, 3, 1}, interleaved[] = {1, 2, 3}; /* the axes of h, w and c */
    const int *order = array->rank == 2 ? flat : channels_come_first(array, input) ? planar : interleaved;
    Axes axes = {axis_of(array, 0), axis_of(array, order[0]), axis_of(array, order[1]), axis_of(array, order[2])};
    if (axes.h.size == input.h && axes.w.size == input.w) return axes;
    if (axes.w.size == 1) axes = (Axes){axes.images, axes.w, axes.h, axes.c};
    if (axes.h.size == 1 && axes.w.size == 1 && axes.c.size != input.c)
        axes = (Axes){axes.images, axes.h, axes.c, axes.w};
    if (axes.h.size == 1) fold(&axes, axes.w, axes.c);
    else if (axes.c.size == 1 && !fold(&axes, axes.h, axes.w)) fold(&axes, axes.w, axes.h);
    return axes;
}

static int64_t pixel_index(const Axes *axes, int64_t image, int64_t y, int64_t x) {
    return image * axes->images.stride + y * axes->h.stride + x * axes->w.stride;
}

/* Two or four channels end in alpha, unless the model takes that many. */
static bool has_alpha(const Axes *axes, ImageShape input) {
    return (axes->c.size == 2 || axes->c.size == 4) && (input.c == 1 || input.c == 3);
}

/* The least and the greatest value of each channel. Channels beyond NORMALIZED_CHANNELS count as the first. */
typedef struct {
    double least[NORMALIZED_CHANNELS], most[NORMALIZED_CHANNELS];
    double lowest, highest; /* of all but alpha */
} Range;

static bool find_range(const Array *array, const Axes *axes, int64_t colours, Range *range, Error *error) {
    *range = (Range){.lowest = INFINITY, .highest = -INFINITY};
    for (int c = 0; c < NORMALIZED_CHANNELS; c++) range->least[c] = INFINITY, range->most[c] = -INFINITY;
    for (int64_t n = 0; n < axes->images.size; n++)
        for (int64_t y = 0; y < axes->h.size; y++)
            for (int64_t x = 0; x < axes->w.size; x++)
                for (int64_t c = 0; c < axes->c.size; c++) {
                    double value = value_at(array, pixel_index(axes, n, y, x) + c * axes->c.stride);
                    if (!(fabs(value) <= FLT_MAX))
                        return fail(error, "image %" PRId64 " has the value %g; pixels must be finite", n, value);
                    int64_t own = axes->c.size <= NORMALIZED_CHANNELS ? c : 0;
                    if (value < range->least[own]) range->least[own] = value;
                    if (value > range->most[own]) range->most[own] = value;
                }
    for (int64_t c = 0; c < smaller(colours, NORMALIZED_CHANNELS); c++) {
        range->lowest = fmin(range->lowest, range->least[c]);
        range->highest = fmax(range->highest, range->most[c]);
    }
    return true;
}

/* The value that stands for white: 1 among fractions, else the top of a byte or of 16 bits. */
static double usual_white(const Array *array, double highest) {
    if (highest * 255 < 255.5 && (array->kind == 'f' || array->kind == 'b')) return 1;
    return highest > 255.5 && array->kind == 'u' && array->value_bytes == 2 ? UINT16_MAX : 255;
}

static ValueSample take_sample(const Array *array, const Axes *axes, int64_t colours, const Range *range) {
    int channels = colours <= NORMALIZED_CHANNELS ? (int)colours : 1;
    int64_t area = axes->h.size * axes->w.size, total = axes->images.size * area;
    int64_t count = smaller(total, SAMPLED_VALUES / channels);
    ValueSample sample = {NEW(double, (count + 2) * channels), count + 2, channels, usual_white(array, range->highest)};
    for (int64_t i = 0; i < count; i++) {
        int64_t pixel = count == total ? i : (int64_t)(random_draw(0, i) % (uint64_t)total);
        int64_t index = pixel_index(axes, pixel / area, pixel % area / axes->w.size, pixel % axes->w.size);
        for (int c = 0; c < channels; c++)
            sample.values[i * channels + c] =
                value_at(array, index + (channels == colours ? c : i % colours) * axes->c.stride);
    }
    memcpy(sample.values + count * channels, range->least, channels * sizeof(double));
    memcpy(sample.values + (count + 1) * channels, range->most, channels * sizeof(double));
    return sample;
}

static void gather_images(const Array *array, const Axes *axes, int64_t colours, const PixelConversion *conversion,
                          const double whites[2], uint8_t *to) {
    static const PixelConversion usual = {0};
    bool bytes = holds_bytes(array);
    for (int64_t n = 0; n < axes->images.size; n++)
        for (int64_t y = 0; y < axes->h.size; y++)
            for (int64_t x = 0; x < axes->w.size; x++)
                for (int64_t c = 0; c < axes->c.size; c++) {
                    double value = value_at(array, pixel_index(axes, n, y, x) + c * axes->c.stride);
                    *to++ = bytes ? (uint8_t)value
                                  : conversion_level(c < colours ? conversion : &usual, value, (int)c,
                                                     whites[c >= colours]);
                }
}

static bool gather_deep(const Array *array, const Axes *axes, const DataRequest *request, bool first, Dataset *dataset,
                        Split *split, Error *error) {
    int64_t colours = axes->c.size - has_alpha(axes, request->shape);
    Range range;
    if (!find_range(array, axes, colours, &range, error)) return false;
    ValueSample sample = take_sample(array, axes, colours, &range);
    bool fine = survey_values(&sample, request, first, dataset, error);
    free(sample.values);
    if (!fine) return false;
    if (!dataset->conversion.curve_count && (range.lowest < 0 || range.highest * 255 / sample.white >= 255.5))
        return fail(error, "its pixels run from %g to %g, but the model is trained on 0 to 255, or 0.0 to 1.0",
                    range.lowest, range.highest);
    double whites[] = {sample.white, colours < axes->c.size ? usual_white(array, range.most[colours]) : 1};
    gather_images(array, axes, colours, &dataset->conversion, whites, split->originals.pixels);
    return true;
}

static void flatten_alpha(Split *split) {
    ImageShape *shape = &split->originals.shape;
    size_t area = (size_t)shape->h * shape->w, from = area * shape->c, to = from - area;
    for (size_t n = 0; n < (size_t)split->count; n++) {
        pixels_flatten(split->originals.pixels + n * from, area, shape->c, ALPHA_STRAIGHT);
        memmove(split->originals.pixels + n * to, split->originals.pixels + n * from, to);
    }
    shape->c--;
}

static bool is_in_order(const Axes *axes) {
    int64_t stride = 1;
    const Axis inside_out[] = {axes->c, axes->w, axes->h, axes->images};
    for (int i = 0; i < COUNT_OF(inside_out); stride *= inside_out[i++].size)
        if (inside_out[i].size > 1 && inside_out[i].stride != stride) return false;
    return true;
}

/* Bytes that are in order already need no second home. */
static void take_over_blob(Array *array, Originals *originals) {
    uint8_t *values = array->blob.bytes + array->header_bytes;
    if (array->blob.map.bytes) {
        originals->mapping = NEW(SharedMap, 1);
        *originals->mapping = (SharedMap){array->blob.map, 1};
        originals->pixels = values;
    } else originals->pixels = memmove(array->blob.bytes, values, array->blob.size - array->header_bytes);
    array->blob = (Blob){0};
}

/* A mapped file cannot be written, so it serves only where neither alpha nor flat rows of colour need rearranging. */
static bool serves_as_it_is(const Array *array, const Axes *axes, ImageShape input) {
    ImageShape unfolded;
    bool flat = axes->h.size == 1 && axes->c.size == 1;
    bool rearranged =
        has_alpha(axes, input) || (flat && flat_shape((int32_t)axes->w.size, input, &unfolded) && unfolded.c > 1);
    return holds_bytes(array) && is_in_order(axes) && !(array->blob.map.bytes && rearranged);
}

bool array_to_images(Array *array, const DataRequest *request, Dataset *dataset, Split *split, Error *error) {
    if (array->rank < 2) return fail(error, "expected images, but it has only one dimension");
    Axes axes = find_axes(array, request->shape);
    if (axes.h.size * axes.w.size * axes.c.size > MAX_IMAGE_PIXELS)
        return fail(error, "its images are over the limit of %d values", MAX_IMAGE_PIXELS);

    bool first = dataset->train.count + dataset->validation.count + dataset->test.count == 0;
    ImageShape shape = {(int32_t)axes.c.size, (int32_t)axes.h.size, (int32_t)axes.w.size};
    int32_t count = (int32_t)axes.images.size;
    if (serves_as_it_is(array, &axes, request->shape)) {
        *split = (Split){.count = count, .stored = count, .labels = NEW(int32_t, count), .originals.shape = shape};
        take_over_blob(array, &split->originals);
    } else {
        if ((size_t)count * image_values(shape) > MAX_BLOB_BYTES)
            return fail(
                error,
                "it is over the limit of %zu GiB for arrays that must be converted; save it as uint8, N x H x W x C",
                MAX_BLOB_BYTES >> 30);
        split_allocate(split, count, shape);
        if (holds_bytes(array)) gather_images(array, &axes, axes.c.size, NULL, NULL, split->originals.pixels);
        else if (!gather_deep(array, &axes, request, first, dataset, split, error)) return false;
    }
    if (!has_alpha(&axes, request->shape) || dataset->conversion.version_1) return true;
    if (first) dataset_note(dataset, "the last of the %d channels is taken for alpha", (int)axes.c.size);
    flatten_alpha(split);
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
        if (one_hot && isnan(label))
            return fail(error, "row %d is not one-hot; for several classes an image, add --multi-label", i);
        if (!(label >= 0 && label < MAX_CLASSES) || label != floor(label))
            return fail(error, "label %d is %g; labels must be whole numbers from 0 to %d", i, label, MAX_CLASSES - 1);
        split->labels[i] = (int32_t)label;
    }
    return true;
}

bool array_to_label_sets(const Array *array, Dataset *dataset, Split *split, Error *error) {
    Axis rows = axis_of(array, 0), columns = axis_of(array, 1);
    if (array->rank != 2 || rows.size != split->count || columns.size < 2 || columns.size > MAX_CLASSES)
        return fail(error, "--multi-label needs a row for each of the %d images, with a 0 or 1 for each class",
                    split->count);
    if (dataset->label_sets && dataset->class_count != columns.size)
        return fail(error, "%" PRId64 " classes, but another split has %d", columns.size, dataset->class_count);
    if (dataset->label_set_count + rows.size > MAX_SAMPLES)
        return fail(error, "more than the limit of %d samples", MAX_SAMPLES);
    for (int next = dataset->class_count; next < columns.size; next++)
        *APPEND(dataset->class_names, dataset->class_count) = heap_format("%d", next);
    dataset->label_sets = heap_resize(dataset->label_sets, dataset->label_set_count + rows.size, columns.size);
    for (int32_t row = 0; row < split->count; row++) {
        split->labels[row] = dataset->label_set_count++;
        for (int64_t i = 0; i < columns.size; i++) {
            double value = value_at(array, row * rows.stride + i * columns.stride);
            if (value != 0 && value != 1) return fail(error, "row %d holds %g, which is neither 0 nor 1", row, value);
            dataset->label_sets[split->labels[row] * columns.size + i] = value == 1;
        }
    }
    return true;
}
