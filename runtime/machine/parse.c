/* From a file to a Machine: cleaning up what terminals and editors leave in a text, and choosing its parser. */
#include "runtime/machine/parse.h"

#include "base/counting.h"
#include "base/file.h"
#include "base/heap.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>

enum { MAX_FILE_BYTES = 1 << 20, TAB_COLUMNS = 8 };

static const char BLANKS[] = " \t\r\v\f";

static int indent_of(const char *line) {
    int columns = 0;
    for (; *line == ' ' || *line == '\t'; line++) columns += *line == ' ' ? 1 : TAB_COLUMNS - columns % TAB_COLUMNS;
    return columns;
}

bool lines_next(Lines *lines, char comment) {
    for (lines->word_count = 0; lines->rest && lines->word_count == 0;) {
        char *line = text_cut_line(&lines->rest), *position;
        *strchrnul(line, comment) = 0;
        lines->number++;
        lines->indent = indent_of(line);
        for (char *word = strtok_r(line, BLANKS, &position); word && lines->word_count < MAX_WORDS;
             word = strtok_r(NULL, BLANKS, &position))
            lines->words[lines->word_count++] = word;
    }
    return lines->word_count > 0;
}

/* The length of a colour or underline code such as ESC[4m. A web page may have dropped or replaced the ESC. */
static size_t escape_code_length(const char *text) {
    static const char *const starts[] = {"\033[", "^[[", "\xef\xbf\xbd[", "["};
    for (int i = 0; i < COUNT_OF(starts); i++) {
        size_t length = strlen(starts[i]);
        if (strncmp(text, starts[i], length) != 0) continue;
        length += strspn(text + length, "0123456789;");
        if (text[length] == 'm') return length + 1;
    }
    return 0;
}

/* Without escape codes, with plain spaces for no-break ones, and '?' for control characters,
 * which must not reach a terminal through a message or a name. */
static char *clean_copy(const char *text) {
    char *clean = NEW(char, strlen(text) + 1), *end = clean;
    while (*text) {
        size_t skipped = escape_code_length(text);
        unsigned char next = (unsigned char)*text;
        if (skipped) {
            text += skipped;
        } else if (strncmp(text, "\xc2\xa0", 2) == 0) {
            *end++ = ' ';
            text += 2;
        } else {
            *end++ = iscntrl(next) && !isspace(next) ? '?' : *text;
            text++;
        }
    }
    return clean;
}

Machine *machine_parse(const char *text, const char *name, Error *error) {
    char *clean = clean_copy(text);
    Machine *machine = machine_create();
    Lines lines = {.rest = clean};
    bool parsed = (paste_recognise(clean) ? paste_parse : description_parse)(&lines, machine, error);
    free(clean);
    if (parsed) return machine;
    if (lines.number > 0) error_set(error, STATUS_BAD_INPUT, "%s:%d: %s", name, lines.number, error->message);
    else error_set(error, STATUS_BAD_INPUT, "%s: %s", name, error->message);
    free(machine);
    return NULL;
}

Machine *machine_read(const char *path, Error *error) {
    size_t size_bytes;
    char *bytes = file_read(path, MAX_FILE_BYTES, &size_bytes, error);
    if (!bytes) return NULL;
    char *text = text_decode(bytes, size_bytes, error);
    free(bytes);
    if (!text) error_set(error, STATUS_BAD_INPUT, "%s: %s", path, error->message);
    Machine *machine = text ? machine_parse(text, path, error) : NULL;
    free(text);
    return machine;
}
