/* What the simulator's files share. A driver call checks its arguments and puts an operation on a stream's queue:
 *
 *     context.c memory.c copy.c kernel.c graph.c stream.c       the driver calls, and the rules that they enforce
 *                          |
 *                  queue.c  flags.c                             streams as queues; barriers between GPUs
 *                      /       \
 *            executor.c         clock.c                         two readers of each queue, each at its own pace:
 *            adversary.c        cost.c  share.c                 one computes, the other says how long it took
 *
 * One lock guards everything. Only the arithmetic and the copying happen outside it. */
#pragma once

#include "base/heap.h"
#include "cu/collective.h"
#include "runtime/machine/route.h"
#include "runtime/monitor.h"
#include "runtime/provider.h"

typedef struct CUctx_st Context;
typedef struct CUstream_st Stream;
typedef struct CUevent_st Event;
typedef struct CUgraph_st Graph;

/* The first `count` operations of a stream. Without a stream, nothing: it has always been reached. */
typedef struct {
    Stream *stream;
    uint64_t count;
} Mark;

/* What the simulator's compiler makes of a launch. */
typedef struct {
    const char *entry;
    void (*reference)(const void *args);
    size_t args_bytes;
    double flops, bytes;
} ModuleImage;

typedef struct {
    char *to;
    const char *from; /* NULL: fill with `value` */
    size_t bytes;
    unsigned char value;
    bool owns_source; /* a snapshot of pageable memory */
    bool mapped;      /* between two cards, through a peer mapping */
    Fault fault;
} Copy;

typedef struct {
    const ModuleImage *image;
    _Alignas(16) unsigned char args[MAX_ARGS_BYTES];
    uint8_t faults[MAX_ACCESSES]; /* of its accesses through mappings */
    bool hangs;
} Kernel;

/* One meeting of the ranks that share flags. */
typedef struct Barrier {
    struct Barrier *next;
    Mark releases[MAX_PEERS]; /* without a stream until that rank has enqueued its part */
    int ranks, enqueued, left;
    uint64_t number;
    FlagWatch *watch;
} Barrier;

typedef struct {
    Barrier *barrier;
    int rank;
} Acquire;

typedef struct FlagGroup FlagGroup;

typedef enum { OP_KERNEL, OP_COPY, OP_RECORD, OP_WAIT, OP_RELEASE, OP_ACQUIRE } OpKind;

typedef struct Op {
    OpKind kind;
    struct Op *next;
    double issued_at; /* on the virtual clock */
    union {
        Kernel kernel;
        Copy copy;
        Event *record;
        Mark wait;
        Acquire acquire;
    };
} Op;

/* A stream has a cursor for each of its two readers. */
typedef enum { EXECUTED, TIMED, READERS } Reader;

typedef struct {
    Op *next;
    uint64_t count;
} Cursor;

/* Something to be shared: a channel of runtime/machine/route.h, or a whole GPU. */
enum { FIRST_GPU_RESOURCE = MAX_CHANNELS, MAX_RESOURCES = FIRST_GPU_RESOURCE + MAX_GPUS, MAX_LOADS = 4 * MAX_HOPS };

typedef struct {
    int resource;
    double seconds; /* for which the operation would fill it */
} Load;

/* An operation first waits out its latency, then takes `seconds` if it has all its resources to itself. */
typedef struct {
    double latency, seconds;
    Load loads[MAX_LOADS];
    int load_count;
} Cost;

/* The operation of a stream that the virtual clock has in hand. */
typedef struct {
    bool begun;
    Cost cost;
    double starts_at, seconds_left;
    double pace; /* 1 when it shares nothing */
} Flow;

struct CUstream_st {
    Context *context;
    uint64_t order; /* the same in every run, however the host's threads interleave */
    bool destroyed;
    Graph *capture;

    Op *newest;
    uint64_t issued;
    uint64_t first_stuck; /* the number, from 1, of the first operation that a hung copy holds up. 0: none */
    Cursor cursors[READERS];
    bool executing;
    Flow flow;
};

struct CUevent_st {
    Context *context;
    bool timed, destroyed;
    int queued_records;
    Mark mark; /* of the latest record */
    double issued_at, reached_at;
    uint64_t capture; /* not 0: the latest record was in that capture, and is this node of it */
    int node;
};

struct CUctx_st {
    int card;
    uint64_t order, stream_count;
    int live_streams; /* besides the default one */
    bool destroyed;
    CUresult sticky_error;
    Stream *default_stream;
    Context **peers; /* whose memory it has mapped */
    int peer_count;
};

typedef struct {
    char *start;
    size_t bytes;
    Context *context;
    bool pinned;
    int socket;    /* of pinned memory */
    int file;      /* not 0: the descriptor by which other processes can map it */
    bool imported; /* it is another process's, on `exporter_card` */
    int exporter_card;
} Allocation;

typedef struct {
    pthread_mutex_t lock;
    Machine *machine;
    bool virtual_time, timing_only;
    uint64_t seed;
    int64_t calls, failing_call;
    uint64_t context_counts[MAX_GPUS];
    int working_contexts[MAX_GPUS];  /* those with streams, by host. Each stands for a thread that calls the driver */
    double received_bytes[MAX_GPUS]; /* through peer mappings */

    Stream **active; /* those with anything queued, sorted by order */
    int active_count;
    int running_threads;

    Graph *graphs;
    FlagGroup *flag_groups;
    uint64_t captures, barriers; /* how many there have been */
} Simulator;

extern Simulator sim;

/* Each host thread's own state. */
typedef struct {
    Context *context;
    double clock;        /* virtual: it runs ahead of the machine's by the cost of what the thread has enqueued */
    bool is_main;        /* it opened the simulator, and calls the driver while the workers do not */
    const Event *polled; /* by its last call, in vain */
    const Part *pins_on; /* the socket for what it pins. NULL: as the current GPU is described */
} HostThread;

HostThread *host_thread(void);

/* Zeroed memory that lasts until handle_free(), or else until the simulator closes. */
void *handle_create(size_t bytes);
void handle_free(void *handle);
void handles_free_all(void);
