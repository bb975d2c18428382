/* A batch reaches the GPU on a stream of its own, up to three steps before the worker's stream needs it:
 *
 *     JPEG files    --upload--> work memory --decode--+
 *     fitted pixels --upload--> staging ------move----+--> this GPU's cache, or else the batch's staging
 *     a peer's cache -------------------------move----+
 *
 * The input kernel reads each image where it then lies, through a table of rows. So an image that this GPU has cached
 * costs only its entry in the table. A graph needs that table at a fixed address, which the last step may still be
 * reading, so each batch has one of its own that is copied there when its turn comes. */
#include "data/feed.h"

#include "base/heap.h"
#include "base/parallel.h"
#include "data/prefetch.h"
#include "data/preview.h"
#include "data/split.h"
#include "runtime/program.h"
#include "runtime/stream.h"
#include "runtime/trace.h"

#include <math.h>

/* A batch's files are decoded in as many waves as the work memory needs. */
enum { MOST_WORK_BYTES = 384 << 20, MOST_WAVE_JOBS = 4096, MOST_PINNED_FILE_BYTES = 1 << 30 };

/* Two marks on the worker's stream: it has run out of work, and it has the next batch. */
typedef struct {
    CUevent asked, served;
} Turn;

enum { TURNS = 2 };

/* The lists that go with a batch, each with room for all its rows. */
typedef struct {
    JpegJob *jobs;
    InputRow *rows;
    ImageMove *moves;
    JpegVerdict *verdicts;
} Lists;

/* What each of the prefetcher's batches has on its way to the GPU. */
typedef struct {
    Lists pinned, device;
    uint8_t *staging; /* a slot for each row */
    int32_t move_count;
    double first_wave_share;         /* of the files' bytes */
    CUevent begun, uploaded, landed; /* the second follows the first wave's files */
    CUevent released;                /* a turn's mark, after which no step reads this; NULL before the first */
    bool sent, checked;
} Passage;

struct Feed {
    const LoaderSpec *spec;
    size_t stride, work_bytes;
    InputRow *current;
    uint8_t *work;
    Passage passages[PREFETCH_BATCHES], *in_use;

    Prefetcher *prefetcher;
    ImageCache *cache;
    int worker;
    void *pinned;
    Program *program; /* the move, then the decoder */
    int launch_count;
    CUstream stream;

    Turn turns[TURNS];
    int64_t batches;
    double waited_seconds; /* of turns whose events have been reused */
    double blocked_seconds, upload_seconds;
    DeviceDecoding decoding;
};

static size_t work_bytes_for(const LoaderSpec *spec) {
    const Preview *preview = &spec->split->preview;
    if (!spec->split->originals.paths || spec->split->route.decode == DECODE_CPU || spec->split->blank) return 0;
    int64_t batch_bytes = spec->layout.rows * (int64_t)(preview->mean_file_bytes + preview->mean_work_bytes) * 5 / 4;
    return (size_t)round_up(larger(smaller(batch_bytes, MOST_WORK_BYTES), 2 * (int64_t)preview->most_bytes),
                            JPEG_ALIGNMENT);
}

Feed *feed_create(const LoaderSpec *spec) {
    Feed *feed = NEW(Feed, 1);
    feed->spec = spec;
    feed->stride = input_slot_stride(spec->split->slot_bytes);
    feed->work_bytes = work_bytes_for(spec);
    return feed;
}

static Lists take_lists(const Feed *feed, Arena *arena) {
    size_t rows = (size_t)feed->spec->layout.rows, jobs = feed->work_bytes ? rows : 0;
    Lists lists;
    lists.jobs = arena_take(arena, jobs * sizeof(JpegJob));
    lists.rows = arena_take(arena, rows * sizeof(InputRow));
    lists.moves = arena_take(arena, rows * sizeof(ImageMove));
    lists.verdicts = arena_take(arena, jobs * sizeof(JpegVerdict));
    return lists;
}

const InputRow *feed_lay_out(Feed *feed, Arena *arena) {
    size_t rows = (size_t)feed->spec->layout.rows;
    for (Passage *passage = feed->passages; passage < feed->passages + PREFETCH_BATCHES; passage++) {
        passage->device = take_lists(feed, arena);
        passage->staging = arena_take(arena, rows * feed->stride);
    }
    feed->work = arena_take(arena, feed->work_bytes);
    return feed->current = arena_take(arena, rows * sizeof(InputRow));
}

static JpegArgs jpeg_args(const Feed *feed, const Passage *passage, int32_t first, int32_t count) {
    return (JpegArgs){passage->device.jobs + first, passage->device.verdicts + first, count,
                      feed->spec->split->shape.c};
}

static void load_program(Feed *feed, const Device *device, bool decodes) {
    const Passage *any = feed->passages;
    int32_t rows = feed->spec->layout.rows;
    LaunchList list = {.target = device->target};
    image_move_launch(&list, &(ImageMoveArgs){any->device.moves, rows}, (int64_t)feed->stride);
    JpegArgs wave = jpeg_args(feed, any, 0, (int32_t)smaller(rows, MOST_WAVE_JOBS));
    if (decodes) jpeg_launch(&list, &wave);
    Error error;
    feed->program = program_load(device, &list, &error);
    if (!feed->program) fatal_error(&error);
    feed->launch_count = list.count;
    launch_list_free(&list);
}

/* Files that find no room here are decoded by the CPU. */
static size_t pinned_batch_bytes(const Feed *feed, bool decodes, int workers) {
    int64_t rows = feed->spec->layout.rows, slots_bytes = rows * (int64_t)feed->stride;
    if (!decodes) return (size_t)slots_bytes;
    const Preview *preview = &feed->spec->split->preview;
    int64_t file_bytes = rows * (int64_t)preview->mean_file_bytes * 5 / 4 + (int64_t)preview->most_bytes;
    int64_t affordable =
        smaller((int64_t)memory_free_bytes("") / (8 * PREFETCH_BATCHES * workers), MOST_PINNED_FILE_BYTES);
    return (size_t)round_up(larger(smaller(file_bytes, affordable), slots_bytes), JPEG_ALIGNMENT);
}

/* An arena serves to lay out pinned memory too. Returns that of the batches. */
static uint8_t *take_pinned(Feed *feed, Arena *arena, size_t batch_bytes) {
    for (int i = 0; i < PREFETCH_BATCHES; i++) feed->passages[i].pinned = take_lists(feed, arena);
    return arena_take(arena, PREFETCH_BATCHES * batch_bytes);
}

void feed_start(Feed *feed) {
    const LoaderSpec *spec = feed->spec;
    const Device *device = device_current();
    bool decodes = preview_uses_gpu(spec->split, device->target);
    int workers = (int)larger(spec->workers, 1);
    load_program(feed, device, decodes);

    Arena arena = {0};
    size_t batch_bytes = pinned_batch_bytes(feed, decodes, workers);
    take_pinned(feed, &arena, batch_bytes);
    feed->pinned = pinned_alloc(arena.used_bytes);
    arena = (Arena){.base = feed->pinned, .capacity_bytes = arena.used_bytes};
    feed->prefetcher = prefetch_start(&(PrefetchSpec){.split = spec->split,
                                                      .shuffle = spec->shuffle,
                                                      .order = spec->order,
                                                      .rows = spec->layout.rows,
                                                      .workers = workers,
                                                      .memory = take_pinned(feed, &arena, batch_bytes),
                                                      .batch_bytes = batch_bytes,
                                                      .most_job_bytes = decodes ? feed->work_bytes : 0,
                                                      .share_decoding = spec->split->route.decode == DECODE_AUTO});
    feed->stream = stream_create(false);
    trace_stream(feed->stream, "input");
    for (Passage *passage = feed->passages; passage < feed->passages + PREFETCH_BATCHES; passage++)
        passage->begun = event_create_timed(), passage->uploaded = event_create_timed(),
        passage->landed = event_create_timed();
    for (int i = 0; i < TURNS; i++) feed->turns[i] = (Turn){event_create_timed(), event_create_timed()};
}

void feed_use_cache(Feed *feed, ImageCache *cache, int worker) {
    feed->cache = cache;
    feed->worker = worker;
    prefetch_use_cache(feed->prefetcher, cache, worker);
}

void feed_stop(Feed *feed) {
    if (!feed->prefetcher) return;
    prefetch_stop(feed->prefetcher);
    feed->prefetcher = NULL;
    stream_wait(feed->stream);
    CU(cuStreamDestroy(feed->stream));
}

void feed_free(Feed *feed) {
    feed_stop(feed);
    for (Passage *passage = feed->passages; feed->pinned && passage < feed->passages + PREFETCH_BATCHES; passage++) {
        CU(cuEventDestroy(passage->begun));
        CU(cuEventDestroy(passage->uploaded));
        CU(cuEventDestroy(passage->landed));
    }
    for (int i = 0; feed->pinned && i < TURNS; i++) {
        CU(cuEventDestroy(feed->turns[i].asked));
        CU(cuEventDestroy(feed->turns[i].served));
    }
    program_free(feed->program);
    pinned_free(feed->pinned);
    free(feed);
}

static void upload(const Feed *feed, void *to, const void *from, size_t bytes) {
    if (bytes) CU(cuMemcpyHtoDAsync(address_of(to), from, bytes, feed->stream));
}

/* Staging holds the fitted rows, then the decoded ones, then those from peers. So does the batch's pinned memory. */
static size_t slot_offset(const Feed *feed, const Batch *batch, const BatchRow *row) {
    return (size_t)(row->place + (row->kind == ROW_JPEG ? batch->slot_count : 0)) * feed->stride;
}

static uint8_t *add_move(const Feed *feed, Passage *passage, const uint8_t *from, uint8_t *to, Extent extent) {
    size_t bytes = input_slot_stride(extent.h * extent.w * feed->spec->split->shape.c);
    passage->pinned.moves[passage->move_count++] = (ImageMove){from, to, (int64_t)bytes};
    return to;
}

/* Claims room in the cache for a row that no GPU holds, and returns where the input kernel will find it. */
static const uint8_t *route_new_row(Feed *feed, Passage *passage, Batch *batch, BatchRow *row) {
    Extent extent = row->cached.extent;
    uint8_t *slot = passage->staging + slot_offset(feed, batch, row);
    if (feed->cache) {
        row->device_room = cache_claim(feed->cache, feed->worker, false, row->index, extent);
        row->host_room = cache_claim(feed->cache, feed->worker, true, row->index, extent);
        row->host_from = batch->memory + slot_offset(feed, batch, row);
    }
    if (row->kind == ROW_JPEG) batch->jobs[row->place].out = slot;
    return row->device_room ? add_move(feed, passage, slot, row->device_room, extent) : slot;
}

/* Fills the lists of rows and of moves. Returns whether the host's cache wants pixels that the GPU decodes. */
static bool route_rows(Feed *feed, Passage *passage, Batch *batch) {
    uint8_t *spare_slot = passage->staging + (size_t)(batch->slot_count + batch->job_count) * feed->stride;
    bool download = false;
    passage->move_count = 0;
    for (int32_t number = 0; number < batch->count; number++) {
        BatchRow *row = &batch->rows[number];
        const uint8_t *pixels = row->cached.pixels;
        if (row->kind != ROW_ON_DEVICE) {
            pixels = route_new_row(feed, passage, batch, row);
        } else if (row->cached.home != feed->worker) {
            pixels = add_move(feed, passage, pixels, spare_slot, row->cached.extent);
            spare_slot += feed->stride;
        }
        passage->pinned.rows[number] =
            (InputRow){pixels, row->cached.extent, feed->spec->split->labels[row->index], row->index};
        download |= row->kind == ROW_JPEG && row->host_room;
    }
    return download;
}

static size_t padded_file_bytes(const JpegJob *job) { return (size_t)round_up(job->file_bytes, JPEG_ALIGNMENT); }

/* Decodes as many jobs from `first` on as fit, and returns the next. Their files fill the work memory from its end, as
 * they do the batch's. */
static int32_t decode_wave(Feed *feed, Passage *passage, const Batch *batch, int32_t first) {
    size_t low = 0, high = feed->work_bytes;
    int32_t end = first;
    for (; end < batch->job_count && end - first < MOST_WAVE_JOBS; end++) {
        JpegJob job = batch->jobs[end];
        if (low + job.work_bytes + padded_file_bytes(&job) > high) break;
        high -= padded_file_bytes(&job);
        job.file = feed->work + high;
        job.work = feed->work + low;
        low += job.work_bytes;
        passage->pinned.jobs[end] = job;
    }
    upload(feed, passage->device.jobs + first, passage->pinned.jobs + first, (size_t)(end - first) * sizeof(JpegJob));
    upload(feed, feed->work + high, batch->jobs[end - 1].file, feed->work_bytes - high);
    if (first == 0) {
        const uint8_t *files_end = batch->jobs[0].file + padded_file_bytes(batch->jobs);
        passage->first_wave_share =
            (double)(feed->work_bytes - high) / (double)(files_end - batch->jobs[batch->job_count - 1].file);
        CU(cuEventRecord(passage->uploaded, feed->stream));
    }
    JpegArgs args = jpeg_args(feed, passage, first, end - first);
    for (int launch = 1; launch < feed->launch_count; launch++)
        program_run_with(feed->program, launch, &args, feed->stream);
    return end;
}

/* The files in pinned memory have been uploaded by the time that pixels come back over them. */
static void decode_jobs(Feed *feed, Passage *passage, const Batch *batch, bool download) {
    for (int32_t first = 0; first < batch->job_count;) first = decode_wave(feed, passage, batch, first);
    size_t jobs = (size_t)batch->job_count, start = batch->slot_count * feed->stride;
    CU(cuMemcpyDtoHAsync(passage->pinned.verdicts, address_of(passage->device.verdicts), jobs * sizeof(JpegVerdict),
                         feed->stream));
    if (download)
        CU(cuMemcpyDtoHAsync(batch->memory + start, address_of(passage->staging + start), jobs * feed->stride,
                             feed->stream));
}

static void send(Feed *feed, Batch *batch) {
    Passage *passage = &feed->passages[batch->number];
    if (passage->sent || batch->failed) return;
    bool download = route_rows(feed, passage, batch);
    if (passage->released) CU(cuStreamWaitEvent(feed->stream, passage->released, 0));
    if (batch->job_count) CU(cuEventRecord(passage->begun, feed->stream));
    upload(feed, passage->device.rows, passage->pinned.rows, batch->count * sizeof(InputRow));
    upload(feed, passage->device.moves, passage->pinned.moves, passage->move_count * sizeof(ImageMove));
    upload(feed, passage->staging, batch->memory, batch->slot_count * feed->stride);
    if (batch->job_count) decode_jobs(feed, passage, batch, download);
    if (passage->move_count)
        program_run_with(feed->program, 0, &(ImageMoveArgs){passage->device.moves, passage->move_count}, feed->stream);
    CU(cuEventRecord(passage->landed, feed->stream));
    passage->sent = true;
    passage->checked = batch->job_count == 0;
}

/* The rows that the GPU would not vouch for. */
typedef struct {
    const Feed *feed;
    const Batch *batch;
    int32_t *numbers;
    int count;
} Retry;

static bool retry_row(void *shared, int32_t which, Error *error) {
    const Retry *retry = shared;
    const Split *split = retry->feed->spec->split;
    const BatchRow *row = &retry->batch->rows[retry->numbers[which]];
    Extent extent;
    if (!split_fetch(split, row->index, retry->batch->memory + slot_offset(retry->feed, retry->batch, row), &extent,
                     error))
        return false;
    return (extent.h == row->cached.extent.h && extent.w == row->cached.extent.w) ||
           fail(error, "%s: the file changed while it was read", split->originals.paths[row->index]);
}

/* Waits for the decoder's verdicts. libjpeg gets each file that it turned down, and decodes it or says what is wrong.
 */
static void check(Feed *feed, Passage *passage, Batch *batch) {
    passage->checked = true;
    double seconds = event_seconds(passage->begun, passage->landed);
    double upload_seconds = fmin(event_seconds(passage->begun, passage->uploaded) / passage->first_wave_share, seconds);
    feed->upload_seconds += upload_seconds;
    feed->decoding.seconds += seconds - upload_seconds;

    Retry retry = {.feed = feed, .batch = batch};
    for (int32_t number = 0; number < batch->count; number++) {
        if (batch->rows[number].kind != ROW_JPEG) continue;
        JpegVerdict verdict = passage->pinned.verdicts[batch->rows[number].place];
        if (verdict.bad_scan || verdict.bad_values) *APPEND(retry.numbers, retry.count) = number;
    }
    feed->decoding.images += batch->job_count - retry.count;
    if (!retry.count) return;
    batch->failed = !attempt_all(retry.count, retry_row, &retry, &batch->error);
    for (int i = 0; i < retry.count; i++) {
        const BatchRow *row = &batch->rows[retry.numbers[i]];
        upload(feed, (void *)passage->pinned.rows[retry.numbers[i]].pixels,
               batch->memory + slot_offset(feed, batch, row),
               (size_t)row->cached.extent.h * row->cached.extent.w * feed->spec->split->shape.c);
    }
    CU(cuEventRecord(passage->landed, feed->stream));
    free(retry.numbers);
}

/* Other workers may read an image as soon as it is published, so the host must have seen it land. */
static void retire(Feed *feed, Batch *batch) {
    Passage *passage = &feed->passages[batch->number];
    if (!passage->sent) return;
    if (!passage->checked) check(feed, passage, batch);
    event_wait(passage->landed);
    passage->sent = false;
    for (const BatchRow *row = batch->rows; row < batch->rows + batch->count && !batch->failed; row++)
        if (row->device_room) cache_publish(feed->cache, feed->worker, false, row->index);
}

static Batch *take_batch(Feed *feed, const StepState *state) {
    for (Batch *stale; (stale = prefetch_stale(feed->prefetcher, state)); prefetch_drop(feed->prefetcher))
        retire(feed, stale);
    double asked = provider->now();
    Batch *batch = prefetch_take(feed->prefetcher, state);
    feed->blocked_seconds += provider->now() - asked;

    send(feed, batch);
    for (int steps = 1; steps < PREFETCH_BATCHES && (feed->cache || feed->launch_count > 1); steps++) {
        Batch *later = prefetch_peek(feed->prefetcher, steps);
        if (!later) break;
        send(feed, later);
    }
    Passage *passage = &feed->passages[batch->number];
    if (passage->sent && !passage->checked) check(feed, passage, batch);
    if (!batch->failed) return batch;
    error_set(&batch->error, batch->error.status, "%s" SKIP_ADVICE, batch->error.message);
    fatal_error(&batch->error);
}

static double turn_seconds(const Turn *turn) { return event_seconds(turn->asked, turn->served); }

void feed_next(Feed *feed, const StepState *state, CUstream stream) {
    const Turn *turn = &feed->turns[feed->batches % TURNS];
    if (feed->batches++ >= TURNS) feed->waited_seconds += turn_seconds(turn);
    CU(cuEventRecord(turn->asked, stream));
    if (feed->in_use) feed->in_use->released = turn->asked;

    const Batch *batch = take_batch(feed, state);
    Passage *passage = feed->in_use = &feed->passages[batch->number];
    CU(cuStreamWaitEvent(stream, passage->landed, 0));
    CU(cuMemcpyDtoDAsync(address_of(feed->current), address_of(passage->device.rows),
                         feed->spec->layout.rows * sizeof(InputRow), stream));
    CU(cuEventRecord(turn->served, stream));
}

/* The host runs ahead of the device, so it can wait for its threads while the device still has work. */
InputWaits feed_waits(const Feed *feed) {
    double seconds = feed->waited_seconds;
    for (int i = 0; i < TURNS && i < feed->batches; i++) seconds += turn_seconds(&feed->turns[i]);
    double for_threads = fmin(feed->blocked_seconds, seconds);
    double reading = feed->prefetcher ? for_threads * prefetch_reading_share(feed->prefetcher) : 0;
    double decoder_share = feed->decoding.seconds / fmax(feed->decoding.seconds + feed->upload_seconds, 1e-9);
    return (InputWaits){seconds, reading, for_threads - reading + (seconds - for_threads) * decoder_share};
}

DeviceDecoding feed_device_decoding(const Feed *feed) { return feed->decoding; }
