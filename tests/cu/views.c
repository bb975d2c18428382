#include "cu/views.h"
#include "tests/cu/harness.h"
#include "tests/cu/naive.h"

static const ViewArgs cases[] = {
    {.shape = {3, 9, 7}, .layout = {3, 8, .image_pitch = 504}, .shift = -1, .mirror = true},
    {.shape = {12, 4, 5}, .layout = {2, 16, .image_pitch = 320}, .shift = 1},
    {.shape = {1, 5, 5}, .layout = {3, 1, .image_pitch = 32}, .shift = 1, .mirror = true},
    {.shape = {3, 1, 6}, .layout = {2, 3, .image_pitch = 24}, .shift = -1},
};

static void lay_out(Trial *trial, int index) {
    ViewArgs args = cases[index];
    int32_t pitch = args.layout.image_pitch;
    trial_name(trial, "%dx%dx%d by %d", args.shape.c, args.shape.h, args.shape.w, args.shift);
    args.layout.precision = trial->precision;
    args.in = trial_input(trial, "in", (Shape){args.layout.rows, 1, 1, pitch}, pitch);
    args.out = trial_output(trial, "out", trial_type(trial), (int64_t)args.layout.rows * pitch, 0);
    view_launch(trial_launches(trial), &args);
}

static int moved(int place, int shift, int size) {
    if (size == 1) return 0;
    return place + shift < 0 || place + shift == size ? place - shift : place + shift;
}

static void naive(const void *args) {
    const ViewArgs *view = args;
    InputLayout layout = view->layout;
    int h = view->shape.h, w = view->shape.w;
    memcpy(view->out, view->in, (size_t)layout.rows * layout.image_pitch * precision_bytes(layout.precision));
    for (int first = 0; first < layout.rows * layout.image_pitch; first += layout.image_pitch)
        for (int pixel = 0; pixel < h * w; pixel++) {
            int y = pixel / w, x = pixel % w, from = moved(y, view->shift, h) * w + moved(x, view->shift, w);
            int to = y * w + (view->mirror ? w - 1 - x : x);
            for (int c = 0; c < layout.channel_pitch; c++)
                naive_store(view->out, layout.precision, first + to * layout.channel_pitch + c,
                            reference_value_at(view->in, layout.precision, first + from * layout.channel_pitch + c));
        }
}

const Family view_family = {"view", COUNT_OF(cases), lay_out, naive};

FAMILY_TESTS(view)
