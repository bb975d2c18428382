/* On described machines, where time is virtual and so the answers are exact. */
#include "tests/cli/binary.h"

#define SCALE "scale --machine my.machine --model my.model --data synthetic --steps 8"

static void describe(const char *link, const char *compute) {
    char text[512];
    snprintf(text, sizeof text, "socket\n  gpu %s compute=%s\n  gpu %s compute=%s\n  gpu %s compute=%s\n", link,
             compute, link, compute, link, compute);
    write_text("my.machine", text);
    write_text("my.model", "input 1x4x4\ndefaults batch-size=8\nlinear fc out=classes\n");
}

TEST(slow_gpus_on_fast_links_scale) {
    describe("gen4x16", "0.0001TFLOP/s");
    const Json *result = ringtrain_json(SCALE " --sync ring,none --repeats 2"), *rows = member_array(result, "rows");
    CHECK_EQUAL(rows->count, 6);
    const Json *three = &rows->items[2];
    CHECK_EQUAL(member_number(three, "workers"), 3);
    CHECK_EQUAL(member_number(three, "global_batch_size"), 24);
    CHECK_NEAR(member_number(three, "efficiency"), 0.95, 0.1);
    CHECK_NEAR(member_number(three, "stddev"), 0, 0.01 * member_number(three, "images_per_second"));
    double step_ms = 24 * 1000 / member_number(three, "images_per_second");
    CHECK_NEAR(member_number(three, "step_ms"), step_ms, 0.05 * step_ms);
    CHECK_NEAR(member_number(three, "compute_ms"), step_ms, 0.15 * step_ms);
    CHECK_EQUAL(member_number(result, "best_workers"), 3);
    CHECK_CONTAINS(member_text(result, "best_sync"), "ring");
}

TEST(fast_gpus_on_slow_links_do_not) {
    describe("0.01GB/s", "10TFLOP/s");
    const char *out = ringtrain_ok(SCALE " --sync chief --repeats 1")->out;
    CHECK_CONTAINS(out, "simulated");
    CHECK_CONTAINS(out, "of a step goes to communication");
    CHECK_CONTAINS(out, "Use 1 worker: ");
}

TEST(a_fixed_global_batch_is_shared) {
    describe("gen3x16", "1TFLOP/s");
    const char *out = ringtrain_ok(SCALE " --workers 1,3 --global-batch 12 --repeats 1 --csv")->out;
    CHECK_CONTAINS(out, "\nauto,1,12,12,");
    CHECK_CONTAINS(out, "\nauto,3,4,12,");
    ringtrain_refuses("4", SCALE " --workers 1-4");
}
