#include "cu/gemm/gemm.h"
#include "tests/cu/draws.h"
#include "tests/cu/harness.h"
#include "tests/cu/naive.h"
#include "tests/shim/families.h"

typedef struct {
    int m, n, k;
    const char *words; /* the stages; "transposed" for b; "tail": the last n columns of a are one */
    int side;          /* not 0: each row is an image of this height and width */
} GemmCase;

static const GemmCase gemm_cases[] = {
    {37, 24, 56, "", 0},
    {37, 24, 56, "transposed", 0},
    {1, 8, 8, "bias", 0},
    {1, 8, 8, "transposed relu-dx", 0},
    {128, 120, 400, "bias relu mask", 0},
    {100, 16, 784, "bias", 0},
    {127, 120, 88, "transposed relu-dx sums", 0},
    {19, 400, 120, "transposed relu-dx unpool sums", 5},
    {7, 392, 72, "transposed add relu-dx sums products partner short", 7},
    {9, 384, 40, "bias pool choices relu mask", 4},
    {45, 136, 264, "add relu sums products short", 0},
    {45, 136, 264, "transposed unstored sums empty", 0},
    {5, 200, 3000, "bias relu mask sums products", 0},
    {3, 72, 4104, "transposed relu-dx sums", 0},
    {64, 1000, 2048, "bias", 0},
    {64, 2048, 1000, "transposed relu-dx sums", 0},
    {64, 512, 6272, "bias relu mask", 0},
    {48, 6272, 512, "transposed relu-dx unpool sums", 7},
    {256, 256, 256, "", 0},
    {256, 256, 256, "transposed", 0},
    {321, 520, 200, "bias add relu mask", 0},
    {700, 640, 320, "transposed relu-dx sums products partner short", 0},
    {2304, 2048, 128, "", 0},
    {500, 200, 72, "bias store gelu", 0},
    {500, 264, 136, "transposed gelu' sums short", 0},
    {576, 256, 64, "bias add", 0},
    {9000, 1536, 64, "transposed gelu' sums", 0},
    {301, 136, 64, "bias mul/images/pixels dropout/pixels add", 0},
    {290, 200, 40, "transposed add silu'/affine sums products same-partner short", 0},
    {290, 200, 40, "affine hardswish padded", 0},
    {300, 24, 128, "transposed tail bias zero-filler add sums products partner short", 0},
    {410, 128, 640, "transposed tail bias zero-filler relu-dx sums", 0},
    {13000, 64, 64, "bias add sums products short", 0}, /* in waves, on few SMs */
    {7000, 128, 64, "transposed", 0},
};

static int draw_width(Draws *draws, int most) { return (int)round_up(draw_channels(draws, most), VECTOR); }

static GemmCase gemm_case_at(int index) {
    if (index < COUNT_OF(gemm_cases)) return gemm_cases[index];
    Draws draws = {.key = (uint64_t)index};
    GemmCase row = DRAW_FROM(&draws, gemm_cases);
    row.m = draw_size(&draws, 2000);
    row.n = row.side ? row.side * row.side * draw_width(&draws, 128) : draw_width(&draws, 2400);
    row.k = draw_width(&draws, 10000);
    return row;
}

static void lay_out_gemm(Trial *trial, int index) {
    GemmCase row = gemm_case_at(index);
    int side = row.side ? row.side : 1;
    trial_name(trial, "%dx%dx%d side %d: %s", row.m, row.n, row.k, side, row.words);
    GemmArgs args = {.m = row.m, .n = row.n, .k = row.k, .b_transposed = has_word(row.words, "transposed")};
    if (has_word(row.words, "tail") && row.k > row.n) {
        args.tail_k = row.n;
        args.tail = trial_input(trial, "tail", (Shape){row.m, 1, 1, row.n}, row.n);
    }
    args.a = trial_input(trial, "a", (Shape){row.m, 1, 1, row.k - args.tail_k}, row.k - args.tail_k);
    args.b = trial_input(trial, "b", (Shape){row.n, 1, 1, row.k}, row.k);
    args.epilogue = trial_epilogue(trial, (Shape){row.m, side, side, row.n / side / side}, row.words, 0);
    gemm_launch(trial_launches(trial), &args);
}

static double a_at(const GemmArgs *gemm, int m, int k) {
    int head_k = gemm->k - gemm->tail_k;
    if (k < head_k) return reference_value_at(gemm->a, gemm->epilogue.precision, m * head_k + k);
    return reference_value_at(gemm->tail, gemm->epilogue.precision, m * gemm->tail_k + k - head_k);
}

static void naive_gemm(const void *args) {
    const GemmArgs *gemm = args;
    Precision precision = gemm->epilogue.precision;
    double *values = naive_values(&gemm->epilogue);
    for (int m = 0; m < gemm->m; m++)
        for (int n = 0; n < gemm->n; n++)
            for (int k = 0; k < gemm->k; k++)
                values[m * gemm->n + n] +=
                    a_at(gemm, m, k) *
                    reference_value_at(gemm->b, precision, gemm->b_transposed ? k * gemm->n + n : n * gemm->k + k);
    naive_epilogue(&gemm->epilogue, values);
}

typedef struct {
    int m, n, k;
    const char *words; /* "stored", or the optimizer that takes the gradient */
} OuterCase;

static const OuterCase outer_cases[] = {
    {24, 56, 37, "stored"},
    {8, 8, 1, "stored"},
    {8, 8, 1, "momentum"},
    {16, 784, 100, "plain"},
    {120, 400, 128, "momentum decay"},
    {200, 72, 19, "momentum nesterov decay"},
    {136, 264, 45, "adamw decay"},
    {16, 88, 2500, "stored"},
    {16, 88, 2500, "momentum"},
    {256, 256, 64, "stored"},
    {192, 384, 1500, "stored"},
    {1000, 512, 256, "stored"},
    {1000, 512, 48, "adamw"},
    {512, 6272, 64, "momentum decay"},
    {384, 640, 520, "momentum nesterov"},
};

static OuterCase outer_case_at(int index) {
    if (index < COUNT_OF(outer_cases)) return outer_cases[index];
    Draws draws = {.key = (uint64_t)index};
    OuterCase row = DRAW_FROM(&draws, outer_cases);
    row.m = draw_width(&draws, 1200);
    row.n = draw_width(&draws, 1200);
    row.k = draw_size(&draws, 5000);
    return row;
}

static void lay_out_outer(Trial *trial, int index) {
    OuterCase row = outer_case_at(index);
    int64_t count = (int64_t)row.m * row.n;
    trial_name(trial, "%dx%dx%d: %s", row.m, row.n, row.k, row.words);
    OuterArgs args = {.m = row.m, .n = row.n, .k = row.k, .precision = trial->precision};
    args.a = trial_input(trial, "a", (Shape){row.k, 1, 1, row.m}, row.m);
    args.b = trial_input(trial, "b", (Shape){row.k, 1, 1, row.n}, row.n);
    if (has_word(row.words, "stored")) args.out = trial_output(trial, "out", VALUE_FP32, count, 0);
    else args.update = trial_update(trial, count, row.words);
    outer_launch(trial_launches(trial), &args);
}

static void naive_outer(const void *args) {
    const OuterArgs *outer = args;
    for (int m = 0; m < outer->m; m++)
        for (int n = 0; n < outer->n; n++) {
            double sum = 0;
            for (int k = 0; k < outer->k; k++)
                sum += (double)reference_value_at(outer->a, outer->precision, k * outer->m + m) *
                       reference_value_at(outer->b, outer->precision, k * outer->n + n);
            if (outer->out) outer->out[m * outer->n + n] = (float)sum;
            else naive_update(&outer->update, m * outer->n + n, sum);
        }
}

const Family gemm_family = {"gemm", COUNT_OF(gemm_cases), lay_out_gemm, naive_gemm};
const Family outer_family = {"outer", COUNT_OF(outer_cases), lay_out_outer, naive_outer};

MATRIX_FAMILY_TESTS(gemm)
MATRIX_FAMILY_TESTS(outer)

TEST(epilogue_warps_in_shim) { check_hopper_case_in_shim(&gemm_family, "500x264x136"); }
TEST(waves_of_blocks_in_shim) { check_hopper_case_in_shim(&gemm_family, "13000x64x64"); }
