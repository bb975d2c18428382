#include "cu/epilogue/epilogue.h"
#include "tests/cu/harness.h"
#include "tests/cu/naive.h"

typedef struct {
    Shape shape;
    const char
        *words; /* the epilogue; "unstored in-place" to store over the input; "nan" for some inputs; "zeros" for none */
} MapCase;

static const MapCase cases[] = {
    {{3, 6, 10, 24}, "bias pool choices add relu mask relu-dx sums products partner short"},
    {{1, 1, 1, 8}, ""},
    {{3, 5, 7, 8}, "bias"},
    {{2, 6, 4, 16}, "pool"},
    {{2, 6, 4, 16}, "pool choices"},
    {{3, 5, 7, 40}, "add"},
    {{3, 5, 7, 8}, "relu unstored in-place"},
    {{3, 5, 7, 264}, "relu mask"},
    {{3, 5, 7, 24}, "relu-dx"},
    {{3, 5, 7, 24}, "unpool"},
    {{2, 4, 6, 16}, "pool choices relu mask nan"},
    {{2, 4, 6, 16}, "relu-dx unpool nan"},
    {{129, 1, 1, 1000}, "unstored sums"},
    {{5, 9, 11, 56}, "unstored sums products short"},
    {{5, 9, 11, 56}, "sums products partner empty"},
    {{5, 7, 9, 72}, "add relu-dx unpool sums products partner short"},
    {{4, 14, 14, 520}, "relu-dx unpool sums products"},
    {{7, 29, 31, 64}, "add relu-dx sums products partner short unstored in-place"},
    {{5, 30, 34, 64}, "bias pool choices relu mask"},
    {{3, 5, 7, 24}, "bias store gelu add"},
    {{3, 5, 7, 24}, "scale sigmoid scale relu6 padded"},
    {{3, 4, 6, 16}, "pool affine hardswish store hardsigmoid silu padded"},
    {{3, 5, 7, 40}, "mul/pixels add/pixels silu'/affine sums products same-partner short"},
    {{3, 5, 7, 8}, "gelu'/affine sigmoid' unpool sums products partner"},
    {{3, 5, 7, 16}, "relu6'/affine hardswish'/affine hardsigmoid'/affine"},
    {{3, 5, 7, 24}, "mul add/channels mul/pixels/channels padded"},
    {{3, 4, 6, 264}, "pool mul/images/pixels add/images dropout/pixels"},
    {{5, 3, 7, 24}, "dropout relu-dx sums short"},
    {{5, 5, 7, 24}, "affine/filler add/affine/filler relu mask padded"},
    {{3, 5, 7, 16}, "add/even relu-dx sums"},
    {{2, 4, 6, 40}, "add/even add/affine unpool pitched"},
    {{3, 5, 7, 24}, "zeros add/pixels relu-dx sums"},
};

static void lay_out(Trial *trial, int index) {
    MapCase row = cases[index];
    trial_name(trial, "%dx%dx%dx%d: %s", row.shape.n, row.shape.h, row.shape.w, row.shape.c, row.words);
    trial->with_nan = has_word(row.words, "nan");
    MapArgs args = {.in = trial_input(trial, "in", row.shape, row.shape.c)};
    void *in_place = has_word(row.words, "in-place") ? trial_writable(trial, 0) : NULL;
    args.epilogue = trial_epilogue(trial, row.shape, row.words, 0);
    if (in_place) args.epilogue.out = in_place;
    if (has_word(row.words, "zeros")) args.in = NULL;
    map_launch(trial_launches(trial), &args);
}

static void naive(const void *args) {
    const MapArgs *map = args;
    double *values = naive_values(&map->epilogue);
    for (int64_t i = 0; map->in && i < shape_values(map->epilogue.shape); i++)
        values[i] = reference_value_at(map->in, map->epilogue.precision, i);
    naive_epilogue(&map->epilogue, values);
}

const Family map_family = {"map", COUNT_OF(cases), lay_out, naive};

FAMILY_TESTS(map)
