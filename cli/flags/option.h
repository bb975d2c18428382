/* An option is declared once, as a row of a table. The parser, --help, the man page and a model file's `defaults` line
 * all read that row. A group of options fills one struct, and each field's C type decides how its text is read:
 *
 *     bool               a switch                    const char *       any text
 *     int, int64_t, uint64_t   a whole number        float, double      a finite number
 *     an enum            the position of the word in `value`, such as "auto|peer|host"
 *
 *     {"factor", "N", "Multiply the size by this each time", FIELD(Sweep, factor), RANGE(2, 1024), .letter = 'f'} */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

typedef struct Option Option;

/* Reads `text` into `field`. The message says only what is wrong with the text: the caller names the option. */
typedef bool OptionParser(const Option *option, const char *text, void *field, Error *error);

struct Option {
    const char *name;  /* without the dashes */
    const char *value; /* what help calls its value. NULL for a switch */
    const char *help;  /* one sentence or two, without the last full stop */
    size_t offset;
    OptionParser *parse;
    double low, high;    /* of a number, both allowed */
    const char *initial; /* read before anything else, and shown as the default. Without it a field starts as zero */
    char letter;         /* the short flag, if any */
    bool writes;         /* its value is a file that the command replaces */
};

typedef struct {
    const char *title;
    const Option *options; /* ended by {0} */
} OptionGroup;

OptionParser parse_switch, parse_text, parse_choice, parse_int, parse_int64, parse_uint64, parse_float, parse_double;

/* For CUSTOM: an int64_t of bytes, as "8", "32K", "128M" or "1G" in powers of 1,024. */
OptionParser parse_bytes;

/* For CUSTOM: a `const char *` that must be one of the words in `value`. */
OptionParser parse_word;

/* For CUSTOM: a NumberList, as "4", "1-8" or "1,2,4-6". It comes out ascending and without repeats. */
OptionParser parse_number_list;

enum { MAX_LIST_NUMBERS = 256 };

typedef struct {
    int items[MAX_LIST_NUMBERS];
    int count;
} NumberList;

#define CUSTOM(Type, member, parser) .offset = offsetof(Type, member), .parse = parser
#define RANGE(from, to) .low = (from), .high = (to)

/* An enum without negative values counts as `unsigned`. */
/* clang-format off */
#define FIELD(Type, member) CUSTOM(Type, member, _Generic(((Type *)0)->member, \
    bool: parse_switch, const char *: parse_text, unsigned: parse_choice, \
    int: parse_int, int64_t: parse_int64, uint64_t: parse_uint64, float: parse_float, double: parse_double))
/* clang-format on */

/* Calls `parse` for each part of `text` between commas. */
bool parse_each(const Option *option, const char *text, void *field, OptionParser *parse, Error *error);
