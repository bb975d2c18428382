/* What the schemes are for, on the virtual clock: four GPUs behind one slow link. */
#include "tests/cli/binary.h"

/* Of VGG16's step, as a multiple of the time that its arithmetic takes alone. */
static double slowdown(const char *flags) {
    const Json *rows = member_array(
        ringtrain_json("forecast --model vgg16 --batch-size 64 --precision bf16 --machine tree.machine --one-gpu 400 "
                       "--transport host --workers 1,4 %s",
                       flags),
        "rows");
    return 4 * member_number(&rows->items[0], "images_per_second") /
           member_number(&rows->items[1], "images_per_second");
}

TEST(overlap_shortens_the_ring_and_auto_hides_the_exchange) {
    write_text("tree.machine", "socket\n  switch 20GB/s\n"
                               "    gpu gen4x16\n    gpu gen4x16\n    gpu gen4x16\n    gpu gen4x16\n");
    double ring = slowdown("--sync ring");
    CHECK(slowdown("--sync ring --no-overlap") > ring + 0.4);
    CHECK(ring > 1.3);
    CHECK(slowdown("--sync auto") < 1.03);
}
