#include "cli/interrupt.h"

#include "runtime/monitor.h"

#include <errno.h>
#include <signal.h>
#include <stddef.h>
#include <unistd.h>

static atomic_bool stop;
static atomic_llong first_ms;

static void acknowledge(void) {
    static const char note[] = "\nstopping after a checkpoint; another signal ends the run without one\n";
    int interrupted_errno = errno;
    if (write(STDERR_FILENO, note, sizeof note - 1) < 0) errno = interrupted_errno;
}

/* Launchers such as timeout(1) signal both the process and its group, so a prompt repeat is not impatience. */
static void on_signal(int number) {
    long long now_ms = (long long)(wall_seconds() * 1000), earlier_ms = 0;
    if (atomic_compare_exchange_strong(&first_ms, &earlier_ms, now_ms)) {
        stop = true;
        acknowledge();
    } else if (now_ms - earlier_ms >= 1000) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

const atomic_bool *interrupt_catch(void) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaction(SIGHUP, &action, NULL); /* unless under nohup */
    signal(SIGPIPE, SIG_IGN); /* Ctrl-C also ends the `tee` that the progress goes to */
    return &stop;
}
