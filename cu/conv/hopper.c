/* Three ways to convolve on Hopper. A 1x1 convolution at stride 1 is a GEMM as it stands. Any other goes through TMA's
 * im2col mode (hopper.cu), unless the halo kernels can take it and the cost model prefers them. */
#include "cu/conv/conv.h"

#include "cu/gemm/gemm.h"
#include "cu/hopper/plan.h"

static const char SOURCE[] = "cu/conv/hopper.cu";

static bool is_gemm(const Conv *conv) { return conv_is_pointwise(conv) && !conv_has_bundles(conv); }

/* TMA's limits; and a tap takes a whole chunk of channels, which is a waste where there are only a few. */
static bool suits_im2col(const Conv *conv, Shape gathered) {
    Window window = conv->window;
    return gathered.c > 2 * VECTOR && window.stride_h == window.stride_w && window.stride_h <= 8 &&
           larger(window.pad_h, window.pad_w) < 64 && larger(window_span_h(window), window_span_w(window)) <= 64;
}

/* The stops of TMA's walk over an image: h by w of them, `stride` apart, from (first_y, first_x). */
typedef struct {
    int h, w, stride, first_y, first_x;
} Walk;

static TensorView im2col_view(const void *data, Shape in, Walk walk, int box_rows) {
    uint64_t pixel = 2 * (uint64_t)in.c;
    TensorView view = {
        data, 4, {in.c, in.w, in.h, in.n}, {pixel, pixel * in.w, pixel * in.w * in.h}, .box = {CHUNK, box_rows}};
    view.im2col = true;
    view.stride = (uint32_t)walk.stride;
    view.lower[0] = walk.first_x;
    view.lower[1] = walk.first_y;
    view.upper[0] = walk.first_x + (walk.w - 1) * walk.stride - (in.w - 1);
    view.upper[1] = walk.first_y + (walk.h - 1) * walk.stride - (in.h - 1);
    return view;
}

#define WALK_DEFINES(walk, conv, pixels)                                                                               \
    {"GRID_H", (walk).h}, {"GRID_W", (walk).w}, {"FIRST_Y", (walk).first_y}, {"FIRST_X", (walk).first_x},              \
        {"X_H", (conv)->x.h}, {"PIXELS", (int32_t)(pixels)}, WINDOW_DEFINES((conv)->window)

static Walk forward_walk(const Conv *conv) {
    return (Walk){conv->y.h, conv->y.w, conv->window.stride_h, -conv->window.pad_h, -conv->window.pad_w};
}

/* One stop for each STRIDE x STRIDE block of x. The first lies on the earliest line of dy that any phase reads. */
static Walk reverse_walk(const Conv *conv) {
    Window window = conv->window;
    int stride = window.stride_h;
    return (Walk){(int)divide_up(conv->x.h, stride), (int)divide_up(conv->x.w, stride), 1,
                  window.pad_h / stride - (window_span_h(window) - 1) / stride,
                  window.pad_w / stride - (window_span_w(window) - 1) / stride};
}

static bool plan_product(LaunchList *list, const ConvArgs *args, bool reverse) {
    const Conv *conv = &args->conv;
    Shape in = reverse ? conv->y : conv->x;
    if (is_gemm(conv))
        return gemm_hopper(list, &(GemmArgs){args->in, args->weights, (int32_t)shape_pixels(in), args->epilogue.shape.c,
                                             in.c, reverse, .epilogue = args->epilogue});
    int taps = window_taps(conv->window), phases = reverse ? conv->window.stride_h * conv->window.stride_w : 1;
    if (!suits_im2col(conv, in) || (phases > 1 && window_is_dilated(conv->window))) return false;

    Walk walk = reverse ? reverse_walk(conv) : forward_walk(conv);
    Channels channels = channels_of(conv_bundle(conv).x, conv_bundle(conv).y, reverse);
    int64_t pixels = (int64_t)in.n * walk.h * walk.w;
    Jobs jobs = product_choose(list->target, &args->epilogue, pixels, channels, taps, phases);
    if (halo_launch_if_faster(list, args, reverse, jobs.clocks)) return true;

    JobKernel kernel = {SOURCE,
                        reverse ? "conv_data_gradient" : "conv_forward",
                        jobs,
                        &args->epilogue,
                        .transposed = reverse,
                        .phases = phases,
                        .channels = channels};
    kernel.pixels = im2col_view(args->in, in, walk, product_box_rows(jobs));
    kernel.weights = weights_view(args->weights, conv->y.c, taps, conv_bundle(conv).x);
    kernel.values_read = smaller(shape_values(in), pixels * taps * in.c);
    product_launch(list, kernel, (const Define[]){WALK_DEFINES(walk, conv, pixels), {NULL, 0}});
    return true;
}

bool conv_forward_hopper(LaunchList *list, const ConvArgs *args) { return plan_product(list, args, false); }
bool conv_data_gradient_hopper(LaunchList *list, const ConvArgs *args) { return plan_product(list, args, true); }

bool conv_weight_gradient_hopper(LaunchList *list, const ConvWeightsArgs *args) {
    const Conv *conv = &args->conv;
    int64_t pixels = shape_pixels(conv->y);
    if (is_gemm(conv))
        return outer_hopper(list, &(OuterArgs){args->dy, args->x, conv->y.c, conv->x.c, (int32_t)pixels,
                                               args->precision, .out = args->gradient});
    if (!suits_im2col(conv, conv->x)) return false;

    Bundle bundle = conv_bundle(conv);
    Pieces pieces =
        outer_choose(list->target, pixels, conv->y.c, window_taps(conv->window), (Channels){bundle.x, bundle.y});
    if (halo_weights_launch_if_faster(list, args, pieces.clocks)) return true;

    Walk walk = forward_walk(conv);
    PieceKernel kernel = {SOURCE,
                          "conv_weight_gradient",
                          pieces,
                          args->gradient,
                          im2col_view(args->x, conv->x, walk, CHUNK),
                          matrix_view(args->dy, pixels, conv->y.c, CHUNK)};
    pieces_launch(list, &kernel, (const Define[]){WALK_DEFINES(walk, conv, pixels), {NULL, 0}});
    return true;
}
