/* Pieces of the naive references: one value at a time, in double, with no thought for speed. */
#pragma once

#include "cu/epilogue/epilogue.h"
#include "cu/reference.h"
#include "cu/update.h"

typedef struct {
    int n, h, w, c;
} Index;

static inline int64_t flat(Shape shape, Index at) {
    return (((int64_t)at.n * shape.h + at.h) * shape.w + at.w) * shape.c + at.c;
}

static inline Index unflat(Shape shape, int64_t i) {
    int64_t pixel = i / shape.c;
    return (Index){(int)(pixel / shape.w / shape.h), (int)(pixel / shape.w % shape.h), (int)(pixel % shape.w),
                   (int)(i % shape.c)};
}

/* The place in x under a row and a column of the window at `y`, and whether that is inside the image. */
static inline bool under_window(Shape x, Window window, Index y, int row, int column, Index *at) {
    *at = (Index){y.n, y.h * window.stride_h - window.pad_h + row * window.dilation_h,
                  y.w * window.stride_w - window.pad_w + column * window.dilation_w, y.c};
    return at->h >= 0 && at->h < x.h && at->w >= 0 && at->w < x.w;
}

/* For the name of a case. */
#define WINDOW_FORMAT "kernel %dx%d stride %dx%d pad %dx%d dilation %dx%d"
#define WINDOW_FIELDS(of)                                                                                              \
    (of).h, (of).w, (of).stride_h, (of).stride_w, (of).pad_h, (of).pad_w, (of).dilation_h, (of).dilation_w

static inline void naive_store(void *tensor, Precision precision, int64_t index, double value) {
    reference_store(tensor, precision, index, 1, &(float){(float)value});
}

/* Zeros, for naive_epilogue() to take and free. */
double *naive_values(const Epilogue *epilogue);
void naive_epilogue(const Epilogue *epilogue, double *values);

void naive_update(const Update *update, int64_t index, double gradient);
