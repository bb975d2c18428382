/* What the planners of the portable and mma tiers promise, and every tile shape at work. */
#include "cu/gemm/tiles.h"
#include "cu/conv/conv.h"
#include "cu/gemm/gemm.h"
#include "tests/cu/naive.h"
#include "tests/shim/families.h"

enum { SHARED_LIMIT_BYTES = 99 * 1024 };

TEST(every_mma_tile_fits_the_smallest_card) {
    for (const TileShape *tile = tile_shapes(TIER_MMA); tile->m; tile++)
        CHECK(tile->stages * (tile->m + tile->n) * tile->k * precision_bytes(PRECISION_BF16) <= SHARED_LIMIT_BYTES);
}

static void check_stem_fits(Window window, int filters) {
    static float sums[1];
    Shape x = {2, 40, 40, VECTOR};
    Conv conv = {x, window_output_shape(x, window, filters, false), window, 3, filters, 1};
    LaunchList list = {.target = {TIER_MMA, .sm_count = 1}};
    CHECK(conv_forward_stem(&list, &(ConvArgs){.conv = conv, .epilogue = {conv.y, PRECISION_BF16, .sums = sums}}));
    CHECK(list.items[0].shared_bytes + list.items[0].threads * VECTOR * sizeof(float) <= SHARED_LIMIT_BYTES);
    int next = list.count;
    CHECK(conv_weight_gradient_stem(&list, &(ConvWeightsArgs){.conv = conv, .precision = PRECISION_BF16}));
    const Launch *gradient = &list.items[next];
    CHECK(gradient->shared_bytes <= SHARED_LIMIT_BYTES);
    for (int i = 0; i < gradient->define_count; i++)
        if (!strcmp(gradient->defines[i].name, "STAGES")) CHECK(gradient->defines[i].value >= 2);
    launch_list_free(&list);
}

TEST(every_stem_fits_the_smallest_card) {
    for (int h = 1; h <= 12; h++)
        for (int w = 1; w <= 12; w++)
            for (int stride = 1; stride <= 4; stride++)
                for (int filters = 16; filters <= 64; filters *= 2)
                    check_stem_fits((Window)WINDOW_OF(h, w, stride, 1), filters);
}

TEST(a_long_sum_with_few_results_is_split_to_fill_the_card) {
    for (Tier tier = TIER_PORTABLE; tier <= TIER_MMA; tier++)
        for (int sm_count = 16; sm_count <= 132; sm_count += 116) {
            Tiling tiling = tiling_choose((Target){tier, .sm_count = sm_count},
                                          &(TileWork){16, 200, 1000000, 1, .most_splits = 512});
            CHECK(divide_up(16, tiling.tile.m) * divide_up(200, tiling.tile.n) * tiling.splits >= sm_count);
            CHECK_EQUAL(tiling_choose((Target){tier, .sm_count = sm_count},
                                      &(TileWork){8192, 8192, 1024, 1, .most_splits = 512})
                            .splits,
                        1);
        }
}

TEST(as_many_blocks_are_counted_on_as_the_shared_memory_holds) {
    static const int kibs[] = {100, 164, 228};
    for (int i = 0; i < COUNT_OF(kibs); i++)
        for (int64_t side = 64; side <= 8192; side *= 2) {
            TileShape tile =
                tiling_choose((Target){TIER_MMA, 82, kibs[i]}, &(TileWork){8192, side, 1024, 1, .most_splits = 1}).tile;
            CHECK(tile.resident * (tile.stages * (tile.m + tile.n) * tile.k * 2 + 1024) <= kibs[i] * 1024);
        }
}

static Tier tested_tier;

/* A small product with ragged edges for which one SM takes this tile. */
static TileWork work_for(const TileShape *tile) {
    for (int64_t k = 72; k < 5000; k = 2 * k + VECTOR)
        for (int down = 1; down <= 4; down++)
            for (int across = 1; across <= 4; across++) {
                TileWork work = {down * tile->m - VECTOR, across * tile->n - VECTOR, k, 1, .most_splits = 1};
                Tiling chosen = tiling_choose((Target){tested_tier, .sm_count = 1}, &work);
                if (chosen.tile.m == tile->m && chosen.tile.n == tile->n) return work;
            }
    FAIL("the %dx%d tile is never chosen", tile->m, tile->n);
}

enum { PLAIN, B_TRANSPOSED, BOTH_TRANSPOSED, LAYOUTS };

static void lay_out_tile(Trial *trial, int index) {
    TileWork work = work_for(&tile_shapes(tested_tier)[index / LAYOUTS]);
    int m = (int)work.m, n = (int)work.n, k = (int)work.k, layout = index % LAYOUTS;
    trial_name(trial, "%dx%dx%d in layout %d", m, n, k, layout);
    const void *a = trial_input(trial, "a", (Shape){m, 1, 1, k}, k);
    const void *b = trial_input(trial, "b", (Shape){n, 1, 1, k}, k);
    if (layout == BOTH_TRANSPOSED) {
        float *out = trial_output(trial, "out", VALUE_FP32, work.m * work.n, 0);
        outer_launch(trial_launches(trial), &(OuterArgs){a, b, m, n, k, trial->precision, .out = out});
    } else {
        Epilogue epilogue = trial_epilogue(trial, (Shape){m, 1, 1, n}, "add relu-dx sums", 0);
        gemm_launch(trial_launches(trial), &(GemmArgs){a, b, m, n, k, layout == B_TRANSPOSED, .epilogue = epilogue});
    }
}

SLOW_TEST(every_tile_shape_in_shim) {
    for (tested_tier = TIER_PORTABLE; tested_tier <= TIER_MMA; tested_tier++) {
        Family family = {"tiles", 0, lay_out_tile, NULL};
        for (const TileShape *tile = tile_shapes(tested_tier); tile->m; tile++) family.count += LAYOUTS;
        check_in_shim(&family, (Target){tested_tier, .sm_count = 1}, 0);
    }
}
