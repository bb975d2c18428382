#include "base/error.h"

#include "base/utf8.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void error_set(Error *error, Status status, const char *format, ...) {
    char message[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    error->status = status;
    memcpy(error->message, message, sizeof message);
}

static char speaker[128];
static const char *_Atomic leftover;

void error_remove_at_end(const char *path) { leftover = path; }

void error_name_speaker(const char *name) { snprintf(speaker, sizeof speaker, "%s: ", name); }

/* Messages quote file names, which may hold anything. A report of broken machinery may span lines, as a compiler's log
 * does. Other messages go on only in lines that are indented. */
static void print_plain(const char *prefix, const char *who, Error message) {
    flockfile(stderr);
    fprintf(stderr, "%s%s", prefix, who);
    for (char *line = message.message, *end; line; line = end) {
        end = strstr(line, message.status == STATUS_FAILED ? "\n" : "\n  ");
        if (end) *end++ = '\0';
        fprintf(stderr, "%s\n", utf8_make_plain(line));
    }
    funlockfile(stderr);
}

void error_print(const Error *error) { print_plain("ringtrain: ", "", *error); }

void fatal(const char *format, ...) {
    Error error = {.status = STATUS_FAILED};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    fatal_error(&error);
}

void fatal_error(const Error *error) {
    fflush(stdout);
    print_plain("ringtrain: ", speaker, *error);
    const char *path = leftover;
    if (path) unlink(path);
    _exit((int)error->status); /* exit() would run the driver's handlers, which wait for a GPU that may be hung */
}

void warning(const char *format, ...) {
    Error note = {.status = STATUS_DONE};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note.message, sizeof note.message, format, arguments);
    va_end(arguments);
    print_plain("warning: ", speaker, note);
}
