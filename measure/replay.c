#include "measure/replay.h"

#include "comm/communicator.h"
#include "cu/random.h"
#include "runtime/arena.h"
#include "runtime/stream.h"

#include <math.h>

enum { BUCKET_BYTES = 25 << 20, UPLOAD_PIECE_BYTES = 16 << 20 };

/* All buckets are alike, so only the first so many are sent. The virtual clock is exact, and needs few. */
enum { MOST_BUCKETS = 64, MOST_SIMULATED_BUCKETS = 4 };

static const double FORWARD_SHARE = 1.0 / 3;

typedef struct {
    Arena arena;
    float *bucket;
    char *input, *pinned;
    CUstream uploads;
    CUevent start, exchanged, uploaded;
    double seconds;
} Replayer;

typedef struct {
    const DeviceSet *devices;
    Communicator *communicator; /* NULL if nothing is exchanged */
    bool chief;
    int64_t bucket_floats;
    Replayer replayers[MAX_DEVICES];

    /* What the next run sends. */
    int64_t buckets, input_bytes;
} Traffic;

static void lay_out(Replayer *replayer, int64_t bucket_floats) {
    replayer->bucket = arena_take(&replayer->arena, (size_t)bucket_floats * sizeof(float));
    replayer->input = arena_take(&replayer->arena, UPLOAD_PIECE_BYTES);
}

/* On the device's own thread, so that the pinned memory lies near it. */
static void open_replayer(const Device *device, void *shared) {
    Traffic *traffic = shared;
    Replayer *replayer = &traffic->replayers[device->index];
    replayer->pinned = pinned_alloc(UPLOAD_PIECE_BYTES);
    replayer->uploads = stream_create(false);
    replayer->start = event_create_timed();
    replayer->exchanged = event_create_timed();
    replayer->uploaded = event_create_timed();
    if (traffic->devices->request.timing_only) return;

    float *noise = (float *)replayer->pinned;
    const int64_t count = UPLOAD_PIECE_BYTES / sizeof(float);
    for (int64_t i = 0; i < count; i++)
        noise[i] = 1e-20F * (float)(random_draw((uint64_t)device->index, (uint64_t)i) >> 40);
    for (int64_t first = 0; first < traffic->bucket_floats; first += count)
        stream_upload(replayer->uploads, replayer->bucket + first, noise,
                      (size_t)smaller(count, traffic->bucket_floats - first) * sizeof(float));
}

static void close_replayer(Replayer *replayer) {
    arena_release(&replayer->arena);
    if (!replayer->pinned) return;
    pinned_free(replayer->pinned);
    CU(cuStreamDestroy(replayer->uploads));
    CU(cuEventDestroy(replayer->start));
    CU(cuEventDestroy(replayer->exchanged));
    CU(cuEventDestroy(replayer->uploaded));
}

static void send_buckets(const Traffic *traffic, const Replayer *replayer, Rank *me) {
    Buffer bucket = buffer_of_floats(replayer->bucket, traffic->bucket_floats);
    for (int64_t i = 0; i < traffic->buckets; i++) {
        collective_run(me, traffic->chief ? REDUCE_TO_CHIEF : ALL_REDUCE_RING, bucket);
        if (traffic->chief) collective_run(me, BROADCAST_FROM_CHIEF, bucket);
    }
    CU(cuEventRecord(replayer->exchanged, rank_stream(me)));
}

static void send_traffic(const Device *device, void *shared) {
    Traffic *traffic = shared;
    Replayer *replayer = &traffic->replayers[device->index];
    CU(cuEventRecord(replayer->start, replayer->uploads));
    for (int64_t left = traffic->input_bytes; left > 0; left -= UPLOAD_PIECE_BYTES)
        CU(cuMemcpyHtoDAsync(address_of(replayer->input), replayer->pinned, (size_t)smaller(left, UPLOAD_PIECE_BYTES),
                             replayer->uploads));
    CU(cuEventRecord(replayer->uploaded, replayer->uploads));
    if (traffic->buckets) send_buckets(traffic, replayer, communicator_rank(traffic->communicator, device->index));

    replayer->seconds = event_seconds(replayer->start, replayer->uploaded);
    if (traffic->buckets)
        replayer->seconds = fmax(replayer->seconds, event_seconds(replayer->start, replayer->exchanged));
}

/* Of the slowest device. On real links it is the best of three runs, since the first is cold. */
static double traffic_ms(Traffic *traffic, int64_t buckets, int64_t input_bytes) {
    if (!buckets && !input_bytes) return 0;
    bool simulated = traffic->devices->simulated;
    double share = buckets ? fmin(1, (simulated ? MOST_SIMULATED_BUCKETS : MOST_BUCKETS) / (double)buckets) : 1;
    traffic->buckets = llround(share * (double)buckets);
    traffic->input_bytes = llround(share * (double)input_bytes);

    double best = INFINITY;
    for (int run = 0; run < (simulated ? 1 : 3); run++) {
        devices_run(traffic->devices, send_traffic, traffic);
        double slowest = 0;
        for (int i = 0; i < traffic->devices->count; i++) slowest = fmax(slowest, traffic->replayers[i].seconds);
        best = fmin(best, slowest);
    }
    return 1e3 * best / share;
}

static bool open_traffic(Traffic *traffic, const ExchangeOptions *options, Error *error) {
    const DeviceSet *devices = traffic->devices;
    for (int i = 0; i < devices->count; i++) {
        device_enter(&devices->items[i]);
        lay_out(&traffic->replayers[i], traffic->bucket_floats);
        if (!arena_commit(&traffic->replayers[i].arena, error)) return false;
        lay_out(&traffic->replayers[i], traffic->bucket_floats);
    }
    devices_run(devices, open_replayer, traffic);
    if (devices->count == 1 || options->sync == SYNC_NONE) return true;

    CommunicatorSpec spec = {.transport = options->transport};
    size_t bytes = (size_t)traffic->bucket_floats * sizeof(float);
    communicator_expect(&spec, traffic->chief ? REDUCE_TO_CHIEF : ALL_REDUCE_RING, bytes);
    if (traffic->chief) communicator_expect(&spec, BROADCAST_FROM_CHIEF, bytes);
    traffic->communicator = communicator_create(devices, &spec, error);
    return traffic->communicator != NULL;
}

static void close_traffic(Traffic *traffic) {
    if (traffic->communicator) communicator_free(traffic->communicator);
    for (int i = 0; i < traffic->devices->count; i++) {
        device_enter(&traffic->devices->items[i]);
        close_replayer(&traffic->replayers[i]);
    }
}

/* Either the links keep up, and only the last bucket is left when the backward pass ends. Or they do not, and are busy
 * from the moment that the first bucket is complete. */
static double overlapped_ms(double compute_ms, double exchange_ms, double buckets) {
    double first_bucket_ms = compute_ms * (FORWARD_SHARE + (1 - FORWARD_SHARE) / buckets);
    return fmax(compute_ms + exchange_ms / buckets, first_bucket_ms + exchange_ms);
}

bool replay_run(const DeviceSet *devices, const ForeignJob *job, const ExchangeOptions *options, double compute_ms,
                Replay *replay, Error *error) {
    int64_t buckets = divide_up(job->gradient_bytes, BUCKET_BYTES);
    Traffic traffic = {.devices = devices,
                       .chief = options->sync == SYNC_CHIEF,
                       .bucket_floats = divide_up(job->gradient_bytes, buckets * (int64_t)sizeof(float))};
    bool opened = open_traffic(&traffic, options, error);
    if (opened) {
        int64_t sent = traffic.communicator ? buckets : 0;
        replay->exchange_ms = traffic_ms(&traffic, sent, 0);
        replay->upload_ms = traffic_ms(&traffic, 0, job->input_bytes);

        /* The next batch is uploaded during this step, so a step lasts at least as long as the links need for both. */
        double both_ms = sent && job->input_bytes ? traffic_ms(&traffic, sent, job->input_bytes) : replay->upload_ms;
        double step_ms = overlapped_ms(compute_ms, replay->exchange_ms, options->no_overlap ? 1 : (double)buckets);
        replay->step_ms = fmax(step_ms, both_ms);
    }
    close_traffic(&traffic);
    return opened;
}
