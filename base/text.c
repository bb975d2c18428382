#include "base/text.h"

#include "base/counting.h"
#include "base/heap.h"
#include "base/utf8.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_WORD = 64, SHORTEST_STEM = 3 };

static bool made_of(const char *text, const char *characters) { return *text && !text[strspn(text, characters)]; }

bool text_to_integer(const char *text, int64_t least, int64_t most, int64_t *value, Error *error) {
    char *end;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    if (!made_of(text, "+-0123456789") || *end) return fail(error, "'%.64s' is not a whole number", text);
    if (errno == ERANGE || number < least || number > most)
        return fail(error, "%.64s is out of range: it must be from %" PRId64 " to %" PRId64, text, least, most);
    *value = number;
    return true;
}

bool text_to_int(const char *text, int least, int most, int *value, Error *error) {
    int64_t number;
    if (!text_to_integer(text, least, most, &number, error)) return false;
    *value = (int)number;
    return true;
}

bool text_to_real(const char *text, double least, double most, double *value, Error *error) {
    char *end;
    double number = strtod(text, &end);
    if (!made_of(text, "+-0123456789.eE") || *end) return fail(error, "'%.64s' is not a number", text);
    if (!isfinite(number)) return fail(error, "%.64s is out of range: it is too large to hold", text);
    if (number < least) return fail(error, "%.64s is out of range: it must be at least %g", text, least);
    if (number > most) return fail(error, "%.64s is out of range: it must be at most %g", text, most);
    *value = number;
    return true;
}

bool text_to_choice(const char *text, const char *choices, unsigned *index, Error *error) {
    Suggestion suggestion = {.typed = text};
    char *copy = heap_copy(choices), *rest = copy;
    const char *choice;
    unsigned position = 0;
    for (; (choice = strsep(&rest, "|")) && strcmp(choice, text) != 0; position++)
        suggestion_consider(&suggestion, choice);
    bool found = choice != NULL;
    free(copy);
    if (!found) return fail(error, "'%.64s' is not one of %s%s", text, choices, suggestion.advice);
    *index = position;
    return true;
}

bool text_is_among(const char *text, const char *choices) {
    for (size_t length; choices && *choices; choices += length + (choices[length] == '|')) {
        length = strcspn(choices, "|");
        if (length == strlen(text) && strncmp(choices, text, length) == 0) return true;
    }
    return false;
}

static bool same_letter(char a, char b) { return tolower((unsigned char)a) == tolower((unsigned char)b); }

/* How many letters must be added, dropped, changed or swapped with a neighbour. Case does not count. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int edits[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}}; /* between the first i letters of a and the first j of b */
    for (int i = 0; i <= a_length; i++) edits[i][0] = i;
    for (int j = 0; j <= b_length; j++) edits[0][j] = j;
    for (int i = 1; i <= a_length; i++) {
        for (int j = 1; j <= b_length; j++) {
            int best = edits[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]);
            best = (int)smaller(best, 1 + smaller(edits[i - 1][j], edits[i][j - 1]));
            bool swapped = i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]);
            edits[i][j] = swapped ? (int)smaller(best, edits[i - 2][j - 2] + 1) : best;
        }
    }
    return edits[a_length][b_length];
}

/* Near enough is an edit for every three letters, or one word that starts the other. A flag's dashes are no letters. */
void suggestion_consider(Suggestion *suggestion, const char *known) {
    const char *a = suggestion->typed + strspn(suggestion->typed, "-"), *b = known + strspn(known, "-");
    int a_length = (int)strnlen(a, LONGEST_WORD), b_length = (int)strnlen(b, LONGEST_WORD);
    int shorter = (int)smaller(a_length, b_length), longer = a_length + b_length - shorter;
    int distance = edit_distance(a, a_length, b, b_length);
    bool same_stem = shorter >= SHORTEST_STEM && strncasecmp(a, b, (size_t)shorter) == 0;
    if (!same_stem && 3 * distance > longer) return;
    if (*suggestion->advice && distance >= suggestion->distance) return;
    suggestion->distance = distance;
    snprintf(suggestion->advice, sizeof suggestion->advice, "; did you mean '%s'?", known);
}

bool environment_seconds(const char *variable, double least, double *seconds, Error *error) {
    const char *text = getenv(variable);
    return !text || !*text || text_to_real(text, least, INFINITY, seconds, error) ||
           fail(error, "%s, in seconds: %s", variable, error->message);
}

char *text_cut_line(char **rest) {
    char *line = *rest, *end = line + strcspn(line, "\r\n");
    *rest = *end ? end + (end[0] == '\r' && end[1] == '\n' ? 2 : 1) : NULL;
    *end = 0;
    return line;
}

static const char BASE64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

char *base64_encode(const void *bytes, size_t size_bytes) {
    char *text = NEW(char, (size_bytes + 2) / 3 * 4 + 1), *to = text;
    for (size_t at = 0; at < size_bytes; at += 3) {
        uint32_t group = 0;
        for (size_t i = at; i < at + 3; i++) group = group << 8 | (i < size_bytes ? ((const uint8_t *)bytes)[i] : 0);
        for (size_t i = 0; i < 4; i++) *to++ = (char)(at + i <= size_bytes ? BASE64[group >> (18 - 6 * i) & 63] : '=');
    }
    return text;
}

uint8_t *base64_decode(const char *text, size_t *size_bytes) {
    size_t digits = strspn(text, BASE64), padding = strspn(text + digits, "=");
    if (text[digits + padding] || padding > 2 || (digits + padding) % 4) return NULL;
    uint8_t *bytes = NEW(uint8_t, digits);
    uint32_t bits = 0;
    *size_bytes = 0;
    for (size_t i = 0; i < digits; i++) {
        bits = bits << 6 | (uint32_t)(strchr(BASE64, text[i]) - BASE64);
        if (i % 4) bytes[(*size_bytes)++] = (uint8_t)(bits >> (6 - 2 * (i % 4)));
    }
    return bytes;
}

/* NULL unless the bytes are valid in that encoding. Either encoding at most doubles in UTF-8. */
static char *to_utf8(const char *encoding, const char *bytes, size_t size, size_t *length) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1) fatal("the C library cannot read %s: %s", encoding, strerror(errno));
    size_t room = 2 * size;
    char *text = NEW(char, room + 1), *from = (char *)bytes, *to = text;
    bool valid = iconv(converter, &from, &size, &to, &room) != (size_t)-1;
    iconv_close(converter);
    *length = (size_t)(to - text);
    if (valid) return text;
    free(text);
    return NULL;
}

char *text_decode(const char *bytes, size_t size_bytes, Error *error) {
    bool wide = size_bytes >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0);
    size_t mark = size_bytes >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0, length = size_bytes - mark;
    char *text =
        wide ? to_utf8("UTF-16", bytes, size_bytes, &length) : memcpy(NEW(char, length + 1), bytes + mark, length);
    if (text && strlen(text) == length) return text;
    if (text) error_set(error, STATUS_BAD_INPUT, "not text: byte %zu is zero", strlen(text));
    else error_set(error, STATUS_BAD_INPUT, "not text: it starts as UTF-16, but is cut short or damaged");
    free(text);
    return NULL;
}

char *text_as_utf8(const char *name) {
    size_t length = strlen(name);
    for (const char *at = name; *at; at += utf8_length(at, name + length))
        if (!utf8_length(at, name + length)) return to_utf8("ISO-8859-1", name, length, &length);
    return heap_copy(name);
}

void phrase_add(char *phrase, size_t room_bytes, const char *separator, const char *format, ...) {
    if (*phrase) strncat(phrase, separator, room_bytes - strlen(phrase) - 1);
    size_t length = strlen(phrase);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase + length, room_bytes - length, format, arguments);
    va_end(arguments);
}
