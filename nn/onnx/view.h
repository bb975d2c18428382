/* Exporters wrap every product in Reshape, Transpose and Slice nodes. None of them computes anything: each only changes
 * the order in which the same memory is read. A view is that order, so following them all needs no patterns.
 *
 * A view is a shape and a nest of loops. Reading the shape in row-major order visits the places that the loops do. An
 * image of 8 channels and 4x4 pixels, stored pixel by pixel and seen channels first:
 *
 *     sizes 8x4x4     loops (8, step 1) (16, step 8)
 *
 * Loops are kept in one normal form, with none of length 1 and neighbours joined where they can be, so two views read
 * the same places exactly if their loops are equal. Reshape changes only the sizes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MAX_RANK = 8, MAX_LOOPS = 16 };

typedef struct {
    int rank;
    int64_t sizes[MAX_RANK];
} Sizes;

typedef struct {
    int64_t length, step;
} Loop;

typedef struct {
    Loop items[MAX_LOOPS]; /* the outermost first */
    int count;             /* above MAX_LOOPS if they did not fit. Such loops equal no others */
} Loops;

typedef struct {
    Sizes shape;
    Loops loops;
    int64_t offset;
} View;

int64_t sizes_product(const Sizes *shape, int first_axis, int end_axis);
static inline int64_t sizes_values(const Sizes *shape) { return sizes_product(shape, 0, shape->rank); }
bool sizes_equal(const Sizes *a, const Sizes *b);

/* Of NumPy's broadcasting. False if the two do not go together. */
bool sizes_broadcast(const Sizes *a, const Sizes *b, Sizes *both);

/* Adds a loop inside the others. */
void loops_add(Loops *loops, int64_t length, int64_t step);
void loops_join(Loops *outer, const Loops *inner);
bool loops_equal(const Loops *a, const Loops *b);
bool loops_are(const Loops *loops, int64_t length, int64_t step);

/* The same places, in ascending order where that is possible. */
Loops loops_sorted(const Loops *loops);

/* Where the loops are after `index` turns of the innermost. */
int64_t loops_place(const Loops *loops, int64_t index);

View view_dense(const Sizes *shape);

/* All below are false where an axis would end in the middle of a loop that cannot be cut there. */

/* The loops of the axes from `first_axis` up to `end_axis`. */
bool view_loops(const View *view, int first_axis, int end_axis, Loops *loops);

bool view_transpose(View *view, const int *order);
bool view_slice(View *view, int axis, int64_t start, int64_t length, int64_t step);
bool view_expand(View *view, const Sizes *shape);

/* A layer's output lies image by image, pixel by pixel, channel by channel. */
typedef struct {
    int64_t image, pixel, channel;
} Pitches;

/* Takes loops over memory with the pitches `from` to the same images, pixels and channels under the pitches `to`. With
 * {0, 0, 1}, for example, the result gives the channel of each value. */
bool loops_project(const Loops *loops, Pitches from, Pitches to, Loops *projected);
