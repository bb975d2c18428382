/* What the wires can carry: bare copies on several edges at once, with no events or sums between them. */
#include "comm/links/routes.h"

#include "base/heap.h"
#include "runtime/stream.h"

#include <math.h>

/* One end of a pipe. The sender fills half of the slots in turn while the receiver empties the others. So neither waits
 * for the other, and together they touch as much memory as a collective does. */
typedef struct {
    Pipe *pipe;
    bool sends;
    Arena arena;
    CUstream stream;
    CUevent start, stop;
} End;

enum { HALF = PIPE_SLOTS / 2, PATTERN = 0x5a };

static void enter(const End *end) { device_enter(end->sends ? end->pipe->edge.from : end->pipe->edge.to); }

static void copy(const End *end, int slot) {
    const Pipe *pipe = end->pipe;
    enter(end);
    if (end->sends) edge_put(&pipe->edge, pipe->slots[slot].memory, end->arena.base, pipe->slot_bytes, end->stream);
    else edge_get(&pipe->edge, pipe->slots[slot].memory, end->arena.base, pipe->slot_bytes, end->stream);
}

static bool open_end(End *end, Error *error) {
    enter(end);
    end->stream = stream_create(true);
    end->start = event_create_timed();
    end->stop = event_create_timed();
    arena_take(&end->arena, end->pipe->slot_bytes);
    if (!arena_commit(&end->arena, error)) return false;

    /* The first copies pay for whatever the driver sets up lazily, and give the receiver something to read. */
    if (end->sends) CU(cuMemsetD8Async(address_of(end->arena.base), PATTERN, end->pipe->slot_bytes, end->stream));
    for (int slot = HALF; slot < PIPE_SLOTS; slot++) copy(end, slot);
    stream_wait(end->stream);
    return true;
}

static void close_end(End *end) {
    enter(end);
    arena_release(&end->arena);
    CU(cuEventDestroy(end->start));
    CU(cuEventDestroy(end->stop));
    CU(cuStreamDestroy(end->stream));
}

static void mark_all(const End *ends, int count, bool start) {
    for (const End *end = ends; end < ends + count; end++) {
        enter(end);
        CU(cuEventRecord(start ? end->start : end->stop, end->stream));
    }
}

static double seconds_taken(const End *end) {
    enter(end);
    return fmax(event_seconds(end->start, end->stop), 1e-9);
}

/* Ends come in pairs, the sender first. */
static void time_ends(const End *ends, int count, int copies, const Pipe *pipes, double *rates) {
    mark_all(ends, count, true);
    for (int i = 0; i < copies; i++)
        for (const End *end = ends; end < ends + count; end++) copy(end, i % HALF + (end->sends ? 0 : HALF));
    mark_all(ends, count, false);
    for (const End *sender = ends; sender < ends + count; sender += 2) {
        double seconds = fmax(seconds_taken(sender), seconds_taken(sender + 1));
        rates[sender->pipe - pipes] = copies * (double)sender->pipe->slot_bytes / seconds;
    }
}

bool raw_rates(const DeviceSet *devices, const Pipe *pipes, int count, int copies, double *rates, Error *error) {
    Pipe *own = NEW(Pipe, count);
    for (int i = 0; i < count; i++) {
        own[i] = (Pipe){.edge = pipes[i].edge, .slot_bytes = edge_is_own(&pipes[i].edge) ? pipes[i].slot_bytes : 0};
        rates[i] = 0;
    }
    End *ends = NEW(End, 2 * count);
    int end_count = 0;
    bool ok = pipes_open(devices, own, count, error);
    for (int i = 0; ok && i < 2 * count; i++) {
        if (!own[i / 2].slot_bytes) continue;
        ends[end_count] = (End){.pipe = &own[i / 2], .sends = i % 2 == 0};
        ok = open_end(&ends[end_count++], error);
    }
    if (ok) time_ends(ends, end_count, copies, own, rates);

    for (int i = 0; i < end_count; i++) close_end(&ends[i]);
    pipes_close(own, count);
    free(ends);
    free(own);
    return ok;
}
