#include "cu/channels.h"
#include "tests/cu/harness.h"
#include "tests/cu/prologue.h"

static const struct {
    struct {
        int32_t channels, first, count;
    } ranges[4];
    const char *epilogue;
} join_cases[] = {
    {{{16, 0, 16}, {264, 0, 264}, {5, 0, 5}}, "sums products short"},
    {{{3, 0, 3}, {13, 0, 13}, {8, 0, 8}, {1, 0, 1}}, "relu mask"},
    {{{40, 16, 16}}, "add relu-dx"},
    {{{40, 16, 5}}, ""},
    {{{25, 3, 13}}, "add"},
};

static void lay_out_join(Trial *trial, int index) {
    Shape shape = {3, 5, 7, 0};
    JoinArgs args = {0};
    int32_t channels = 0;
    for (int i = 0; i < COUNT_OF(join_cases->ranges) && join_cases[index].ranges[i].count; i++) {
        int32_t own = join_cases[index].ranges[i].channels;
        shape.c = (int32_t)round_up(own, VECTOR);
        args.ranges[i] = (ChannelRange){trial_input(trial, "in", shape, own), shape.c,
                                        join_cases[index].ranges[i].first, join_cases[index].ranges[i].count};
        channels += args.ranges[i].count;
    }
    shape.c = (int32_t)round_up(channels, VECTOR);
    trial_name(trial, "%d channels: %s", channels, join_cases[index].epilogue);
    args.epilogue = trial_epilogue(trial, shape, join_cases[index].epilogue, 0);
    join_launch(trial_launches(trial), &args);
}

static void naive_join(const void *args) {
    const JoinArgs *join = args;
    Shape shape = join->epilogue.shape;
    double *values = naive_values(&join->epilogue);
    for (int64_t pixel = 0; pixel < shape_pixels(shape); pixel++) {
        double *next = values + pixel * shape.c;
        for (const ChannelRange *range = join->ranges; range < join->ranges + MAX_RANGES; range++)
            for (int c = range->first; c < range->first + range->count; c++)
                *next++ = reference_value_at(range->tensor, join->epilogue.precision, pixel * range->pitch + c);
    }
    naive_epilogue(&join->epilogue, values);
}

const Family join_family = {"join", COUNT_OF(join_cases), lay_out_join, naive_join};

FAMILY_TESTS(join)

static const struct {
    Shape shape;
    int across;
    const char *words; /* the epilogue, and "product" for a second tensor with its prologue */
} collapse_cases[] = {
    {{3, 9, 11, 264}, ACROSS_PIXELS, "product sigmoid' sums"},
    {{2, 1, 3, 24}, ACROSS_PIXELS, ""},
    {{3, 31, 29, 40}, ACROSS_PIXELS, "product norm_relu norm_pitch short"},
    {{3, 5, 7, 40}, ACROSS_CHANNELS, "product add"},
    {{2, 3, 3, 8}, ACROSS_CHANNELS, ""},
};

static void lay_out_collapse(Trial *trial, int index) {
    Shape shape = collapse_cases[index].shape;
    const char *words = collapse_cases[index].words;
    CollapseArgs args = {.a = trial_input(trial, "a", shape, shape.c),
                         .shape = shape,
                         .across = collapse_cases[index].across,
                         .scale = 0.25F};
    trial_name(trial, "%dx%dx%dx%d across %d: %s", shape.n, shape.h, shape.w, shape.c, args.across, words);
    args.prologues[1] = trial_prologue(trial, shape, words);
    if (has_word(words, "product")) args.b = trial_prologue_input(trial, shape, &args.prologues[1]);
    if (args.across == ACROSS_PIXELS) shape.h = shape.w = 1;
    else shape.c = VECTOR;
    args.epilogue = trial_epilogue(trial, shape, words, 0);
    collapse_launch(trial_launches(trial), &args);
}

static void naive_collapse(const void *args) {
    const CollapseArgs *sum = args;
    Precision precision = sum->epilogue.precision;
    double *values = naive_values(&sum->epilogue);
    for (int64_t i = 0; i < shape_values(sum->shape); i++) {
        Index to = unflat(sum->shape, i);
        if (sum->across == ACROSS_PIXELS) to.h = to.w = 0;
        else to.c = 0;
        values[flat(sum->epilogue.shape, to)] +=
            reference_value_at(sum->a, precision, i) *
            (sum->b ? naive_load(sum->b, &sum->prologues[1], precision, sum->shape, unflat(sum->shape, i)) : 1) *
            (sum->across == ACROSS_PIXELS ? sum->scale : 1);
    }
    naive_epilogue(&sum->epilogue, values);
}

const Family collapse_family = {"collapse", COUNT_OF(collapse_cases), lay_out_collapse, naive_collapse};

FAMILY_TESTS(collapse)
