#include "cu/tokens.h"

#include "cu/reference.h"

static const char SOURCE[] = "cu/tokens.cu";

static void patches_image(const void *context, int image, float *values) {
    const PatchesArgs *args = context;
    Shape shape = args->epilogue.shape;
    for (int pixel = image * shape.h * shape.w; pixel < (image + 1) * shape.h * shape.w; pixel++)
        for (int c = 0; c < shape.c; c++) {
            int32_t at = patches_source(args->image, args->channels, args->side, args->backward, pixel, c);
            *values++ = at < 0 ? 0 : reference_value_at(args->in, args->epilogue.precision, at);
        }
}

void patches_reference(const void *args) { epilogue_run(&((const PatchesArgs *)args)->epilogue, patches_image, args); }

void patches_launch(LaunchList *list, const PatchesArgs *args) {
    const Epilogue *epilogue = &args->epilogue;
    Shape image = args->image, in = args->backward ? patches_shape(image, args->channels, args->side) : image;
    const Define defines[] = {{"IMAGE_H", image.h},
                              {"IMAGE_W", image.w},
                              {"IMAGE_C", image.c},
                              {"CHANNELS", args->channels},
                              {"SIDE", args->side},
                              {"BACKWARD", args->backward},
                              {0}};
    if (list->target.tier != TIER_CPU)
        epilogue_stream(list, (StreamKernel){SOURCE, "patches", args, sizeof *args, epilogue, .defines = defines});
    else
        launch_reference(list, "patches", patches_reference, args, sizeof *args)->bytes =
            (double)shape_values(in) * precision_bytes(epilogue->precision) + epilogue_bytes(epilogue);
}

static void tokens_image(const void *context, int image, float *values) {
    const TokensArgs *args = context;
    Shape shape = args->epilogue.shape;
    memset(values, 0, (size_t)values_per_image(shape) * sizeof *values);
    for (int64_t token = 0; token < (int64_t)shape.h * shape.w; token++) {
        int64_t from = args->first + token;
        if (from >= 0 && from < args->in_tokens)
            reference_load(values + token * shape.c, args->in, args->epilogue.precision,
                           ((int64_t)image * args->in_tokens + from) * shape.c, shape.c);
    }
    for (int c = 0; args->leader && c < shape.c; c++) values[c] += args->leader[c];
}

void tokens_reference(const void *args) { epilogue_run(&((const TokensArgs *)args)->epilogue, tokens_image, args); }

void tokens_launch(LaunchList *list, const TokensArgs *args) {
    const Epilogue *epilogue = &args->epilogue;
    Shape shape = epilogue->shape;
    Shape read = {shape.n, 1, (int32_t)smaller((int64_t)shape.h * shape.w, args->in_tokens), shape.c};
    const Define defines[] = {{"TOKENS", shape.h * shape.w},
                              {"IN_TOKENS", args->in_tokens},
                              {"FIRST", args->first},
                              {"WITH_LEADER", args->leader != NULL},
                              {0}};
    if (list->target.tier != TIER_CPU)
        epilogue_stream(list, (StreamKernel){SOURCE, "tokens", args, sizeof *args, epilogue, .defines = defines});
    else
        launch_reference(list, "tokens", tokens_reference, args, sizeof *args)->bytes =
            (double)shape_values(read) * precision_bytes(epilogue->precision) + epilogue_bytes(epilogue);
}
