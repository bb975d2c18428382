/* A device is what one worker runs on: a card, a slice of a card, or a simulated GPU, with a context of its own. */
#pragma once

#include "runtime/provider.h"

enum { MAX_DEVICES = 64 };

/* What the probe (runtime/probe.h) found out about the peer mapping from one card to another. */
typedef enum {
    MAPPING_NONE, /* the machine does not offer it, or it was not asked for */
    MAPPING_WORKS,
    MAPPING_CORRUPTS,
    MAPPING_HANGS,      /* or ends the process */
    MAPPING_UNVERIFIED, /* the probe could not open the cards */
    MAPPING_KINDS
} Mapping;

typedef struct {
    int index;     /* in its set, which is also its worker's rank */
    CUdevice card; /* its number in this process. Under Slurm, every process may call its own card 0 */
    CUuuid uuid;   /* the card's identity, on which all processes agree */
    CUcontext context;
    CUgreenCtx green; /* what `context` stands for, on a slice of a real card */
    bool slice;       /* slices of one card reach each other's memory without a mapping */
    int architecture;
    Target target;
    char name[96], pci_address[16];
    uint8_t mappings[MAX_DEVICES]; /* by the other card's number; see device_mapping() */

    /* All zero on one machine without MPI. A remote device is another process's, and has no context here. */
    int host, process;
    bool remote;
} Device;

/* The command line's choice. Zero means the default everywhere. */
typedef struct {
    const char *devices;      /* "0,2", "all" or "sim" */
    const char *machine;      /* the path of a machine file: its GPUs, simulated, are then the ones to choose from */
    const Machine *described; /* if not NULL, stands for the contents of `machine`, which then only names it */
    const char *kernels;      /* "auto", or a tier's name */
    int workers, split;
    bool no_peers;           /* the cards will not reach each other's memory, so the probe is skipped */
    bool no_kernels;         /* nothing will be launched, so no compiler is needed */
    uint64_t simulator_seed; /* not 0: the simulator delays and reorders work in every way that CUDA allows */
    bool timing_only;        /* with a machine: work takes its virtual time, but nothing is computed or moved */
} DeviceRequest;

typedef struct {
    Device items[MAX_DEVICES];
    int count;
    DeviceRequest request; /* that opened it. Its strings are borrowed */
    bool simulated;        /* for labelling results, never for choosing what to do */
    char fallback[512];    /* if the simulator was not asked for: why no GPU is usable, and what to do about it */
} DeviceSet;

/* Chooses the provider and the cards, probes their peer mappings, and creates the contexts. One set is open at a time.
 */
bool devices_open(const DeviceRequest *request, DeviceSet *devices, Error *error);
void devices_close(DeviceSet *devices);

/* The devices that the request would open, without contexts. No set may be open, and this one needs no closing. */
bool devices_list(const DeviceRequest *request, DeviceSet *devices, Error *error);

/* Those that are not remote. They stand side by side, as do those of a host. */
Span devices_own(const DeviceSet *devices);

static inline bool devices_span_processes(const DeviceSet *devices) {
    return devices->items[0].process != devices->items[devices->count - 1].process;
}

static inline bool devices_span_hosts(const DeviceSet *devices) {
    return devices->items[0].host != devices->items[devices->count - 1].host;
}

/* Makes the device's context current on this thread. What is created next belongs to it. */
void device_enter(const Device *device); /* NULL leaves it */

/* The device that this thread entered last, or NULL. */
const Device *device_current(void);

/* Whether they are the same card, or slices of it. They may belong to different processes. */
bool devices_share_card(const Device *a, const Device *b);

/* Whether `from` can be trusted with a mapping of the memory of `to`. There is none between processes. */
Mapping device_mapping(const Device *from, const Device *to);

/* Lets the current device, `from`, address the memory of `to`. False where the machine does not allow it. */
bool device_map_peer(const Device *from, const Device *to);
void device_unmap_peer(const Device *from, const Device *to); /* if it was mapped */

/* Runs work(device, shared) on one thread per own device, with its context current, and returns when all have.
 * Each is bound to the cores near its card, as are any threads that it starts. */
void devices_run(const DeviceSet *devices, void (*work)(const Device *device, void *shared), void *shared);
