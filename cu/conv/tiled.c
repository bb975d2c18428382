#include "cu/conv/conv.h"

#include "cu/gemm/tiled.h"

static const char source[] = "cu/conv/tiled.cu";

void conv_define(Launch *launch, const Conv *conv) {
    DEFINES(launch, {"IMAGES", conv->x.n}, {"X_H", conv->x.h}, {"X_W", conv->x.w}, {"X_C", conv->x.c},
            {"Y_H", conv->y.h}, {"Y_W", conv->y.w}, {"Y_C", conv->y.c}, {"WINDOW_H", conv->window.h},
            {"WINDOW_W", conv->window.w}, {"STRIDE", conv->window.stride}, {"PAD", conv->window.pad});
}

bool conv_forward_tiled(LaunchList *list, const ConvArgs *args) {
    const Conv *conv = &args->conv;
    int64_t m = shape_pixels(conv->y), n = conv->y.c, k = conv_patch_values(conv);
    TiledKernel kernel = {source, "conv_forward", args, sizeof *args, m, n, k, 1, args->epilogue.precision};
    conv_define(tiled_to_epilogue(list, &kernel, &args->epilogue, true), conv);
    return true;
}

/* One problem for each phase of the stride. `k` is that of the phase with the most taps. */
bool conv_data_gradient_tiled(LaunchList *list, const ConvArgs *args) {
    const Conv *conv = &args->conv;
    int stride = conv->window.stride, phases = stride * stride;
    int64_t m = conv->x.n * divide_up(conv->x.h, stride) * divide_up(conv->x.w, stride), n = conv->x.c;
    int64_t k = divide_up(conv->window.h, stride) * divide_up(conv->window.w, stride) * conv->y.c;
    TiledKernel kernel = {source, "conv_data_gradient", args, sizeof *args, m, n, k, phases, args->epilogue.precision};
    conv_define(tiled_to_epilogue(list, &kernel, &args->epilogue, false), conv);
    return true;
}

bool conv_weight_gradient_tiled(LaunchList *list, const ConvWeightsArgs *args) {
    const Conv *conv = &args->conv;
    int64_t m = conv->y.c, n = conv_patch_values(conv), k = shape_pixels(conv->y);
    TiledKernel kernel = {source, "conv_weight_gradient", args, sizeof *args, m, n, k, 1, args->precision};
    conv_define(tiled_to_floats(list, &kernel, &args->gradient), conv);
    return true;
}
