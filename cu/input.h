/* From stored bytes to a model's input: choose the batch's samples, augment them, normalise them, lay them out.
 * All choices are drawn from the StepState, so one recorded launch serves every step. */
#pragma once

#include "cu/types.h"

/* Flags, applied in the order resized crop, crop, flip. */
enum { AUGMENT_CROP = 1, AUGMENT_FLIP = 2, AUGMENT_RESIZED_CROP = 4 };

enum { CROP_PADDING = 4, NORMALIZED_CHANNELS = 16 };

typedef struct {
    int32_t c, h, w;
} ImageShape;

typedef struct {
    int32_t h, w;
} Extent;

/* value = (byte / 255 - mean) / std. Images of more than NORMALIZED_CHANNELS use the first pair for every channel. */
typedef struct {
    float mean[NORMALIZED_CHANNELS], std[NORMALIZED_CHANNELS];
} Normalization;

/* How the model wants its input: NHWC, with the distances from pixel to pixel and from image to image in values.
 * Either channel_pitch is a multiple of VECTOR, or it is the count of channels; image_pitch is a multiple of VECTOR.
 * Whatever lies between the values is written as zero, and so are filler images. */
typedef struct {
    int32_t rows; /* the worker's batch size */
    int32_t channel_pitch, image_pitch;
    Precision precision;
} InputLayout;

/* Which stored image fills a row. */
typedef enum {
    PICK_SHUFFLED, /* the one at the row's place in this epoch's order */
    PICK_IN_ORDER, /* likewise, where the order is the identity */
    PICK_ROW,      /* the row's own: the host has gathered the batch */
} Pick;

typedef struct {
    const uint8_t *pixels; /* `stored` slots of slot_bytes, each starting with an image in HWC order */
    const int32_t *labels;
    const Extent *extents; /* of each image, only with AUGMENT_RESIZED_CROP; NULL where all have `shape` */
    int32_t samples, stored, slot_bytes; /* sample i of an epoch is in slot i % stored */
    Pick pick;
    int32_t augment;
    ImageShape shape;
    Normalization normalization;
    const StepState *step;

    InputLayout layout;
    void *out;
    int32_t *out_labels; /* [rows]; 0 for filler */
} InputArgs;

SHARED_INLINE int32_t image_values(ImageShape shape) { return shape.c * shape.h * shape.w; }
SHARED_INLINE bool image_shapes_equal(ImageShape a, ImageShape b) { return a.c == b.c && a.h == b.h && a.w == b.w; }

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

void input_launch(LaunchList *list, const InputArgs *args);
#endif
