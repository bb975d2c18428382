/* Two kinds of failure. What a person can put right comes back as an Error, with advice. Broken machinery ends the
 * process on the spot, with a location: stored files are only ever replaced by rename, so none is left half written. */
#pragma once

#include <stdbool.h>

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* The process's exit status. */
typedef enum { STATUS_DONE = 0, STATUS_FAILED = 1, STATUS_BAD_INPUT = 2 } Status;

typedef struct {
    Status status;
    char message[2048];
} Error;

/* The arguments may include error->message, to put a place in front of it. */
void error_set(Error *error, Status status, const char *format, ...) PRINTF_LIKE(3);

/* Both are false, so that `return fail(error, ...)` reports and leaves. The first is for bad usage or input. */
#define fail(error, ...) (error_set(error, STATUS_BAD_INPUT, __VA_ARGS__), false)
#define fail_run(error, ...) (error_set(error, STATUS_FAILED, __VA_ARGS__), false)

/* To stderr, as plain text like all that follows. */
void error_print(const Error *error);

/* Prints to stderr and exits with STATUS_FAILED, from any thread, without waiting for the others. */
_Noreturn void fatal(const char *format, ...) PRINTF_LIKE(1);

/* The same, with the error's own status: for bad input that only turns up in the middle of a run. */
_Noreturn void fatal_error(const Error *error);

/* A file for those two to remove, or NULL. Borrows the path. */
void error_remove_at_end(const char *path);

/* From now on, those two and warning() begin with this, such as "rank 2 (node7)". Call it before there are workers. */
void error_name_speaker(const char *name);

/* One line on stderr about something that the run survives. */
void warning(const char *format, ...) PRINTF_LIKE(1);
