#include "nn/caches.h"

#include "runtime/stream.h"

static Loader *loader_of(const Net *net, int split) {
    return (const Pass *[SPLITS]){&net->train, &net->validation, &net->test}[split]->loader;
}

Caches caches_create(const Replicas *replicas, bool several_epochs, bool no_peers) {
    const NetSpec *spec = &replicas_first_net(replicas)->spec;
    const Split *splits[SPLITS] = {spec->train, spec->validation, spec->validation ? NULL : spec->test};
    int32_t rows[MAX_DEVICES];
    for (int rank = 0; rank < replicas->devices->count; rank++) rows[rank] = replicas->shards[rank].rows;

    Caches caches = {0};
    for (int i = 0; i < SPLITS; i++) {
        if (!splits[i] || splits[i]->slots || splits[i]->route.cache == CACHE_NONE) continue;
        const Originals *originals = &splits[i]->originals;
        if (!several_epochs && !(splits[i]->blank && (originals->paths || originals->pixels))) continue;
        caches.of[i] =
            cache_create(&(CacheSpec){splits[i], replicas->devices, rows, i == 0 && spec->loader.shuffle, no_peers});
        for (int rank = replicas->own.first; rank < replicas->own.end; rank++)
            loader_use_cache(loader_of(replicas->nets[rank], i), caches.of[i], rank);
    }
    return caches;
}

void caches_free(Caches *caches, const Replicas *replicas) {
    for (int i = 0; i < SPLITS; i++) {
        for (int rank = replicas->own.first; caches->of[i] && rank < replicas->own.end; rank++) {
            device_enter(&replicas->devices->items[rank]);
            stream_wait(replicas->nets[rank]->stream);
            loader_stop(loader_of(replicas->nets[rank], i));
        }
        cache_free(caches->of[i]);
    }
    *caches = (Caches){0};
}
