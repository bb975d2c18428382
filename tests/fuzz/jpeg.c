/* The GPU's decoder, as its CPU reference, which shares the kernels' code for symbols, blocks and pixels. What it
 * accepts, libjpeg must accept too, and decode to the same bytes. */
#include "base/heap.h"
#include "data/image/raster.h"
#include "data/preview.h"
#include "data/split.h"
#include "tests/data/pictures.h"
#include "tests/fuzz/fuzz.h"

enum { MOST_BLOCKS = 1 << 14 };

static void sow(void) {
    if (!jpeg_is_turbo()) test_skip("the pixels are those of libjpeg-turbo, which this build lacks");
    const PhotoKind kinds[] = {{"221111", 75, .orientation = 6},
                               {"211111", 15, .restart_mcus = 2, .own_tables = true},
                               {"121111", 90, .own_tables = true, .one_table = true},
                               {"11", 100, .restart_mcus = 1, .own_tables = true}};
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        write_photo("seed", i, (Extent){17 + 8 * i, 35}, kinds[i]);
        seed_file("seed");
    }
}

static bool decode(const uint8_t *bytes, size_t size, int32_t side) {
    Split split = {.originals.paths = (char *[]){INPUT}};
    split_set_shape(&split, (ImageShape){3, side, side}, true);
    JpegJob job;
    if (!preview_plan_jpeg(&split, bytes, size, &job) || jpeg_block_count(&job) > MOST_BLOCKS) return false;
    uint8_t *want = NEW(uint8_t, split.slot_bytes);
    job.file = bytes;
    job.work = NEW(uint8_t, job.work_bytes);
    job.out = NEW(uint8_t, split.slot_bytes);
    JpegVerdict verdict;
    jpeg_reference(&(JpegArgs){&job, &verdict, 1, 3});
    bool accepted = !verdict.bad_scan && !verdict.bad_values;
    if (accepted) {
        Error error;
        Extent extent;
        CHECK_OK(split_fetch(&split, 0, want, &extent, &error), error);
        CHECK(memcmp(job.out, want, split.slot_bytes) == 0);
    }
    free(job.out);
    free(job.work);
    free(want);
    return accepted;
}

/* The smaller inputs have the image reduced. */
static void run(char *bytes, size_t size) {
    bool accepted = decode((const uint8_t *)bytes, size, 24);
    for (int32_t side = 1; side <= 4; side *= 2) decode((const uint8_t *)bytes, size, side);
    judged(accepted, &(Error){STATUS_BAD_INPUT, INPUT ": left to the CPU"});
}

const FuzzTarget jpeg_target = {"jpeg", sow, run};
