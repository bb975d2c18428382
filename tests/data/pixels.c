/* Whatever a file's depth, range or alpha, the model sees the picture. */
#include "base/counting.h"
#include "base/heap.h"
#include "tests/data/pictures.h"

enum { SIDE = 24, AREA = SIDE * SIDE, IMAGES = 6 };
static const ImageShape SHAPE = {1, SIDE, SIDE};

static bool in_bar(int image, int pixel) { return pixel / SIDE / 4 == 1 + image % 2; }

typedef struct {
    uint16_t ground, bar, corner;
} Scan;

/* A bar whose place is the class, on a ground that varies by one step, and a corner that may be far from both. */
static void write_scans(const char *folder, Scan scan) {
    for (int n = 0; n < IMAGES; n++) {
        uint16_t values[AREA];
        for (int i = 0; i < AREA; i++)
            values[i] = (uint16_t)((in_bar(n, i) ? scan.bar : scan.ground) + (i * i % 11 == n));
        values[0] = scan.corner;
        char *path = heap_format("%s/%s/%d/%d.png", folder, n < 4 ? "train" : "test", n % 2, n);
        write_png_rows(path, (uint8_t *)values, SHAPE, 16, 0);
        free(path);
    }
}

/* Between the bar and the ground of the first test image. */
static int contrast(const Dataset *dataset) { return dataset->test.slots[5 * SIDE] - dataset->test.slots[20 * SIDE]; }

TEST(deep_images_keep_their_contrast) {
    static const Scan scans[] = {
        {10, 120, 10}, {200, 4000, 200}, {1030, 1110, 4095}, {30000, 30040, 0}, {900, 930, 65535}};
    for (int i = 0; i < COUNT_OF(scans); i++) {
        write_scans("set", scans[i]);
        const Dataset *dataset = open_set("set", SHAPE);
        CHECK(contrast(dataset) >= (scans[i].corner == scans[i].ground ? 190 : 60));
        check_note(dataset, "stretched over 256 levels");
        CHECK_EQUAL(
            open_request((DataRequest){.path = "set", .shape = SHAPE, .stream = true})->test.conversion.curve_count, 1);
    }
}

TEST(the_conversion_of_training_is_stored_and_used_again) {
    write_scans("set", (Scan){1030, 1110, 4095});
    const Dataset *dataset = open_set("set", SHAPE);
    uint8_t trained[AREA];
    memcpy(trained, dataset->test.slots, AREA);
    char *text = conversion_to_text(&dataset->conversion);
    PixelConversion stored;
    Error error;
    CHECK_OK(conversion_parse(text, &stored, &error), error);
    free(text);

    DataRequest request = {.path = "set", .shape = SHAPE, .test_only = true, .conversion = &stored};
    CHECK(memcmp(open_request(request)->test.slots, trained, AREA) == 0);
    Dataset single;
    CHECK_OK(dataset_open_images(&request, (char *[]){"set/test/0/4.png"}, 1, &single, &error), error);
    CHECK(memcmp(single.test.slots, trained, AREA) == 0);
    dataset_close(&single);

    write_scans("other", (Scan){20000, 20500, 20000});
    request.path = "other";
    check_request_refused(request, "most of its pixels lie outside 1030 to 4095");
    request.test_only = false, request.may_refit = true;
    CHECK(contrast(open_request(request)) >= 190);
    CHECK(!conversion_parse("{\"version\": 2, \"curves\": [[5, 0, 5, 255]]}", &stored, &error));
}

TEST(channels_with_units_of_their_own_get_a_curve_each) {
    double values[2 * AREA];
    for (int i = 0; i < AREA; i++) values[2 * i] = 10.0 * i, values[2 * i + 1] = 1e-3 * i;
    PixelConversion conversion = {0};
    conversion_fit(&conversion, &(ValueSample){values, AREA, 2, 255});
    for (int c = 0; c < 2; c++) CHECK_NEAR(conversion_level(&conversion, values[2 * (AREA / 3) + c], c, 255), 85, 1);
}

static void write_drawings(uint8_t ink) {
    for (int n = 0; n < IMAGES; n++) {
        uint8_t pixels[AREA][4];
        for (int i = 0; i < AREA; i++)
            memcpy(pixels[i], (uint8_t[]){ink, ink, ink, in_bar(n, i) ? (uint8_t)(204 + n % 4) : 0}, 4);
        char *path = heap_format("set/%s/%d/%d.png", n < 4 ? "train" : "test", n % 2, n);
        write_png_rows(path, pixels[0], (ImageShape){4, SIDE, SIDE}, 8, 0);
        free(path);
    }
}

TEST(a_drawing_in_alpha_is_seen_on_a_background_that_shows_it) {
    write_drawings(0);
    CHECK_EQUAL(contrast(open_set("set", SHAPE)), 51 - 255);
    write_drawings(255);
    CHECK_EQUAL(contrast(open_set("set", SHAPE)), 204);
}

TEST(weights_that_store_no_conversion_keep_the_one_that_they_were_trained_with) {
    PixelConversion released;
    Error error;
    CHECK_OK(conversion_parse(NULL, &released, &error), error);
    DataRequest request = {.path = "set", .shape = SHAPE, .test_only = true, .conversion = &released};
    write_drawings(77);
    const uint8_t *seen = open_request(request)->test.slots;
    CHECK(seen[0] == 77 && seen[5 * SIDE] == 77);
    write_scans("set", (Scan){1030, 1290, 4095});
    seen = open_request(request)->test.slots;
    CHECK(seen[0] == 16 && seen[5 * SIDE] == 5 && seen[20 * SIDE] == 4);

    uint8_t *pixels = sample_pixels(1, SHAPE);
    write_png_rows("set/test/0/4.png", pixels, SHAPE, 8, 6);
    CHECK(memcmp(open_request(request)->test.slots, pixels, AREA) == 0);
    free(pixels);
}

TEST(a_training_set_whose_pixels_do_not_vary_is_refused) {
    const char *const paths[] = {"set/a/1.png", "set/a/2.png", "set/a/3.png", "set/b/1.png",
                                 "set/b/2.png", "set/b/3.png", "set/b/4.png"};
    for (int i = 0; i < COUNT_OF(paths); i++) write_png(paths[i], 1, SHAPE, PNG_PLAIN);
    check_refused("set", SHAPE, "its pixels do not vary");
    check_request_refused((DataRequest){.path = "set", .shape = SHAPE, .stream = true}, "its pixels do not vary");
}
