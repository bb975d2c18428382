/* A hung GPU never returns from a wait, and the driver has no wait with a timeout. So waits stay plain blocking calls,
 * and one thread beside them ends the process when any has lasted too long, saying which worker waits for what:
 *
 *     Wait wait;
 *     watchdog_begin(&wait, "its neighbour in the ring");
 *     while (!ready) pthread_cond_wait(...);
 *     watchdog_end(&wait);
 */
#pragma once

#include "runtime/provider.h"

typedef struct Wait {
    struct Wait *next;
    const char *what;
    int worker; /* -1 on a thread without a device */
    double seconds;
    struct FlagWatch *flags; /* if it stands for the waits of GPUs */
    uint64_t stalls;         /* what those were at the last look */
} Wait;

/* `what` completes "worker 3 has waited 300 s for ...", and is borrowed until the end. */
void watchdog_begin(Wait *wait, const char *what);
void watchdog_end(Wait *wait);

/* The same for all the waits of GPUs at one set of flags (cu/collective.h), until watchdog_end(). */
void watchdog_watch_flags(Wait *wait, struct FlagWatch *flags);

/* CU() for a call that may block. */
#define CU_WAIT(call, what)                                                                                            \
    do {                                                                                                               \
        Wait driver_wait;                                                                                              \
        watchdog_begin(&driver_wait, what);                                                                            \
        CU(call);                                                                                                      \
        watchdog_end(&driver_wait);                                                                                    \
    } while (0)

/* For devices_open() and devices_close(). RINGTRAIN_DEADLINE, in seconds, overrides the default. */
bool watchdog_start(double default_seconds, Error *error);
void watchdog_stop(void);
