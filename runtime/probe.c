/* The parent starts `ringtrain --peer-probe CARDS MACHINE FROM TO FROM TO ...`. The child writes one byte when it has
 * opened the cards, and then a Mapping for each pair. After a hang, a new child takes the pairs that are left. */
#include "runtime/probe.h"

#include "base/heap.h"
#include "base/text.h"
#include "cu/collective.h"
#include "cu/random.h"
#include "runtime/arena.h"
#include "runtime/monitor.h"
#include "runtime/program.h"
#include "runtime/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHILD_FLAG "--peer-probe"

enum { ANSWER_DESCRIPTOR = 3, NO_ANSWER = -1 };
enum { START_SECONDS = 120, COPY_SECONDS = 4, EXIT_SECONDS = 30, STUCK_EXIT_SECONDS = 5 };
enum { PATTERN_WORDS = 1 << 14, PATTERN_BYTES = PATTERN_WORDS * sizeof(uint64_t) };

/* The child. It frees nothing. */

enum { KERNEL_WORDS = 1 << 10 };

typedef struct {
    uint32_t sent[KERNEL_WORDS], arrived[KERNEL_WORDS], rounds[FLAG_ROWS];
    _Alignas(16) uint32_t flags[FLAG_ROWS][MAX_PEERS]; /* the start of a Mailbox */
    uint32_t unread_flags[FLAG_ROWS][MAX_PEERS];
} KernelMemory;

typedef struct {
    const Device *device;
    CUstream stream;
    void *memory;
    Program *kernels; /* NULL without a compiler, and then the parent launches none either */
    KernelMemory *for_kernels;
    FlagWatch *watch;
} Endpoint;

enum { COPY_KERNEL, BARRIER_KERNEL };

static void answer(Mapping verdict) {
    unsigned char byte = verdict;
    if (write(ANSWER_DESCRIPTOR, &byte, 1) != 1) _exit(STATUS_FAILED);
}

static Endpoint open_endpoint(const Device *device) {
    Error error;
    Arena arena = {0};
    device_enter(device);
    arena_take(&arena, PATTERN_BYTES);
    arena_take(&arena, sizeof(KernelMemory));
    if (!arena_commit(&arena, &error)) _exit(STATUS_FAILED);
    Endpoint endpoint = {.device = device, .stream = stream_create(false), .memory = arena_take(&arena, PATTERN_BYTES)};
    endpoint.for_kernels = arena_take(&arena, sizeof(KernelMemory));
    endpoint.watch = memset(pinned_alloc(sizeof(FlagWatch)), 0, sizeof(FlagWatch));

    LaunchList list = {.target = device->target};
    sum_launch(&list, &(SumArgs){.source_count = 1, .target_count = 1});
    barrier_launch(&list, &(Peers){0});
    endpoint.kernels = program_load(device, &list, &error);
    launch_list_free(&list);
    return endpoint;
}

/* The pattern is new each time, so that what an earlier copy or run left in memory cannot pass for it. */
static bool copy_arrives(const Endpoint *from, const Endpoint *to) {
    static uint64_t sent[PATTERN_WORDS], arrived[PATTERN_WORDS];
    uint64_t key = random_draw((uint64_t)getpid(), (uint64_t)(1e9 * wall_seconds()));
    for (int i = 0; i < PATTERN_WORDS; i++) sent[i] = random_draw(key, (uint64_t)i);

    device_enter(from->device);
    stream_upload(from->stream, from->memory, sent, PATTERN_BYTES);
    CU(cuMemcpyPeerAsync(address_of(to->memory), to->device->context, address_of(from->memory), from->device->context,
                         PATTERN_BYTES, from->stream));
    stream_wait(from->stream);
    device_enter(to->device);
    stream_download(to->stream, arrived, to->memory, PATTERN_BYTES);
    return memcmp(sent, arrived, PATTERN_BYTES) == 0;
}

static void copy_by_kernel(const Endpoint *on, uint32_t *to, const uint32_t *from) {
    SumArgs args = {.sources = {from}, .targets = {to}, .words = KERNEL_WORDS, .source_count = 1, .target_count = 1};
    program_run_with(on->kernels, COPY_KERNEL, &args, on->stream);
}

/* A barrier of which only one direction crosses the link: the receiver is rank 0, and its own flag goes nowhere. */
static void meet(const Endpoint *on, const Endpoint *from, const Endpoint *to) {
    Mailbox *second = (Mailbox *)(on == from ? from->for_kernels->flags : to->for_kernels->unread_flags);
    Peers peers = {{(Mailbox *)to->for_kernels->flags, second}, on->for_kernels->rounds, on->watch, on == from, 2};
    program_run_with(on->kernels, BARRIER_KERNEL, &peers, on->stream);
}

/* Kernels take other paths through a link than the copy engine does. The sender stores a pattern and raises a flag, and
 * the receiver reads the pattern as soon as it sees the flag. Then it loads the original too. */
static bool kernels_reach(const Endpoint *from, const Endpoint *to, bool receiver_maps_sender) {
    KernelMemory start = {0};
    device_enter(to->device);
    stream_upload(to->stream, to->for_kernels, &start, sizeof start);
    uint64_t key = random_draw((uint64_t)getpid(), (uint64_t)(1e9 * wall_seconds()));
    for (int i = 0; i < KERNEL_WORDS; i++) start.sent[i] = (uint32_t)random_draw(key, (uint64_t)i);
    start.flags[BARRIER_ROW][0] = 1;
    device_enter(from->device);
    stream_upload(from->stream, from->for_kernels, &start, sizeof start);

    copy_by_kernel(from, to->for_kernels->arrived, from->for_kernels->sent);
    meet(from, from, to);
    device_enter(to->device);
    meet(to, from, to);
    copy_by_kernel(to, to->for_kernels->sent, to->for_kernels->arrived);
    if (receiver_maps_sender) copy_by_kernel(to, to->for_kernels->arrived, from->for_kernels->sent);
    KernelMemory end;
    stream_download(to->stream, &end, to->for_kernels, sizeof end);
    return memcmp(start.sent, end.sent, sizeof end.sent) == 0 && memcmp(start.sent, end.arrived, sizeof end.sent) == 0;
}

/* The control: where a kernel cannot even copy within its card, its failure says nothing about a link. */
static bool kernels_work(const Endpoint *on) {
    if (!on->kernels) return false;
    uint32_t word = 0x5eed1e55, copy = 0;
    device_enter(on->device);
    stream_upload(on->stream, on->for_kernels->sent, &word, sizeof word);
    stream_upload(on->stream, on->for_kernels->arrived, &copy, sizeof copy);
    copy_by_kernel(on, on->for_kernels->arrived, on->for_kernels->sent);
    stream_download(on->stream, &copy, on->for_kernels->arrived, sizeof copy);
    return copy == word;
}

static Mapping try_mapping(const Endpoint *from, const Endpoint *to) {
    device_enter(from->device);
    if (!device_map_peer(from->device, to->device)) return MAPPING_NONE;
    bool works = copy_arrives(from, to);
    if (works && kernels_work(from) && kernels_work(to)) {
        works = kernels_reach(from, to, device_map_peer(to->device, from->device));
        device_unmap_peer(to->device, from->device);
    }
    device_enter(from->device);
    device_unmap_peer(from->device, to->device); /* a card can map only so many at once */
    return works ? MAPPING_WORKS : MAPPING_CORRUPTS;
}

static int card_number(const char *word) {
    int card;
    Error error;
    if (!word || !text_to_int(word, 0, MAX_DEVICES - 1, &card, &error)) _exit(STATUS_BAD_INPUT);
    return card;
}

void probe_child_if_asked(char *const *argv) {
    if (!argv[0] || !argv[1] || strcmp(argv[1], CHILD_FLAG) != 0 || !argv[2] || !argv[3]) return;
    static DeviceSet devices;
    static Endpoint endpoints[MAX_DEVICES]; /* by card */
    Error error;

    /* Naming the cards rules out the simulator as a fallback, which would report that all is well. */
    DeviceRequest request = {
        .devices = argv[2], .machine = *argv[3] ? argv[3] : NULL, .no_peers = true, .no_kernels = true};
    if (!devices_open(&request, &devices, &error)) _exit(STATUS_FAILED);
    for (int i = 0; i < devices.count; i++) endpoints[devices.items[i].card] = open_endpoint(&devices.items[i]);

    answer(MAPPING_NONE);
    for (char *const *pair = argv + 4; *pair; pair += 2) {
        const Endpoint *from = &endpoints[card_number(pair[0])], *to = &endpoints[card_number(pair[1])];
        if (!from->device || !to->device) _exit(STATUS_BAD_INPUT);
        answer(try_mapping(from, to));
    }
    _exit(STATUS_DONE);
}

/* The parent. */

static const Mapping PENDING = MAPPING_KINDS;

typedef struct {
    CUdevice from, to;
    int closeness;
    Mapping verdict;
} CardPair;

typedef struct {
    char cards[4 * MAX_DEVICES]; /* as --devices takes them */
    const char *machine;
    CardPair *pairs;
    int count;
} Probe;

/* Ends with NULL. All of it is on the heap. */
static char **child_arguments(const Probe *probe) {
    const char *first[] = {"ringtrain", CHILD_FLAG, probe->cards, probe->machine ? probe->machine : ""};
    char **words = NULL;
    int count = 0;
    for (int i = 0; i < COUNT_OF(first); i++) *APPEND(words, count) = heap_copy(first[i]);
    for (const CardPair *pair = probe->pairs; pair < probe->pairs + probe->count; pair++) {
        if (pair->verdict != PENDING) continue;
        *APPEND(words, count) = heap_format("%d", pair->from);
        *APPEND(words, count) = heap_format("%d", pair->to);
    }
    *APPEND(words, count) = NULL;
    return words;
}

/* 0 on failure. */
static pid_t start_child(const Probe *probe, int answers) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, answers, ANSWER_DESCRIPTOR);
    for (int standard = STDIN_FILENO; standard <= STDERR_FILENO; standard++)
        posix_spawn_file_actions_addopen(&files, standard, "/dev/null", O_RDWR, 0);

    pid_t child = 0;
    char **words = child_arguments(probe);
    if (posix_spawn(&child, "/proc/self/exe", &files, NULL, words, environ)) child = 0;
    for (char **word = words; *word; word++) free(*word);
    free(words);
    posix_spawn_file_actions_destroy(&files);
    return child;
}

static int read_answer(int answers, int seconds) {
    struct pollfd readable = {.fd = answers, .events = POLLIN};
    int ready = 0;
    do ready = poll(&readable, 1, 1000 * seconds);
    while (ready < 0 && errno == EINTR);
    unsigned char byte = 0;
    return ready > 0 && read(answers, &byte, 1) == 1 && byte < MAPPING_KINDS ? byte : NO_ANSWER;
}

/* False if a copy hung. The untried pairs into the same card then count as hanging too, to save their deadlines. */
static bool read_verdicts(Probe *probe, int answers) {
    CardPair *end = probe->pairs + probe->count, *hung = NULL;
    bool started = read_answer(answers, START_SECONDS) != NO_ANSWER;
    for (CardPair *pair = probe->pairs; pair < end; pair++) {
        if (pair->verdict != PENDING) continue;
        if (!hung) {
            int verdict = started ? read_answer(answers, COPY_SECONDS) : MAPPING_UNVERIFIED;
            if (verdict == NO_ANSWER) hung = pair;
            else pair->verdict = (Mapping)verdict;
        }
        if (hung && pair->to == hung->to) pair->verdict = MAPPING_HANGS;
    }
    return !hung;
}

/* The cards are free once the child has gone. One that is stuck inside the driver may not die, and is left behind. */
static void end_child(pid_t child, int seconds) {
    kill(child, SIGKILL);
    double deadline = wall_seconds() + seconds;
    while (waitpid(child, NULL, WNOHANG) == 0 && wall_seconds() < deadline) usleep(200);
}

/* Settles at least one pair. */
static void run_child(Probe *probe) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) fatal("cannot make a pipe for the peer probe: %s", strerror(errno));
    pid_t child = start_child(probe, ends[1]);
    close(ends[1]);
    bool finished = read_verdicts(probe, ends[0]);
    close(ends[0]);
    if (child) end_child(child, finished ? EXIT_SECONDS : STUCK_EXIT_SECONDS);
}

static int closer_first(const void *a, const void *b) {
    const CardPair *x = a, *y = b;
    if (x->closeness != y->closeness) return y->closeness - x->closeness;
    return x->to != y->to ? x->to - y->to : x->from - y->from;
}

/* Close pairs come first, so that a hang between sockets does not condemn the NVLink into the same card. */
static void list_pairs(Probe *probe, const CUdevice *cards, int count, Mapping verdict) {
    Machine *machine = provider->describe();
    for (const CUdevice *from = cards; from < cards + count; from++) {
        for (const CUdevice *to = cards; to < cards + count; to++) {
            if (from == to || !machine->peer_access[*from][*to]) continue;
            int closeness = machine->nvlinks[*from][*to].count ? MAX_PARTS : machine_common_part(machine, *from, *to);
            *APPEND(probe->pairs, probe->count) = (CardPair){*from, *to, closeness, verdict};
        }
    }
    if (probe->count) qsort(probe->pairs, (size_t)probe->count, sizeof *probe->pairs, closer_first);
    free(machine);
}

/* Only a machine file can give the simulator a fault that a child would find. A forecast moves no data to spoil. */
static bool needs_child(const DeviceSet *devices) {
    const DeviceRequest *request = &devices->request;
    return !devices->simulated || (request->machine && !request->described && !request->timing_only);
}

void probe_devices(DeviceSet *devices) {
    Probe probe = {.machine = devices->request.machine};
    CUdevice cards[MAX_DEVICES];
    bool listed[MAX_DEVICES] = {0};
    int count = 0;
    for (const Device *device = devices->items; device < devices->items + devices->count; device++) {
        if (listed[device->card]) continue;
        listed[device->card] = true;
        cards[count++] = device->card;
        PHRASE_ADD(probe.cards, ",", "%d", device->card);
    }
    if (count > 1) list_pairs(&probe, cards, count, needs_child(devices) ? PENDING : MAPPING_WORKS);

    for (const CardPair *pair = probe.pairs; pair < probe.pairs + probe.count; pair++) {
        while (pair->verdict == PENDING) run_child(&probe);
        for (Device *device = devices->items; device < devices->items + devices->count; device++)
            if (device->card == pair->from) device->mappings[pair->to] = (uint8_t)pair->verdict;
    }
    free(probe.pairs);
}
