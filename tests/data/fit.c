#include "data/fit.h"
#include "base/heap.h"
#include "tests/test.h"

/* An input's weight for output `at`, before the weights are scaled to add up to 1. */
static double weight_of(Filter filter, int input, int at) {
    double scale = (double)filter.size / filter.scaled;
    double x = fabs(input + 0.5 - (at + nearbyint((filter.scaled - filter.kept) / 2.0) + 0.5) * scale) / fmax(scale, 1);
    if (!filter.bicubic) return fmax(0, 1 - x);
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0;
}

/* The levels stay away from 0 and 255, where an overshoot would be cut off between the passes. */
static void check_resize(ImageShape shape, Extent scaled, Extent crop, bool bicubic) {
    uint8_t *pixels = NEW(uint8_t, image_values(shape)), *got = NEW(uint8_t, crop.h * crop.w * shape.c);
    for (int i = 0; i < image_values(shape); i++) pixels[i] = (uint8_t)(40 + i * i / 7 % 176);
    Resize resize = {filter_plan(shape.w, scaled.w, crop.w, bicubic), filter_plan(shape.h, scaled.h, crop.h, bicubic),
                     crop};
    resize_reference(&resize, shape.c, pixels, got);
    for (int i = 0; i < crop.h * crop.w * shape.c; i++) {
        double sum = 0, total = 0;
        for (int pixel = 0; pixel < shape.h * shape.w; pixel++) {
            double weight = weight_of(resize.down, pixel / shape.w, i / shape.c / crop.w) *
                            weight_of(resize.across, pixel % shape.w, i / shape.c % crop.w);
            sum += weight * pixels[pixel * shape.c + i % shape.c];
            total += weight;
        }
        CHECK_NEAR(got[i], sum / total, bicubic ? 1.13 : 1.001);
    }
    free(got);
    free(pixels);
}

TEST(resizing_is_a_triangle_or_a_cubic_filter) {
    for (int bicubic = 0; bicubic < 2; bicubic++) {
        check_resize((ImageShape){3, 37, 50}, (Extent){10, 14}, (Extent){8, 8}, bicubic);
        check_resize((ImageShape){3, 9, 14}, (Extent){5, 10}, (Extent){4, 7}, bicubic);
        check_resize((ImageShape){3, 9, 14}, (Extent){5, 8}, (Extent){5, 6}, bicubic);
        check_resize((ImageShape){3, 5, 4}, (Extent){7, 9}, (Extent){7, 9}, bicubic);
        check_resize((ImageShape){1, 5, 4}, (Extent){13, 11}, (Extent){13, 11}, bicubic);
        check_resize((ImageShape){7, 9, 20}, (Extent){9, 7}, (Extent){5, 7}, bicubic);
        check_resize((ImageShape){3, 1, 1}, (Extent){4, 4}, (Extent){4, 4}, bicubic);
    }
}

static void check_fit(Fit fit, bool roomy, Extent image, Extent scaled, Extent canvas) {
    Fitting fitting = fitting_plan(fit, (Extent){224, 224}, true, roomy);
    Resize resize = fitting_resize(&fitting, image);
    CHECK(resize.down.scaled == scaled.h && resize.across.scaled == scaled.w);
    CHECK(resize.canvas.h == canvas.h && resize.canvas.w == canvas.w);
    CHECK(canvas.h * canvas.w <= fitting_most_pixels(&fitting));
    CHECK((resize_cut_share(&resize) > 0) == (scaled.h > canvas.h || scaled.w > canvas.w));
}

TEST(each_fit_scales_and_crops_as_documented) {
    const Extent input = {224, 224}, wide = {375, 500};
    Fitting usual = fitting_plan((Fit){0}, input, true, false),
            published = fitting_plan((Fit){.crop_share = 0.9}, input, true, false);
    CHECK(fitting_least_side(&usual) == 512 && fitting_least_side(&published) > 65535);
    check_fit((Fit){0}, false, wide, (Extent){256, 341}, input);
    check_fit((Fit){0}, true, (Extent){1000, 100}, (Extent){2560, 256}, (Extent){384, 256});
    check_fit((Fit){0}, false, input, input, input);
    check_fit((Fit){.crop_share = 0.95}, false, input, (Extent){235, 235}, input);
    check_fit((Fit){.crop_share = 0.8}, false, wide, (Extent){280, 373}, input);
    check_fit((Fit){FIT_PAD, .crop_share = 0.8}, true, wide, (Extent){168, 224}, input);
    check_fit((Fit){.mode = FIT_PAD}, false, (Extent){5000, 2}, (Extent){224, 1}, input);
    check_fit((Fit){.mode = FIT_STRETCH}, true, wide, input, input);
    check_fit((Fit){FIT_STRETCH, .crop_share = 0.875}, false, wide, (Extent){256, 256}, input);
}

TEST(with_a_crop_share_the_pixels_are_pillows) {
    static const uint8_t pillows[2][25] = {{53,  147, 143, 190, 113, 128, 169, 186, 188, 135, 120, 163, 158,
                                            147, 97,  156, 139, 99,  143, 135, 70,  112, 124, 107, 115},
                                           {45,  151, 142, 198, 111, 129, 171, 192, 195, 137, 120, 167, 164,
                                            147, 88,  163, 138, 84,  150, 142, 62,  107, 127, 105, 115}};
    uint8_t pixels[64], got[25];
    for (int i = 0; i < 64; i++) pixels[i] = (uint8_t)(i * i * 37 + i * 11);
    for (Interpolation filter = INTERPOLATE_BILINEAR; filter <= INTERPOLATE_BICUBIC; filter++) {
        Fitting fitting = fitting_plan((Fit){.interpolation = filter, .crop_share = 1}, (Extent){5, 5}, true, false);
        Resize resize = fitting_resize(&fitting, (Extent){8, 8});
        resize_reference(&resize, 1, pixels, got);
        CHECK(memcmp(got, pillows[filter], sizeof got) == 0);
    }
}

TEST(padding_keeps_the_edges_between_black_bars) {
    const uint8_t wide[] = {1, 2, 3, 4, 5, 6, 7, 8}, want[] = {0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 0, 0, 0, 0};
    uint8_t got[sizeof want];
    memset(got, 99, sizeof got);
    Fitting fitting = fitting_plan((Fit){.mode = FIT_PAD}, (Extent){4, 4}, true, false);
    Resize resize = fitting_resize(&fitting, (Extent){2, 4});
    resize_reference(&resize, 1, wide, got);
    CHECK(memcmp(got, want, sizeof want) == 0);
}

TEST(a_fit_survives_as_text_and_a_damaged_one_is_refused) {
    Error error;
    Fit fit;
    char *text = fit_format((Fit){FIT_STRETCH, INTERPOLATE_BICUBIC, 0.95, CROP_DOWN});
    CHECK_OK(fit_parse(text, &fit, &error), error);
    CHECK(fit.mode == FIT_STRETCH && fit.interpolation == INTERPOLATE_BICUBIC && fit.crop_share == 0.95);
    free(text);
    Fitting fitting = fitting_plan((Fit){.crop_rounding = fit.crop_rounding}, (Extent){4, 4}, true, false);
    CHECK_EQUAL(fitting_resize(&fitting, (Extent){4, 7}).across.skipped, 1);
    const char *const damaged[] = {
        "", "crop", "crop bicubic nan", "crop bicubic 0.01", "crop bicubic 1 x", "fill bicubic 0"};
    for (int i = 0; i < COUNT_OF(damaged); i++) CHECK(!fit_parse(damaged[i], &fit, &error));
}
