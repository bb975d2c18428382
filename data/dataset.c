#include "data/dataset.h"

#include "base/hash.h"
#include "base/heap.h"
#include "data/formats/classes.h"
#include "data/formats/flat.h"
#include "data/image/image.h"
#include "data/selection.h"

#include <stdarg.h>
#include <stdio.h>

/* Of fitted images, on the host and again on each device. Beyond it, a split is streamed. */
static const int64_t KEPT_BYTES = 1 << 30;

void dataset_note(Dataset *dataset, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (dataset->note_count < MAX_NOTES) dataset->notes[dataset->note_count++] = heap_copy(text);
}

/* A single file is what the person wants to train on, whatever its name. */
static bool find_training_split(const Place *place, const DataRequest *request, Dataset *dataset, Error *error) {
    if (dataset->train.count > 0 || (request->test_only && dataset->test.count > 0)) return true;
    if (!place->single_file || dataset->test.count == 0) return fail(error, "the training split is missing");
    split_free(&dataset->train);
    dataset->train = dataset->test;
    dataset->test = (Split){0};
    return true;
}

static bool check_files_conversion(ImageShape input, Dataset *dataset, Error *error) {
    if (!image_converts(3, input.c))
        return fail(error, "images are grey or RGB, but the model takes %d channels", input.c);
    dataset_note(dataset, "images are read as %s and fitted to the model's %dx%d", input.c == 1 ? "grey" : "RGB",
                 input.h, input.w);
    return true;
}

static bool check_conversion(ImageShape input, Dataset *dataset, Error *error) {
    const Originals *originals = dataset->train.count ? &dataset->train.originals : &dataset->test.originals;
    ImageShape from = originals->shape, test = dataset->test.originals.shape;
    if (originals->paths) return check_files_conversion(input, dataset, error);
    if (dataset->test.count && !image_shapes_equal(from, test))
        return fail(error, "its training images are %dx%dx%d, but its test images are %dx%dx%d", from.c, from.h, from.w,
                    test.c, test.h, test.w);
    if (!image_converts(from.c, input.c))
        return fail(error,
                    "its %dx%dx%d images do not fit the model's input, %dx%dx%d: only grey and RGB are converted",
                    from.c, from.h, from.w, input.c, input.h, input.w);
    if (!image_shapes_equal(from, input))
        dataset_note(dataset, "images are converted from %dx%dx%d to the model's %dx%dx%d", from.c, from.h, from.w,
                     input.c, input.h, input.w);
    return true;
}

/* The messages of these steps concern the set as a whole. */
static bool arrange(const Place *place, const DataRequest *request, Dataset *dataset, Error *error) {
    if (!find_training_split(place, request, dataset, error) || !flat_unfold(request->shape, dataset, error) ||
        !check_conversion(request->shape, dataset, error) || !classes_settle(request, dataset, error))
        return false;
    if (dataset->class_count < 2 && !request->test_only)
        return fail(error, "it has only one class, '%s'; training needs at least two", dataset->class_names[0]);

    if (request->test_only && dataset->test.count > 0) split_free(&dataset->train);
    if (request->skip_bad_images && !select_decodable(dataset, error)) return false;
    if (dataset->test.count == 0) select_held_out(dataset);
    if (request->test_only) split_free(&dataset->train);
    return true;
}

static bool keep_or_stream(const DataRequest *request, Dataset *dataset, Split *split, Error *error) {
    bool training = split == &dataset->train;
    split->conversion = dataset->conversion;
    split->fitting.fit = request->fit;
    split_set_shape(split, request->shape, training && request->augment & AUGMENT_RESIZED_CROP);
    if (split->count == 0 || (!request->stream && (int64_t)split->stored * split->slot_bytes <= KEPT_BYTES))
        return split_keep(split, error);
    dataset_note(dataset, "the %s split is streamed",
                 training                  ? "training"
                 : split == &dataset->test ? "test"
                                           : "validation");
    return true;
}

static bool prepare_images(const DataRequest *request, Dataset *dataset, Error *error) {
    if (keep_or_stream(request, dataset, &dataset->train, error) &&
        keep_or_stream(request, dataset, &dataset->validation, error) &&
        keep_or_stream(request, dataset, &dataset->test, error) &&
        (request->skip_statistics || request->test_only ||
         split_statistics(&dataset->train, &dataset->normalization, error)))
        return true;
    return fail(error, "%s" SKIP_ADVICE, error->message);
}

static bool begin(const DataRequest *request, Dataset *dataset, Error *error) {
    ImageShape input = request->shape;
    *dataset = (Dataset){.fit = request->fit};
    if (request->conversion) dataset->conversion = *request->conversion;
    for (int c = 0; c < NORMALIZED_CHANNELS; c++) dataset->normalization.std[c] = 1;
    return (double)input.c * input.h * input.w <= MAX_IMAGE_PIXELS ||
           fail(error, "the model's input, %dx%dx%d, is over the limit of %d values", input.c, input.h, input.w,
                MAX_IMAGE_PIXELS);
}

static bool read_from(const Format *format, const Place *place, const DataRequest *request, Dataset *dataset,
                      Error *error) {
    dataset->format = format->holds ? format->name : "built in";
    if (!format->read(place, request, dataset, error)) return false;
    if (!arrange(place, request, dataset, error)) return fail(error, "%s: %s", request->path, error->message);
    if (format->holds && !request->test_only) classes_note_rare(dataset);
    return prepare_images(request, dataset, error);
}

bool dataset_open(const DataRequest *request, Dataset *dataset, Error *error) {
    const Format *format = NULL;
    Place place = {0};
    bool fine = begin(request, dataset, error) && format_find(request->path, &format, &place, error) &&
                read_from(format, &place, request, dataset, error);
    place_free(&place);
    if (!fine) dataset_close(dataset);
    return fine;
}

/* A split that is kept forgets its paths. */
static bool prepare_named_images(const DataRequest *request, Dataset *dataset, Error *error) {
    Split *split = &dataset->test;
    dataset->image_names = NEW(char *, split->count + 1);
    for (int32_t i = 0; i < split->count; i++) dataset->image_names[i] = heap_copy(split->originals.paths[i]);
    return keep_or_stream(request, dataset, split, error) || fail(error, "%s" SKIP_ADVICE, error->message);
}

bool dataset_open_images(const DataRequest *request, char *const *paths, int count, Dataset *dataset, Error *error) {
    if (!begin(request, dataset, error)) return false;
    dataset->format = "images";
    bool fine = check_files_conversion(request->shape, dataset, error) &&
                folders_read_unlabelled(paths, count, dataset, error) &&
                (!request->skip_bad_images || select_decodable(dataset, error)) &&
                prepare_named_images(request, dataset, error);
    if (!fine) dataset_close(dataset);
    return fine;
}

void dataset_close(Dataset *dataset) {
    for (int i = 0; i < SPLITS; i++) split_free(dataset_split(dataset, i));
    free(dataset->label_sets);
    classes_free(dataset);
    for (char **name = dataset->image_names; name && *name; name++) free(*name);
    free(dataset->image_names);
    for (int i = 0; i < dataset->note_count; i++) free(dataset->notes[i]);
    *dataset = (Dataset){0};
}

static uint64_t hash_split(uint64_t hash, const Split *split) {
    size_t count = (size_t)split->stored;
    hash = hash_add(hash, split->labels, count * sizeof(int32_t));
    if (split->slots) return hash_add(hash, split->slots, count * split->slot_bytes);
    return hash_add(hash, split->originals.pixels, count * image_values(split->originals.shape));
}

uint64_t dataset_checksum(const Dataset *dataset) {
    uint64_t hash = hash_add(HASH_START, dataset->label_sets, (size_t)dataset->label_set_count * dataset->class_count);
    return hash_split(hash_split(hash_split(hash, &dataset->train), &dataset->validation), &dataset->test);
}
