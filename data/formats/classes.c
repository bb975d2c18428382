/* Class names, and the labels that stand for them. */
#include "data/steps.h"

#include "base/heap.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

static bool refuse_name(const char *name, const char *owner, char *const *names, int count, Error *error) {
    Suggestion suggestion = {.typed = name};
    for (int i = 0; i < count; i++) suggestion_consider(&suggestion, names[i]);
    return fail(error, "%s has no class '%s'%s", owner, name, suggestion.advice);
}

void classes_free(Dataset *dataset) {
    for (int i = 0; i < dataset->class_count; i++) free(dataset->class_names[i]);
    free(dataset->class_names);
    dataset->class_names = NULL;
    dataset->class_count = 0;
}

static void number_classes(const Split *split, Dataset *dataset) {
    for (int32_t i = 0; i < split->stored; i++)
        for (int next = dataset->class_count; next <= split->labels[i]; next++)
            *APPEND(dataset->class_names, dataset->class_count) = heap_format("%d", next);
}

static bool only_numbered(char *const *names, int count) {
    char number[16];
    for (int i = 0; i < count; i++) {
        snprintf(number, sizeof number, "%d", i);
        if (strcmp(names[i], number) != 0) return false;
    }
    return true;
}

static int compare_places(const void *a, const void *b) {
    return strcmp(**(char *const *const *)a, **(char *const *const *)b);
}

int32_t *classes_places(char *const *names, int count, char *const *known, int known_count) {
    char *const **sorted = heap_alloc((size_t)known_count, sizeof *sorted);
    for (int i = 0; i < known_count; i++) sorted[i] = &known[i];
    qsort(sorted, (size_t)known_count, sizeof *sorted, compare_places);
    int32_t *places = NEW(int32_t, count);
    for (int i = 0; i < count; i++) {
        char *const *name = &names[i];
        char *const **found = bsearch(&name, sorted, (size_t)known_count, sizeof *sorted, compare_places);
        places[i] = found ? (int32_t)(*found - known) : -1;
        if (found && ((found > sorted && !compare_places(found, found - 1)) ||
                      (found + 1 < sorted + known_count && !compare_places(found, found + 1))))
            places[i] = NAMED_TWICE;
    }
    free(sorted);
    return places;
}

/* The class of an image that the model lacks, or NULL. */
static const char *find_unknown(Dataset *dataset, const int32_t *in_model) {
    size_t classes = (size_t)dataset->class_count;
    for (size_t i = 0; i < dataset->label_set_count * classes; i++)
        if (dataset->label_sets[i] && in_model[i % classes] < 0) return dataset->class_names[i % classes];
    for (int s = 0; s < SPLITS && !dataset->label_sets; s++) {
        const Split *split = dataset_split(dataset, s);
        for (int32_t i = 0; i < split->stored; i++)
            if (in_model[split->labels[i]] < 0) return dataset->class_names[split->labels[i]];
    }
    return NULL;
}

static void relabel(Dataset *dataset, const int32_t *in_model, size_t model_classes) {
    for (int s = 0; s < SPLITS && !dataset->label_sets; s++) {
        Split *split = dataset_split(dataset, s);
        for (int32_t i = 0; i < split->stored; i++) split->labels[i] = in_model[split->labels[i]];
    }
    if (!dataset->label_sets) return;
    size_t classes = (size_t)dataset->class_count;
    uint8_t *sets = heap_alloc((size_t)dataset->label_set_count, model_classes);
    for (size_t i = 0; i < dataset->label_set_count * classes; i++)
        if (dataset->label_sets[i]) sets[i / classes * model_classes + (size_t)in_model[i % classes]] = 1;
    free(dataset->label_sets);
    dataset->label_sets = sets;
}

/* Whether the names sort differently as text and by the numbers in them, as "c10" and "c2" do. */
static bool has_two_orders(const Dataset *dataset) {
    for (int i = 1; i < dataset->class_count; i++) {
        const char *before = dataset->class_names[i - 1], *after = dataset->class_names[i];
        if (strcmp(before, after) > 0 || strverscmp(before, after) > 0) return true;
    }
    return false;
}

/* A model whose classes have no names. Labels that are numbers in an array are its outputs. Names can only be taken
 * in sorted order, as torchvision numbers folders, and only if there is one for each output and one way to sort them.
 */
static bool check_order(const DataRequest *request, bool named, const Dataset *dataset, Error *error) {
    const char *advice = "give --class-names FILE, with the class of each output on a line of its own";
    int count = dataset->class_count, outputs = request->class_count;
    if (count > outputs) return fail(error, "it has %d classes, but the model has %d", count, outputs);
    if (!named || (outputs <= 10 && !dataset->label_sets && only_numbered(dataset->class_names, count))) return true;
    if (count < outputs)
        return fail(error, "it has %d classes, and the weights do not say which of their %d those are; %s", count,
                    outputs, advice);
    return !has_two_orders(dataset) || fail(error,
                                            "its classes sort in one way as numbers and in another as text, and the "
                                            "weights do not say which they follow; %s",
                                            advice);
}

/* Numbers are names too: folders called 0 to 11 sort as 0, 1, 10, 11, 2. Where one side has only numbers that the other
 * does not know, the classes can still be the same ones in the same order. */
static bool match_model(const DataRequest *request, bool named, Dataset *dataset, Error *error) {
    int32_t *in_model =
        classes_places(dataset->class_names, dataset->class_count, request->class_names, request->class_count);
    const char *unknown = find_unknown(dataset, in_model);
    bool ambiguous = false;
    for (int i = 0; i < dataset->class_count && !ambiguous; i++)
        if (in_model[i] == NAMED_TWICE) ambiguous = true, unknown = dataset->class_names[i];
    if (!unknown) relabel(dataset, in_model, (size_t)request->class_count);
    free(in_model);
    if (!unknown) return true;
    if (ambiguous)
        return fail(error, "the model has two classes called '%s'; tell them apart in --class-names FILE", unknown);

    bool model_named = !only_numbered(request->class_names, request->class_count);
    if (named && model_named)
        return refuse_name(unknown, "the model", request->class_names, request->class_count, error);
    if (!check_order(request, named, dataset, error)) return false;
    dataset_note(dataset, "classes are matched by their order, so '%s' is the model's '%s'", dataset->class_names[0],
                 request->class_names[0]);
    return true;
}

bool classes_settle(const DataRequest *request, Dataset *dataset, Error *error) {
    bool named = dataset->class_count > 0;
    for (int i = 0; !named && i < SPLITS; i++) number_classes(dataset_split(dataset, i), dataset);
    if (dataset->class_count > MAX_CLASSES)
        return fail(error, "%d classes are over the limit of %d", dataset->class_count, MAX_CLASSES);
    if (!request->class_names) return !request->class_count || check_order(request, named, dataset, error);
    if (!match_model(request, named, dataset, error)) return false;

    classes_free(dataset);
    for (int i = 0; i < request->class_count; i++)
        *APPEND(dataset->class_names, dataset->class_count) = heap_copy(request->class_names[i]);
    return true;
}

static void note_some(Dataset *dataset, const int32_t *images, int32_t wanted, const char *what) {
    int count = 0, first = 0;
    for (int i = 0; i < dataset->class_count; i++)
        if (images[i] == wanted && count++ == 0) first = i;
    if (count == 1) dataset_note(dataset, "class '%s' has %s", dataset->class_names[first], what);
    if (count > 1)
        dataset_note(dataset, "class '%s' and %d more have %s", dataset->class_names[first], count - 1, what);
}

void classes_note_rare(Dataset *dataset) {
    if (dataset->label_sets) return;
    int32_t *images = NEW(int32_t, dataset->class_count), most = 0;
    for (int32_t i = 0; i < dataset->train.stored; i++)
        if (++images[dataset->train.labels[i]] > most) most++;
    note_some(dataset, images, 0, "no training image");
    if (most > 2) note_some(dataset, images, 1, "only one training image");
    free(images);
}
