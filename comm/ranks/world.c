#include "comm/ranks/world.h"

#include "base/counting.h"
#include "base/heap.h"
#include "base/parallel.h"
#include "base/text.h"
#include "comm/ranks/heartbeat.h"
#include "comm/ranks/message.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_DEADLINE_SECONDS = 30, INTRODUCTION_SECONDS = 120, LONGEST_ALARM_SECONDS = 1000000 };

/* A heartbeat must not wait long behind one message. */
enum { LARGEST_MESSAGE_BYTES = 4 << 20 };

typedef struct {
    char text[72];
} HostName;

static int own_process, processes = 1;
static bool opened;
static double deadline_seconds = DEFAULT_DEADLINE_SECONDS;
static HostName hosts[MAX_PROCESSES];
static ProcessName names[MAX_PROCESSES];

int world_size(void) { return processes; }
int world_process(void) { return own_process; }
const char *world_name(int process) { return names[process].text; }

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

/* There is no deadline here: the others may be busy for hours, and the heartbeat tells if they are gone. */
static void deliver_all(Message *messages, int count) {
    Handoff handoffs[2 * MAX_PROCESSES];
    for (int i = 0; i < count; i++) {
        handoff_init(&handoffs[i], MESSAGE_THREAD);
        messages[i].handoff = &handoffs[i], messages[i].owner = MAIN_THREAD;
        message_submit(&messages[i]);
    }
    for (int i = 0; i < count; i++) {
        handoff_sleep(&handoffs[i], MAIN_THREAD);
        handoff_destroy(&handoffs[i]);
    }
}

static Message message_of(MessageKind kind, int process, const Block *block, size_t first) {
    size_t bytes = block->bytes - first < LARGEST_MESSAGE_BYTES ? block->bytes - first : LARGEST_MESSAGE_BYTES;
    return (Message){.kind = kind, .process = process, .tag = TAG_BLOCKS, .data = (char *)block->data + first, bytes};
}

/* Moves the next message of each block, from byte `first` on. False if there was none. */
static bool share_from(const Block *blocks, int count, const Block *own, size_t first) {
    Message messages[2 * MAX_PROCESSES];
    int message_count = 0;
    for (const Block *block = blocks; block < blocks + count; block++) {
        if (block == own) continue;
        if (first < block->bytes) messages[message_count++] = message_of(MESSAGE_RECEIVE, block->process, block, first);
        if (first < own->bytes) messages[message_count++] = message_of(MESSAGE_SEND, block->process, own, first);
    }
    deliver_all(messages, message_count);
    return message_count > 0;
}

void world_share(const Block *blocks, int count) {
    const Block *own = blocks;
    while (own->process != own_process) own++;
    for (size_t first = 0; share_from(blocks, count, own, first);) first += LARGEST_MESSAGE_BYTES;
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
    if (opened) deliver_all(&(Message){.kind = MESSAGE_SUM, .data = floats, .bytes = count * sizeof(float)}, 1);
}

/* What mpirun or srun has left in the environment. MPI cannot be asked instead: under another library's launcher, each
 * process is told that it is alone, and would train a copy of its own. */
typedef struct {
    const char *variable; /* the one that shows the launcher. NULL: this process is alone */
    int least_processes;
} Launcher;

typedef struct {
    const char *variable;
    bool is_index; /* of this process, from 0. Otherwise it is the number of processes */
} LauncherVariable;

/* The first that is set decides. Inside a Slurm job, mpirun uses srun to start its own helpers, so Slurm's comes after
 * mpirun's. */
static const LauncherVariable LAUNCHER_VARIABLES[] = {
    {"OMPI_COMM_WORLD_SIZE", false}, {"PMI_SIZE", false}, {"MV2_COMM_WORLD_SIZE", false},
    {"SLURM_STEP_NUM_TASKS", false}, {"PMIX_RANK", true}, {"PMI_RANK", true},
};

static Launcher launcher_find(void) {
    for (const LauncherVariable *sign = LAUNCHER_VARIABLES; sign < LAUNCHER_VARIABLES + COUNT_OF(LAUNCHER_VARIABLES);
         sign++) {
        const char *text = getenv(sign->variable);
        int number;
        Error ignored;
        if (!text || !text_to_int(text, 0, INT32_MAX - 1, &number, &ignored)) continue;
        if (!sign->is_index && number <= 1) break;
        return (Launcher){sign->variable, number + sign->is_index};
    }
    return (Launcher){NULL, 1};
}

/* Whether this process has been bound to so few of its host's cores that its threads will starve. */
static bool launcher_starves_threads(void) {
    enum { THREADS_OF_ONE_CORE = 2 };
    return parallel_cores() <= THREADS_OF_ONE_CORE && parallel_cores() < sysconf(_SC_NPROCESSORS_ONLN);
}

static bool start_mpi(Launcher launcher, Error *error) {
    const char *variable = launcher.variable, *value = getenv(variable);
    if (!library_name())
        return fail(
            error,
            "a launcher has started several MPI ranks (%s=%s), but this ringtrain was built without MPI, so each "
            "would work alone. Build it with 'make MPI=1', or unset %s if that is what you want",
            variable, value, variable);
    int process, count;
    message_thread_start(&process, &count);
    if (count >= launcher.least_processes && count <= MAX_PROCESSES) {
        own_process = process, processes = count;
        return opened = true;
    }
    message_thread_stop();
    if (count > MAX_PROCESSES) return fail(error, "there are %d MPI ranks, and the limit is %d", count, MAX_PROCESSES);
    return fail(error,
                "a launcher has started several MPI ranks (%s=%s), but the MPI that this ringtrain was built with (%s) "
                "sees only %d, so each would work alone. Use that MPI's mpirun, or srun with the right --mpi, or "
                "build again with 'make MPI=1 MPICC=...'",
                variable, value, library_name(), count);
}

static void introduce(void) {
    gethostname(hosts[own_process].text, sizeof(HostName) - 1);
    world_gather(hosts, sizeof *hosts);
    for (int i = 0; i < processes; i++) snprintf(names[i].text, sizeof *names, "MPI rank %d (%.64s)", i, hosts[i].text);
    if (processes > 1) error_name_speaker(names[own_process].text);
    if (launcher_starves_threads())
        warning("it is bound to a single core, which its threads must share; give mpirun --bind-to none, or srun more "
                "--cpus-per-task");
}

bool world_open(Error *error) {
    Launcher launcher = launcher_find();
    if (!launcher.variable || (launcher.least_processes == 1 && !library_name())) return true;
    if (!environment_seconds("RINGTRAIN_RANK_DEADLINE", 1, &deadline_seconds, error) || !start_mpi(launcher, error))
        return false;
    alarm(INTRODUCTION_SECONDS); /* nobody has a name or a heartbeat yet */
    introduce();
    alarm(0);
    heartbeat_start(own_process, processes, names, deadline_seconds);
    return true;
}

void world_finish(Error *outcome) {
    if (opened) *outcome = heartbeat_finish(outcome);
}

void world_close(void) {
    if (!opened) return;
    alarm((unsigned)fmin(deadline_seconds,
                         LONGEST_ALARM_SECONDS)); /* MPI_Finalize waits for all, and the heartbeat has stopped */
    message_thread_stop();
    alarm(0);
}
