#include "data/formats/delimited.h"

#include "base/heap.h"
#include "base/utf8.h"
#include "data/bytes.h"

#include <ctype.h>

enum { SAMPLED_LINES = 64 };

static void convert_utf16(Blob *text) {
    uint64_t (*unit_at)(const uint8_t *, int) = text->bytes[0] == 0xff ? bytes_little : bytes_big;
    char *converted = NEW(char, text->size / 2 * 3 + 1), *to = converted;
    for (size_t at = 2; at + 2 <= text->size; at += 2) {
        uint32_t code = (uint32_t)unit_at(text->bytes + at, 2);
        if (utf16_starts_pair(code) && at + 4 <= text->size)
            code = utf16_join(code, (uint32_t)unit_at(text->bytes + (at += 2), 2));
        to = utf8_put(to, code);
    }
    free(text->bytes);
    *text = (Blob){(uint8_t *)converted, (size_t)(to - converted)};
}

/* The most times that it follows a cell's contents in one of the first lines. */
static int most_in_a_line(const char *text, char delimiter) {
    int most = 0;
    for (int lines = 0; lines < SAMPLED_LINES && *text; text += strspn(text, "\r\n")) {
        int count = 0;
        size_t length = strcspn(text, "\r\n");
        for (size_t i = 1; i < length && *text != '#'; i++) count += text[i] == delimiter && text[i - 1] != delimiter;
        if (count > most) most = count;
        lines += count > 0 || length > 0;
        text += length;
    }
    return most;
}

/* Commas may be decimal ones and spaces may be padding, so the others win unless they are much rarer. */
static void choose_delimiter(Delimited *table) {
    int commas = most_in_a_line(table->next, ',');
    for (const char *choice = "\t;|, "; *choice; choice++) {
        int count = most_in_a_line(table->next, *choice);
        table->delimiter = *choice;
        table->widest = count + 1;
        if (count > 0 && 2 * count >= commas) return;
    }
}

bool delimited_open(const char *path, Delimited *table, Error *error) {
    *table = (Delimited){.next_line = 1};
    Blob *text = &table->text;
    if (!blob_read(path, MAX_BLOB_BYTES, text, error)) return false;
    if (BYTES_START_WITH(text->bytes, text->size, "\xff\xfe") || BYTES_START_WITH(text->bytes, text->size, "\xfe\xff"))
        convert_utf16(text);
    size_t length = strlen((char *)text->bytes);
    if (length < text->size) {
        delimited_close(table);
        return fail(error, "%s: not text: byte %zu is zero", path, length);
    }
    if (length > 0 && text->bytes[length - 1] == '\x1a') text->bytes[length - 1] = 0; /* DOS's end of file */
    table->next = (char *)text->bytes + (BYTES_START_WITH(text->bytes, text->size, "\xef\xbb\xbf") ? 3 : 0);
    choose_delimiter(table);
    return true;
}

void delimited_close(Delimited *table) {
    free(table->text.bytes);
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
