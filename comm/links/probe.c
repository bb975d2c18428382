/* The parent's side. A process that has called cuInit must not fork, so the child is this program started afresh. */
#include "comm/links/probe.h"

#include "base/heap.h"
#include "runtime/monitor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { START_SECONDS = 120, COPY_SECONDS = 4, EXIT_SECONDS = 5, NO_ANSWER = -1 };
static const Mapping PENDING = MAPPING_KINDS;

/* Runs before main(), so that any program that links comm/ can be its own probe. */
__attribute__((constructor)) static void become_child_if_asked(void) {
    const char *job = getenv(PROBE_JOB);
    if (job) probe_child_main(job);
}

typedef struct {
    const DeviceSet *devices;
    const Edge *edges;
    Mapping *verdicts;
    int count;
} Probe;

static char *describe_job(const Probe *probe) {
    const DeviceRequest *request = &probe->devices->request;
    Span own = devices_own(probe->devices);
    HeapText job;
    FILE *text = heap_text_open(&job);
    fprintf(text, PROBE_JOB "=%d %d %d %d", own.end - own.first, request->split, request->part, request->parts);
    for (int i = 0; i < probe->count; i++)
        if (probe->verdicts[i] == PENDING)
            fprintf(text, " %d %d", probe->edges[i].from->index - own.first, probe->edges[i].to->index - own.first);
    return heap_text_close(&job);
}

/* Ends with NULL. All of it is on the heap. */
static char **child_environment(const Probe *probe) {
    const DeviceRequest *request = &probe->devices->request;
    char **variables = NULL;
    int count = 0;
    *APPEND(variables, count) = describe_job(probe);
    if (request->devices) *APPEND(variables, count) = heap_format(PROBE_DEVICES "=%s", request->devices);
    if (request->machine) *APPEND(variables, count) = heap_format(PROBE_MACHINE "=%s", request->machine);
    for (char **variable = environ; *variable; variable++) *APPEND(variables, count) = heap_copy(*variable);
    *APPEND(variables, count) = NULL;
    return variables;
}

/* 0 on failure. */
static pid_t start_child(const Probe *probe, int answers) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, answers, PROBE_DESCRIPTOR);
    for (int standard = STDIN_FILENO; standard <= STDERR_FILENO; standard++)
        posix_spawn_file_actions_addopen(&files, standard, "/dev/null", O_RDWR, 0);

    pid_t child = 0;
    char **environment = child_environment(probe);
    if (posix_spawn(&child, "/proc/self/exe", &files, NULL, (char *[]){"ringtrain-probe", NULL}, environment))
        child = 0;
    for (char **variable = environment; *variable; variable++) free(*variable);
    free(environment);
    posix_spawn_file_actions_destroy(&files);
    return child;
}

static int read_answer(int answers, int seconds) {
    struct pollfd readable = {.fd = answers, .events = POLLIN};
    int ready = 0;
    do ready = poll(&readable, 1, 1000 * seconds);
    while (ready < 0 && errno == EINTR);
    unsigned char answer = 0;
    return ready > 0 && read(answers, &answer, 1) == 1 && answer < MAPPING_KINDS ? answer : NO_ANSWER;
}

/* A child that is stuck inside the driver may not die, and is then left behind. */
static void end_child(pid_t child) {
    kill(child, SIGKILL);
    double deadline = wall_seconds() + EXIT_SECONDS;
    while (waitpid(child, NULL, WNOHANG) == 0 && wall_seconds() < deadline) usleep(200);
}

/* Settles the pending edges into `to`, or all of them if that is NULL. */
static void settle(Probe *probe, const Device *to, Mapping verdict) {
    for (int i = 0; i < probe->count; i++)
        if (probe->verdicts[i] == PENDING && (!to || probe->edges[i].to == to)) probe->verdicts[i] = verdict;
}

static void hear_verdicts(Probe *probe, int answers) {
    if (read_answer(answers, START_SECONDS) == NO_ANSWER) settle(probe, NULL, MAPPING_UNVERIFIED);
    for (int i = 0; i < probe->count; i++) {
        if (probe->verdicts[i] != PENDING) continue;
        int answer = read_answer(answers, COPY_SECONDS);
        if (answer == NO_ANSWER) {
            settle(probe, probe->edges[i].to, MAPPING_HANGS);
            return;
        }
        probe->verdicts[i] = (Mapping)answer;
    }
}

/* Settles at least one edge. */
static void run_child(Probe *probe) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) fatal("cannot make a pipe for the peer probe: %s", strerror(errno));
    pid_t child = start_child(probe, ends[1]);
    close(ends[1]);
    hear_verdicts(probe, ends[0]);
    close(ends[0]);
    if (child) end_child(child);
}

/* A child could not open a machine that is described only in this process, and a forecast moves no data to spoil. */
static Mapping verdict_at_sight(const DeviceRequest *request, const Edge *edge) {
    if (edge->from->card == edge->to->card) return MAPPING_WORKS;
    int offered = 0;
    CU(cuDeviceCanAccessPeer(&offered, edge->from->card, edge->to->card));
    if (!offered) return MAPPING_NONE;
    return request->described || request->timing_only ? MAPPING_WORKS : PENDING;
}

void probe_mappings(const DeviceSet *devices, const Edge *edges, int count, Mapping *verdicts) {
    Probe probe = {devices, edges, verdicts, count};
    for (int i = 0; i < count; i++) verdicts[i] = verdict_at_sight(&devices->request, &edges[i]);
    for (int i = 0; i < count; i++)
        while (verdicts[i] == PENDING) run_child(&probe);
}
