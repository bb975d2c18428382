/* A grouped convolution is several narrow ones side by side, often too narrow for a tensor core. So neighbouring groups
 * are taken together as a bundle of 64 channels, an ordinary convolution whose weights are block-diagonal:
 *
 *                    channels of x
 *                    w w . . . . | . . . . . .       Two bundles of three groups each. Only the zeros
 *     channels       w w . . . . | . . . . . .       within a bundle are stored and multiplied, and the
 *     of y           . . w w . . | . . . . . .       tensor cores do that in about the time that memory
 *                    . . w w . . | . . . . . .       takes to deliver x.
 *
 * A small kernel spreads the weights out before each pass, and another picks the diagonal out of their gradient. */
#include "cu/conv/conv.h"

#include "cu/reference.h"

enum { BUNDLE_UNIT = 64, THREADS = 256 };

Bundle conv_bundle(const Conv *conv) {
    int32_t inputs = conv->x_channels / conv->groups, outputs = conv->y_channels / conv->groups;
    int32_t groups = BUNDLE_UNIT / common_divisor(BUNDLE_UNIT, common_divisor(inputs, outputs));
    return groups < conv->groups ? (Bundle){groups * inputs, groups * outputs} : (Bundle){conv->x.c, conv->y.c};
}

size_t conv_bundled_values(const Conv *conv) {
    return (size_t)conv->y.c * (size_t)window_taps(conv->window) * (size_t)conv_bundle(conv).x;
}

static void plan_kernel(LaunchList *list, const char *entry, const Conv *conv, Precision precision, BundleArgs args,
                        int64_t values) {
    Launch *launch = launch_kernel(list, "cu/conv/grouped.cu", entry, &args, sizeof args);
    launch->grid[0] = (uint32_t)divide_up(values / VECTOR, THREADS);
    launch->threads = THREADS;
    conv_define(launch, conv);
    DEFINES(launch, {"BF16", precision == PRECISION_BF16}, {"THREADS", THREADS}, {"GROUPS", conv->groups},
            {"GROUP_X", conv->x_channels / conv->groups}, {"GROUP_Y", conv->y_channels / conv->groups});
}

void conv_bundle_launch(LaunchList *list, const Conv *conv, Precision precision, BundleArgs weights) {
    plan_kernel(list, "bundle_weights", conv, precision, weights, (int64_t)conv_bundled_values(conv));
}

void conv_unbundle_launch(LaunchList *list, const Conv *conv, BundleArgs gradient) {
    plan_kernel(list, "unbundle_gradient", conv, PRECISION_FP32, gradient, conv->y.c * conv_patch_values(conv));
}

/* The references work on one image at a time, in fp32. Each visits every pair of a filter's tap and a pixel of y. */

typedef struct {
    const Conv *conv;
    Precision precision;
    const void *in; /* x, or dy for the data gradient */
    float *x, *weights, *y;
} Pass;

/* `x` and `tap` are one group's channels. */
typedef void Visit(float *restrict x, float *restrict tap, float *restrict y, int channels);

static inline void visit_image(const Pass *pass, Visit *visit) {
    const Conv *conv = pass->conv;
    Window window = conv->window;
    int inputs = conv->x_channels / conv->groups, outputs = conv->y_channels / conv->groups;
    for (int64_t pixel = 0; pixel < (int64_t)conv->y.h * conv->y.w; pixel++)
        for (int64_t tap = 0; tap < window_taps(window); tap++) {
            int64_t row = pixel / conv->y.w * window.stride_h - window.pad_h + tap / window.w * window.dilation_h;
            int64_t column = pixel % conv->y.w * window.stride_w - window.pad_w + tap % window.w * window.dilation_w;
            if (row < 0 || row >= conv->x.h || column < 0 || column >= conv->x.w) continue;
            float *x = pass->x + (row * conv->x.w + column) * conv->x.c, *y = pass->y + pixel * conv->y.c;
            float *filter = pass->weights + tap * conv_tap_values(conv);
            int64_t filter_values = conv_patch_values(conv);
            for (int group = 0; group < conv->groups; group++, x += inputs)
                for (int k = 0; k < outputs; k++, filter += filter_values) visit(x, filter, y++, inputs);
        }
}

static void add_to_y(float *restrict x, float *restrict tap, float *restrict y, int channels) {
    for (int c = 0; c < channels; c++) *y += x[c] * tap[c];
}

static void add_to_x(float *restrict x, float *restrict tap, float *restrict y, int channels) {
    for (int c = 0; c < channels; c++) x[c] += tap[c] * *y;
}

static void add_to_tap(float *restrict x, float *restrict tap, float *restrict y, int channels) {
    for (int c = 0; c < channels; c++) tap[c] += x[c] * *y;
}

static float *image_floats(Shape shape) { return reference_alloc(values_per_image(shape), sizeof(float)); }

static void forward_image(const void *context, int image, float *y) {
    Pass pass = *(const Pass *)context;
    reference_load_image(pass.x, pass.in, pass.precision, pass.conv->x, image);
    pass.y = memset(y, 0, (size_t)values_per_image(pass.conv->y) * sizeof *y);
    visit_image(&pass, add_to_y);
}

static void backward_image(const void *context, int image, float *dx) {
    Pass pass = *(const Pass *)context;
    reference_load_image(pass.y, pass.in, pass.precision, pass.conv->y, image);
    pass.x = memset(dx, 0, (size_t)values_per_image(pass.conv->x) * sizeof *dx);
    visit_image(&pass, add_to_x);
}

static void run(const ConvArgs *args, ImageSource *source) {
    const Conv *conv = &args->conv;
    int64_t count = conv->y.c * conv_patch_values(conv);
    Pass pass = {conv,
                 args->epilogue.precision,
                 args->in,
                 image_floats(conv->x),
                 reference_alloc(count, sizeof(float)),
                 image_floats(conv->y)};
    reference_load(pass.weights, args->weights, pass.precision, 0, count);
    epilogue_run(&args->epilogue, source, &pass);
    free(pass.y), free(pass.weights), free(pass.x);
}

void grouped_forward_reference(const ConvArgs *args) { run(args, forward_image); }
void grouped_data_gradient_reference(const ConvArgs *args) { run(args, backward_image); }

void grouped_weight_gradient_reference(const ConvWeightsArgs *args) {
    const Conv *conv = &args->conv;
    Pass pass = {conv, .x = image_floats(conv->x), .weights = args->gradient, .y = image_floats(conv->y)};
    memset(args->gradient, 0, (size_t)(conv->y.c * conv_patch_values(conv)) * sizeof(float));
    for (int image = 0; image < conv->x.n; image++) {
        reference_load_image(pass.x, args->x, args->precision, conv->x, image);
        reference_load_image(pass.y, args->dy, args->precision, conv->y, image);
        visit_image(&pass, add_to_tap);
    }
    free(pass.y), free(pass.x);
}
