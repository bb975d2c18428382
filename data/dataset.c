#include "data/dataset.h"

#include "base/counting.h"
#include "base/heap.h"
#include "data/formats/find.h"
#include "data/image/image.h"
#include "data/preview.h"
#include "data/steps.h"

#include <stdarg.h>
#include <stdio.h>

/* The messages of these steps concern the set as a whole. */
static bool arrange(const DataRequest *request, Dataset *dataset, Error *error) {
    if (!classes_settle(request, dataset, error)) return false;
    if (dataset->class_count < 2 && !request->test_only)
        return fail(error, "it has only one class, '%s'; training needs at least two", dataset->class_names[0]);

    return request->test_only ? select_for_scoring(request, dataset, error)
                              : select_for_training(request, dataset, error);
}

static bool keep_or_stream(const DataRequest *request, Dataset *dataset, Split *split, Error *error) {
    bool training = split == &dataset->train;
    split->conversion = dataset->conversion;
    split->fitting.fit = request->fit;
    split->route = request->route;
    if (request->stream) split->route.cache = CACHE_NONE;
    split_set_shape(split, request->shape, training && request->augment & AUGMENT_RESIZED_CROP);
    preview_take(split);
    double cut = split->preview.mean_cut_share;
    if (split == &dataset->test && cut >= 0.005)
        dataset_note(dataset,
                     "the crop cuts off %.0f%% of an image on average; --fit pad or --fit stretch would keep it all",
                     100 * cut);
    return !preview_favors_keeping(split, training && !request->skip_statistics) || split_keep(split, error);
}

/* A split that is kept forgets its paths. */
static void keep_names(Dataset *dataset) {
    const Split *split = &dataset->test;
    if (!split->originals.paths) return;
    dataset->image_names = NEW(char *, split->stored + 1);
    for (int32_t i = 0; i < split->stored; i++) dataset->image_names[i] = heap_copy(split->originals.paths[i]);
}

static bool prepare_images(const DataRequest *request, Dataset *dataset, Error *error) {
    keep_names(dataset);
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

static bool read_set(const DataRequest *request, Dataset *dataset, Error *error) {
    if (!find_and_read(request, dataset, error)) return false;
    if (dataset_is_built_in(dataset)) dataset->built_in = request->path;
    if (!arrange(request, dataset, error)) return fail(error, "%s: %s", request->path, error->message);
    if (!dataset->built_in && !request->test_only) classes_note_rare(dataset);
    return prepare_images(request, dataset, error) &&
           (survey_variety(&dataset->train, error) || fail(error, "%s: %s", request->path, error->message));
}

bool dataset_open(const DataRequest *request, Dataset *dataset, Error *error) {
    bool fine = begin(request, dataset, error) && read_set(request, dataset, error);
    if (!fine) dataset_close(dataset);
    return fine;
}

static bool prepare_named_images(const DataRequest *request, Dataset *dataset, Error *error) {
    keep_names(dataset);
    return keep_or_stream(request, dataset, &dataset->test, error) || fail(error, "%s" SKIP_ADVICE, error->message);
}

bool dataset_open_images(const DataRequest *request, char *const *paths, int count, Dataset *dataset, Error *error) {
    if (!begin(request, dataset, error)) return false;
    dataset->format = "images";
    bool fine = find_unlabelled(request, paths, count, dataset, error) &&
                (!request->skip_bad_images || select_decodable(dataset, error)) &&
                prepare_named_images(request, dataset, error);
    if (!fine) dataset_close(dataset);
    return fine;
}

void dataset_close(Dataset *dataset) {
    for (int i = 0; i < SPLITS; i++) split_free(dataset_split(dataset, i));
    free(dataset->label_sets);
    seen_free(&dataset->seen);
    classes_free(dataset);
    for (char **name = dataset->image_names; name && *name; name++) free(*name);
    free(dataset->image_names);
    for (int i = 0; i < dataset->note_count; i++) free(dataset->notes[i]);
    *dataset = (Dataset){0};
}

int64_t *dataset_class_counts(const Dataset *dataset) {
    int64_t classes = dataset->class_count, *counts = NEW(int64_t, classes);
    for (int32_t i = 0; i < dataset->train.stored; i++) {
        int64_t label = dataset->train.labels[i];
        if (!dataset->label_sets) counts[label]++;
        for (int c = 0; dataset->label_sets && c < classes; c++) counts[c] += dataset->label_sets[label * classes + c];
    }
    return counts;
}

static uint64_t hash_split(uint64_t hash, const Split *split) {
    size_t count = (size_t)split->stored;
    hash = hash_add(hash, split->labels, count * sizeof(int32_t));
    if (split->slots) return hash_add(hash, split->slots, count * split->slot_bytes);
    for (int32_t i = 0; split->originals.pixels && i < split->stored; i++)
        hash = hash_add(hash, originals_image(&split->originals, i), image_values(split->originals.shape));
    return hash;
}

uint64_t dataset_checksum(const Dataset *dataset) {
    uint64_t hash = hash_add(HASH_START, dataset->label_sets, (size_t)dataset->label_set_count * dataset->class_count);
    return hash_split(hash_split(hash_split(hash, &dataset->train), &dataset->validation), &dataset->test);
}
