/* Plants a fault in a real Hopper kernel, and expects the shim to name it. Most of these would pass on a card nearly
 * every time. */
#include "base/file.h"
#include "base/heap.h"
#include "tests/shim/families.h"
#include "tests/shim/shim.h"

#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    const Family *family;
    const char *name;
} Example;

static const Example CLUSTERED = {&gemm_family, "64x512x6272"}, HALO = {&conv_forward_family, "3x30x30 64>128"},
                     HALO_WEIGHTS = {&conv_weight_gradient_family, "3x30x30 64>128"};

static void replace_in_source(const char *path, const char *right, const char *wrong) {
    Error error;
    char *copy = heap_format("shim/%s", path), *text = file_read(copy, 1 << 20, NULL, &error);
    CHECK_OK(text, error);
    CHECK_CONTAINS(text, right);
    char *at = strstr(text, right),
         *spoilt = heap_format("%.*s%s%s", (int)(at - text), text, wrong, at + strlen(right));
    test_write_file(copy, spoilt, strlen(spoilt));
    free(spoilt), free(text), free(copy);
}

static void check_found(Example example, const char *path, const char *right, const char *wrong, const char *verdict) {
    shim_require();
    replace_in_source(path, right, wrong);
    pid_t child = fork();
    if (child == 0) {
        CHECK(freopen("verdict", "w", stdout));
        check_hopper_case_in_shim(example.family, example.name);
        _exit(EXIT_SUCCESS);
    }
    Error error;
    CHECK(child > 0 && waitpid(child, NULL, 0) == child);
    char *said = file_read("verdict", 1 << 20, NULL, &error);
    CHECK_CONTAINS(said, verdict);
    free(said);
}

TEST(the_shim_finds_a_buffer_released_under_a_wgmma) {
    check_found(HALO, "cu/conv/halo.cu", "wgmma_wait_previous();", "", "may still read");
}

TEST(the_shim_finds_a_wgmma_that_does_not_wait_for_its_copy) {
    check_found(HALO, "cu/conv/halo.cu", "pixels.wait(pixel_item);", "", "may still write");
}

SLOW_TEST(the_shim_finds_staging_overwritten_while_it_is_read) {
    check_found(HALO, "cu/hopper/finish.cuh", "warpgroup_sync(consumer);", "", "may still read");
}

SLOW_TEST(the_shim_finds_staging_read_before_it_is_written) {
    check_found(HALO, "cu/hopper/finish.cuh", "summed);\n            warpgroup_sync(consumer);", "summed);",
                "race: warp");
}

SLOW_TEST(the_shim_finds_sums_used_before_the_wait) {
    check_found(HALO_WEIGHTS, "cu/conv/halo_weights.cu", "wgmma_wait_all(sums);", "", "differ from the reference");
}

SLOW_TEST(the_shim_finds_a_missing_fence) {
    check_found(HALO, "cu/hopper/operands.cuh", "wgmma_fence();", "", "without a fence");
}

SLOW_TEST(the_shim_finds_a_miscounted_copy) {
    check_found(HALO_WEIGHTS, "cu/conv/halo_weights.cu", "DY_BYTES + HALO_BYTES", "DY_BYTES + HALO_BYTES + 16",
                "deadlock");
}

SLOW_TEST(the_shim_finds_a_barrier_used_before_it_is_initialised) {
    check_found(HALO_WEIGHTS, "cu/conv/halo_weights.cu", "cluster_sync();", "", "may not be initialised");
}

SLOW_TEST(the_shim_finds_an_operand_beyond_its_ring) {
    check_found(HALO_WEIGHTS, "cu/conv/halo_weights.cu", "tap_offset(r, 0)", "tap_offset(r, 0) + TileRing::DATA_BYTES",
                "out of bounds");
}

SLOW_TEST(the_shim_finds_a_copy_that_forgets_the_other_block) {
    check_found(CLUSTERED, "cu/hopper/ring.cuh", "readers * SHARERS", "readers", "race");
}

SLOW_TEST(the_shim_finds_a_block_that_ends_before_its_neighbour) {
    check_found(CLUSTERED, "cu/hopper/jobs.cuh", "if (CLUSTER > 1) cluster_sync();", "", "may end before");
}
