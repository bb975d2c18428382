/* Which of the samples that a format found are used, and for what. The rule is that no image which shaped the weights
 * is scored, by whatever name it turns up again (data/identity.h). */
#include "data/steps.h"

#include "base/counting.h"
#include "base/heap.h"
#include "base/parallel.h"
#include "base/text.h"
#include "cu/input_order.h"
#include "cu/launch.h"
#include "data/formats/format.h"
#include "data/image/image.h"

enum { HELD_OUT_ONE_IN = 10, NAMED_BAD_IMAGES = 20, IDS_AT_A_TIME = 256 };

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
    if (!split->originals.paths || !split->stored) return true;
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
    for (int i = 0; i < SPLITS; i++)
        if (!drop_undecodable(dataset, dataset_split(dataset, i), error)) return false;
    if (dataset->skipped)
        dataset_note(dataset, "skipped %d image%s that could not be decoded", dataset->skipped,
                     plural(dataset->skipped));
    return true;
}

static void identify_some(int part, void *shared) {
    const Split *split = shared;
    const Originals *originals = &split->originals;
    size_t bytes = (size_t)image_values(originals->shape);
    for (int64_t i = (int64_t)part * IDS_AT_A_TIME; i < smaller((part + 1LL) * IDS_AT_A_TIME, split->stored); i++)
        split->ids[i] = originals->paths ? image_id_of_file(originals->paths[i])
                                         : image_id_of_bytes(originals_image(originals, (int32_t)i), bytes);
}

/* Noise for timing, which repeats its images, gets none. */
static void identify(Split *split) {
    if (!split->stored || split->count != split->stored) return;
    split->ids = NEW(ImageId, split->stored);
    parallel_for((int)divide_up(split->stored, IDS_AT_A_TIME), identify_some, split);
}

static Seen seen_before(const SeenImages *seen, const Split *split, int32_t index) {
    return split->ids ? seen_find(seen, split->ids[index]) : SEEN_NEVER;
}

/* Moves a tenth of each class to an empty split, and at least one image of a class that has two, taking only images
 * that were seen less than `barred`. The choice depends on nothing else but the labels: not on the seed. */
static void hold_out(const DataRequest *request, Dataset *dataset, Seen barred, Split *to) {
    Split *train = &dataset->train;
    int32_t total = train->stored, groups = dataset->label_sets ? 1 : dataset->class_count,
            *quotas = NEW(int32_t, groups);
    for (int32_t i = 0; i < total; i++) quotas[train->labels[i] % groups]++;
    for (int i = 0; i < groups; i++)
        quotas[i] = quotas[i] < HELD_OUT_ONE_IN ? quotas[i] > 1 : quotas[i] / HELD_OUT_ONE_IN;

    bool *chosen = NEW(bool, total);
    for (int32_t place = 0; place < total; place++) {
        int32_t sample = order_sample(0, -1, total, place),
                *quota = &quotas[train->labels[sample] % groups]; /* no run has that epoch */
        chosen[sample] = *quota > 0 && seen_before(request->seen, train, sample) < barred;
        *quota -= chosen[sample];
    }
    split_free(to);
    split_move(train, chosen, to);
    dataset_note(dataset,
                 to == &dataset->test
                     ? "no test split was found, so %d of the %d images are held out for testing"
                     : "no validation split was found, so %d of the %d training images are held out for validation",
                 to->count, total);
    free(chosen);
    free(quotas);
}

/* Returns how many of a split's images were seen at least as much as `barred`. Leaves them out, unless that is all. */
static int32_t drop_seen(Split *split, const SeenImages *seen, Seen barred) {
    bool *chosen = NEW(bool, split->stored);
    int32_t count = 0;
    for (int32_t i = 0; i < split->stored; i++) count += chosen[i] = seen_before(seen, split, i) >= barred;
    if (count > 0 && count < split->stored) {
        Split dropped;
        split_move(split, chosen, &dropped);
        split_free(&dropped);
    }
    free(chosen);
    return count;
}

static void drop_copies(Dataset *dataset, Split *split, Seen barred, const char *name) {
    int32_t total = split->stored, copies = drop_seen(split, &dataset->seen, barred);
    if (copies && copies == total)
        dataset_note(dataset, "every %s image is also trained on, so its accuracy says nothing about new images", name);
    else if (copies)
        dataset_note(dataset, "left out %d %s image%s that the weights are trained on as well", copies, name,
                     plural(copies));
}

static void move_whole(Split *from, Split *to) {
    split_free(to);
    *to = *from;
    *from = (Split){0};
}

static uint64_t fingerprint(const Dataset *dataset) {
    const Split *splits[] = {&dataset->train, &dataset->validation};
    uint64_t hash = hash_add(HASH_START, dataset->label_sets, (size_t)dataset->label_set_count * dataset->class_count);
    hash = hash_add(hash, &(bool){dataset->test.count > 0}, sizeof(bool)); /* without one, some images are held out */
    for (int i = 0; i < COUNT_OF(splits); i++) {
        hash = hash_add(hash, splits[i]->labels, (size_t)splits[i]->stored * sizeof(int32_t));
        if (splits[i]->ids) hash = hash_add(hash, splits[i]->ids, (size_t)splits[i]->stored * sizeof(ImageId));
    }
    return hash;
}

static void record_seen(const DataRequest *request, Dataset *dataset) {
    const Split *train = &dataset->train;
    if (request->seen) seen_add_all(&dataset->seen, request->seen);
    if (train->ids) seen_add(&dataset->seen, train->ids, train->stored, SEEN_IN_TRAINING);
    drop_copies(dataset, &dataset->validation, SEEN_IN_TRAINING, "validation");
    drop_copies(dataset, &dataset->test, SEEN_IN_TRAINING, "test");
}

bool select_for_training(const DataRequest *request, Dataset *dataset, Error *error) {
    if (request->needs_validation && dataset->test_is_validation) {
        move_whole(&dataset->test, &dataset->validation);
        dataset->test_is_validation = false;
    }
    for (int i = 0; request->identify && i < SPLITS; i++) identify(dataset_split(dataset, i));
    if (request->identify) dataset->fingerprint = fingerprint(dataset);

    dataset->skipped_first = request->skip_bad_images && !request->skip_last;
    if (dataset->skipped_first && !select_decodable(dataset, error)) return false;
    dataset->carved_validation = request->needs_validation && !dataset->validation.count;
    if (!dataset->test.count) hold_out(request, dataset, SEEN_IN_VALIDATION, &dataset->test);
    if (dataset->carved_validation) hold_out(request, dataset, SEEN_IN_TRAINING, &dataset->validation);
    if (request->skip_bad_images && request->skip_last && !select_decodable(dataset, error)) return false;

    record_seen(request, dataset);
    if (dataset->carved_validation && dataset->validation.ids)
        seen_add(&dataset->seen, dataset->validation.ids, dataset->validation.stored, SEEN_IN_VALIDATION);
    return !request->needs_validation || dataset->validation.count ||
           fail(error, "no image is left for the validation that --keep best and --patience need; add a val split");
}

bool select_for_scoring(const DataRequest *request, Dataset *dataset, Error *error) {
    Split *test = &dataset->test;
    dataset->undivided = !test->count;
    if (dataset->undivided) move_whole(&dataset->train, test);
    split_free(&dataset->train);
    split_free(&dataset->validation);
    if (request->skip_bad_images && !select_decodable(dataset, error)) return false;
    if (!request->seen) return true;

    identify(test);
    int32_t total = test->stored, seen = drop_seen(test, request->seen, SEEN_IN_VALIDATION);
    if (seen && (seen == total || request->seen->count == MAX_SEEN_IMAGES))
        return fail(error,
                    "the weights were trained on %s %d images to be scored; give --data other images, or "
                    "--score all to measure how well they remember these",
                    seen == total ? "all of the" : "an unknown part of the", total);
    if (seen) dataset_note(dataset, "left out %d of the %d images, which were used in training", seen, total);
    return true;
}
