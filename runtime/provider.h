/* The one path to a GPU: a table that either the real libraries or the simulator fills.
 * Nothing above it asks which, so the same lines run on eight GPUs, on a laptop and in CI. */
#pragma once

#include "base/error.h"
#include "cu/launch.h"
#include "runtime/driver.h"
#include "runtime/machine/machine.h"

#include <stddef.h>

typedef struct Telemetry Telemetry; /* in runtime/telemetry.h */

typedef struct {
    Driver driver;

    /* Sets images[i] to what cuModuleLoadData takes for launch i on a card of `architecture` (90 for sm_90).
     * The provider keeps the images until it closes. Launches that can share a module get the same pointer.
     * An empty list only asks whether such a card can be served. */
    bool (*compile)(const LaunchList *launches, int architecture, const void **images, Error *error);

    /* How all its cards are wired, for free(). */
    Machine *(*describe)(void);

    /* Sets the fields that the card tells. Any thread may ask, without a context. */
    void (*read_telemetry)(CUdevice card, Telemetry *reading);

    /* Optional. Keeps this thread, and so the memory that it pins, on the cores near the card, unless those that the
     * process may use are fewer than `least_cores`. */
    void (*bind_thread)(CUdevice card, int least_cores);

    /* Places what this thread pins from now on. False if there is no such NUMA node, or if that is not allowed. */
    bool (*pin_on_node)(int node);

    /* The NUMA node on which pinned memory begins; -1 if unknown. */
    int (*node_of)(const void *pinned);

    /* Seconds since some fixed moment: the wall clock, or the simulator's virtual one. */
    double (*now)(void);

    /* Optional. Hears that `change` more threads, or fewer, are free to call the driver; at first there is one. */
    void (*count_threads)(int change);

    void (*close)(void);
} Provider;

/* Set by devices_open(). */
extern const Provider *provider;

/* For whoever starts workers' threads or puts them to sleep. See runtime/monitor.h. */
static inline void count_running_threads(int change) {
    if (provider && provider->count_threads) provider->count_threads(change);
}

/* Makes a Driver API call that must succeed. A failure is fatal, and names the call, file, line and device. */
#define CU(call) driver_check(provider->driver.call, #call, __FILE__, __LINE__)
void driver_check(CUresult result, const char *call, const char *file, int line);

/* How many calls this thread has made through CU(). */
int64_t driver_calls(void);

const char *driver_error_name(const Driver *driver, CUresult result);

/* Filling a table of function pointers from a shared library. */

typedef struct {
    const char *name;
    size_t offset; /* of its pointer in the table */
} Symbol;

/* Sets every pointer, to NULL where the library lacks the symbol. Returns the first such name, or NULL.
 * `symbols` ends with an entry without a name. */
const char *symbols_bind(void *library, const Symbol *symbols, void *table);
