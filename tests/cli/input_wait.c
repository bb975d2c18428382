/* A run that waits for its images must blame the right part: more cores do nothing for a narrow slot. */
#include "base/file.h"
#include "tests/cli/binary.h"
#include "tests/data/pictures.h"

TEST(slow_uploads_are_not_blamed_on_decoders) {
    write_text("machine", "socket\n gpu gen3x16\n gpu 0.01GB/s\n");
    const char *line = "train --machine machine --model softmax --steps 10 --no-eval --sync none";
    CHECK_CONTAINS(ringtrain_ok("%s --stream", line)->out, "waiting for images to be uploaded");
    const Json *result = ringtrain_json("%s --stream", line);
    double upload_seconds = 10 * 100 * 28 * 28 / 0.01e9;
    CHECK_NEAR(member_number(result, "input_wait_seconds"), upload_seconds, 0.05 * upload_seconds);
    CHECK_NEAR(member_number(result, "decode_wait_seconds"), 0, 0);
    CHECK(!strstr(ringtrain_ok("%s", line)->out, "bottleneck"));
}

/* Each file has 20,000 times the pixels that are uploaded. */
TEST(slow_decoders_are_named) {
    unsetenv("RINGTRAIN_SIM_SEED"); /* a seed puts work off, so the GPU would never run out of it */
    Error error;
    CHECK_OK(file_make_folders("set/train/a", &error) && file_make_folders("set/train/b", &error), error);
    write_png("set/train/a/0.png", 0, (ImageShape){.c = 3, .h = 1200, .w = 1200}, PNG_PLAIN);
    write_png("set/train/b/0.png", 1, (ImageShape){.c = 3, .h = 1200, .w = 1200}, PNG_PLAIN);
    write_text("tiny.model", "input 3x8x8\nlinear out=classes\n");
    const char *line = "train --devices sim --workers 1 --model tiny.model --data set --batch-size 2 --steps 8 "
                       "--no-eval --stream";
    CHECK_CONTAINS(ringtrain_ok("%s", line)->out, "waiting for images to be decoded");
}
