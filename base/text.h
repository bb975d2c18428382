/* Reading what people type. A number is the whole of its text, in decimal: "12abc", " 12", "0x10" and "nan" are none.
 *
 * The messages say only what is wrong with the text, so that callers put the place in front:
 *
 *     if (!text_to_integer(text, 1, 64, &workers, error)) return fail(error, "--workers: %s", error->message);
 */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

/* The bounds are included. On failure `value` stays as it was. */
bool text_to_integer(const char *text, int64_t least, int64_t most, int64_t *value, Error *error);
bool text_to_int(const char *text, int least, int most, int *value, Error *error);

/* Always finite; pass -INFINITY or INFINITY for no bound. */
bool text_to_real(const char *text, double least, double most, double *value, Error *error);

/* `choices` is a list such as "ring|chief", and `index` gets the word's place in it. An enum in that order will do. */
bool text_to_choice(const char *text, const char *choices, unsigned *index, Error *error);

/* Whether the word is in such a list. NULL is the empty one. */
bool text_is_among(const char *text, const char *choices);

/* From an environment variable. Where that is unset or empty, `seconds` stays as it was. */
bool environment_seconds(const char *variable, double least, double *seconds, Error *error);

/* Finds what a mistyped word was meant to be:
 *
 *     Suggestion suggestion = {.typed = "conv2d"};
 *     for (...) suggestion_consider(&suggestion, known_word);
 *     fail(error, "unknown layer '%s'%s", suggestion.typed, suggestion.advice);
 */
typedef struct {
    const char *typed;
    char advice[160]; /* "; did you mean 'conv'?", or "" while no word is near enough */
    int distance;     /* of the word in `advice` */
} Suggestion;

void suggestion_consider(Suggestion *suggestion, const char *known);

/* Like strsep(), for lines that end in LF, CRLF or CR. `*rest` must not be NULL, and becomes so after the last line. */
char *text_cut_line(char **rest);

/* Base64 with padding. Both results are for free(). The second is NULL if the text is anything else. */
char *base64_encode(const void *bytes, size_t size_bytes);
uint8_t *base64_decode(const char *text, size_t *size_bytes);

/* A text file's bytes as a string for free(), without a byte order mark. UTF-16, which needs one, becomes UTF-8. NULL
 * if it is no text; the message gives only the cause. */
char *text_decode(const char *bytes, size_t size_bytes, Error *error);

/* A copy for free(). A name that is not UTF-8 is taken for Latin-1, in which every byte is a character. */
char *text_as_utf8(const char *name);

/* Short texts for people are put together in a buffer of fixed size. What does not fit is cut off.
 * Adds to the string in a char array, after `separator` unless the string is still empty:
 *
 *     char list[64] = "";
 *     for (int i = 0; i < 3; i++) PHRASE_ADD(list, ", ", "GPU %d", i);        "GPU 0, GPU 1, GPU 2"
 */
#define PHRASE_ADD(array, separator, ...) phrase_add(array, sizeof(array), separator, __VA_ARGS__)
void phrase_add(char *phrase, size_t room_bytes, const char *separator, const char *format, ...) PRINTF_LIKE(4);

static inline const char *plural(int64_t count) { return count == 1 ? "" : "s"; }
