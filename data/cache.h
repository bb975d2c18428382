/* Keeps a streamed split's images once they are decoded and fitted, so that later epochs need no files.
 *
 * It starts empty, and fills as the loaders come across the images. An image stays on the GPU that first saw it, and
 * the others read it from there. When the GPUs are full it goes to host memory, and when that is full it is decoded
 * again each epoch. Nothing is ever evicted: a shuffled epoch visits every image once, so none is worth more than
 * another. GPUs that cannot read each other's memory each keep what they see, with a copy on the host for the others.
 *
 * Any thread may find, claim and publish. */
#pragma once

#include "data/dataset.h"
#include "runtime/device.h"

typedef struct {
    const Split *split;
    const DeviceSet *devices;
    const int32_t *rows; /* each worker's part of a global batch */
    bool shuffle;        /* without it, a worker meets the same images every epoch */
    bool no_peers;       /* --transport host */
} CacheSpec;

typedef struct ImageCache ImageCache;

/* Takes its memory from what is free now, so call it after all else is allocated. Enters each own device in turn. */
ImageCache *cache_create(const CacheSpec *spec);

/* Every loader that uses it must have stopped. Takes NULL too. */
void cache_free(ImageCache *cache);

/* What a cache has room for, in this process. The shares are of the images that the process needs. */
typedef struct {
    size_t device_bytes, host_bytes; /* the first is the sum over the GPUs */
    double device_share, host_share;
    bool copies; /* each GPU keeps its own */
} CachePlan;

CachePlan cache_plan(const ImageCache *cache);

enum { ON_HOST = -1 };

typedef struct {
    uint8_t *pixels; /* NULL for none */
    Extent extent;
    int home; /* the worker whose GPU holds it, or ON_HOST */
} CachedImage;

/* The nearest copy that this worker can read. */
CachedImage cache_find(const ImageCache *cache, int worker, int32_t index);

/* Room for an image, on the worker's own GPU or on the host. NULL where it is not wanted there, or is already on its
 * way. Ask for the GPU first. The caller fills the room, and then publishes it. */
uint8_t *cache_claim(ImageCache *cache, int worker, bool on_host, int32_t index, Extent extent);
void cache_publish(ImageCache *cache, int worker, bool on_host, int32_t index);
