/* How far a long command has got, on stderr: one line that is rewritten on a terminal, plain lines now and then in a
 * pipe. */
#pragma once

#include "base/error.h"

typedef struct {
    bool live, showing;
    double started, shown; /* on the wall clock */
} ProgressLine;

ProgressLine progress_start(void);

/* Cheap unless a line is due. `done` and `left`, in any one unit, give the time that remains. */
void progress_show(ProgressLine *line, double done, double left, const char *format, ...) PRINTF_LIKE(4);

/* Call before printing anything else. */
void progress_clear(ProgressLine *line);
