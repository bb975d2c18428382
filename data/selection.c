#include "data/selection.h"

#include "base/heap.h"
#include "base/parallel.h"
#include "base/phrase.h"
#include "cu/input_order.h"
#include "data/formats/format.h"
#include "data/image/image.h"

enum { HELD_OUT_ONE_IN = 10, NAMED_BAD_IMAGES = 20 };

/* At its smallest size, a JPEG still has every bit of it read. */
static bool decodes(const char *path, Error *error) {
    Image image;
    bool decoded = image_decode(path, 1, &image, error);
    free(image.pixels);
    return decoded;
}

typedef struct {
    char **paths;
    bool *bad;
} Inspection;

static void inspect(int index, void *shared) {
    const Inspection *inspection = shared;
    Error ignored;
    inspection->bad[index] = !decodes(inspection->paths[index], &ignored);
}

static bool drop_undecodable(Dataset *dataset, Split *split, Error *error) {
    if (!split->originals.paths) return true;
    Inspection inspection = {split->originals.paths, NEW(bool, split->stored)};
    parallel_for(split->stored, inspect, &inspection);
    Split bad;
    split_move(split, inspection.bad, &bad);
    for (int32_t i = 0; i < bad.stored && dataset->skipped + i < NAMED_BAD_IMAGES; i++)
        if (!decodes(bad.originals.paths[i], error)) warning("skipped %s", error->message);
    dataset->skipped += bad.stored;
    split_free(&bad);
    free(inspection.bad);
    return split->stored > 0 || fail(error, "no image of a split can be decoded");
}

bool select_decodable(Dataset *dataset, Error *error) {
    if (!drop_undecodable(dataset, &dataset->train, error) || !drop_undecodable(dataset, &dataset->test, error))
        return false;
    if (dataset->skipped)
        dataset_note(dataset, "skipped %d image%s that could not be decoded", dataset->skipped,
                     plural(dataset->skipped));
    return true;
}

void select_held_out(Dataset *dataset) {
    Split *train = &dataset->train;
    int32_t total = train->stored, *quotas = NEW(int32_t, dataset->class_count);
    for (int32_t i = 0; i < total; i++) quotas[train->labels[i]]++;
    for (int i = 0; i < dataset->class_count; i++) /* at least one, unless that is all there is */
        quotas[i] = quotas[i] < HELD_OUT_ONE_IN ? quotas[i] > 1 : quotas[i] / HELD_OUT_ONE_IN;

    bool *chosen = NEW(bool, total);
    for (int32_t place = 0; place < total; place++) {
        int32_t sample = order_sample(0, -1, total, place); /* the order of an epoch that no run has */
        chosen[sample] = quotas[train->labels[sample]]-- > 0;
    }
    split_free(&dataset->test);
    split_move(train, chosen, &dataset->test);
    dataset_note(dataset, "no test split was found, so %d of the %d images are held out for testing",
                 dataset->test.count, total);
    free(chosen);
    free(quotas);
}
