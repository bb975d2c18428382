/* A wide photo and a square input:
 *
 *         photo            crop          pad        stretch
 *                                      +-----+
 *     +-----------+      +-----+       |#####|      +-----+
 *     | a b c d e |      |b c d|       |abcde|      |abcde|
 *     +-----------+      +-----+       |#####|      +-----+
 *                                      +-----+
 *
 * By default a photo for a large input is scaled by 8/7 more before it is cropped: the 256 to 224 that published
 * weights expect. A roomy fit stops before that crop, and keeps a photo up to half as long again as its frame. */
#include "data/fit.h"

#include "base/counting.h"
#include "base/heap.h"
#include "base/text.h"

#include <string.h>

enum { LARGE_INPUT_SIDE = 128 };
static const double LEAST_CROP_SHARE = 0.5;

static Extent frame_for(Fit fit, Extent input) {
    if (fit.mode == FIT_PAD) return input;
    if (fit.crop_share > 0) return (Extent){(int32_t)(input.h / fit.crop_share), (int32_t)(input.w / fit.crop_share)};
    if (fit.mode == FIT_STRETCH || smaller(input.h, input.w) < LARGE_INPUT_SIDE) return input;
    return (Extent){input.h * 8 / 7, input.w * 8 / 7};
}

Fitting fitting_plan(Fit fit, Extent input, bool files, bool resized_crops) {
    if (!files) fit.crop_share = 0;
    return (Fitting){fit, input, files ? frame_for(fit, input) : input, files && resized_crops};
}

int64_t fitting_most_pixels(const Fitting *fitting) {
    if (!fitting->roomy) return (int64_t)fitting->input.h * fitting->input.w;
    return (int64_t)fitting->frame.h * fitting->frame.w * (fitting->fit.mode == FIT_CROP ? 3 : 2) / 2;
}

/* From twice the size that is needed, the decoder's cruder reduction hardly shows. But a crop share comes with
 * published weights, whose outputs it would move by several percent, so then only random crops allow it. */
int32_t fitting_least_side(const Fitting *fitting) {
    if (fitting->fit.crop_share > 0 && !fitting->roomy) return INT32_MAX;
    return 2 * (int32_t)larger(fitting->frame.h, fitting->frame.w);
}

static int32_t within(int64_t size, int64_t least, int64_t most) { return (int32_t)larger(smaller(size, most), least); }

static Extent scaled_extent(FitMode mode, Extent image, Extent frame) {
    int64_t h = (int64_t)image.h * frame.w / image.w, w = (int64_t)image.w * frame.h / image.h;
    if (mode == FIT_STRETCH) return frame;
    if (mode == FIT_PAD) return (Extent){within(h, 1, frame.h), within(w, 1, frame.w)};
    return h > frame.h ? (Extent){within(h, 1, INT32_MAX), frame.w} : (Extent){frame.h, within(w, frame.w, INT32_MAX)};
}

static Filter plan_axis(Fit fit, int32_t size, int32_t scaled, int32_t canvas) {
    Filter filter = filter_plan(size, scaled, within(scaled, 1, canvas), fit.interpolation == INTERPOLATE_BICUBIC);
    filter.fixed_point = fit.crop_share > 0; /* without one, the pixels stay those that saved weights were trained on */
    if (fit.crop_rounding == CROP_DOWN) filter.skipped = (scaled - filter.kept) / 2;
    return filter;
}

Resize fitting_resize(const Fitting *fitting, Extent image) {
    Fit fit = fitting->fit;
    Extent frame = fitting->frame, canvas = fitting->input, scaled = scaled_extent(fit.mode, image, frame);
    if (image.h == canvas.h && image.w == canvas.w && fit.crop_share == 0) scaled = image;
    else if (fitting->roomy && fit.mode == FIT_CROP)
        canvas = (Extent){within(scaled.h, 1, frame.h * 3 / 2), within(scaled.w, 1, frame.w * 3 / 2)};
    else if (fitting->roomy) canvas = frame;
    return (Resize){plan_axis(fit, image.w, scaled.w, canvas.w), plan_axis(fit, image.h, scaled.h, canvas.h), canvas};
}

double resize_cut_share(const Resize *resize) {
    return 1 - (double)resize->across.kept / resize->across.scaled * resize->down.kept / resize->down.scaled;
}

char *fit_format(Fit fit) {
    static const char *const modes[] = {"crop", "pad", "stretch"}, *const filters[] = {"bilinear", "bicubic"};
    return heap_format("%s %s %.15g%s", modes[fit.mode], filters[fit.interpolation], fit.crop_share,
                       fit.crop_rounding == CROP_DOWN ? " down" : "");
}

bool fit_parse(const char *text, Fit *fit, Error *error) {
    *fit = (Fit){0};
    if (!text) return true;
    char mode[16], filter[16], *end = NULL;
    int length = 0;
    if (sscanf(text, "%15s %15s %n", mode, filter, &length) == 2) fit->crop_share = strtod(text + length, &end);
    if (end && strcmp(end, " down") == 0) fit->crop_rounding = CROP_DOWN;
    if (!end || (*end && fit->crop_rounding != CROP_DOWN) ||
        !(fit->crop_share == 0 || (fit->crop_share >= LEAST_CROP_SHARE && fit->crop_share <= 1)))
        return fail(error, "'%s' is not a fit, such as 'crop bicubic 0.95'", text);
    return text_to_choice(mode, "crop|pad|stretch", &fit->mode, error) &&
           text_to_choice(filter, "bilinear|bicubic", &fit->interpolation, error);
}
