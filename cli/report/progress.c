#include "cli/report/progress.h"

#include "cli/report/figure.h"
#include "runtime/monitor.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define ERASE_TO_END "\033[K"

static const double LIVE_INTERVAL_SECONDS = 0.1, PLAIN_INTERVAL_SECONDS = 5;

ProgressLine progress_start(void) {
    const char *terminal = getenv("TERM");
    bool live = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
    double now = wall_seconds();
    return (ProgressLine){.live = live, .started = now, .shown = now};
}

/* A line that wrapped could not be rewritten. */
static int usable_width(void) {
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col - 1 : 79;
}

void progress_show(ProgressLine *line, double done, double left, const char *format, ...) {
    double now = wall_seconds();
    if (done <= 0 || now - line->shown < (line->live ? LIVE_INTERVAL_SECONDS : PLAIN_INTERVAL_SECONDS)) return;
    line->shown = now;
    line->showing = line->live;

    char state[200], text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(state, sizeof state, format, arguments);
    va_end(arguments);
    snprintf(text, sizeof text, "%s  ETA %s", state, duration((now - line->started) * left / done).text);

    /* The cursor goes back to the start, so that a warning overwrites the line instead of following it. */
    if (line->live) fprintf(stderr, "%.*s" ERASE_TO_END "\r", usable_width(), text);
    else fprintf(stderr, "%s\n", text);
}

void progress_clear(ProgressLine *line) {
    if (line->showing) fputs("\r" ERASE_TO_END, stderr);
    line->showing = false;
    if (!line->live) line->shown = wall_seconds(); /* what is printed next is news enough */
}
