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
    int in_tokens, first;
    const char *words;
} token_cases[] = {
    {{11, 1, 17, 24}, 16, -1, "leader"},                                 /* a class token */
    {{3, 4, 4, 24}, 17, 1, "sums short"},                                /* its gradient */
    {{19, 1, 50, 384}, 49, -1, "leader add"}, {{5, 1, 1, 8}, 10, 3, ""}, /* one token */
    {{5, 1, 10, 264}, 1, -3, "add"},                                     /* its gradient */
};

static void lay_out_tokens(Trial *trial, int index) {
    Shape shape = token_cases[index].shape;
    TokensArgs args = {.in_tokens = token_cases[index].in_tokens, .first = token_cases[index].first};
    trial_name(trial, "%dx%dx%dx%d from token %d", shape.n, shape.h, shape.w, shape.c, args.first);
    args.in = trial_input(trial, "in", (Shape){shape.n, 1, args.in_tokens, shape.c}, shape.c);
    if (has_word(token_cases[index].words, "leader")) args.leader = trial_floats(trial, "leader", shape.c, -1, 1);
    args.epilogue = trial_epilogue(trial, shape, token_cases[index].words, 0);
    tokens_launch(trial_launches(trial), &args);
}

static void naive_tokens(const void *arguments) {
    const TokensArgs *args = arguments;
    Shape shape = args->epilogue.shape, in = {shape.n, 1, args->in_tokens, shape.c};
    double *result = naive_values(&args->epilogue);
    for (int64_t i = 0; i < shape_values(shape); i++) {
        Index at = unflat((Shape){shape.n, 1, shape.h * shape.w, shape.c}, i);
        if (at.w == 0 && args->leader) result[i] = args->leader[at.c];
        at.w += args->first;
        if (at.w >= 0 && at.w < in.w) result[i] += reference_value_at(args->in, args->epilogue.precision, flat(in, at));
    }
    naive_epilogue(&args->epilogue, result);
}

static const Family patches_family = {"patches", COUNT_OF(patches_cases), lay_out_patches, naive_patches};
static const Family tokens_family = {"tokens", COUNT_OF(token_cases), lay_out_tokens, naive_tokens};

FAMILY_TESTS(patches)
FAMILY_TESTS(tokens)
SHIM_PORTABLE(patches)
SHIM_PORTABLE(tokens)
