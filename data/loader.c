/* A split that is kept in memory is uploaded whole, and the kernel picks its samples: the host has nothing to do in a
 * step. Any other is streamed, batch by batch, by data/feed.c. */
#include "data/loader.h"

#include "base/heap.h"
#include "cu/features.h"
#include "data/feed.h"
#include "runtime/stream.h"

struct Loader {
    LoaderSpec spec;
    Feed *feed; /* NULL unless the split is streamed */

    /* On the device. */
    const InputRow *rows; /* of the feed's current batch */
    uint8_t *slots;
    int32_t *labels;
    Extent *extents;
    MixedLabel *mixed;
};

Loader *loader_create(const LoaderSpec *spec) {
    Loader *loader = NEW(Loader, 1);
    loader->spec = *spec;
    if (!spec->split->slots) loader->feed = feed_create(&loader->spec);
    return loader;
}

void loader_free(Loader *loader) {
    if (loader && loader->feed) feed_free(loader->feed);
    free(loader);
}

void loader_lay_out(Loader *loader, Arena *arena) {
    const Split *split = loader->spec.split;
    size_t count = split->stored;
    if (mixing_is_on(loader->spec.mixing))
        loader->mixed = arena_take(arena, loader->spec.layout.rows * sizeof(MixedLabel));
    if (loader->feed) {
        loader->rows = feed_lay_out(loader->feed, arena);
        return;
    }
    loader->slots = arena_take(arena, count * split->slot_bytes);
    loader->labels = arena_take(arena, count * sizeof(int32_t));
    if (split->fitting.roomy) loader->extents = arena_take(arena, count * sizeof(Extent));
}

void loader_launch(const Loader *loader, LaunchList *list, const StepState *step, void *images, int32_t *labels) {
    const LoaderSpec *spec = &loader->spec;
    if (spec->split->holds_features) {
        features_launch(list, &(FeaturesArgs){(const void *)loader->slots, loader->labels, spec->split->count,
                                              spec->split->slot_bytes / (int32_t)sizeof(uint64_t), spec->layout.rows,
                                              spec->shuffle, step, images, labels});
        return;
    }
    input_launch(list, &(InputArgs){
                           .pixels = loader->slots,
                           .labels = loader->labels,
                           .extents = loader->extents,
                           .samples = spec->split->count,
                           .stored = spec->split->stored,
                           .slot_bytes = spec->split->slot_bytes,
                           .rows = loader->rows,
                           .pick = loader->feed    ? PICK_ROW
                                   : spec->shuffle ? PICK_SHUFFLED
                                                   : PICK_IN_ORDER,
                           .augment = spec->augment,
                           .mixing = spec->mixing,
                           .shape = spec->split->shape,
                           .normalization = spec->normalization,
                           .step = step,
                           .layout = spec->layout,
                           .out = images,
                           .out_labels = labels,
                           .out_mixed = loader->mixed,
                       });
}

const MixedLabel *loader_mixed_labels(const Loader *loader) { return loader->mixed; }

void loader_start(Loader *loader, CUstream stream) {
    const Split *split = loader->spec.split;
    size_t count = split->stored;
    if (loader->feed) feed_start(loader->feed);
    if (loader->feed || count == 0) return;
    stream_upload(stream, loader->slots, split->slots, count * split->slot_bytes);
    stream_upload(stream, loader->labels, split->labels, count * sizeof(int32_t));
    if (loader->extents) stream_upload(stream, loader->extents, split->extents, count * sizeof(Extent));
}

void loader_use_cache(Loader *loader, ImageCache *cache, int worker) { feed_use_cache(loader->feed, cache, worker); }

void loader_stop(Loader *loader) {
    if (loader->feed) feed_stop(loader->feed);
}

void loader_next(Loader *loader, const StepState *state, CUstream stream) {
    if (loader->feed) feed_next(loader->feed, state, stream);
}

InputWaits loader_waits(const Loader *loader) { return loader->feed ? feed_waits(loader->feed) : (InputWaits){0}; }

DeviceDecoding loader_device_decoding(const Loader *loader) {
    return loader->feed ? feed_device_decoding(loader->feed) : (DeviceDecoding){0};
}
