/* Whoever decodes an image and wherever it is kept, a batch has the same bits. The simulator reorders all it may. */
#include "data/cache.h"
#include "base/file.h"
#include "base/heap.h"
#include "data/image/raster.h"
#include "data/loader.h"
#include "runtime/program.h"
#include "runtime/stream.h"
#include "tests/cli/binary.h"
#include "tests/data/pictures.h"

#include <unistd.h>

enum { PHOTOS = 40, WORKERS = 2, ROWS = 3, EPOCH_STEPS = 7, EPOCHS = 5, STEPS = EPOCHS * EPOCH_STEPS };
enum { SIDE = 12, VALUES = SIDE * SIDE * 3, SLOT_BYTES = 656, FILES_GO_AT_STEP = 3 * EPOCH_STEPS };

/* Bytes before a restart marker are harmless to libjpeg, but the GPU leaves such a file to it. */
static void add_stray_bytes(const char *path) {
    Error error;
    size_t size;
    char *bytes = file_read(path, 1 << 20, &size, &error), *marker = memmem(bytes, size, "\xff\xd0", 2);
    FILE *file = create_file(path);
    fwrite(bytes, 1, marker - bytes, file);
    fwrite("\0\0\0", 1, 3, file);
    fwrite(marker, 1, bytes + size - marker, file);
    fclose(file);
    free(bytes);
}

static void write_photos(void) {
    for (int n = 0; n < PHOTOS + 3; n++) {
        char *path = heap_format("set/%s/%d/%02d.jpg", n < PHOTOS ? "train" : "test", sample_label(n), n);
        ImageShape shape = {3, 20 + n % 4 * 15, 20 + n % 5 * 11};
        if (n % 9 == 1) write_png(path, n, shape, PNG_PLAIN);
        else if (n % 9 == 2) write_jpeg(path, n, shape, (JpegKind){.progressive = true});
        else write_photo(path, n, (Extent){shape.h, shape.w}, (PhotoKind){"221111", 80, .restart_mcus = n % 2});
        if (n % 18 == 3) add_stray_bytes(path);
        free(path);
    }
}

typedef struct {
    float images[STEPS][ROWS][VALUES];
    int32_t labels[STEPS][ROWS];
    StepState states[STEPS];
} Batches;

typedef struct {
    Loader *loader;
    Arena arena;
    Program *program;
    CUstream stream;
    Batches *on_device;
} Feeder;

static Feeder feeder_start(const Device *device, const Split *split, Batches *batches) {
    Error error;
    LoaderSpec spec = {
        split, {ROWS, 3, VALUES, PRECISION_FP32}, {.std = {1, 1, 1}}, .shuffle = true, .augment = AUGMENT_RESIZED_CROP};
    Feeder feeder = {.loader = loader_create(&spec)};
    device_enter(device);
    for (int pass = 0; pass < 2; pass++) {
        if (pass == 1) CHECK_OK(arena_commit(&feeder.arena, &error), error);
        loader_lay_out(feeder.loader, &feeder.arena);
        feeder.on_device = arena_take(&feeder.arena, sizeof *batches);
    }
    LaunchList list = {.target = device->target};
    for (int i = 0; i < STEPS; i++) {
        int first = i % EPOCH_STEPS * WORKERS * ROWS, global = (int)smaller(PHOTOS - first, WORKERS * ROWS);
        batches->states[i] = (StepState){.seed = 7,
                                         .step = i,
                                         .first_sample = first,
                                         .epoch = i / EPOCH_STEPS,
                                         .first_position = device->index * ROWS,
                                         .global_samples = global,
                                         .samples = (int32_t)smaller(global - device->index * ROWS, ROWS)};
        loader_launch(feeder.loader, &list, &feeder.on_device->states[i], feeder.on_device->images[i],
                      feeder.on_device->labels[i]);
    }
    CHECK_OK(feeder.program = program_load(device, &list, &error), error);
    launch_list_free(&list);
    feeder.stream = stream_create(false);
    stream_upload(feeder.stream, feeder.on_device, batches, sizeof *batches);
    loader_start(feeder.loader, feeder.stream);
    return feeder;
}

typedef struct {
    InputRoute route;
    bool no_peers;
    int images_on_a_gpu; /* 0: all */
} Way;

typedef struct {
    Batches batches[WORKERS];
    CachePlan plan;
    int64_t decoded_by_gpus;
} Epochs;

/* Takes all of the current device's memory that a cache could use, but for so many images. */
static Arena crowd(int images) {
    Error error;
    size_t free_bytes, total_bytes;
    CU(cuMemGetInfo(&free_bytes, &total_bytes));
    Arena arena = {0};
    arena.used_bytes = arena_room_bytes() - total_bytes / 10 - (size_t)images * SLOT_BYTES;
    CHECK_OK(arena_commit(&arena, &error), error);
    return arena;
}

/* With a cache, the files are deleted before the last epochs. */
static Epochs *run_epochs(Way way, uint64_t simulator_seed) {
    write_photos();
    write_text("machine", "socket\n gpu gen3x16 memory=16MB\n gpu gen3x16 memory=16MB\n");
    DeviceSet devices;
    Error error;
    CHECK_OK(devices_open(&(DeviceRequest){.machine = "machine", .simulator_seed = simulator_seed}, &devices, &error),
             error);
    const Split *split =
        &open_request((DataRequest){"set", {3, SIDE, SIDE}, .augment = AUGMENT_RESIZED_CROP, .route = way.route})
             ->train;
    Epochs *epochs = NEW(Epochs, 1);
    Feeder feeders[WORKERS];
    for (int w = 0; w < WORKERS; w++) {
        feeders[w] = feeder_start(&devices.items[w], split, &epochs->batches[w]);
        if (way.images_on_a_gpu) crowd(way.images_on_a_gpu);
    }
    bool caches = !split->slots && way.route.cache != CACHE_NONE;
    ImageCache *cache =
        caches ? cache_create(&(CacheSpec){split, &devices, (int32_t[]){ROWS, ROWS}, true, way.no_peers}) : NULL;
    for (int w = 0; w < WORKERS && cache; w++) loader_use_cache(feeders[w].loader, cache, w);

    for (int i = 0; i < STEPS * WORKERS; i++) {
        const Feeder *feeder = &feeders[i % WORKERS];
        for (int32_t n = 0; cache && i == FILES_GO_AT_STEP * WORKERS && n < PHOTOS; n++)
            CHECK(unlink(split->originals.paths[n]) == 0);
        device_enter(&devices.items[i % WORKERS]);
        loader_next(feeder->loader, &epochs->batches[i % WORKERS].states[i / WORKERS], feeder->stream);
        program_run(feeder->program, (Span){i / WORKERS, i / WORKERS + 1}, feeder->stream);
    }
    for (int w = 0; w < WORKERS; w++) {
        device_enter(&devices.items[w]);
        stream_download(feeders[w].stream, &epochs->batches[w], feeders[w].on_device, sizeof(Batches));
        epochs->decoded_by_gpus += loader_device_decoding(feeders[w].loader).images;
        loader_free(feeders[w].loader);
        program_free(feeders[w].program);
    }
    if (cache) epochs->plan = cache_plan(cache);
    cache_free(cache);
    devices_close(&devices);
    return epochs;
}

/* Holds the batches against those of a split that the CPU decoded at the start. */
static CachePlan check_way(Way way) {
    Epochs *want = run_epochs((Way){0}, 0), *got = run_epochs(way, 1 + way.images_on_a_gpu + way.route.cache);
    for (int w = 0; w < WORKERS; w++) {
        CHECK(want->batches[w].images[STEPS - 1][0][VALUES - 1] > 0);
        CHECK(memcmp((const char *)&got->batches[w], (const char *)&want->batches[w], offsetof(Batches, states)) == 0);
    }
    if (way.route.decode == DECODE_GPU && jpeg_is_turbo()) CHECK(got->decoded_by_gpus > PHOTOS / 2);
    CachePlan plan = got->plan;
    free(want);
    free(got);
    return plan;
}

TEST(the_gpu_decodes_a_mixed_set_to_the_same_bits) { check_way((Way){.route = {DECODE_GPU, CACHE_NONE}}); }

TEST(gpus_share_a_cache_and_need_no_file_twice) {
    CachePlan plan = check_way((Way){.route.decode = DECODE_GPU});
    CHECK(plan.device_share == 1 && plan.host_bytes == 0 && !plan.copies &&
          plan.device_bytes < 2 * PHOTOS * SLOT_BYTES);
}

TEST(what_the_gpus_have_no_room_for_is_kept_on_the_host) {
    CachePlan plan = check_way((Way){.route.decode = DECODE_GPU, .images_on_a_gpu = 9});
    CHECK(plan.device_share > 0.2 && plan.device_share < 0.5);
    CHECK_NEAR(plan.device_share + plan.host_share, 1, 1e-9);
}

TEST(gpus_that_cannot_reach_each_other_share_through_the_host) {
    CachePlan plan = check_way((Way){.route.decode = DECODE_GPU, .no_peers = true});
    CHECK(plan.copies && plan.host_share == 1);
}

TEST(a_cache_can_be_confined_to_the_host) {
    CachePlan plan = check_way((Way){.route = {DECODE_CPU, CACHE_HOST}});
    CHECK(plan.device_bytes == 0 && plan.host_share == 1);
}

#define TRAIN "train --model tiny.model --data set --workers 2 --batch-size 3 --epochs 3 --lr 0.01 "

static const char *trained_checksum(const char *flags) {
    const Json *result = ringtrain_json(
        TRAIN "--devices sim --augment resized-crop,alt-flip,rotate,color,erase --cutmix 1 --accumulate 2 %s", flags);
    return member_array(result, "replica_checksums")->items[0].text;
}

TEST(training_does_not_depend_on_the_decoder_or_the_cache) {
    write_photos();
    create_text("tiny.model", "input 3x12x12\nlinear fc out=classes\n");
    const char *kept = trained_checksum("");
    CHECK(strcmp(trained_checksum("--decode gpu"), kept) == 0);
    CHECK(strcmp(trained_checksum("--decode gpu --cache host"), kept) == 0);
    CHECK_CONTAINS(ringtrain_ok(TRAIN "--devices sim --decode gpu")->err, "training images: all on the GPUs");
}

TEST(a_cut_file_that_goes_to_the_gpu_is_named) {
    write_photos();
    create_text("tiny.model", "input 3x12x12\nlinear fc out=classes\n");
    char *path = heap_format("set/train/%d/08.jpg", sample_label(8));
    cut_file(path, 30);
    ringtrain_refuses("08.jpg: cannot decode the image: Premature end",
                      TRAIN "--devices sim --decode gpu --mean 0.5 --std 0.5");
    free(path);
}
