/* A split that is kept in memory is uploaded whole, and the kernel picks its samples. A streamed one travels by batch:
 *
 *     decoders -> pinned block --(upload stream)--> landing block --(worker's stream)--> current block -> kernel
 *
 * A graph needs its input at a fixed address, which the last step may still be reading. Landing beside it lets the
 * slow copy, across PCIe, overlap that step. */
#include "data/loader.h"

#include "base/heap.h"
#include "cu/input.h"
#include "data/prefetch.h"
#include "data/split.h"
#include "runtime/stream.h"
#include "runtime/trace.h"

#include <math.h>

/* Two marks on the worker's stream: it has run out of work, and it has the next batch. */
typedef struct {
    CUevent asked, served;
} Turn;

enum { TURNS = 2 };

struct Loader {
    LoaderSpec spec;
    BatchParts images; /* on the device: the whole split, or the current block */

    /* Only for streaming. */
    Prefetcher *prefetcher;
    size_t block_bytes;
    void *pinned, *landing, *current;
    CUstream uploads;
    CUevent landed;
    Turn turns[TURNS];
    int64_t batches;
    double waited_seconds; /* of turns whose events have been reused */
    double blocked_seconds;
};

static bool streams(const Loader *loader) { return !loader->spec.split->slots; }

Loader *loader_create(const LoaderSpec *spec) {
    Loader *loader = NEW(Loader, 1);
    loader->spec = *spec;
    loader->block_bytes = batch_bytes(spec->split, spec->layout.rows);
    return loader;
}

void loader_lay_out(Loader *loader, Arena *arena) {
    const Split *split = loader->spec.split;
    if (streams(loader)) {
        loader->landing = arena_take(arena, loader->block_bytes);
        loader->current = arena_take(arena, loader->block_bytes);
        loader->images = batch_parts(loader->current, loader->spec.layout.rows);
    } else {
        loader->images = batch_parts(arena_take(arena, batch_bytes(split, split->stored)), split->stored);
    }
}

void loader_launch(const Loader *loader, LaunchList *list, const StepState *step, void *images, int32_t *labels) {
    const LoaderSpec *spec = &loader->spec;
    input_launch(list, &(InputArgs){
                           .pixels = loader->images.slots,
                           .labels = loader->images.labels,
                           .extents = spec->split->fitting.roomy ? loader->images.extents : NULL,
                           .samples = spec->split->count,
                           .stored = spec->split->stored,
                           .slot_bytes = spec->split->slot_bytes,
                           .pick = streams(loader) ? PICK_ROW
                                   : spec->shuffle ? PICK_SHUFFLED
                                                   : PICK_IN_ORDER,
                           .augment = spec->augment,
                           .shape = spec->split->shape,
                           .normalization = spec->normalization,
                           .step = step,
                           .layout = spec->layout,
                           .out = images,
                           .out_labels = labels,
                       });
}

static void upload_split(const Loader *loader, CUstream stream) {
    const Split *split = loader->spec.split;
    size_t count = split->stored;
    if (count == 0) return;
    stream_upload(stream, loader->images.slots, split->slots, count * split->slot_bytes);
    stream_upload(stream, loader->images.labels, split->labels, count * sizeof(int32_t));
    if (split->fitting.roomy) stream_upload(stream, loader->images.extents, split->extents, count * sizeof(Extent));
}

static void start_streaming(Loader *loader) {
    const LoaderSpec *spec = &loader->spec;
    int workers = (int)larger(spec->workers, 1);
    loader->pinned = pinned_alloc(PREFETCH_BATCHES * loader->block_bytes);
    loader->prefetcher = prefetch_start(spec->split, spec->shuffle, spec->layout.rows, loader->pinned, workers);
    loader->uploads = stream_create(false);
    trace_stream(loader->uploads, "input");
    loader->landed = event_create();
    for (int i = 0; i < TURNS; i++) loader->turns[i] = (Turn){event_create_timed(), event_create_timed()};
}

void loader_start(Loader *loader, CUstream stream) {
    if (streams(loader)) start_streaming(loader);
    else upload_split(loader, stream);
}

static void stop_streaming(Loader *loader) {
    prefetch_stop(loader->prefetcher);
    stream_wait(loader->uploads);
    CU(cuStreamDestroy(loader->uploads));
    CU(cuEventDestroy(loader->landed));
    for (int i = 0; i < TURNS; i++) {
        CU(cuEventDestroy(loader->turns[i].asked));
        CU(cuEventDestroy(loader->turns[i].served));
    }
    pinned_free(loader->pinned);
}

void loader_free(Loader *loader) {
    if (loader && loader->prefetcher) stop_streaming(loader);
    free(loader);
}

static double turn_seconds(const Turn *turn) { return event_seconds(turn->asked, turn->served); }

void loader_next(Loader *loader, const StepState *state, CUstream stream) {
    if (!streams(loader)) return;
    const Turn *turn = &loader->turns[loader->batches % TURNS],
               *previous = &loader->turns[(loader->batches + TURNS - 1) % TURNS];
    if (loader->batches++ >= TURNS) loader->waited_seconds += turn_seconds(turn);
    CU(cuEventRecord(turn->asked, stream));

    Error error;
    event_wait(loader->landed); /* the last block is about to go back to the decoders */
    double asked = provider->now();
    const void *block = prefetch_take(loader->prefetcher, state, &error);
    loader->blocked_seconds += provider->now() - asked;
    if (!block) {
        error_set(&error, error.status, "%s" SKIP_ADVICE, error.message);
        fatal_error(&error);
    }

    CU(cuStreamWaitEvent(loader->uploads, previous->served, 0));
    CU(cuMemcpyHtoDAsync(address_of(loader->landing), block, loader->block_bytes, loader->uploads));
    CU(cuEventRecord(loader->landed, loader->uploads));
    CU(cuStreamWaitEvent(stream, loader->landed, 0));
    CU(cuMemcpyDtoDAsync(address_of(loader->current), address_of(loader->landing), loader->block_bytes, stream));
    CU(cuEventRecord(turn->served, stream));
}

double loader_waited_seconds(const Loader *loader) {
    double seconds = loader->waited_seconds;
    for (int i = 0; i < TURNS && i < loader->batches; i++) seconds += turn_seconds(&loader->turns[i]);
    return seconds;
}

/* The host runs ahead of the device, so it can wait for decoders while the device still has work. */
double loader_decode_wait_seconds(const Loader *loader) {
    return fmin(loader->blocked_seconds, loader_waited_seconds(loader));
}
