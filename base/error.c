#include "base/error.h"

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

void error_name_speaker(const char *name) { snprintf(speaker, sizeof speaker, "%s: ", name); }

static void print_line(const char *prefix, const char *format, va_list arguments) {
    flockfile(stderr);
    fprintf(stderr, "%s%s", prefix, speaker);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    funlockfile(stderr);
}

void fatal(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fflush(stdout);
    print_line("ringtrain: ", format, arguments);
    va_end(arguments);
    _exit(STATUS_FAILED); /* exit() would run the driver's handlers, which wait for a GPU that may be hung */
}

void fatal_error(const Error *error) {
    fflush(stdout);
    fprintf(stderr, "ringtrain: %s%s\n", speaker, error->message);
    _exit((int)error->status);
}

void warning(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line("warning: ", format, arguments);
    va_end(arguments);
}
