/* From stored bytes to a model's input: choose the batch's samples, augment them, normalise them, lay them out.
 * All choices are drawn from the StepState, so one recorded launch serves every step. */
#pragma once

#include "cu/loss.h"

/* Flags, applied in the order resized crop, crop, flips, rotation, shift, colour, normalisation, erasing, mixing. */
enum {
    AUGMENT_CROP = 1,
    AUGMENT_FLIP = 2,
    AUGMENT_RESIZED_CROP = 4,
    AUGMENT_VFLIP = 8,
    AUGMENT_ROTATE = 16,
    AUGMENT_COLOR = 32,
    AUGMENT_ERASE = 64,
    AUGMENT_SHIFT = 128,
    AUGMENT_ALT_FLIP = 256,
};

/* The alphas of the Beta distributions that an image's share is drawn from; 0 for none. */
typedef struct {
    float mixup, cutmix;
} Mixing;

enum { CROP_PADDING = 4, SHIFT_PADDING = 2, NORMALIZED_CHANNELS = 16 };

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

/* One image of a batch that the host has gathered. */
typedef struct {
    const uint8_t *pixels;
    Extent extent;
    int32_t label, index; /* the second is its number in the split */
} InputRow;

typedef struct {
    const uint8_t *pixels; /* `stored` slots of slot_bytes, each starting with an image in HWC order */
    const int32_t *labels;
    const Extent *extents; /* of each image, only with AUGMENT_RESIZED_CROP; NULL where all have `shape` */
    int32_t samples, stored, slot_bytes; /* sample i of an epoch is in slot i % stored */
    const InputRow *rows;                /* with PICK_ROW, instead of all the above */
    Pick pick;
    int32_t augment;
    Mixing mixing;
    ImageShape shape;
    Normalization normalization;
    const StepState *step;

    InputLayout layout;
    void *out;
    int32_t *out_labels;   /* [rows]; 0 for filler */
    MixedLabel *out_mixed; /* [rows]; NULL without mixing */
} InputArgs;

/* Copies of whole images from anywhere to anywhere, such as out of a peer's memory. All three are multiples of
 * IMAGE_ALIGNMENT. */
typedef struct {
    const uint8_t *from;
    uint8_t *to;
    int64_t bytes;
} ImageMove;

typedef struct {
    const ImageMove *moves;
    int32_t count;
} ImageMoveArgs;

enum { IMAGE_ALIGNMENT = 16 };

SHARED_INLINE bool mixing_is_on(Mixing mixing) { return mixing.mixup > 0 || mixing.cutmix > 0; }

SHARED_INLINE int32_t image_values(ImageShape shape) { return shape.c * shape.h * shape.w; }
SHARED_INLINE bool image_shapes_equal(ImageShape a, ImageShape b) { return a.c == b.c && a.h == b.h && a.w == b.w; }

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

void input_launch(LaunchList *list, const InputArgs *args);

static inline size_t input_slot_stride(int32_t image_bytes) { return (size_t)round_up(image_bytes, IMAGE_ALIGNMENT); }

/* One launch, which may run with any other arguments whose count is no larger. */
void image_move_launch(LaunchList *list, const ImageMoveArgs *args, int64_t most_bytes);
#endif
