#include "cu/tokens.h"
#include "tests/cu/harness.h"
#include "tests/cu/naive.h"
#include "tests/shim/families.h"

static const struct {
    Shape image; /* with the channels in use */
    int side;
    const char *words;
} patches_cases[] = {
    {{2, 30, 43, 3}, 14, ""},           {{2, 30, 43, 3}, 14, "backward"}, {{3, 32, 48, 3}, 16, ""},
    {{3, 12, 20, 3}, 4, "add"},         {{2, 9, 7, 1}, 3, "sums"},        {{2, 6, 4, 20}, 2, ""},
    {{2, 7, 4, 20}, 2, "backward add"},
};

static void lay_out_patches(Trial *trial, int index) {
    Shape image = patches_cases[index].image;
    const char *words = patches_cases[index].words;
    PatchesArgs args = {
        .channels = image.c, .side = patches_cases[index].side, .backward = has_word(words, "backward")};
    trial_name(trial, "%dx%dx%dx%d by %d: %s", image.n, image.h, image.w, image.c, args.side, words);
    image.c = (int32_t)round_up(image.c, VECTOR);
    args.image = image;
    Shape patches = patches_shape(image, args.channels, args.side), in = args.backward ? patches : image;
    args.in = trial_input(trial, "in", in, in.c);
    args.epilogue = trial_epilogue(trial, args.backward ? image : patches, words, 0);
    patches_launch(trial_launches(trial), &args);
}

static void naive_patches(const void *arguments) {
    const PatchesArgs *args = arguments;
    int side = args->side;
    Shape patches = patches_shape(args->image, args->channels, side);
    double *result = naive_values(&args->epilogue);
    for (int64_t i = 0; i < shape_values(args->image); i++) {
        Index at = unflat(args->image, i);
        Index to = {at.n, at.h / side, at.w / side, (at.h % side * side + at.w % side) * args->channels + at.c};
        if (at.c >= args->channels || to.h >= patches.h || to.w >= patches.w) continue;
        int64_t j = flat(patches, to);
        result[args->backward ? i : j] = reference_value_at(args->in, args->epilogue.precision, args->backward ? j : i);
    }
    naive_epilogue(&args->epilogue, result);
}

static const struct {
    Shape shape;
    int in_tokens, first, table_rows;
    const char *words;
} token_cases[] = {
    {{11, 1, 17, 24}, 16, -1, 1, ""},        /* a class token */
    {{3, 4, 4, 24}, 17, 1, 0, "sums short"}, /* its gradient */
    {{19, 1, 50, 384}, 50, 0, 50, ""},       /* a position table */
    {{5, 1, 1, 8}, 10, 3, 0, ""},            /* one token */
    {{5, 1, 10, 264}, 1, -3, 0, "add"},      /* its gradient */
};

static Shape name_tokens(Trial *trial, int index) {
    Shape shape = token_cases[index].shape;
    trial_name(trial, "%dx%dx%dx%d from token %d", shape.n, shape.h, shape.w, shape.c, token_cases[index].first);
    return shape;
}

static void lay_out_tokens(Trial *trial, int index) {
    Shape shape = name_tokens(trial, index);
    TokensArgs args = {.in_tokens = token_cases[index].in_tokens,
                       token_cases[index].first,
                       .table_rows = token_cases[index].table_rows};
    args.in = trial_input(trial, "in", (Shape){shape.n, 1, args.in_tokens, shape.c}, shape.c);
    if (args.table_rows) args.table = trial_floats(trial, "table", (int64_t)args.table_rows * shape.c, -1, 1);
    args.epilogue = trial_epilogue(trial, shape, token_cases[index].words, 0);
    tokens_launch(trial_launches(trial), &args);
}

static void naive_tokens(const void *arguments) {
    const TokensArgs *args = arguments;
    Shape shape = args->epilogue.shape, in = {shape.n, 1, args->in_tokens, shape.c};
    double *result = naive_values(&args->epilogue);
    for (int64_t i = 0; i < shape_values(shape); i++) {
        Index at = unflat((Shape){shape.n, 1, shape.h * shape.w, shape.c}, i);
        if (at.w < args->table_rows) result[i] = args->table[at.w * shape.c + at.c];
        at.w += args->first;
        if (at.w >= 0 && at.w < in.w) result[i] += reference_value_at(args->in, args->epilogue.precision, flat(in, at));
    }
    naive_epilogue(&args->epilogue, result);
}

static void lay_out_table_gradient(Trial *trial, int index) {
    Shape shape = name_tokens(trial, index);
    TableGradientArgs args = {trial_input(trial, "dy", shape, shape.c), shape, trial->precision,
                              .table_rows = (int32_t)larger(token_cases[index].table_rows, 1)};
    args.gradient = trial_output(trial, "gradient", VALUE_FP32, (int64_t)args.table_rows * shape.c, 0);
    table_gradient_launch(trial_launches(trial), &args);
}

static void naive_table_gradient(const void *arguments) {
    const TableGradientArgs *args = arguments;
    int64_t count = (int64_t)args->table_rows * args->shape.c, image = values_per_image(args->shape);
    memset(args->gradient, 0, (size_t)count * sizeof(float));
    for (int64_t i = 0; i < shape_values(args->shape); i++)
        if (i % image < count) args->gradient[i % image] += reference_value_at(args->dy, args->precision, i);
}

static const Family patches_family = {"patches", COUNT_OF(patches_cases), lay_out_patches, naive_patches};
static const Family tokens_family = {"tokens", COUNT_OF(token_cases), lay_out_tokens, naive_tokens};
static const Family table_gradient_family = {"table_gradient", COUNT_OF(token_cases), lay_out_table_gradient,
                                             naive_table_gradient};

FAMILY_TESTS(patches)
FAMILY_TESTS(tokens)
FAMILY_TESTS(table_gradient)
SHIM_PORTABLE(patches)
SHIM_PORTABLE(tokens)
SHIM_PORTABLE(table_gradient)
