/* Runs the real binary, as a person or a script would. */
#pragma once

#include "base/json.h"
#include "tests/test.h"

#include <sys/types.h>

typedef struct {
    int status;      /* the exit status, or 128 plus the signal that ended it */
    char *out, *err; /* stdout and stderr */
} Outcome;

/* The words after "ringtrain", parted by spaces; one with spaces goes in 'single quotes'. No shell is involved.
 * Results live until the test ends. */
const Outcome *ringtrain(const char *format, ...) PRINTF_LIKE(1);

/* These fail the test unless it exits with 0. The second adds --json and parses stdout. */
const Outcome *ringtrain_ok(const char *format, ...) PRINTF_LIKE(1);
const Json *ringtrain_json(const char *format, ...) PRINTF_LIKE(1);

/* Fails the test unless it exits with 2, prints no result, and has `cause` in its message. */
void ringtrain_refuses(const char *cause, const char *format, ...) PRINTF_LIKE(2);

/* Later runs start this program instead, with the same words. */
void ringtrain_replace(const char *path);

/* One at a time. Its stderr goes to the file "stderr". */
pid_t ringtrain_start(const char *format, ...) PRINTF_LIKE(1);
bool ringtrain_has_said(const char *part); /* on stderr, so far */
const Outcome *ringtrain_wait(pid_t process);

/* These fail the test unless the member exists and has that type. */
double member_number(const Json *object, const char *key);
const char *member_text(const Json *object, const char *key);
const Json *member_array(const Json *object, const char *key);

void write_text(const char *path, const char *text);
void skip_without_gpu(void);

/* Worker 0's, from the JSON of `train`. */
const char *final_checksum(const Json *result);
