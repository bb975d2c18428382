#include "base/heap.h"
#include "data/attempts.h"
#include "data/formats/array.h"

/* Images and labels of the training split, then of the test split. */
enum { PARTS = 4 };

typedef struct {
    const ArraySet *set;
    const Entry *entries[PARTS];
    Array arrays[PARTS];
} Parts;

static bool check_pair(const Entry *const pair[2], Error *error) {
    if (pair[0] && !pair[1]) return fail(error, "%s: its labels are missing", pair[0]->path);
    if (pair[1] && !pair[0]) return fail(error, "%s: its images are missing", pair[1]->path);
    return true;
}

static bool load_part(void *shared, int32_t index, Error *error) {
    Parts *parts = shared;
    return !parts->entries[index] ||
           parts->set->load(parts->entries[index], parts->set->source, &parts->arrays[index], error);
}

static bool fill_split(const Entry *const entries[2], Array arrays[2], ImageShape input, Split *split, Error *error) {
    if (!entries[0]) return true;
    if (!array_to_images(&arrays[0], input, split, error))
        return fail(error, "%s: %s", entries[0]->path, error->message);
    return array_to_labels(&arrays[1], split, error) || fail(error, "%s: %s", entries[1]->path, error->message);
}

bool array_set_read(const ArraySet *set, const DataRequest *request, Dataset *dataset, Error *error) {
    Parts parts = {.set = set,
                   .entries = {cast_train(&set->images), cast_train(&set->labels), cast_test(&set->images),
                               cast_test(&set->labels)}};
    const Entry **train = parts.entries, **test = parts.entries + 2;
    if (request->test_only && test[0]) train[0] = train[1] = NULL;
    if (!check_pair(train, error) || !check_pair(test, error)) return false;
    if (test[0] && test[0]->role != test[1]->role) return fail(error, "%s: its labels are missing", test[0]->path);

    bool fine = attempt_all(PARTS, load_part, &parts, error) &&
                fill_split(train, parts.arrays, request->shape, &dataset->train, error) &&
                fill_split(test, parts.arrays + 2, request->shape, &dataset->test, error);
    for (int i = 0; i < PARTS; i++) free(parts.arrays[i].blob.bytes);
    return fine;
}
