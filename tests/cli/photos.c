#include "base/heap.h"
#include "cu/random.h"
#include "data/image/raster.h"
#include "tests/cli/binary.h"
#include "tests/data/pictures.h"

/* Wide strips of noise. Those of one class have a bright patch at their left end. */
static void write_strips(void) {
    const ImageShape shape = {1, 8, 24};
    uint8_t pixels[8 * 24];
    for (int n = 0; n < 80; n++) {
        for (int i = 0; i < image_values(shape); i++)
            pixels[i] = (uint8_t)(random_draw(n, i) % 64 + (n % 2 && i % shape.w < 4 ? 190 : 0));
        char *path = heap_format("set/%s/%s/%d.png", n < 40 ? "train" : "test", n % 2 ? "flawed" : "sound", n);
        write_png_rows(path, pixels, shape, 8, 0);
        free(path);
    }
    create_text("tiny.model", "input 1x8x8\nlinear fc out=classes\n");
}

#define TRAIN "train --devices sim --workers 1 --model tiny.model --data set --batch-size 8 --epochs 4 --lr 0.05 "

TEST(pad_and_stretch_keep_what_a_crop_cuts_and_travel_with_the_weights) {
    write_strips();
    CHECK_CONTAINS(ringtrain_ok(TRAIN)->err, "the crop cuts off 67% of an image");
    CHECK(member_number(ringtrain_json(TRAIN), "test_accuracy") < 0.75);
    for (int i = 0; i < 2; i++) {
        const char *fit = i ? "pad" : "stretch";
        CHECK(!strstr(ringtrain_ok(TRAIN "--fit %s --save %s", fit, fit)->err, "the crop cuts"));
        CHECK_NEAR(member_number(ringtrain_json("eval --devices sim --weights %s --data set", fit), "test_accuracy"), 1,
                   0);
    }
}

TEST(decode_times_each_part) {
    for (int n = 0; n < 8; n++) {
        char *path = heap_format("set/%s/%d/%d.jpg", n < 6 ? "train" : "test", n % 2, n);
        if (n == 0) write_jpeg(path, n, (ImageShape){3, 20, 30}, (JpegKind){.progressive = true});
        else write_photo(path, n, (Extent){20, 30}, (PhotoKind){.sampling = "221111", .quality = 90});
        free(path);
    }
    if (!jpeg_is_turbo()) test_skip("the GPU decodes only beside libjpeg-turbo");
    const Json *rows =
        member_array(ringtrain_json("decode --model lenet --data set --batch-size 6 --seconds 0"), "rows");
    CHECK_EQUAL(rows->count, 4);
    for (int i = 0; i < 4; i++) CHECK(member_number(&rows->items[i], "images_per_second") > 0);
    CHECK_NEAR(member_number(&rows->items[2], "gpu_share"), 5.0 / 6, 0.01);
    ringtrain_refuses("has no image files to decode", "decode --model lenet --data digits");
}
