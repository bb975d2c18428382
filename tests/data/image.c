#include "data/image/image.h"
#include "base/heap.h"
#include "tests/data/pictures.h"

#include <unistd.h>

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

/* Of the file "a", which holds sample 2 and is tagged with that orientation. */
static void check_upright(int orientation, int32_t channels) {
    /* Where the upright image's top left and top right corners are stored, as {y, x}. */
    static const int corners[9][2][2] = {[1] = {{0, 0}, {0, 13}}, {{0, 13}, {0, 0}}, {{9, 13}, {9, 0}},
                                         {{9, 0}, {9, 13}},       {{0, 0}, {9, 0}},  {{9, 0}, {0, 0}},
                                         {{9, 13}, {0, 13}},      {{0, 13}, {9, 13}}};
    ImageShape upright = orientation > 4 ? (ImageShape){channels, 14, 10} : (ImageShape){channels, 10, 14};
    const uint8_t *got = fitted("a", upright);
    for (int i = 0; i < 2; i++)
        CHECK_NEAR(got[i * (upright.w - 1) * channels],
                   sample_level(2, corners[orientation][i][0], corners[orientation][i][1], 0), 2);
}

TEST(jpeg_and_png_are_turned_upright) {
    uint8_t *pixels = sample_pixels(2, GREY);
    for (int orientation = 1; orientation <= 8; orientation++) {
        write_jpeg("a", 2, GREY, (JpegKind){.orientation = orientation});
        check_upright(orientation, 1);
        write_png_rows("a", pixels, GREY, 8, orientation);
        check_upright(orientation, 1);
    }
    free(pixels);
}

static void check_undecodable(const char *cause) {
    Image image;
    Error error;
    CHECK(!image_decode("a", 1, &image, &error));
    CHECK_CONTAINS(error.message, cause);
}

TEST(tiff_of_every_kind_gives_the_same_pixels) {
    static const int depths[] = {8, 12, 16, 32};
    static const ImageShape large = {3, 19, 21}, bands = {5, 10, 14};
    for (int i = 0; i < 32; i++) {
        TiffKind kind = {.bits = depths[i % 4], .tiled = i & 4, .planar = i & 8, .big_endian = i & 16};
        write_tiff("a", 5, large, kind);
        check_file("a", large, large, 0);
        kind.inverted = true;
        write_tiff("a", 5, GREY, kind);
        check_file("a", GREY, GREY, 0);
    }
    write_tiff("a", 5, bands, (TiffKind){.bits = 16});
    check_file("a", bands, bands, 0);
    for (int orientation = 1; orientation <= 8; orientation++) {
        write_tiff("a", 2, GREY, (TiffKind){.bits = 8, .orientation = orientation});
        check_upright(orientation, 1);
    }
    cut_file("a", 100);
    check_undecodable("a: cannot decode the image");
}

TEST(webp_is_read_and_turned_upright) {
    write_webp("a", 5, RGB, 0);
    check_file("a", RGB, RGB, 0);
    for (int orientation = 1; orientation <= 8; orientation++) {
        write_webp("a", 2, RGB, orientation);
        check_upright(orientation, 3);
    }
    cut_file("a", 60);
    check_undecodable("damaged");
}

TEST(gif_is_read_plain_and_interlaced) {
    for (int interlaced = 0; interlaced < 2; interlaced++) {
        write_gif("a", 5, GREY, interlaced);
        check_file("a", GREY, GREY, 0);
    }
    cut_file("a", 30);
    check_undecodable("cut short");
}

TEST(bmp_is_read_and_a_cut_one_is_noticed) {
    write_bmp("a", 5, RGB);
    check_file("a", RGB, RGB, 0);
    cut_file("a", 5);
    check_undecodable("cut short");
}

TEST(cut_and_foreign_images_are_refused) {
    create_text("a", "1234ftypheic");
    check_undecodable("a: cannot decode the image: it is HEIC");
    create_text("a", "");
    check_undecodable("empty");
    write_png("a", 5, RGB, PNG_PLAIN);
    cut_file("a", 40);
    check_undecodable("cut short");
    for (int progressive = 0; progressive < 2; progressive++) {
        write_jpeg("a", 5, RGB, (JpegKind){.progressive = progressive});
        cut_file("a", 40);
        check_undecodable("Premature end");
        CHECK(truncate("a", 1 << 16) == 0); /* zeros in place of the rest */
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
