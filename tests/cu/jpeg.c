/* The decoder's reference, its kernels in the shim and its kernels on a GPU, each against libjpeg-turbo and the CPU's
 * resize, byte for byte. A damaged file may be turned down, but must not be decoded to anything else. */
#include "cu/jpeg/jpeg.h"
#include "base/file.h"
#include "base/heap.h"
#include "cu/random.h"
#include "data/image/raster.h"
#include "data/preview.h"
#include "data/split.h"
#include "runtime/arena.h"

#include "runtime/cuda/compiler.h"
#include "runtime/program.h"
#include "runtime/stream.h"
#include "tests/data/pictures.h"
#include "tests/shim/shim.h"

#include <sys/mman.h>

/* One file, and what the CPU makes of it. */
typedef struct {
    char *name;
    uint8_t *bytes, *want, *got; /* `want` is NULL if the CPU refuses the file */
    JpegJob job;
    JpegVerdict verdict;
    bool sound; /* the GPU must decode it */
} Photo;

typedef struct {
    Photo *items;
    int count;
    int32_t channels;
} Photos;

static size_t out_bytes(const Photos *photos, const JpegJob *job) {
    return (size_t)job->resize.canvas.h * job->resize.canvas.w * photos->channels;
}

/* False if the header is not one for the GPU. */
static bool add_photo(Photos *photos, const char *path, Extent input, Fit fit, bool roomy, bool sound) {
    if (!jpeg_is_turbo()) test_skip("the pixels are those of libjpeg-turbo, which this build lacks");
    Error error;
    size_t size;
    Photo photo = {.bytes = (uint8_t *)file_read(path, JPEG_MAX_FILE_BYTES, &size, &error), .sound = sound};
    CHECK_OK(photo.bytes, error);
    Split split = {.originals.paths = (char *[]){(char *)path}, .fitting.fit = fit};
    split_set_shape(&split, (ImageShape){photos->channels, input.h, input.w}, roomy);
    if (!preview_plan_jpeg(&split, photo.bytes, size, &photo.job)) {
        free(photo.bytes);
        return false;
    }
    Extent extent;
    photo.name = heap_format("%s for %dx%dx%d", path, photos->channels, input.h, input.w);
    photo.got = NEW(uint8_t, split.slot_bytes);
    photo.want = NEW(uint8_t, split.slot_bytes);
    if (split_fetch(&split, 0, photo.want, &extent, &error)) {
        CHECK(extent.h == photo.job.resize.canvas.h && extent.w == photo.job.resize.canvas.w);
    } else {
        free(photo.want);
        photo.want = NULL;
    }
    *APPEND(photos->items, photos->count) = photo;
    return true;
}

enum { GUARD_BYTES = 1 << 16 };

/* Memory that ends at a page that traps, and starts as rubbish. */
static uint8_t *guarded(size_t bytes, size_t alignment) {
    size_t size = (size_t)round_up((int64_t)bytes, (int64_t)alignment),
           pages = (size_t)round_up((int64_t)size, GUARD_BYTES);
    uint8_t *memory = mmap(NULL, pages + GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED && mprotect(memory, pages, PROT_READ | PROT_WRITE) == 0);
    return memset(memory + pages - size, 0xfb, size);
}

static void release_guarded(const uint8_t *memory, size_t bytes) {
    size_t pages = (size_t)round_up((int64_t)bytes, GUARD_BYTES);
    const uint8_t *end = (const uint8_t *)round_up((intptr_t)(memory + bytes), JPEG_ALIGNMENT);
    CHECK(munmap((void *)(end - pages), pages + GUARD_BYTES) == 0);
}

static void decode_on_host(Photos *photos, Tier tier) {
    JpegJob *jobs = NEW(JpegJob, photos->count);
    JpegVerdict *verdicts = memset(NEW(JpegVerdict, photos->count), 1, photos->count * sizeof(JpegVerdict));
    for (int i = 0; i < photos->count; i++) {
        jobs[i] = photos->items[i].job;
        jobs[i].file = memcpy(guarded(jobs[i].file_bytes, JPEG_ALIGNMENT), photos->items[i].bytes, jobs[i].file_bytes);
        jobs[i].work = guarded(jobs[i].work_bytes, JPEG_ALIGNMENT);
        jobs[i].out = guarded(out_bytes(photos, &jobs[i]), 1);
    }
    JpegArgs args = {jobs, verdicts, photos->count, photos->channels};
    LaunchList list = {.target = {tier, .sm_count = 1}};
    jpeg_launch(&list, &args);
    if (tier == TIER_CPU) jpeg_reference(&args);
    else shim_run(&list);
    for (int i = 0; i < photos->count; i++) {
        photos->items[i].verdict = verdicts[i];
        memcpy(photos->items[i].got, jobs[i].out, out_bytes(photos, &jobs[i]));
        release_guarded(jobs[i].file, jobs[i].file_bytes);
        release_guarded(jobs[i].work, jobs[i].work_bytes);
        release_guarded(jobs[i].out, out_bytes(photos, &jobs[i]));
    }
    launch_list_free(&list);
    free(verdicts);
    free(jobs);
}

static void in_reference(Photos *photos) { decode_on_host(photos, TIER_CPU); }
static void in_shim(Photos *photos) { decode_on_host(photos, TIER_PORTABLE); }

static JpegArgs lay_out(const Photos *photos, JpegJob *jobs, Arena *arena) {
    for (int i = 0; i < photos->count; i++) {
        jobs[i] = photos->items[i].job;
        jobs[i].file = arena_take(arena, jobs[i].file_bytes);
        jobs[i].work = arena_take(arena, jobs[i].work_bytes);
        jobs[i].out = arena_take(arena, out_bytes(photos, &jobs[i]));
    }
    JpegArgs args = {arena_take(arena, photos->count * sizeof *jobs), NULL, photos->count, photos->channels};
    args.verdicts = arena_take(arena, photos->count * sizeof(JpegVerdict));
    return args;
}

static DeviceSet devices;

static void on_gpu(Photos *photos) {
    Error error;
    JpegJob *jobs = NEW(JpegJob, photos->count);
    Arena arena = {0};
    lay_out(photos, jobs, &arena);
    CHECK_OK(arena_commit(&arena, &error), error);
    JpegArgs args = lay_out(photos, jobs, &arena);
    LaunchList list = {.target = devices.items->target};
    jpeg_launch(&list, &args);
    Program *program = program_load(devices.items, &list, &error);
    CHECK_OK(program, error);

    CUstream stream = stream_create(false);
    CU(cuMemsetD8Async(address_of(arena.base), 0xfb, arena.used_bytes, stream));
    stream_upload(stream, (void *)args.jobs, jobs, photos->count * sizeof *jobs);
    for (int i = 0; i < photos->count; i++)
        stream_upload(stream, (void *)jobs[i].file, photos->items[i].bytes, jobs[i].file_bytes);
    program_run(program, (Span){0, list.count}, stream);
    for (int i = 0; i < photos->count; i++) {
        stream_download(stream, &photos->items[i].verdict, &args.verdicts[i], sizeof(JpegVerdict));
        stream_download(stream, photos->items[i].got, jobs[i].out, out_bytes(photos, &jobs[i]));
    }
    CU(cuStreamDestroy(stream));
    program_free(program);
    launch_list_free(&list);
    arena_release(&arena);
    free(jobs);
}

typedef void Decoder(Photos *photos);

static Decoder *open_gpu(void) {
    Error error;
    if (!devices_open(&(DeviceRequest){.devices = "0"}, &devices, &error)) test_skip("no GPU");
    device_enter(devices.items);
    return on_gpu;
}

/* Returns how many it decoded, and frees them all. */
static int check_photos(Photos *photos, Decoder *decoder) {
    int decoded = 0;
    decoder(photos);
    for (Photo *photo = photos->items; photo < photos->items + photos->count; photo++) {
        bool accepted = !photo->verdict.bad_scan && !photo->verdict.bad_values;
        if (!accepted && photo->sound)
            FAIL("%s: its %s turned down", photo->name, photo->verdict.bad_scan ? "scan was" : "values were");
        if (accepted && !photo->want) FAIL("%s was decoded, though libjpeg refuses it", photo->name);
        for (size_t i = 0; accepted && i < out_bytes(photos, &photo->job); i++)
            if (photo->got[i] != photo->want[i])
                FAIL("%s: byte %zu is %d, not %d", photo->name, i, photo->got[i], photo->want[i]);
        decoded += accepted;
        free(photo->name), free(photo->bytes), free(photo->want), free(photo->got);
    }
    free(photos->items);
    return decoded;
}

static int pick(uint64_t *key, int count) { return (int)((*key = random_draw(*key, 0)) % (uint64_t)count); }

/* Case `number` takes the subsamplings in turn, and draws all else. Returns its path, for free(). */
static char *write_case(int number, int most_side, Extent *upright) {
    static const char *const samplings[] = {"221111", "111111", "211111", "121111", "11",     "411111", "22",
                                            "222121", "141111", "421111", "112211", "311111", "221211"};
    uint64_t key = number;
    Extent extent = {1 + pick(&key, most_side), 1 + pick(&key, most_side)};
    if (pick(&key, 8) == 0) extent.w = 1 + pick(&key, 6);
    PhotoKind kind = {.sampling = samplings[number % COUNT_OF(samplings)]};
    kind.quality = (int[]){1, 15, 60, 75, 90, 95, 100}[pick(&key, 7)];
    kind.restart_mcus = pick(&key, 3) ? 0 : 1 + pick(&key, 9);
    kind.orientation = pick(&key, 2) ? 0 : 1 + pick(&key, 8);
    kind.own_tables = pick(&key, 2);
    kind.one_table = pick(&key, 6) == 0;
    char *path = heap_format("%d-%s-%dx%d-q%d-r%d-o%d.jpg", number, kind.sampling, extent.h, extent.w, kind.quality,
                             kind.restart_mcus, kind.orientation);
    write_photo(path, number, extent, kind);
    *upright = kind.orientation > 4 ? (Extent){extent.w, extent.h} : extent;
    return path;
}

/* Each file at its own size, where every decoded pixel shows, and fitted to a size that may have it reduced. */
static void check_cases(Decoder *decoder, int32_t channels, int count, int most_side) {
    Photos photos = {.channels = channels};
    for (int number = 0; number < count; number++) {
        uint64_t key = ~(uint64_t)number;
        Extent whole;
        char *path = write_case(number, most_side, &whole);
        CHECK(add_photo(&photos, path, whole, (Fit){0}, false, true));
        int32_t side = (int32_t)larger(smaller(whole.h, whole.w) * 2 >> pick(&key, 6), 2);
        Fit fit = {.mode = pick(&key, 3)};
        fit.interpolation = pick(&key, 2);
        fit.crop_share = pick(&key, 3) ? 0 : 0.9;
        Extent input = {side, side - pick(&key, 2)};
        CHECK(add_photo(&photos, path, input, fit, pick(&key, 2), true));
        free(path);
    }
    CHECK_EQUAL(check_photos(&photos, decoder), 2 * count);
}

TEST(jpeg_reference_equals_libjpeg) {
    check_cases(in_reference, 3, 260, 100);
    check_cases(in_reference, 1, 26, 100);
}

TEST(jpeg_kernels_equal_libjpeg_in_shim) { check_cases(in_shim, 3, 13, 130); }

SLOW_TEST(jpeg_kernels_equal_libjpeg_on_many_files_in_shim) {
    check_cases(in_shim, 3, 130, 400);
    check_cases(in_shim, 1, 26, 100);
}

TEST(jpeg_kernels_equal_libjpeg_on_gpu) {
    check_cases(open_gpu(), 3, 26, 1100);
    check_cases(on_gpu, 3, 520, 130);
    check_cases(on_gpu, 1, 26, 100);
}

/* Files of several megabytes, whose pieces are long. */
static void check_large(Decoder *decoder) {
    Photos photos = {.channels = 3};
    for (int restarts = 0; restarts < 2; restarts++) {
        write_photo("large", 1, (Extent){1300, 1700},
                    (PhotoKind){"211111", 100, .restart_mcus = 107 * restarts, .orientation = 6 * restarts});
        CHECK(add_photo(&photos, "large", (Extent){224, 224}, (Fit){.crop_share = 0.9 * restarts}, false, true));
        CHECK(photos.items[restarts].job.file_bytes > 1800000);
    }
    check_photos(&photos, decoder);
}

SLOW_TEST(jpeg_kernels_equal_libjpeg_on_large_files_in_shim) { check_large(in_shim); }
TEST(jpeg_kernels_equal_libjpeg_on_large_files_on_gpu) { check_large(open_gpu()); }

SLOW_TEST(jpeg_kernels_compile_for_the_oldest_cards) {
    Error error;
    int architecture = compiler_available(50, &error) ? 50 : 75;
    if (!compiler_available(architecture, &error)) test_skip("no NVRTC");
    LaunchList list = {.target = {TIER_PORTABLE, .sm_count = 1}};
    jpeg_launch(&list, &(JpegArgs){.count = 1, .channels = 3});
    image_move_launch(&list, &(ImageMoveArgs){.count = 1}, 1);
    CHECK_OK(compiler_check(&list, architecture, NULL, &error), error);
    launch_list_free(&list);
}

static void check_flowers(Decoder *decoder, int every) {
    const Dataset *dataset = open_request(
        (DataRequest){.path = test_data("flowers"), .shape = {3, 224, 224}, .skip_statistics = true, .stream = true});
    Photos photos = {.channels = 3};
    for (const Split *split = &dataset->train; split; split = split == &dataset->train ? &dataset->test : NULL)
        for (int32_t i = 0; i < split->stored; i += every) {
            Extent input = (Extent[]){{224, 224}, {160, 160}, {64, 64}, {28, 28}}[i / every % 4];
            CHECK(add_photo(&photos, split->originals.paths[i], input, (Fit){0}, true, true));
        }
    CHECK(check_photos(&photos, decoder) > 0);
}

SLOW_TEST(jpeg_reference_equals_libjpeg_on_flowers) { check_flowers(in_reference, 1); }
SLOW_TEST(jpeg_kernels_equal_libjpeg_on_flowers_in_shim) { check_flowers(in_shim, 25); }
TEST(jpeg_kernels_equal_libjpeg_on_flowers_on_gpu) { check_flowers(open_gpu(), 1); }

/* Cuts the file, or changes a few bytes to any value, to a marker, or to a run of one value. Returns the new size. */
static size_t damage(uint8_t *bytes, size_t size, uint64_t key) {
    if (pick(&key, 8) == 0) {
        size = 4 + pick(&key, (int)size - 4);
        if (pick(&key, 2)) bytes[size - 2] = 0xff, bytes[size - 1] = 0xd9;
        return size;
    }
    for (int edits = 1 + pick(&key, 3); edits > 0; edits--) {
        size_t at = pick(&key, (int)size - 1);
        int kind = pick(&key, 6), value = pick(&key, 256);
        if (kind == 0) bytes[at] = 0xff, bytes[at + 1] = (uint8_t)(0xd0 + value % 10);
        else if (kind == 1) memset(bytes + at, value % 2 ? value : 0, pick(&key, (int)(size - at)) / 4);
        else if (kind == 2) bytes[at] = (uint8_t)value;
        else bytes[at] ^= 1 << value % 8;
    }
    return size;
}

/* RINGTRAIN_TEST_DRAWS asks for more. */
static void check_damaged(Decoder *decoder, int count) {
    enum { GROUP = 200, VARIANTS = 20 };
    const char *wanted = getenv("RINGTRAIN_TEST_DRAWS");
    if (wanted) count = (int)strtol(wanted, NULL, 10);
    int decoded = 0, tried = 0;
    for (int first = 0; first < count; first += GROUP) {
        Photos photos = {.channels = 3};
        for (int draw = first; draw < first + GROUP && draw < count; draw++) {
            Error error;
            Extent whole;
            size_t size;
            char *path = write_case(draw / VARIANTS + draw % 2 * 1000, 48, &whole),
                 *name = heap_format("damaged-%d", draw);
            uint8_t *bytes = (uint8_t *)file_read(path, JPEG_MAX_FILE_BYTES, &size, &error);
            test_write_file(name, bytes, damage(bytes, size, draw));
            tried += add_photo(&photos, name, draw % 3 ? whole : (Extent){3, 3}, (Fit){0}, false, false);
            free(bytes), free(name), free(path);
        }
        decoded += check_photos(&photos, decoder);
    }
    CHECK(decoded > tried / 10 && decoded < tried * 9 / 10);
}

TEST(jpeg_reference_survives_damaged_files) { check_damaged(in_reference, 600); }
SLOW_TEST(jpeg_kernels_survive_damaged_files_in_shim) { check_damaged(in_shim, 600); }
TEST(jpeg_kernels_survive_damaged_files_on_gpu) { check_damaged(open_gpu(), 2000); }

TEST(only_baseline_jpeg_in_grey_or_ycbcr_goes_to_the_gpu) {
    Photos photos = {.channels = 3};
    write_jpeg("progressive", 1, (ImageShape){3, 9, 9}, (JpegKind){.progressive = true});
    write_jpeg("cmyk", 1, (ImageShape){3, 9, 9}, (JpegKind){.cmyk = true});
    write_photo("rgb", 1, (Extent){9, 9}, (PhotoKind){"111111", 90, .rgb = true});
    const char *const paths[] = {"progressive", "cmyk", "rgb"};
    for (int i = 0; i < COUNT_OF(paths); i++)
        CHECK(!add_photo(&photos, paths[i], (Extent){9, 9}, (Fit){0}, false, true));
}
