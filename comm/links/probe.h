/* Whether a peer mapping can be trusted.
 *
 * A machine may advertise peer access, report every copy as done, and deliver garbage; or the copy may never end, and
 * take its process with it. So a mapping first carries a fresh pattern in a child process, under a deadline. */
#pragma once

#include "comm/links/transport.h"

typedef enum {
    MAPPING_NONE, /* the machine does not offer it */
    MAPPING_WORKS,
    MAPPING_CORRUPTS,
    MAPPING_HANGS,      /* or ends the process. All further edges into that device then count as hanging too */
    MAPPING_UNVERIFIED, /* the child could not open the devices */
    MAPPING_KINDS
} Mapping;

/* Sets a verdict for each edge, and enables nothing in this process. Within one card there is nothing to verify. */
void probe_mappings(const DeviceSet *devices, const Edge *edges, int count, Mapping *verdicts);

/* What the child finds in its environment, and where it writes a byte for each verdict, after one for being ready. */
#define PROBE_JOB "RINGTRAIN_PROBE" /* "workers split part parts from to from to ..." */
#define PROBE_DEVICES "RINGTRAIN_PROBE_DEVICES"
#define PROBE_MACHINE "RINGTRAIN_PROBE_MACHINE"
enum { PROBE_DESCRIPTOR = 3 };

/* The child's whole life. */
_Noreturn void probe_child_main(const char *job);
