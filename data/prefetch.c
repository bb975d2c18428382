/* A queue of batches: the one in use, then guesses at those that will be asked for. Threads take single rows from the
 * front, so the batch that is needed soonest gets all of them. A batch's images depend only on its shard, whoever
 * decodes them, which makes streaming deterministic and lets a run resume anywhere; a wrong guess costs only time. */
#include "data/prefetch.h"

#include "base/file.h"
#include "base/heap.h"
#include "base/parallel.h"
#include "cu/input_order.h"
#include "data/preview.h"
#include "data/split.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* About what one core takes to decode and fit a JPEG, on the slow side. */
static const double CPU_SECONDS_PER_FILE_BYTE = 4e-8;

/* Consecutive places of an epoch's order. */
typedef struct {
    uint64_t seed;
    int32_t epoch, first, count;
} Shard;

/* An image on its way from a dropped batch's memory into the host's cache. */
typedef struct {
    const uint8_t *from;
    uint8_t *to;
    int32_t index, bytes;
} Leftover;

/* Work that threads take one item at a time. */
typedef struct {
    int32_t count, begun, done;
} Tasks;

typedef struct {
    Batch batch;
    Shard shard;
    int32_t *to_read; /* the rows that no GPU holds */
    Leftover *leftovers;
    Tasks reading, storing; /* the second comes first, as the memory is the same */
    size_t file_bytes;
    int32_t failed_row;
} Queued;

struct Prefetcher {
    PrefetchSpec spec;
    ImageCache *cache;
    int worker;
    pthread_t *threads;
    int thread_count;

    pthread_mutex_t lock; /* for all that follows */
    pthread_cond_t work_added, work_done;
    bool stopping;
    Queued queue[PREFETCH_BATCHES];
    int front, length;
    int32_t largest_batch; /* of the global ones so far */
    StepState last;        /* of the batch at the back */
    int sharers;           /* threads that are decoding what the GPU could */
    double taken_at, step_seconds, read_seconds, busy_seconds;
};

/* The threads work in real time, even beside a simulated clock. */
static double wall_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static Queued *queued(Prefetcher *prefetcher, int place) {
    return &prefetcher->queue[(prefetcher->front + place) % PREFETCH_BATCHES];
}

static size_t slot_stride(const Prefetcher *prefetcher) {
    return input_slot_stride(prefetcher->spec.split->slot_bytes);
}

/* A thread has time to spare once it has come to the last batch of the queue, if the file takes a small part of a step.
 * One core stays free for the worker. */
static bool has_time_for(Prefetcher *prefetcher, const Queued *item, const JpegJob *job) {
    return prefetcher->spec.share_decoding && item == queued(prefetcher, PREFETCH_BATCHES - 1) &&
           prefetcher->sharers + 1 < prefetcher->thread_count &&
           4 * CPU_SECONDS_PER_FILE_BYTE * job->file_bytes < prefetcher->step_seconds;
}

/* Where the file is to go; NULL if there is no room. Every other row may still need a slot. */
static uint8_t *add_job(const Prefetcher *prefetcher, Queued *item, BatchRow *row, JpegJob *job) {
    Batch *batch = &item->batch;
    size_t bytes = (size_t)round_up(job->file_bytes, JPEG_ALIGNMENT), room = prefetcher->spec.batch_bytes;
    size_t slots_bytes = (size_t)(batch->count - batch->job_count - 1) * slot_stride(prefetcher);
    if (bytes + job->work_bytes > prefetcher->spec.most_job_bytes || item->file_bytes + bytes + slots_bytes > room)
        return NULL;
    item->file_bytes += bytes;
    uint8_t *file = batch->memory + room - item->file_bytes;
    job->file = file;
    row->kind = ROW_JPEG;
    row->cached.extent = job->resize.canvas;
    batch->jobs[row->place = batch->job_count++] = *job;
    return file;
}

static bool fill_slot(const Prefetcher *prefetcher, BatchRow *row, uint8_t *slot, Error *error) {
    const Split *split = prefetcher->spec.split;
    Extent *extent = &row->cached.extent;
    if (!row->cached.pixels) return split_fetch(split, row->index, slot, extent, error);
    memcpy(slot, row->cached.pixels, (size_t)extent->h * extent->w * split->shape.c);
    return true;
}

/* Called and left with the lock held. The file is read here even for the CPU to decode, which then finds it in the
 * system's cache: that tells a slow disk from slow decoding. */
static void read_row(Prefetcher *prefetcher, Queued *item, int32_t number) {
    const Split *split = prefetcher->spec.split;
    BatchRow *row = &item->batch.rows[number];
    Error error;
    JpegJob job;
    size_t size = 0;
    pthread_mutex_unlock(&prefetcher->lock);
    double started = wall_seconds();
    bool is_file = !row->cached.pixels && split->originals.paths;
    char *bytes = is_file ? file_read(split->originals.paths[row->index], JPEG_MAX_FILE_BYTES, &size, &error) : NULL;
    double read_seconds = wall_seconds() - started;
    bool baseline = bytes && prefetcher->spec.most_job_bytes && preview_plan_jpeg(split, (uint8_t *)bytes, size, &job);

    pthread_mutex_lock(&prefetcher->lock);
    bool shares = baseline && has_time_for(prefetcher, item, &job);
    uint8_t *file = baseline && !shares ? add_job(prefetcher, item, row, &job) : NULL;
    if (!file) row->place = item->batch.slot_count++;
    prefetcher->sharers += shares;
    pthread_mutex_unlock(&prefetcher->lock);

    if (file) memcpy(file, bytes, size);
    free(bytes);
    bool fine = file || fill_slot(prefetcher, row, item->batch.memory + row->place * slot_stride(prefetcher), &error);

    pthread_mutex_lock(&prefetcher->lock);
    prefetcher->sharers -= shares;
    double seconds = shares ? read_seconds : wall_seconds() - started;
    prefetcher->read_seconds += split_is_plain_array(split) ? seconds : read_seconds;
    prefetcher->busy_seconds += seconds;
    if (fine || number > item->failed_row) return;
    item->failed_row = number;
    item->batch.failed = true;
    item->batch.error = error;
}

static void store_leftover(Prefetcher *prefetcher, const Leftover *leftover) {
    pthread_mutex_unlock(&prefetcher->lock);
    memcpy(leftover->to, leftover->from, (size_t)leftover->bytes);
    cache_publish(prefetcher->cache, prefetcher->worker, true, leftover->index);
    pthread_mutex_lock(&prefetcher->lock);
}

static bool finished(Tasks tasks) { return tasks.done == tasks.count; }

static bool do_one_task(Prefetcher *prefetcher) {
    for (int place = 0; place < prefetcher->length; place++) {
        Queued *item = queued(prefetcher, place);
        Tasks *tasks = finished(item->storing) ? &item->reading : &item->storing;
        if (tasks->begun == tasks->count) continue;
        int32_t task = tasks->begun++;
        if (tasks == &item->storing) store_leftover(prefetcher, &item->leftovers[task]);
        else read_row(prefetcher, item, item->to_read[task]);
        if (++tasks->done < tasks->count) return true;
        pthread_cond_signal(&prefetcher->work_done);
        if (tasks == &item->storing) pthread_cond_broadcast(&prefetcher->work_added);
        return true;
    }
    return false;
}

static void *run_reader(void *argument) {
    Prefetcher *prefetcher = argument;
    pthread_mutex_lock(&prefetcher->lock);
    while (!prefetcher->stopping)
        if (!do_one_task(prefetcher)) pthread_cond_wait(&prefetcher->work_added, &prefetcher->lock);
    pthread_mutex_unlock(&prefetcher->lock);
    return NULL;
}

/* A worker's thread is bound to the cores near its GPU. Readers may use all that the main thread may. */
static void start_readers(Prefetcher *prefetcher) {
    cpu_set_t cores;
    bool known = sched_getaffinity(getpid(), sizeof cores, &cores) == 0;
    prefetcher->thread_count = known ? (int)divide_up(CPU_COUNT(&cores), prefetcher->spec.workers) : 1;
    prefetcher->threads = NEW(pthread_t, prefetcher->thread_count);
    for (int i = 0; i < prefetcher->thread_count; i++) {
        prefetcher->threads[i] = thread_start(run_reader, prefetcher);
        if (known) pthread_setaffinity_np(prefetcher->threads[i], sizeof cores, &cores);
    }
}

Prefetcher *prefetch_start(const PrefetchSpec *spec) {
    Prefetcher *prefetcher = NEW(Prefetcher, 1);
    prefetcher->spec = *spec;
    pthread_mutex_init(&prefetcher->lock, NULL);
    pthread_cond_init(&prefetcher->work_added, NULL);
    pthread_cond_init(&prefetcher->work_done, NULL);
    for (int i = 0; i < PREFETCH_BATCHES; i++)
        prefetcher->queue[i] = (Queued){.batch = {.number = i,
                                                  .rows = NEW(BatchRow, spec->rows),
                                                  .memory = spec->memory + i * spec->batch_bytes,
                                                  .jobs = NEW(JpegJob, spec->most_job_bytes ? spec->rows : 0)},
                                        .to_read = NEW(int32_t, spec->rows),
                                        .leftovers = NEW(Leftover, spec->rows)};
    start_readers(prefetcher);
    return prefetcher;
}

void prefetch_stop(Prefetcher *prefetcher) {
    pthread_mutex_lock(&prefetcher->lock);
    prefetcher->stopping = true;
    pthread_cond_broadcast(&prefetcher->work_added);
    pthread_mutex_unlock(&prefetcher->lock);
    for (int i = 0; i < prefetcher->thread_count; i++) pthread_join(prefetcher->threads[i], NULL);
    for (Queued *item = prefetcher->queue; item < prefetcher->queue + PREFETCH_BATCHES; item++) {
        free(item->batch.rows);
        free(item->batch.jobs);
        free(item->to_read);
        free(item->leftovers);
    }
    pthread_cond_destroy(&prefetcher->work_done);
    pthread_cond_destroy(&prefetcher->work_added);
    pthread_mutex_destroy(&prefetcher->lock);
    free(prefetcher->threads);
    free(prefetcher);
}

void prefetch_use_cache(Prefetcher *prefetcher, ImageCache *cache, int worker) {
    prefetcher->cache = cache;
    prefetcher->worker = worker;
}

/* Shards with the same contents come out equal. */
static Shard shard_of(const Prefetcher *prefetcher, const StepState *state) {
    int64_t first = state->first_sample + state->first_position;
    int64_t count = smaller(state->samples, prefetcher->spec.split->count - first);
    if (count <= 0) return (Shard){0};
    Shard shard = {.first = (int32_t)first, .count = (int32_t)count};
    if (prefetcher->spec.shuffle) shard.seed = state->seed, shard.epoch = state->epoch;
    return shard;
}

static bool shards_equal(Shard a, Shard b) {
    return a.seed == b.seed && a.epoch == b.epoch && a.first == b.first && a.count == b.count;
}

static StepState guess_next(const Prefetcher *prefetcher) {
    BatchOrder order = prefetcher->spec.order;
    int32_t global_batch = order.global_batch ? order.global_batch : prefetcher->largest_batch;
    int32_t samples = order.epoch_samples ? order.epoch_samples : prefetcher->spec.split->count;
    int32_t micro_batches = (int32_t)larger(order.micro_batches, 1), stride = global_batch / micro_batches;
    StepState next = prefetcher->last;
    next.first_position += stride;
    if (++next.micro_batch >= micro_batches) {
        next.first_position -= next.micro_batch * stride;
        next.micro_batch = 0;
        next.first_sample += global_batch;
    }
    if (next.first_sample >= samples) next.epoch++, next.first_sample = 0;
    int64_t left = smaller(global_batch, samples - next.first_sample) - next.first_position;
    next.samples = (int32_t)smaller(left, prefetcher->spec.rows);
    return next;
}

static BatchRow look_up(const Prefetcher *prefetcher, Shard shard, int32_t number) {
    const Split *split = prefetcher->spec.split;
    int32_t sample = shard.first + number;
    if (prefetcher->spec.shuffle) sample = order_sample(shard.seed, shard.epoch, split->count, sample);
    BatchRow row = {.kind = ROW_PIXELS, .index = sample % split->stored};
    if (prefetcher->cache) row.cached = cache_find(prefetcher->cache, prefetcher->worker, row.index);
    if (!row.cached.pixels) row.cached.extent = (Extent){split->shape.h, split->shape.w};
    else if (row.cached.home != ON_HOST) row.kind = ROW_ON_DEVICE;
    return row;
}

static void push(Prefetcher *prefetcher, StepState state) {
    Queued *item = queued(prefetcher, prefetcher->length++);
    Batch *batch = &item->batch;
    item->shard = shard_of(prefetcher, &state);
    item->reading = (Tasks){0};
    item->file_bytes = 0;
    item->failed_row = batch->count = item->shard.count;
    batch->slot_count = batch->job_count = 0;
    batch->failed = false;
    for (int32_t number = 0; number < batch->count; number++) {
        batch->rows[number] = look_up(prefetcher, item->shard, number);
        if (batch->rows[number].kind == ROW_ON_DEVICE) continue;
        if (prefetcher->spec.split->blank) batch->rows[number].place = batch->slot_count++;
        else item->to_read[item->reading.count++] = number;
    }
    prefetcher->last = state;
}

static bool is_ready(const Queued *item) { return finished(item->storing) && finished(item->reading); }

static void wait_until_ready(Prefetcher *prefetcher, const Queued *item) {
    while (!is_ready(item)) pthread_cond_wait(&prefetcher->work_done, &prefetcher->lock);
}

Batch *prefetch_stale(Prefetcher *prefetcher, const StepState *state) {
    Queued *front = queued(prefetcher, 0); /* only the caller's thread changes the queue */
    return prefetcher->length > 0 && !shards_equal(front->shard, shard_of(prefetcher, state)) ? &front->batch : NULL;
}

/* Rows that were begun must end before the memory can be used again. */
void prefetch_drop(Prefetcher *prefetcher) {
    pthread_mutex_lock(&prefetcher->lock);
    Queued *item = queued(prefetcher, 0);
    item->reading.count = item->reading.begun;
    wait_until_ready(prefetcher, item);
    item->storing = (Tasks){0};
    for (const BatchRow *row = item->batch.rows; row < item->batch.rows + item->batch.count; row++) {
        int32_t bytes = row->cached.extent.h * row->cached.extent.w * prefetcher->spec.split->shape.c;
        if (row->host_room && !item->batch.failed)
            item->leftovers[item->storing.count++] = (Leftover){row->host_from, row->host_room, row->index, bytes};
    }
    prefetcher->front = (prefetcher->front + 1) % PREFETCH_BATCHES;
    prefetcher->length--;
    pthread_mutex_unlock(&prefetcher->lock);
}

Batch *prefetch_take(Prefetcher *prefetcher, const StepState *state) {
    pthread_mutex_lock(&prefetcher->lock);
    double now = wall_seconds();
    if (prefetcher->taken_at > 0) prefetcher->step_seconds = now - prefetcher->taken_at;
    prefetcher->largest_batch = (int32_t)larger(prefetcher->largest_batch, state->global_samples);
    if (prefetcher->length == 0) push(prefetcher, *state);
    while (prefetcher->length < PREFETCH_BATCHES) push(prefetcher, guess_next(prefetcher));
    for (int place = 0; place < PREFETCH_BATCHES; place++) /* with all images on the GPUs, the threads sleep on */
        if (!is_ready(queued(prefetcher, place))) pthread_cond_broadcast(&prefetcher->work_added);

    Queued *item = queued(prefetcher, 0);
    wait_until_ready(prefetcher, item);
    prefetcher->taken_at = wall_seconds();
    pthread_mutex_unlock(&prefetcher->lock);
    return &item->batch;
}

Batch *prefetch_peek(Prefetcher *prefetcher, int steps) {
    pthread_mutex_lock(&prefetcher->lock);
    Queued *item = queued(prefetcher, steps);
    bool ready = is_ready(item);
    pthread_mutex_unlock(&prefetcher->lock);
    return ready ? &item->batch : NULL;
}

double prefetch_reading_share(Prefetcher *prefetcher) {
    pthread_mutex_lock(&prefetcher->lock);
    double share = prefetcher->read_seconds / fmax(prefetcher->busy_seconds, 1e-9);
    pthread_mutex_unlock(&prefetcher->lock);
    return share;
}
