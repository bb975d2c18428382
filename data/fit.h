/* How an image of any size becomes one of the model's: --fit, --crop-share and --interpolation. */
#pragma once

#include "base/error.h"
#include "cu/resize.h"

typedef enum { FIT_CROP, FIT_PAD, FIT_STRETCH } FitMode;
typedef enum { INTERPOLATE_BILINEAR, INTERPOLATE_BICUBIC } Interpolation;

/* Where a crop starts that would cut half a pixel: torchvision and timm round to even, and transformers down. */
typedef enum { CROP_TO_EVEN, CROP_DOWN } CropRounding;

/* All zero is the default, and is how weights that store no fit were trained. */
typedef struct {
    FitMode mode;
    Interpolation interpolation;
    double crop_share; /* of each side of the scaled photo, as timm's crop_pct. 0 leaves it to the mode */
    CropRounding crop_rounding;
} Fit;

/* A fit for the images of one split. */
typedef struct {
    Fit fit;
    Extent input;
    Extent frame; /* what an image is scaled to cover, to lie within, or to fill, before its centre is cropped */
    bool roomy;   /* the crop is left to the GPU, which takes a different one each time */
} Fitting;

/* Only image files have a margin cropped or are roomy: arrays were framed by whoever made them. */
Fitting fitting_plan(Fit fit, Extent input, bool files, bool resized_crops);

/* The most pixels that a fitted image has. */
int64_t fitting_most_pixels(const Fitting *fitting);

/* A JPEG may be reduced while it is decoded, down to this many pixels on its shorter side. */
int32_t fitting_least_side(const Fitting *fitting);

Resize fitting_resize(const Fitting *fitting, Extent image);

/* The share of an image's area that no crop ever shows. */
double resize_cut_share(const Resize *resize);

/* Such as "crop bicubic 0.95", for free(). */
char *fit_format(Fit fit);

/* NULL stands for weights that store none. The message gives only the cause. */
bool fit_parse(const char *text, Fit *fit, Error *error);
