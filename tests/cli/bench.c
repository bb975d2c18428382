#include "tests/cli/binary.h"

#define QUICK "--devices sim --seconds 0.001"

static const Json *checked_rows(const Json *document, int count, double most_error) {
    const Json *rows = member_array(document, "rows");
    CHECK_EQUAL(rows->count, count);
    for (const Json *row = rows->items; row < rows->items + count; row++) {
        CHECK(member_number(row, "ms") > 0);
        CHECK(member_number(row, "error") <= most_error);
    }
    return rows->items;
}

TEST(bench_gemm_counts_the_arithmetic_of_the_shape_as_given) {
    const Json *row = checked_rows(ringtrain_json("bench gemm --shape 70x301x999 " QUICK), 1, 1e-5);
    CHECK_CONTAINS(member_text(row, "name"), "70x301x999");
    CHECK_NEAR(member_number(row, "tflops") * member_number(row, "ms") * 1e9, 2.0 * 70 * 301 * 999, 1);
    CHECK(member_number(row, "error") > 0);
}

TEST(bench_agrees_with_its_reference_in_every_pass) {
    checked_rows(ringtrain_json("bench gemm --shape 33x20x50,300x9x4000 --pass all " QUICK), 6, 1e-5);
    checked_rows(ringtrain_json("bench conv --shape 3x11x14x7x10 --window 4 --stride 3 --pad 2 " QUICK), 3, 1e-5);
    checked_rows(ringtrain_json("bench conv --shape 2x9x8x12x18 --groups 3 --dilation 2 " QUICK), 3, 1e-5);
    checked_rows(ringtrain_json("bench conv --shape 2x9x8x12x12 --groups 12 --stride 2 " QUICK), 3, 1e-5);
    checked_rows(ringtrain_json("bench conv --shape 2x9x8x16x8 --precision bf16 " QUICK), 3, 4e-3);
    checked_rows(ringtrain_json("bench pool --shape 3x10x12x20,2x9x9x8,40x60x60x32 " QUICK), 6, 0);
    checked_rows(ringtrain_json("bench pool --shape 3x10x13x8 --window 3 --stride 2 --pad 1 " QUICK), 2, 1e-6);
    checked_rows(ringtrain_json("bench pool --shape 3x10x13x8 --window 3 --pad 1 --average " QUICK), 2, 1e-6);
}

TEST(bench_has_a_row_for_each_distinct_layer_and_pass) {
    write_text("net.model", "input 3x8x8\nconv a out=8 kernel=3 pad=1\nconv b out=8 kernel=3 pad=1\n"
                            "conv c out=8 kernel=3 pad=1\nmaxpool kernel=2\nglobalpool\nlinear d out=classes\n");
    const Json *rows = checked_rows(ringtrain_json("bench conv --model net.model --batch-size 50 " QUICK), 5, 1e-5);
    CHECK_CONTAINS(member_text(&rows[1], "name"), "a weights");
    CHECK_CONTAINS(member_text(&rows[3], "shape"), "50x8x8x8x8");
    CHECK_EQUAL(member_number(&rows[3], "count"), 2);
    checked_rows(ringtrain_json("bench pool --model net.model " QUICK), 4, 1e-6);
    CHECK_CONTAINS(ringtrain_ok("bench gemm --model net.model " QUICK)->out, "(simulated)");
}

TEST(bench_times_the_layers_of_a_transformer) {
    const Json *rows = checked_rows(ringtrain_json("bench attention --shape 300x17x3x16 " QUICK), 2, 1e-6);
    CHECK_NEAR(member_number(rows, "tflops") * member_number(rows, "ms") * 1e9, 4.0 * 300 * 17 * 17 * 3 * 16, 1);
    write_text("net.model", "input 3x8x12\npatches a out=20 kernel=4\nlayernorm b\ntokenlinear c out=48\n"
                            "attention heads=2\nglobalpool\nlinear d out=classes\n");
    rows = checked_rows(ringtrain_json("bench attention --model net.model --batch-size 5000 " QUICK), 2, 1e-6);
    CHECK_CONTAINS(member_text(rows, "shape"), "5000x6x2x8");
    checked_rows(ringtrain_json("bench layernorm --model net.model --batch-size 5000 " QUICK), 2, 1e-6);
    rows = checked_rows(ringtrain_json("bench gemm --model net.model --batch-size 500 " QUICK), 8, 1e-5);
    CHECK_CONTAINS(member_text(rows, "shape"), "3000x20x48");
    ringtrain_refuses("a multiple of 8", "bench attention --shape 2x17x3x20");
    ringtrain_refuses("channels in all", "bench attention --shape 1x1x16777216x128");
    ringtrain_refuses("at most 8192", "bench layernorm --shape 1x1x1x9000");
}

TEST(bench_refuses_what_it_cannot_time) {
    ringtrain_refuses("gemm|conv|pool", "bench");
    ringtrain_refuses("conv", "bench convolution");
    ringtrain_refuses("is not MxNxK", "bench gemm --shape 8x8");
    ringtrain_refuses("is not MxNxK", "bench gemm --shape 8x8x8x8");
    ringtrain_refuses("is not NxHxWxC", "bench pool --shape 8x0x8x8");
    ringtrain_refuses("the limit is", "bench gemm --shape 100000x100000x8");
    ringtrain_refuses("the limit is", "bench conv --shape 16777216x16777216x16777216x8x8");
    ringtrain_refuses("does not fit", "bench conv --shape 1x2x2x8x8 --window 5 --pad 0");
    ringtrain_refuses("do not divide", "bench conv --shape 1x4x4x8x9 --groups 2");
    ringtrain_refuses("at most 256", "bench pool --shape 1x20x20x8 --window 17");
    ringtrain_refuses("has no --stride", "bench gemm --shape 8x8x8 --stride 2");
    ringtrain_refuses("needs --shape", "bench conv --pad 1");
    ringtrain_refuses("takes the place of", "bench conv --shape 1x2x2x8x8 --model lenet");
    ringtrain_refuses("no such conv layer", "bench conv --model softmax");
}
