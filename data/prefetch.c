/* A queue of batches: the one in use, then guesses at those that will be asked for. Threads take single rows from the
 * front, so the batch that is needed soonest gets all of them. What a batch holds depends only on its shard, which
 * makes streaming deterministic and lets a run resume anywhere; a wrong guess costs only time. */
#include "data/prefetch.h"

#include "base/heap.h"
#include "base/parallel.h"
#include "cu/input_order.h"
#include "cu/launch.h"
#include "data/split.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

/* Consecutive places of an epoch's order. */
typedef struct {
    uint64_t seed;
    int32_t epoch, first, count;
} Shard;

typedef struct {
    Shard shard;
    void *block;
    int32_t begun, done; /* rows */
    int32_t failed_row;  /* the first; shard.count while there is none */
    Error error;
} Batch;

struct Prefetcher {
    const Split *split;
    bool shuffle;
    int32_t rows;
    pthread_t *threads;
    int thread_count;

    pthread_mutex_t lock; /* for all that follows */
    pthread_cond_t work_added, batch_done;
    bool stopping;
    Batch batches[PREFETCH_BATCHES];
    int front, length;
    StepState full; /* the latest step with a whole global batch */
    StepState last; /* of the batch at the back */
};

size_t batch_bytes(const Split *split, int32_t rows) {
    return (size_t)round_up(rows * (int64_t)(sizeof(int32_t) + sizeof(Extent) + split->slot_bytes), 16);
}

BatchParts batch_parts(void *block, int32_t rows) {
    Extent *extents = (Extent *)((int32_t *)block + rows);
    return (BatchParts){block, extents, (uint8_t *)(extents + rows)};
}

static Batch *queued(Prefetcher *prefetcher, int place) {
    return &prefetcher->batches[(prefetcher->front + place) % PREFETCH_BATCHES];
}

static bool decode_row(const Prefetcher *prefetcher, const Batch *batch, int32_t row, Error *error) {
    const Split *split = prefetcher->split;
    if (split->blank) return true;
    int32_t sample = batch->shard.first + row;
    if (prefetcher->shuffle) sample = order_sample(batch->shard.seed, batch->shard.epoch, split->count, sample);
    int32_t index = sample % split->stored;
    BatchParts parts = batch_parts(batch->block, prefetcher->rows);
    parts.labels[row] = split->labels[index];
    return split_fetch(split, index, parts.slots + (size_t)row * split->slot_bytes, &parts.extents[row], error);
}

/* NULL when it is time to stop. */
static Batch *wait_for_work(Prefetcher *prefetcher) {
    while (!prefetcher->stopping) {
        for (int place = 0; place < prefetcher->length; place++) {
            Batch *batch = queued(prefetcher, place);
            if (batch->begun < batch->shard.count) return batch;
        }
        pthread_cond_wait(&prefetcher->work_added, &prefetcher->lock);
    }
    return NULL;
}

static void *run_decoder(void *argument) {
    Prefetcher *prefetcher = argument;
    Error error;
    pthread_mutex_lock(&prefetcher->lock);
    for (Batch *batch = wait_for_work(prefetcher); batch; batch = wait_for_work(prefetcher)) {
        int32_t row = batch->begun++;
        pthread_mutex_unlock(&prefetcher->lock);
        bool decoded = decode_row(prefetcher, batch, row, &error);
        pthread_mutex_lock(&prefetcher->lock);
        if (!decoded && row < batch->failed_row) {
            batch->failed_row = row;
            batch->error = error;
        }
        if (++batch->done == batch->shard.count) pthread_cond_signal(&prefetcher->batch_done);
    }
    pthread_mutex_unlock(&prefetcher->lock);
    return NULL;
}

/* A worker's thread is bound to the cores near its GPU. Decoders may use all that the main thread may. */
static void start_decoders(Prefetcher *prefetcher, int workers) {
    cpu_set_t cores;
    bool known = sched_getaffinity(getpid(), sizeof cores, &cores) == 0;
    prefetcher->thread_count = known ? (int)divide_up(CPU_COUNT(&cores), workers) : 1;
    prefetcher->threads = NEW(pthread_t, prefetcher->thread_count);
    for (int i = 0; i < prefetcher->thread_count; i++) {
        prefetcher->threads[i] = thread_start(run_decoder, prefetcher);
        if (known) pthread_setaffinity_np(prefetcher->threads[i], sizeof cores, &cores);
    }
}

Prefetcher *prefetch_start(const Split *split, bool shuffle, int32_t rows, void *memory, int workers) {
    Prefetcher *prefetcher = NEW(Prefetcher, 1);
    *prefetcher = (Prefetcher){.split = split, .shuffle = shuffle, .rows = rows};
    pthread_mutex_init(&prefetcher->lock, NULL);
    pthread_cond_init(&prefetcher->work_added, NULL);
    pthread_cond_init(&prefetcher->batch_done, NULL);
    for (int i = 0; i < PREFETCH_BATCHES; i++)
        prefetcher->batches[i].block = (char *)memory + i * batch_bytes(split, rows);
    start_decoders(prefetcher, workers);
    return prefetcher;
}

void prefetch_stop(Prefetcher *prefetcher) {
    pthread_mutex_lock(&prefetcher->lock);
    prefetcher->stopping = true;
    pthread_cond_broadcast(&prefetcher->work_added);
    pthread_mutex_unlock(&prefetcher->lock);
    for (int i = 0; i < prefetcher->thread_count; i++) pthread_join(prefetcher->threads[i], NULL);
    pthread_cond_destroy(&prefetcher->batch_done);
    pthread_cond_destroy(&prefetcher->work_added);
    pthread_mutex_destroy(&prefetcher->lock);
    free(prefetcher->threads);
    free(prefetcher);
}

/* Shards with the same contents come out equal. */
static Shard shard_of(const Prefetcher *prefetcher, const StepState *state) {
    int64_t first = state->first_sample + state->first_position;
    int64_t count = smaller(state->samples, prefetcher->split->count - first);
    if (count <= 0) return (Shard){0};
    Shard shard = {.first = (int32_t)first, .count = (int32_t)count};
    if (prefetcher->shuffle) shard.seed = state->seed, shard.epoch = state->epoch;
    return shard;
}

static bool shards_equal(Shard a, Shard b) {
    return a.seed == b.seed && a.epoch == b.epoch && a.first == b.first && a.count == b.count;
}

static StepState guess_next(const Prefetcher *prefetcher) {
    StepState next = prefetcher->full;
    next.epoch = prefetcher->last.epoch;
    next.first_sample = prefetcher->last.first_sample + prefetcher->last.global_samples;
    if (next.first_sample >= prefetcher->split->count) next.epoch++, next.first_sample = 0;
    return next;
}

static void push(Prefetcher *prefetcher, StepState state) {
    Batch *batch = queued(prefetcher, prefetcher->length++);
    batch->shard = shard_of(prefetcher, &state);
    batch->begun = batch->done = 0;
    batch->failed_row = batch->shard.count;
    prefetcher->last = state;
}

static void wait_until_done(Prefetcher *prefetcher, const Batch *batch) {
    while (batch->done < batch->shard.count) pthread_cond_wait(&prefetcher->batch_done, &prefetcher->lock);
}

/* Rows that were begun must end before the block can be used again. */
static void drop_front(Prefetcher *prefetcher) {
    Batch *batch = queued(prefetcher, 0);
    batch->shard.count = batch->begun;
    wait_until_done(prefetcher, batch);
    prefetcher->front = (prefetcher->front + 1) % PREFETCH_BATCHES;
    prefetcher->length--;
}

const void *prefetch_take(Prefetcher *prefetcher, const StepState *state, Error *error) {
    Shard wanted = shard_of(prefetcher, state);
    pthread_mutex_lock(&prefetcher->lock);
    if (state->global_samples >= prefetcher->full.global_samples) prefetcher->full = *state;
    while (prefetcher->length > 0 && !shards_equal(queued(prefetcher, 0)->shard, wanted)) drop_front(prefetcher);
    if (prefetcher->length == 0) push(prefetcher, *state);
    while (prefetcher->length < PREFETCH_BATCHES) push(prefetcher, guess_next(prefetcher));
    pthread_cond_broadcast(&prefetcher->work_added);

    const Batch *batch = queued(prefetcher, 0);
    wait_until_done(prefetcher, batch);
    pthread_mutex_unlock(&prefetcher->lock);
    if (batch->failed_row == batch->shard.count) return batch->block;
    *error = batch->error;
    return NULL;
}
