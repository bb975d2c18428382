/* Timing collectives, for choices that do not change their bits.
 *
 * Kernels or copies? Kernels spare the host, and win wherever latency counts. But they use every pair of GPUs, where
 * the ring uses only neighbours, and loads through a PCIe mapping can be far slower than a copy engine. So each size is
 * timed both ways. */
#include "comm/communicator.h"

#include "comm/ranks/roster.h"
#include "runtime/stream.h"

#include <math.h>

enum { TIMED_RUNS = 3, MATCHES_TO_WIN = 2, PATTERN = 0x3c };

/* Copies must win by more than noise, since they also keep a step from being one graph. */
static const double COPIES_MARGIN = 1.05;

typedef struct {
    Communicator *communicator;
    Arena arenas[MAX_DEVICES];
    Exchange exchange;
    int runs;
    double seconds[MAX_DEVICES], driver_calls[MAX_DEVICES];
} Trial;

/* Gives each own rank a buffer, in a window. It is to be closed even if this fails. */
static bool open_trial(Trial *trial, size_t bytes, Error *error) {
    const DeviceSet *devices = trial->communicator->devices;
    void *arrays[MAX_DEVICES] = {0};
    for (int rank = devices_own(devices).first; rank < devices_own(devices).end; rank++) {
        device_enter(&devices->items[rank]);
        arena_take(&trial->arenas[rank], bytes);
        if (!arena_commit(&trial->arenas[rank], error)) return false;
        arrays[rank] = trial->arenas[rank].base;
    }
    communicator_register(trial->communicator, arrays, bytes);
    return true;
}

static void close_trial(Trial *trial) {
    const DeviceSet *devices = trial->communicator->devices;
    communicator_unregister_all(trial->communicator);
    for (int rank = devices_own(devices).first; rank < devices_own(devices).end; rank++) {
        device_enter(&devices->items[rank]);
        arena_release(&trial->arenas[rank]);
    }
}

static void run_exchange(const Trial *trial, Rank *me) {
    int item_bytes = precision_bytes(me->precision);
    for (const SizedCollective *each = trial->exchange.items; each < trial->exchange.items + trial->exchange.count;
         each++)
        collective_run(me, each->collective,
                       buffer_of(trial->arenas[me->index].base, (int64_t)each->bytes / item_bytes, item_bytes));
}

static void time_on_rank(const Device *device, void *shared) {
    Trial *trial = shared;
    Rank *me = &trial->communicator->ranks[device->index];
    const Arena *arena = &trial->arenas[me->index];
    CUevent start = event_create_timed(), stop = event_create_timed();
    CU(cuMemsetD8Async(address_of(arena->base), PATTERN, arena->capacity_bytes, me->stream));
    int64_t calls_before = driver_calls();
    run_exchange(trial, me);
    trial->driver_calls[me->index] = (double)(driver_calls() - calls_before);
    CU(cuEventRecord(start, me->stream));
    for (int i = 0; i < trial->runs; i++) run_exchange(trial, me);
    CU(cuEventRecord(stop, me->stream));
    trial->seconds[me->index] = event_seconds(start, stop) / trial->runs;
    CU(cuEventDestroy(start));
    CU(cuEventDestroy(stop));
}

/* After one run to warm up. */
static Exchange timed(Trial *trial, Exchange exchange, int runs) {
    const DeviceSet *devices = trial->communicator->devices;
    trial->exchange = exchange, trial->runs = runs;
    devices_run(devices, time_on_rank, trial);
    exchange.seconds = roster_largest(devices, trial->seconds);
    exchange.driver_calls = roster_largest(devices, trial->driver_calls);
    return exchange;
}

static void time_sizes(Trial *trial, Collective collective, size_t largest_bytes) {
    int64_t limit = SMALLEST_CLASS_BYTES;
    for (int size = 0; largest_bytes && size <= size_class(largest_bytes); size++, limit *= CLASS_RATIO) {
        bool *copies_win = &trial->communicator->copies_win[collective][size];
        Exchange one = {&(SizedCollective){collective, (size_t)smaller(limit, (int64_t)largest_bytes)}, .count = 1};
        bool wins = true;
        for (int match = 0; wins && match < MATCHES_TO_WIN; match++) {
            *copies_win = false;
            double by_kernels = timed(trial, one, TIMED_RUNS).seconds;
            *copies_win = true;
            wins = COPIES_MARGIN * timed(trial, one, TIMED_RUNS).seconds < by_kernels;
        }
        *copies_win = wins;
    }
}

/* The two halves of the two-shot all-reduce follow the whole. */
static void time_collectives(Trial *trial, size_t two_shot_bytes, size_t one_shot_bytes) {
    Communicator *communicator = trial->communicator;
    time_sizes(trial, ALL_REDUCE_ONE_SHOT, one_shot_bytes);
    time_sizes(trial, ALL_REDUCE_TWO_SHOT, two_shot_bytes);
    for (int size = 0; size < SIZE_CLASSES; size++)
        communicator->copies_win[REDUCE_SCATTER][size] = communicator->copies_win[ALL_GATHER][size] =
            communicator->copies_win[ALL_REDUCE_TWO_SHOT][size];
}

/* There are none between slices that share memory, nor in a simulator that was given no machine. */
static bool has_links(const Mesh *mesh) {
    const DeviceSet *devices = mesh->world->devices;
    return (mesh->staged || mesh->checked) && (!devices->simulated || devices->request.machine);
}

bool choose_orderings(Communicator *communicator, const CommunicatorSpec *spec, Error *error) {
    const Mesh *mesh = communicator->mesh;
    if (!mesh || !has_links(mesh) || spec->ordering != ORDERED_BY_FASTEST) return true;

    const size_t *largest = spec->largest_bytes;
    int64_t two_shot_bytes = larger((int64_t)largest[ALL_REDUCE_TWO_SHOT],
                                    larger((int64_t)largest[REDUCE_SCATTER], (int64_t)largest[ALL_GATHER]));
    int64_t most_bytes = (int64_t)(SMALLEST_CLASS_BYTES * pow(CLASS_RATIO, SIZE_CLASSES - 1));
    size_t bytes = (size_t)smaller(most_bytes, larger(two_shot_bytes, (int64_t)largest[ALL_REDUCE_ONE_SHOT]));

    Trial trial = {.communicator = communicator};
    bool opened = open_trial(&trial, bytes, error);
    if (opened) time_collectives(&trial, (size_t)two_shot_bytes, largest[ALL_REDUCE_ONE_SHOT]);
    close_trial(&trial);
    return opened;
}

bool exchanges_time(const DeviceSet *devices, CommunicatorSpec spec, Exchange *exchanges, int count, Error *error) {
    int64_t largest_bytes = 0;
    for (const Exchange *exchange = exchanges; exchange < exchanges + count; exchange++)
        for (const SizedCollective *each = exchange->items; each < exchange->items + exchange->count; each++) {
            communicator_expect(&spec, each->collective, each->bytes);
            largest_bytes = larger(largest_bytes, (int64_t)each->bytes);
        }
    spec.silent = true;
    Trial trial = {.communicator = communicator_create(devices, &spec, error)};
    if (!trial.communicator) return false;
    bool opened = open_trial(&trial, (size_t)largest_bytes, error);
    for (int i = 0; opened && i < count; i++) {
        Exchange first = timed(&trial, exchanges[i], 1), second = timed(&trial, exchanges[i], 1);
        exchanges[i] = first.seconds < second.seconds ? first : second; /* a busy host can only add time */
    }
    close_trial(&trial);
    communicator_free(trial.communicator);
    return opened;
}
