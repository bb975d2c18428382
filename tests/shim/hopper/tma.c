#include "tests/shim/hopper/hopper.h"

#include "cu/launch.h"
#include "tests/shim/hopper/barriers.h"
#include "tests/shim/hopper/shared.h"
#include "tests/test.h"

enum { MOST_IM2COL_OFFSET = 255 };

static uint32_t box_rows(const TensorView *view) {
    uint32_t rows = view->box[1];
    for (int i = 2; i < view->rank && !view->im2col; i++) rows *= view->box[i];
    return rows;
}

/* The last coordinate that an im2col walk may stop at. `axis` is 0 for W and 1 for H. */
static int64_t walk_end(const TensorView *view, int axis) {
    return (int64_t)view->sizes[1 + axis] - 1 + view->upper[axis];
}

static void check_load(const TmaLoad *load, const TensorView *view) {
    CHECK(load->rank == view->rank && load->im2col == view->im2col && load->to % ATOM_BYTES == 0);
    CHECK(view->box[0] == CHUNK && view->sizes[0] % VECTOR == 0 && load->start[0] % VECTOR == 0);
    for (int axis = 0; axis < 2 && view->im2col; axis++) {
        CHECK(load->start[1 + axis] >= view->lower[axis] && load->start[1 + axis] <= walk_end(view, axis));
        CHECK(load->offsets[axis] <= MOST_IM2COL_OFFSET);
    }
}

/* Moves on to the next row's place, as an odometer does. The outermost coordinate never wraps. */
static void step(const TmaLoad *load, const TensorView *view, int64_t at[4]) {
    int i = 1;
    for (; i < 3 && i < view->rank - 1; i++) {
        at[i] += view->im2col ? view->stride : 1;
        if (at[i] <= (view->im2col ? walk_end(view, i - 1) : load->start[i] + (int64_t)view->box[i] - 1)) return;
        at[i] = view->im2col ? view->lower[i - 1] : load->start[i];
    }
    at[i]++;
}

static const void *vector_at(const TensorView *view, const int64_t at[4]) {
    static const uint16_t zeros[VECTOR];
    uint64_t offset_bytes = 0;
    for (int i = 0; i < view->rank; i++) {
        if ((uint64_t)at[i] >= view->sizes[i]) return zeros;
        offset_bytes += (uint64_t)at[i] * (i ? view->stride_bytes[i - 1] : sizeof(uint16_t));
    }
    return (const char *)view->data + offset_bytes;
}

static void load_into(const TmaLoad *load, const TensorView *view, uint32_t block) {
    uint32_t bytes = box_rows(view) * ROW_BYTES;
    Access access = {block, barrier_deliver(load->barrier, block, bytes), my_clock()};
    int64_t at[4] = {load->start[0], load->start[1], load->start[2], load->start[3]};
    for (uint32_t row = load->to; row < load->to + bytes; row += ROW_BYTES, step(load, view, at)) {
        int64_t from[4] = {at[0], at[1] + load->offsets[0], at[2] + load->offsets[1], at[3]};
        for (uint32_t to = row; to < row + ROW_BYTES; to += CELL_BYTES, from[0] += VECTOR)
            shared_write(&access, swizzled(to), vector_at(view, from));
    }
}

void tma_load(const TmaLoad *load) {
    check_load(load, load->view);
    for (uint32_t block = 0; block < cluster_blocks(); block++)
        if (load->multicast || block == my_block()) load_into(load, load->view, block);
}
