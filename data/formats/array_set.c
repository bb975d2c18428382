/* A data set of arrays: images and labels for each split, loaded side by side. */
#include "base/heap.h"
#include "base/parallel.h"
#include "data/formats/array.h"

typedef struct {
    const ArraySet *set;
    const Entry *entries[SPLITS][2]; /* images, then labels */
    Array arrays[SPLITS][2];
} Parts;

static bool check_pair(const Entry *const pair[2], Error *error) {
    if (pair[0] && !pair[1]) return fail(error, "%s: its labels are missing", pair[0]->path);
    if (pair[1] && !pair[0]) return fail(error, "%s: its images are missing", pair[1]->path);
    return true;
}

static bool load_part(void *shared, int32_t index, Error *error) {
    Parts *parts = shared;
    const Entry *entry = parts->entries[index / 2][index % 2];
    return !entry || parts->set->load(entry, parts->set->source, &parts->arrays[index / 2][index % 2], error);
}

static bool fill_split(Parts *parts, int index, const DataRequest *request, Dataset *dataset, Error *error) {
    const Entry *const *entries = parts->entries[index];
    Array *arrays = parts->arrays[index];
    Split *split = dataset_split(dataset, index);
    if (!entries[0]) return true;
    if (!array_to_images(&arrays[0], request, dataset, split, error))
        return fail(error, "%s: %s", entries[0]->path, error->message);
    return (request->multi_label ? array_to_label_sets(&arrays[1], dataset, split, error)
                                 : array_to_labels(&arrays[1], split, error)) ||
           fail(error, "%s: %s", entries[1]->path, error->message);
}

bool array_set_read(const ArraySet *set, const DataRequest *request, Dataset *dataset, Error *error) {
    Parts parts = {.set = set};
    for (int i = SPLITS - 1; i >= 0; i--) {
        parts.entries[i][0] = cast_entry(&set->images, ROLE_TRAIN + i);
        parts.entries[i][1] = cast_entry(&set->labels, ROLE_TRAIN + i);
        if (request->test_only && parts.entries[i][0]) break;
    }
    bool fine = true;
    for (int i = 0; i < SPLITS && fine; i++) fine = check_pair(parts.entries[i], error);
    fine = fine && attempt_all(2 * SPLITS, load_part, &parts, error);
    for (int i = 0; i < SPLITS && fine; i++) fine = fill_split(&parts, i, request, dataset, error);
    for (int i = 0; i < 2 * SPLITS; i++) blob_free(&parts.arrays[i / 2][i % 2].blob);
    return fine;
}
