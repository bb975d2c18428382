#include "cli/flags/option.h"

#include "base/heap.h"
#include "base/text.h"

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <string.h>

/* An option without a RANGE takes whatever its field holds, from zero up. */
static int64_t highest(const Option *option, int64_t limit) { return option->high ? (int64_t)option->high : limit; }

bool parse_switch(const Option *option, const char *text, void *field, Error *error) {
    (void)option;
    unsigned index = 0;
    if (text && !text_to_choice(text, "yes|no", &index, error)) return false;
    *(bool *)field = index == 0;
    return true;
}

bool parse_text(const Option *option, const char *text, void *field, Error *error) {
    if (!*text) return fail(error, "it is empty, where %s was expected", option->value);
    *(const char **)field = text;
    return true;
}

bool parse_choice(const Option *option, const char *text, void *field, Error *error) {
    return text_to_choice(text, option->value, field, error);
}

bool parse_word(const Option *option, const char *text, void *field, Error *error) {
    unsigned index;
    return text_to_choice(text, option->value, &index, error) && parse_text(option, text, field, error);
}

bool parse_int(const Option *option, const char *text, void *field, Error *error) {
    return text_to_int(text, (int)option->low, (int)highest(option, INT32_MAX), field, error);
}

bool parse_int64(const Option *option, const char *text, void *field, Error *error) {
    return text_to_integer(text, (int64_t)option->low, highest(option, INT64_MAX), field, error);
}

bool parse_uint64(const Option *option, const char *text, void *field, Error *error) {
    int64_t number;
    if (!parse_int64(option, text, &number, error)) return false;
    *(uint64_t *)field = (uint64_t)number;
    return true;
}

bool parse_double(const Option *option, const char *text, void *field, Error *error) {
    return text_to_real(text, option->low, option->high ? option->high : INFINITY, field, error);
}

bool parse_float(const Option *option, const char *text, void *field, Error *error) {
    double number;
    if (!parse_double(option, text, &number, error)) return false;
    if (fabs(number) > FLT_MAX) return fail(error, "%s is too large", text);
    *(float *)field = (float)number;
    return true;
}

bool parse_bytes(const Option *option, const char *text, void *field, Error *error) {
    static const char suffixes[] = "KMG";
    size_t length = strlen(text);
    const char *suffix = length ? strchr(suffixes, toupper((unsigned char)text[length - 1])) : NULL;
    int shift = suffix ? 10 * (int)(suffix - suffixes + 1) : 0;
    char *digits = heap_format("%.*s", (int)length - (suffix != NULL), text);
    int64_t count;
    bool read = text_to_integer(digits, 0, INT64_MAX >> shift, &count, error);
    free(digits);
    if (!read) return fail(error, "'%s' is not a size such as 512, 32K, 128M or 1G", text);

    int64_t bytes = count << shift, least = (int64_t)option->low, most = highest(option, INT64_MAX);
    if (bytes < least || bytes > most)
        return fail(error, "%s is not from %lld to %lld bytes", text, (long long)least, (long long)most);
    *(int64_t *)field = bytes;
    return true;
}

bool parse_each(const Option *option, const char *text, void *field, OptionParser *parse, Error *error) {
    char *copy = heap_copy(text), *rest = copy;
    bool read = true;
    while (read && rest) read = parse(option, strsep(&rest, ","), field, error);
    free(copy);
    return read;
}

static bool list_insert(NumberList *list, int number, Error *error) {
    int place = 0;
    while (place < list->count && list->items[place] < number) place++;
    if (place < list->count && list->items[place] == number) return true;
    if (list->count == MAX_LIST_NUMBERS) return fail(error, "a list has at most %d numbers", MAX_LIST_NUMBERS);
    memmove(list->items + place + 1, list->items + place, (size_t)(list->count++ - place) * sizeof(int));
    list->items[place] = number;
    return true;
}

/* "4" or "1-8". */
static bool parse_run(const Option *option, const char *text, void *list, Error *error) {
    const char *dash = *text ? strchr(text + 1, '-') : NULL;
    char *start = heap_format("%.*s", (int)(dash ? (size_t)(dash - text) : strlen(text)), text);
    int first, last;
    bool read = parse_int(option, start, &first, error) && parse_int(option, dash ? dash + 1 : start, &last, error);
    free(start);
    if (!read) return false;
    if (last < first) return fail(error, "the range %s runs backwards", text);
    for (int64_t number = first; number <= last; number++)
        if (!list_insert(list, (int)number, error)) return false;
    return true;
}

bool parse_number_list(const Option *option, const char *text, void *field, Error *error) {
    *(NumberList *)field = (NumberList){0};
    return parse_each(option, text, field, parse_run, error);
}
