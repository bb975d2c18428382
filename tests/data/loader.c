/* On a GPU where there is one, and otherwise on a simulator that reorders all it may. */
#include "data/loader.h"
#include "base/heap.h"
#include "runtime/program.h"
#include "runtime/stream.h"
#include "tests/cli/binary.h"
#include "tests/data/pictures.h"

enum { PHOTOS = 21, ROWS = 4, STEPS = 9, MAX_VALUES = 12 * 12 * VECTOR };
static const ImageShape INPUT = {3, 12, 12};

typedef struct {
    float images[ROWS][MAX_VALUES];
    int32_t labels[ROWS];
} Batch;

/* Each step has a place of its own, so that nothing makes the host wait before the last one. */
typedef struct {
    Batch batches[STEPS];
    StepState states[STEPS];
} Run;

static void write_photos(void) {
    for (int n = 0; n < PHOTOS + 3; n++) {
        char *path = heap_format("set/%s/%d/%02d.png", n < PHOTOS ? "train" : "test", sample_label(n), n);
        write_png(path, n, (ImageShape){3, 12 + n % 4 * 5, 12 + n % 5 * 4}, PNG_PLAIN);
        free(path);
    }
}

/* The second of two workers, resumed in the middle of an epoch. Its shard of an epoch's last batch is `last_rows`. */
static void plan_steps(Run *run, int last_rows) {
    for (int i = 0; i < STEPS; i++) {
        int step = i + 1, first = step % 3 * 2 * ROWS, global = step % 3 == 2 ? PHOTOS - first : 2 * ROWS;
        int samples = step % 3 == 2 ? last_rows : ROWS;
        run->states[i] = (StepState){.seed = 7,
                                     .step = step,
                                     .epoch = step / 3,
                                     .first_sample = first,
                                     .first_position = global - samples,
                                     .samples = samples,
                                     .global_samples = global};
    }
}

static void run_loader(const Device *device, const LoaderSpec *spec, Run *run) {
    Error error;
    Arena arena = {0};
    Loader *loader = loader_create(spec);
    Run *on_device = NULL;
    for (int pass = 0; pass < 2; pass++) {
        if (pass == 1) CHECK_OK(arena_commit(&arena, &error), error);
        loader_lay_out(loader, &arena);
        on_device = arena_take(&arena, sizeof *run);
    }
    LaunchList list = {.target = device->target};
    for (int i = 0; i < STEPS; i++)
        loader_launch(loader, &list, &on_device->states[i], on_device->batches[i].images, on_device->batches[i].labels);
    Program *program = program_load(device, &list, &error);
    CHECK_OK(program, error);

    CUstream stream = stream_create(false);
    stream_upload(stream, on_device, run, sizeof *run);
    loader_start(loader, stream);
    for (int i = 0; i < STEPS; i++) {
        loader_next(loader, &run->states[i], stream);
        program_run(program, (Span){i, i + 1}, stream);
    }
    stream_download(stream, run, on_device, sizeof *run);
    CHECK((loader_waited_seconds(loader) > 0) == (spec->split->slots == NULL));
    CU(cuStreamDestroy(stream));
    loader_free(loader);
    program_free(program);
    launch_list_free(&list);
    arena_release(&arena);
}

static Run *load(DataRequest request, bool shuffle, int last_rows, uint64_t simulator_seed) {
    DeviceSet devices;
    Error error;
    CHECK_OK(devices_open(&(DeviceRequest){.workers = 1, .simulator_seed = simulator_seed}, &devices, &error), error);
    device_enter(&devices.items[0]);
    const Dataset *dataset = open_request(request);
    Run *run = NEW(Run, 1);
    plan_steps(run, last_rows);
    run_loader(&devices.items[0],
               &(LoaderSpec){.split = &dataset->train,
                             .layout = {ROWS, VECTOR, MAX_VALUES, PRECISION_FP32},
                             .normalization = dataset->normalization,
                             .shuffle = shuffle,
                             .augment = request.augment},
               run);
    devices_close(&devices);
    return run;
}

TEST(streaming_gives_the_same_bits_as_keeping) {
    write_photos();
    for (int trial = 0; trial < 3; trial++) {
        DataRequest request = {.path = "set",
                               .shape = INPUT,
                               .augment = (int[]){0, AUGMENT_CROP | AUGMENT_FLIP, AUGMENT_RESIZED_CROP}[trial]};
        Run *kept = load(request, trial > 0, trial, 0);
        request.stream = true;
        Run *streamed = load(request, trial > 0, trial, trial + 1);
        CHECK(kept->batches[STEPS - 1].images[ROWS - 1][MAX_VALUES - VECTOR] != 0);
        CHECK(memcmp((const char *)kept->batches, (const char *)streamed->batches, sizeof kept->batches) == 0);
        free(kept);
        free(streamed);
    }
}

#define TRAIN_ON_PHOTOS "train --model tiny.model --data set --devices sim --workers 3 --batch-size 2 --epochs 3 "

static const char TINY_MODEL[] = "input 3x12x12\nlinear fc out=classes\n";

static const char *trained_checksum(const char *flags) {
    const Json *result = ringtrain_json(TRAIN_ON_PHOTOS "--lr 0.01 --augment resized-crop,flip %s", flags);
    return member_array(result, "replica_checksums")->items[0].text;
}

TEST(several_workers_train_to_the_same_bits_when_streaming) {
    write_photos();
    create_text("tiny.model", TINY_MODEL);
    CHECK(strcmp(trained_checksum("--stream"), trained_checksum("")) == 0);
}

TEST(a_bad_image_met_while_streaming_is_named_and_exits_with_2) {
    write_photos();
    create_text("tiny.model", TINY_MODEL);
    create_text("set/test/1/22.png", "");
    ringtrain_refuses("set/test/1/22.png: cannot decode", TRAIN_ON_PHOTOS "--stream");
}
