#include "data/formats/delimited.h"

#include "base/heap.h"
#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

enum { SAMPLED_LINES = 64 };

/* How a sign would part the first lines. */
typedef struct {
    int lines; /* the most that have the same number of it, other than none */
    int most;  /* times that it follows a cell's contents in one line */
} Parting;

/* Counts the sign outside quotes, and returns the end of the line. */
static const char *count_in_line(const char *line, char sign, int *all, int *after_contents) {
    const char *at = line;
    for (; *at && *at != '\r' && *at != '\n'; at++) {
        const char *closing = *at == '"' && (at == line || strchr("\t;|, \"", at[-1])) ? strchr(at + 1, '"') : NULL;
        if (closing) at = closing;
        *all += *at == sign;
        *after_contents += *at == sign && at > line && at[-1] != sign;
    }
    return at;
}

static Parting try_sign(const char *text, char sign) {
    Parting parting = {0};
    int counts[SAMPLED_LINES] = {0};
    for (int line = 0; line < SAMPLED_LINES && *text; line++) {
        int all = 0, after_contents = 0, alike = 0;
        bool comment = *text == '#';
        text = count_in_line(text, sign, &all, &after_contents);
        text += strspn(text, "\r\n");
        if (comment || after_contents == 0) continue;
        counts[line] = sign == ' ' ? after_contents : all;
        for (int i = 0; i <= line; i++) alike += counts[i] == counts[line];
        if (alike > parting.lines) parting.lines = alike;
        if (after_contents > parting.most) parting.most = after_contents;
    }
    return parting;
}

/* The sign that parts the most lines alike. Commas may be decimal ones, so they win a tie only if they are much more
 * frequent. Spaces may be padding or a part of names, so they must win by far. */
static void choose_delimiter(Delimited *table) {
    Parting best = {0};
    table->delimiter = ',';
    for (const char *sign = "\t;|, "; *sign; sign++) {
        Parting own = try_sign(table->next, *sign);
        bool wins = *sign == ' ' ? own.lines > 2 * best.lines
                                 : own.lines > best.lines || (own.lines == best.lines && own.most > 2 * best.most);
        if (wins) best = own, table->delimiter = *sign;
    }
    table->widest = best.most + 1;
}

bool delimited_open(const char *path, size_t limit_bytes, Delimited *table, Error *error) {
    *table = (Delimited){.next_line = 1};
    Blob blob;
    if (!blob_read(path, limit_bytes, &blob, error)) return false;
    table->next = table->text = text_decode((char *)blob.bytes, blob.size, error);
    free(blob.bytes);
    if (!table->text) return fail(error, "%s: %s", path, error->message);
    size_t length = strlen(table->text);
    if (length > 0 && table->text[length - 1] == '\x1a') table->text[length - 1] = 0; /* DOS's end of file */
    choose_delimiter(table);
    return true;
}

void delimited_close(Delimited *table) {
    free(table->text);
    free(table->cells);
    *table = (Delimited){0};
}

static bool ends_line(char c) { return c == '\n' || c == '\r' || c == 0; }

/* The bytes of a space, a tab that parts nothing, or a no-break space; 0 for anything else. */
static int blank_bytes(const Delimited *table, const char *at) {
    if (at[0] == '\xc2' && at[1] == '\xa0') return 2;
    return *at == ' ' || (*at == '\t' && table->delimiter != '\t');
}

/* Copies what is between the quotes to `to`, and returns its end. */
static char *unquote(Delimited *table, char *to) {
    char *at = table->next + 1;
    for (; *at && (*at != '"' || *++at == '"'); at++) {
        table->next_line += *at == '\n';
        *to++ = *at;
    }
    if (!*at && (at == table->next + 1 || at[-1] != '"')) table->open_quote_line = table->line;
    table->next = at;
    return to;
}

/* Cuts the next cell out of the text, and returns the character that ended it. */
static char take_cell(Delimited *table, char **cell) {
    while (blank_bytes(table, table->next)) table->next += blank_bytes(table, table->next);
    char *to = *cell = table->next;
    if (*to == '"') to = unquote(table, to);
    char *at = table->next, *end = to;
    while (*at != table->delimiter && !ends_line(*at)) {
        int blank = blank_bytes(table, at);
        if (blank == 2) *to++ = *at++;
        *to++ = *at++;
        if (!blank) end = to;
    }
    char ender = *at;
    table->next = at + (ender != 0) + (ender == '\r' && at[1] == '\n');
    *end = 0;
    return ender;
}

static void take_line(Delimited *table) {
    bool comment = *table->next == '#';
    table->line = table->next_line++;
    table->count = 0;
    int taken = 0;
    for (bool more = true; more; taken++) {
        if (taken == table->capacity) (void)APPEND(table->cells, table->capacity);
        more = !ends_line(take_cell(table, &table->cells[taken]));
        if (*table->cells[taken]) table->count = taken + 1;
    }
    /* A full row is no comment: it is NumPy's header, or starts with a spreadsheet's #N/A. */
    if (comment && 2 * table->count <= table->widest) table->count = 0;
}

bool delimited_next(Delimited *table) {
    while (*table->next) {
        take_line(table);
        if (table->count > 0) return true;
    }
    return false;
}

bool cell_to_number(const char *cell, double *number) {
    int whole = 0, digits = 0;
    for (; digits < 9 && isdigit((unsigned char)cell[digits]); digits++) whole = 10 * whole + cell[digits] - '0';
    *number = whole;
    if (!cell[digits]) return digits > 0;

    char copy[64], *end;
    size_t length = strlen(cell);
    if (length >= sizeof copy || strspn(cell, "0123456789+-.,eE") < length) return false;
    char *comma = strchr(memcpy(copy, cell, length + 1), ',');
    if (comma) *comma = '.';
    *number = strtod(copy, &end);
    return !*end && isfinite(*number);
}
