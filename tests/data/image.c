#include "data/image/image.h"
#include "base/heap.h"
#include "tests/data/pictures.h"

static const ImageShape RGB = {3, 10, 14}, GREY = {1, 10, 14};

/* Valid until the next call. */
static const uint8_t *fitted(char *path, ImageShape input) {
    static Dataset dataset;
    Error error;
    dataset_close(&dataset);
    CHECK_OK(dataset_open_images(&(DataRequest){.shape = input}, &path, 1, &dataset, &error), error);
    return dataset.test.slots;
}

static void check_file(char *path, ImageShape stored, ImageShape input, int tolerance) {
    const uint8_t *got = fitted(path, input);
    for (int i = 0; i < image_values(input); i++)
        CHECK_NEAR(got[i], sample_level(5, i / input.c / input.w, i / input.c % input.w, i % input.c % stored.c),
                   tolerance);
}

TEST(png_of_every_kind_gives_the_same_pixels) {
    for (PngKind kind = PNG_PLAIN; kind < PNG_KINDS; kind++) {
        write_png("a", 5, RGB, kind);
        check_file("a", RGB, RGB, 0);
        write_png("a", 5, GREY, kind);
        check_file("a", GREY, GREY, 0);
        check_file("a", GREY, RGB, 0);
    }
}

TEST(jpeg_of_every_kind_gives_the_same_pixels) {
    for (int kind = 0; kind < 4; kind++) {
        write_jpeg("a", 5, RGB, (JpegKind){.progressive = kind & 1, .cmyk = kind & 2});
        check_file("a", RGB, RGB, 4);
    }
    write_jpeg("a", 5, GREY, (JpegKind){0});
    check_file("a", GREY, RGB, 2);
}

TEST(jpeg_is_turned_upright) {
    /* Where the upright image's top left and top right corners are stored, as {y, x}. */
    static const int corners[9][2][2] = {[1] = {{0, 0}, {0, 13}}, {{0, 13}, {0, 0}}, {{9, 13}, {9, 0}},
                                         {{9, 0}, {9, 13}},       {{0, 0}, {9, 0}},  {{9, 0}, {0, 0}},
                                         {{9, 13}, {0, 13}},      {{0, 13}, {9, 13}}};
    for (int orientation = 1; orientation <= 8; orientation++) {
        ImageShape upright = orientation > 4 ? (ImageShape){1, 14, 10} : GREY;
        write_jpeg("a", 2, GREY, (JpegKind){.orientation = orientation});
        const uint8_t *got = fitted("a", upright);
        for (int i = 0; i < 2; i++)
            CHECK_NEAR(got[i * (upright.w - 1)],
                       sample_level(2, corners[orientation][i][0], corners[orientation][i][1], 0), 2);
    }
}

static void check_undecodable(const char *cause) {
    Image image;
    Error error;
    CHECK(!image_decode("a", 1, &image, &error));
    CHECK_CONTAINS(error.message, cause);
}

TEST(cut_and_foreign_images_are_refused) {
    create_text("a", "GIF89a");
    check_undecodable("a: cannot decode the image: it is a GIF");
    create_text("a", "");
    check_undecodable("empty");
    write_png("a", 5, RGB, PNG_PLAIN);
    cut_file("a", 40);
    check_undecodable("cut short");
    for (int progressive = 0; progressive < 2; progressive++) {
        write_jpeg("a", 5, RGB, (JpegKind){.progressive = progressive});
        cut_file("a", 40);
        check_undecodable("Premature end");
    }
}

TEST(a_photo_for_224_is_scaled_to_256_and_cropped) {
    write_png("a", 5, (ImageShape){1, 256, 300}, PNG_PLAIN);
    const uint8_t *got = fitted("a", (ImageShape){1, 224, 224});
    for (int i = 0; i < 224 * 224; i++) CHECK_EQUAL(got[i], sample_level(5, 16 + i / 224, 38 + i % 224, 0));
}

TEST(a_large_jpeg_is_reduced_no_further_than_allowed) {
    Image image;
    Error error;
    write_jpeg("a", 5, (ImageShape){3, 100, 160}, (JpegKind){0});
    CHECK_OK(image_decode("a", 20, &image, &error), error);
    CHECK(image.shape.h == 25 && image.shape.w == 40);
    free(image.pixels);
}
