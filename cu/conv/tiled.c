#include "cu/conv/conv.h"

#include "cu/gemm/tiled.h"

static const char source[] = "cu/conv/tiled.cu";

void conv_define(Launch *launch, const Conv *conv) {
    Bundle bundle = conv_bundle(conv);
    DEFINES(launch, {"IMAGES", conv->x.n}, {"X_H", conv->x.h}, {"X_W", conv->x.w}, {"X_C", conv->x.c},
            {"Y_H", conv->y.h}, {"Y_W", conv->y.w}, {"Y_C", conv->y.c}, {"BUNDLE_X", bundle.x}, {"BUNDLE_Y", bundle.y},
            WINDOW_DEFINES(conv->window));
}

/* A tile must lie within one bundle. */
static int tile_unit(const Conv *conv, int bundle_channels) { return conv_has_bundles(conv) ? bundle_channels : 0; }

bool conv_forward_tiled(LaunchList *list, const ConvArgs *args) {
    const Conv *conv = &args->conv;
    Bundle bundle = conv_bundle(conv);
    int64_t m = shape_pixels(conv->y), n = conv->y.c, k = (int64_t)window_taps(conv->window) * bundle.x;
    TiledKernel kernel = {source,
                          "conv_forward",
                          args,
                          sizeof *args,
                          m,
                          n,
                          k,
                          1,
                          args->epilogue.precision,
                          .unit_n = tile_unit(conv, bundle.y)};
    conv_define(tiled_to_epilogue(list, &kernel, &args->epilogue, true), conv);
    return true;
}

/* The most taps along one axis that reach the same pixel of x. */
static int64_t phase_taps(int taps, int stride, int dilation) {
    return divide_up(taps, stride / common_divisor(stride, dilation));
}

/* One problem for each phase of the stride. `k` is that of the phase with the most taps. */
bool conv_data_gradient_tiled(LaunchList *list, const ConvArgs *args) {
    const Conv *conv = &args->conv;
    Window window = conv->window;
    Bundle bundle = conv_bundle(conv);
    int phases = window.stride_h * window.stride_w;
    int64_t m = conv->x.n * divide_up(conv->x.h, window.stride_h) * divide_up(conv->x.w, window.stride_w),
            n = conv->x.c;
    int64_t k = phase_taps(window.h, window.stride_h, window.dilation_h) *
                phase_taps(window.w, window.stride_w, window.dilation_w) * bundle.y;
    TiledKernel kernel = {source,
                          "conv_data_gradient",
                          args,
                          sizeof *args,
                          m,
                          n,
                          k,
                          phases,
                          args->epilogue.precision,
                          .unit_n = tile_unit(conv, bundle.x)};
    conv_define(tiled_to_epilogue(list, &kernel, &args->epilogue, false), conv);
    return true;
}

bool conv_weight_gradient_tiled(LaunchList *list, const ConvWeightsArgs *args) {
    const Conv *conv = &args->conv;
    Bundle bundle = conv_bundle(conv);
    int64_t m = conv->y.c, n = (int64_t)window_taps(conv->window) * bundle.x, k = shape_pixels(conv->y);
    TiledKernel kernel = {source,
                          "conv_weight_gradient",
                          args,
                          sizeof *args,
                          m,
                          n,
                          k,
                          1,
                          args->precision,
                          .unit_m = tile_unit(conv, bundle.y)};
    conv_define(tiled_to_floats(list, &kernel, &args->gradient), conv);
    return true;
}
