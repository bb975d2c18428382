#include "data/formats/labels.h"

#include "base/heap.h"
#include "base/text.h"
#include "data/formats/delimited.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#ifdef HAVE_UNICODE
#include <utf8proc.h>
#endif

static const int64_t MAX_LABEL_SET_BYTES = 1 << 30;

Sample *samples_add(Samples *samples, char *path, const char *label, Role role) {
    Sample *sample = APPEND(samples->items, samples->count);
    *sample = (Sample){.path = path, .label = text_as_utf8(label), .role = role == ROLE_NONE ? ROLE_TRAIN : role};
    return sample;
}

void samples_free(Samples *samples) {
    for (int32_t i = 0; i < samples->count; i++) {
        free(samples->items[i].path);
        free(samples->items[i].label);
    }
    free(samples->items);
    *samples = (Samples){0};
}

bool label_is_missing(const char *label) {
    return !*label || text_is_among(label, "#N/A|#REF!|#VALUE!|#NAME?|#DIV/0!|N/A|n/a|NaN|nan|null|NULL|<NA>");
}

/* Puts the sample's table and line, or its class folder, in front of the message. */
static bool refuse_at(const Sample *sample, Error *error) {
    if (sample->table) return fail(error, "%s:%d: %s", sample->table, sample->line, error->message);
    const char *end = sample->path + strlen(sample->path);
    char *folder = heap_format("/%s/", sample->label);
    for (const char *at = sample->path; (at = strstr(at, folder)); at++) end = at + strlen(folder) - 1;
    free(folder);
    return fail(error, "%.*s: %s", (int)(end - sample->path), sample->path, error->message);
}

/* What kinds of label a table has. */
typedef struct {
    int32_t words, numbers;
    const Sample *first_word;
    double least, most;
    bool has_zero;
} Census;

static Census take_census(const Samples *samples) {
    Census census = {.least = INFINITY, .most = -INFINITY};
    for (const Sample *sample = samples->items; sample < samples->items + samples->count; sample++) {
        double number;
        if (!cell_to_number(sample->label, &number)) {
            if (census.words++ == 0) census.first_word = sample;
            continue;
        }
        census.numbers++;
        census.least = fmin(census.least, number);
        census.most = fmax(census.most, number);
        census.has_zero |= number == 0;
    }
    return census;
}

static bool refuse_label(const Sample *sample, const char *advice, Error *error) {
    if (!*sample->label) error_set(error, STATUS_BAD_INPUT, "the label is empty; %s", advice);
    else error_set(error, STATUS_BAD_INPUT, "the label is '%.60s'; %s", sample->label, advice);
    return refuse_at(sample, error);
}

/* Words may mix with numbers, as in 0 to 9 and A to F. One word alone among numbers is a stray, such as "Total". */
static bool check_cells(const Samples *samples, const Census *census, Error *error) {
    for (const Sample *sample = samples->items; sample < samples->items + samples->count; sample++) {
        if (sample->table && strpbrk(sample->label, "\t\r\n\x1b"))
            return refuse_label(sample, "it holds a tab, a line break or a colour code", error);
        if (sample->table && (label_is_missing(sample->label) ||
                              (census->numbers > census->words && text_is_among(sample->label, "NA|None|?|-"))))
            return refuse_label(sample, "give the row a class, or remove it", error);
    }
    return census->words != 1 || census->numbers < 2 ||
           refuse_label(census->first_word, "all other labels are numbers", error);
}

/* Rewrites "3.0" and "03" as "3". Beside other numbers, -1 usually means "not labelled". */
static bool tidy_numbers(Samples *samples, const Census *census, Error *error) {
    bool two_signs = census->least == -1 && census->most == 1 && !census->has_zero;
    for (Sample *sample = samples->items; sample < samples->items + samples->count; sample++) {
        double number = 0;
        cell_to_number(sample->label, &number);
        if (number != floor(number) || (number < 0 && !two_signs) || number >= 0x1p53)
            return refuse_label(sample, "labels must be names, or whole numbers from 0", error);
        free(sample->label);
        sample->label = heap_format("%lld", (long long)number);
        sample->number = number < MAX_CLASSES ? (int32_t)number : 0;
    }
    return true;
}

typedef int Order(const void *a, const void *b);

static int as_text(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }
static int as_numbers(const void *a, const void *b) { return strverscmp(*(char *const *)a, *(char *const *)b); }

/* Spaces and full stops, except before a digit, where they may be part of a number. */
static const char *skip_punctuation(const char *text) {
    const char *next = text + strspn(text, " .");
    return isdigit((unsigned char)*next) ? text : next;
}

static int compare_letters(const char *a, const char *b) {
    for (;; a++, b++) {
        a = skip_punctuation(a);
        b = skip_punctuation(b);
        int order = tolower((unsigned char)*a) - tolower((unsigned char)*b);
        if (order || !*a) return order;
    }
}

/* For free(). An accent may be part of its letter or follow it, and a letter may be full-width. */
static char *normal_form(const char *label) {
#ifdef HAVE_UNICODE
    char *normal = (char *)utf8proc_NFKC((const utf8proc_uint8_t *)label);
    if (normal) return normal;
#endif
    return heap_copy(label);
}

static int loosely(const void *left, const void *right) {
    char *a = normal_form(*(char *const *)left), *b = normal_form(*(char *const *)right);
    int order = compare_letters(a, b);
    free(a);
    free(b);
    return order;
}

/* Texts of its own. */
typedef struct {
    char **items;
    int32_t count;
} Names;

static void names_add(Names *names, const char *text, size_t length) {
    const char *last = names->count ? names->items[names->count - 1] : NULL;
    if (!last || strncmp(last, text, length) != 0 || last[length])
        *APPEND(names->items, names->count) = heap_format("%.*s", (int)length, text);
}

static void names_make_distinct(Names *names, Order *order) {
    if (!names->items) return;
    qsort(names->items, (size_t)names->count, sizeof(char *), order);
    int32_t kept = 1;
    for (int32_t i = 1; i < names->count; i++)
        if (strcmp(names->items[i], names->items[kept - 1]) != 0) names->items[kept++] = names->items[i];
        else free(names->items[i]);
    names->count = kept;
}

static int32_t names_find(const Names *names, const char *name, Order *order) {
    char **found = names->items ? bsearch(&name, names->items, (size_t)names->count, sizeof name, order) : NULL;
    return found ? (int32_t)(found - names->items) : -1;
}

static void names_free(Names *names) {
    for (int32_t i = 0; i < names->count; i++) free(names->items[i]);
    free(names->items);
}

/* Where there is no training split, as for `eval` on a test folder, all samples define the classes. */
static Names list_classes(const Samples *samples, bool multi_label, Order *order) {
    bool trains = false;
    for (int32_t i = 0; i < samples->count; i++) trains |= samples->items[i].role == ROLE_TRAIN;
    Names classes = {0};
    for (const Sample *sample = samples->items; sample < samples->items + samples->count; sample++)
        for (const char *at = sample->label; *at && (sample->role == ROLE_TRAIN || !trains);) {
            size_t length = strcspn(at, multi_label ? LABEL_SEPARATOR : "");
            if (length) names_add(&classes, at, length);
            at += length + (at[length] != 0);
        }
    names_make_distinct(&classes, order);
    return classes;
}

static bool find_class(const Names *classes, const char *name, Order *order, int32_t *number, Error *error) {
    *number = names_find(classes, name, order);
    if (*number >= 0) return true;
    Suggestion suggestion = {.typed = name};
    for (int32_t i = 0; i < classes->count; i++) suggestion_consider(&suggestion, classes->items[i]);
    return fail(error, "the training split has no class '%.200s'%s", name, suggestion.advice);
}

/* "Cat" beside "cat" is a slip, though "A" beside "a" is not. */
static bool check_spelling(const Samples *samples, const Names *classes, Error *error) {
    char **sorted = memcpy(NEW(char *, classes->count), classes->items, classes->count * sizeof(char *));
    qsort(sorted, (size_t)classes->count, sizeof *sorted, loosely);
    int32_t second = 1;
    while (second < classes->count &&
           (strlen(sorted[second - 1]) + strlen(sorted[second]) < 5 || loosely(&sorted[second - 1], &sorted[second])))
        second++;
    const Sample *firsts[2] = {0};
    for (int32_t i = samples->count - 1; second < classes->count && i >= 0; i--)
        for (int which = 0; which < 2; which++)
            if (strcmp(samples->items[i].label, sorted[second - which]) == 0) firsts[which] = &samples->items[i];
    free(sorted);
    if (!firsts[0] || !firsts[1] || !firsts[0]->table || !firsts[1]->table) return true;
    const Sample *early = firsts[firsts[0] > firsts[1]], *late = firsts[firsts[0] < firsts[1]];
    error_set(error, STATUS_BAD_INPUT,
              "the label is '%.60s', but line %d has '%.60s'; spell them alike, or give them different names",
              late->label, early->line, early->label);
    return refuse_at(late, error);
}

static bool fill_label_set(const Names *classes, const char *label, Order *order, uint8_t *row, Error *error) {
    char *copy = heap_copy(label), *rest = NULL;
    bool fine = true;
    for (char *name = strtok_r(copy, LABEL_SEPARATOR, &rest); name && fine;
         name = strtok_r(NULL, LABEL_SEPARATOR, &rest)) {
        int32_t number;
        fine = find_class(classes, name, order, &number, error);
        if (fine) row[number] = 1;
    }
    free(copy);
    return fine;
}

static bool number_label_sets(Samples *samples, const Names *classes, Order *order, Dataset *dataset, Error *error) {
    Names sets = {0};
    for (int32_t i = 0; i < samples->count; i++)
        names_add(&sets, samples->items[i].label, strlen(samples->items[i].label));
    names_make_distinct(&sets, as_text);
    bool fine =
        (int64_t)sets.count * classes->count <= MAX_LABEL_SET_BYTES ||
        fail(error, "%d combinations of %d classes are over the limit of 2^30 values", sets.count, classes->count);
    if (fine) dataset->label_sets = heap_alloc(sets.count, classes->count);
    dataset->label_set_count = sets.count;
    for (Sample *sample = samples->items; fine && sample < samples->items + samples->count; sample++) {
        sample->number = names_find(&sets, sample->label, as_text);
        uint8_t *row = dataset->label_sets + (size_t)sample->number * classes->count;
        fine = fill_label_set(classes, sample->label, order, row, error) || refuse_at(sample, error);
    }
    names_free(&sets);
    return fine;
}

static bool number_by_name(Samples *samples, const Names *classes, Order *order, Error *error) {
    for (Sample *sample = samples->items; sample < samples->items + samples->count; sample++)
        if (!find_class(classes, sample->label, order, &sample->number, error)) return refuse_at(sample, error);
    return true;
}

bool samples_number(Samples *samples, LabelStyle style, const DataRequest *request, Dataset *dataset, Error *error) {
    bool numeric = false;
    if (style != LABELS_ARE_NAMES && !request->multi_label) {
        Census census = take_census(samples);
        numeric = census.words == 0;
        if (!check_cells(samples, &census, error) || (numeric && !tidy_numbers(samples, &census, error))) return false;
        bool indices = numeric && census.least >= 0 && census.most < MAX_CLASSES;
        if (indices && (style == LABELS_MAY_BE_INDICES || request->test_only)) return true;
    }
    Order *order = numeric || (request->multi_label && style != LABELS_ARE_NAMES) ? as_numbers : as_text;
    Names classes = list_classes(samples, request->multi_label, order);
    dataset->class_names = classes.items;
    dataset->class_count = classes.count;
    if (classes.count == 0) return fail(error, "%s: no image has a class", request->path);
    if (style == LABELS_MAY_BE_CODES && !check_spelling(samples, &classes, error)) return false;
    return request->multi_label ? number_label_sets(samples, &classes, order, dataset, error)
                                : number_by_name(samples, &classes, order, error);
}

void samples_to_splits(Samples *samples, Dataset *dataset) {
    for (Sample *sample = samples->items; sample < samples->items + samples->count; sample++) {
        Split *split = dataset_split_for(dataset, sample->role);
        *APPEND(split->originals.paths, split->stored) = sample->path;
        *APPEND(split->labels, split->count) = sample->number;
        sample->path = NULL;
    }
}
