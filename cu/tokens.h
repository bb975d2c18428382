/* What turns an image into a transformer's tokens, and tokens back into one vector. An image's tokens are its pixels.
 */
#pragma once

#include "cu/epilogue/epilogue.h"

/* Cuts an image into squares and makes each one pixel, of side * side * channels values in that order, with none of the
 * image's padding channels. A 1x1 convolution of the result is a patch embedding. Pixels that fill no square are left
 * out. Forward, `in` is the image and the epilogue takes the patches; backward, their gradients change places. */
typedef struct {
    const void *in;
    Shape image;
    int32_t channels, side; /* the image's channels in use */
    bool backward;
    Epilogue epilogue;
} PatchesArgs;

/* Token t of an image becomes its token first + t of `in`, or zeros if there is none. So this takes some tokens, or
 * puts a class token ahead of them, and is the gradient of both. */
typedef struct {
    const void *in;
    int32_t in_tokens, first;
    const float *leader; /* [c], or NULL: a class token, which is added to token 0 */
    Epilogue epilogue;
} TokensArgs;

SHARED_INLINE Shape patches_shape(Shape image, int32_t channels, int32_t side) {
    Shape shape = {image.n, image.h / side, image.w / side, (side * side * channels + VECTOR - 1) / VECTOR * VECTOR};
    return shape;
}

/* Where channel c of a pixel of the result lies in `in`, or -1 if it is zero. */
SHARED_INLINE int32_t patches_source(Shape image, uint32_t channels, uint32_t side, bool backward, uint32_t pixel,
                                     uint32_t c) {
    Shape patches = patches_shape(image, (int32_t)channels, (int32_t)side);
    uint32_t h = backward ? image.h : patches.h, w = backward ? image.w : patches.w;
    uint32_t n = pixel / (h * w), y = pixel / w % h, x = pixel % w;
    if (backward) {
        if (c >= channels || y >= patches.h * side || x >= patches.w * side) return -1;
        uint32_t patch = (n * patches.h + y / side) * patches.w + x / side;
        return (int32_t)(patch * patches.c + (y % side * side + x % side) * channels + c);
    }
    if (c >= side * side * channels) return -1;
    uint32_t corner = (n * image.h + y * side) * image.w + x * side, place = c / channels;
    return (int32_t)((corner + place / side * image.w + place % side) * image.c + c % channels);
}

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

void patches_launch(LaunchList *list, const PatchesArgs *args);
void tokens_launch(LaunchList *list, const TokensArgs *args);

/* The CPU references, which take the same arguments. */
void patches_reference(const void *args);
void tokens_reference(const void *args);
#endif
