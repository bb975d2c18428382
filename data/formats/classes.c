#include "data/formats/classes.h"

#include "base/heap.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

int compare_names(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

static bool refuse_name(const char *name, const char *owner, char *const *names, int count, Error *error) {
    Suggestion suggestion = {.typed = name};
    for (int i = 0; i < count; i++) suggestion_consider(&suggestion, names[i]);
    return fail(error, "%s has no class '%s'%s", owner, name, suggestion.advice);
}

bool classes_find(const Dataset *dataset, const char *name, int32_t *label, Error *error) {
    char **found = bsearch(&name, dataset->class_names, (size_t)dataset->class_count, sizeof name, compare_names);
    if (!found) return refuse_name(name, "the training split", dataset->class_names, dataset->class_count, error);
    *label = (int32_t)(found - dataset->class_names);
    return true;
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
    return compare_names(*(char *const *const *)a, *(char *const *const *)b);
}

/* For each of the set's classes, the model's of the same name, or -1. For free(). */
static int32_t *find_in_model(const DataRequest *request, const Dataset *dataset) {
    size_t count = (size_t)request->class_count;
    char *const **sorted = heap_alloc(count, sizeof *sorted);
    for (size_t i = 0; i < count; i++) sorted[i] = &request->class_names[i];
    qsort(sorted, count, sizeof *sorted, compare_places);
    int32_t *labels = NEW(int32_t, dataset->class_count);
    for (int i = 0; i < dataset->class_count; i++) {
        char *const *name = &dataset->class_names[i], *const **found =
                                                          bsearch(&name, sorted, count, sizeof *sorted, compare_places);
        labels[i] = found ? (int32_t)(*found - request->class_names) : -1;
    }
    free(sorted);
    return labels;
}

/* Relabels the set, unless it has an image of a class that the model lacks. Then it returns that class's name. */
static const char *match_by_name(const DataRequest *request, Dataset *dataset) {
    int32_t *labels = find_in_model(request, dataset);
    const char *unknown = NULL;
    Split *splits[] = {&dataset->train, &dataset->test};
    for (int s = 0; s < 2; s++)
        for (int32_t i = 0; i < splits[s]->stored && !unknown; i++)
            if (labels[splits[s]->labels[i]] < 0) unknown = dataset->class_names[splits[s]->labels[i]];
    for (int s = 0; s < 2 && !unknown; s++)
        for (int32_t i = 0; i < splits[s]->stored; i++) splits[s]->labels[i] = labels[splits[s]->labels[i]];
    free(labels);
    return unknown;
}

/* Numbers are names too: folders called 0 to 11 sort as 0, 1, 10, 11, 2. Where one side has only numbers that the other
 * does not know, the classes can still be the same ones in the same order. */
static bool match_model(const DataRequest *request, bool named, Dataset *dataset, Error *error) {
    const char *unknown = match_by_name(request, dataset);
    if (!unknown) return true;
    int count = dataset->class_count;
    if (named && !(count == request->class_count && only_numbered(request->class_names, count)))
        return refuse_name(unknown, "the model", request->class_names, request->class_count, error);
    if (count > request->class_count)
        return fail(error, "it has %d classes, but the model has %d", count, request->class_count);
    dataset_note(dataset, "classes are matched by their order, so '%s' is the model's '%s'", dataset->class_names[0],
                 request->class_names[0]);
    return true;
}

bool classes_settle(const DataRequest *request, Dataset *dataset, Error *error) {
    bool named = dataset->class_count > 0;
    if (!named) {
        number_classes(&dataset->train, dataset);
        number_classes(&dataset->test, dataset);
    }
    if (dataset->class_count > MAX_CLASSES)
        return fail(error, "%d classes are over the limit of %d", dataset->class_count, MAX_CLASSES);
    if (!request->class_names) return true;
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
    int32_t *images = NEW(int32_t, dataset->class_count), most = 0;
    for (int32_t i = 0; i < dataset->train.stored; i++)
        if (++images[dataset->train.labels[i]] > most) most++;
    note_some(dataset, images, 0, "no training image");
    if (most > 2) note_some(dataset, images, 1, "only one training image");
    free(images);
}
