#include "comm/ranks/world.h"

#include "base/heap.h"
#include "base/text.h"
#include "comm/ranks/launcher.h"
#include "comm/ranks/post.h"
#include "comm/ranks/pulse.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_DEADLINE_SECONDS = 30, INTRODUCTION_SECONDS = 120, LONGEST_ALARM_SECONDS = 1000000 };

/* A beat must not wait long behind one message. */
enum { MESSAGE_BYTES = 4 << 20 };

typedef struct {
    char text[72];
} HostName;

static int own_process, processes = 1;
static bool opened;
static double deadline_seconds = DEFAULT_DEADLINE_SECONDS;
static HostName hosts[MAX_PROCESSES];
static char names[MAX_PROCESSES][sizeof(HostName) + 24];

int world_size(void) { return processes; }
int world_process(void) { return own_process; }
const char *world_name(int process) { return names[process]; }

static int first_on_host(int process) {
    int first = 0;
    while (strcmp(hosts[first].text, hosts[process].text) != 0) first++;
    return first;
}

int world_host(int process) {
    int host = 0;
    for (int earlier = 0; earlier < first_on_host(process); earlier++) host += first_on_host(earlier) == earlier;
    return host;
}

/* There is no deadline here: the others may be busy for hours, and the pulse tells if they are gone. */
static void deliver_all(Parcel *parcels, int count) {
    Handoff batons[2 * MAX_PROCESSES];
    for (int i = 0; i < count; i++) {
        handoff_init(&batons[i], POST_THREAD);
        parcels[i].baton = &batons[i], parcels[i].owner = MAIN_THREAD;
        post_submit(&parcels[i]);
    }
    for (int i = 0; i < count; i++) {
        handoff_sleep(&batons[i], MAIN_THREAD);
        handoff_destroy(&batons[i]);
    }
}

static Parcel parcel_of(ParcelKind kind, int process, const Block *block, size_t first) {
    size_t bytes = block->bytes - first < MESSAGE_BYTES ? block->bytes - first : MESSAGE_BYTES;
    return (Parcel){.kind = kind, .process = process, .tag = TAG_BLOCKS, .data = (char *)block->data + first, bytes};
}

/* Moves the next message of each block, from byte `first` on. False if there was none. */
static bool share_from(const Block *blocks, int count, const Block *own, size_t first) {
    Parcel parcels[2 * MAX_PROCESSES];
    int parcel_count = 0;
    for (const Block *block = blocks; block < blocks + count; block++) {
        if (block == own) continue;
        if (first < block->bytes) parcels[parcel_count++] = parcel_of(PARCEL_RECEIVE, block->process, block, first);
        if (first < own->bytes) parcels[parcel_count++] = parcel_of(PARCEL_SEND, block->process, own, first);
    }
    deliver_all(parcels, parcel_count);
    return parcel_count > 0;
}

void world_share(const Block *blocks, int count) {
    const Block *own = blocks;
    while (own->process != own_process) own++;
    for (size_t first = 0; share_from(blocks, count, own, first);) first += MESSAGE_BYTES;
}

void world_gather(void *items, size_t item_bytes) {
    Block blocks[MAX_PROCESSES] = {0};
    for (int i = 0; i < processes; i++) blocks[i] = (Block){i, (char *)items + (size_t)i * item_bytes, item_bytes};
    world_share(blocks, processes);
}

void world_broadcast(void *data, size_t bytes) {
    Block blocks[MAX_PROCESSES] = {{0, data, bytes}};
    for (int i = 1; i < processes; i++) blocks[i].process = i;
    world_share(blocks, processes);
}

void world_sum(float *floats, size_t count) {
    if (opened) deliver_all(&(Parcel){.kind = PARCEL_SUM, .data = floats, .bytes = count * sizeof(float)}, 1);
}

static bool start_mpi(Launcher launcher, Error *error) {
    const char *variable = launcher.variable, *value = getenv(variable);
    if (!library_name())
        return fail(error,
                    "a launcher has started several ranks (%s=%s), but this ringtrain was built without MPI, so each "
                    "would work alone. Build it with 'make MPI=1', or unset %s if that is what you want",
                    variable, value, variable);
    int process, count;
    post_open(&process, &count);
    if (count >= launcher.least_processes && count <= MAX_PROCESSES) {
        own_process = process, processes = count;
        return opened = true;
    }
    post_close();
    if (count > MAX_PROCESSES) return fail(error, "there are %d ranks, and the limit is %d", count, MAX_PROCESSES);
    return fail(error,
                "a launcher has started several ranks (%s=%s), but the MPI that this ringtrain was built with (%s) "
                "sees only %d, so each would work alone. Use that MPI's mpirun, or srun with the right --mpi, or "
                "build again with 'make MPI=1 MPICC=...'",
                variable, value, library_name(), count);
}

static void introduce(void) {
    gethostname(hosts[own_process].text, sizeof(HostName) - 1);
    world_gather(hosts, sizeof *hosts);
    for (int i = 0; i < processes; i++) snprintf(names[i], sizeof *names, "rank %d (%.64s)", i, hosts[i].text);
    if (processes > 1) error_name_speaker(names[own_process]);
    if (launcher_starves_threads())
        warning("it is bound to a single core, which its threads must share; give mpirun --bind-to none, or srun more "
                "--cpus-per-task");
}

bool world_open(Error *error) {
    Launcher launcher = launcher_find();
    if (!launcher.variable || (launcher.least_processes == 1 && !library_name())) return true;
    if (!environment_seconds("RINGTRAIN_RANK_DEADLINE", 1, &deadline_seconds, error) || !start_mpi(launcher, error))
        return false;
    alarm(INTRODUCTION_SECONDS); /* nobody has a name or a pulse yet */
    introduce();
    alarm(0);
    pulse_start(deadline_seconds);
    return true;
}

void world_finish(Error *outcome) {
    if (opened) *outcome = pulse_finish(outcome);
}

void world_close(void) {
    if (!opened) return;
    alarm((unsigned)fmin(deadline_seconds,
                         LONGEST_ALARM_SECONDS)); /* MPI_Finalize waits for all, and the pulse has stopped */
    post_close();
    alarm(0);
}
