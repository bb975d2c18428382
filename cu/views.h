/* The views of test-time augmentation: a batch of input images, moved along the diagonal and perhaps mirrored. What
 * moves in from beyond an edge is the image reflected at that edge. */
#pragma once

#include "cu/input.h"

typedef struct {
    const void *in;
    void *out;
    ImageShape shape;
    InputLayout layout; /* of both */
    int32_t shift;      /* -1, 0 or 1: pixel (y, x) comes from (y + shift, x + shift), before the mirror */
    bool mirror;
} ViewArgs;

SHARED_INLINE int32_t view_reflect(int32_t place, int32_t size) {
    if (size == 1) return 0;
    return place < 0 ? -place : place >= size ? 2 * (size - 1) - place : place;
}

/* Where stored value `index` comes from. Padding comes from padding. */
SHARED_INLINE uint32_t view_source(const ViewArgs *view, uint32_t index) {
    uint32_t pitch = view->layout.channel_pitch, in_image = index % view->layout.image_pitch;
    int32_t pixel = (int32_t)(in_image / pitch), y = pixel / view->shape.w, x = pixel % view->shape.w;
    if (y >= view->shape.h) return index;
    x = view_reflect((view->mirror ? view->shape.w - 1 - x : x) + view->shift, view->shape.w);
    y = view_reflect(y + view->shift, view->shape.h);
    return index - in_image + (y * view->shape.w + x) * pitch + in_image % pitch;
}

#ifndef __CUDACC_RTC__
void view_launch(LaunchList *list, const ViewArgs *args);
#endif
