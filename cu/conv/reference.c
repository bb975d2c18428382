/* A convolution is a matrix product in disguise. Lay one image on a canvas with its padding around it. The value under
 * tap t of the window at output pixel p is then canvas[origins[p] + taps[t]]: a matrix of patches, never written out.
 *
 *     forward           y[p][k]      = sum over t of patch[p][t] * w[k][t]
 *     weight gradient   dw[k][t]     = sum over p of patch[p][t] * dy[p][k]
 *     data gradient     patch[p][t] += sum over k of dy[p][k] * w[k][t]
 *
 * A tap is a row, a column and an input channel. */
#include "cu/conv/conv.h"

#include "cu/epilogue/epilogue.h"
#include "cu/gemm/reference.h"
#include "cu/launch.h"
#include "cu/reference.h"

/* How many output pixels' patches the data gradient holds at once. */
enum { PATCH_BATCH = 60 };

typedef struct {
    Conv conv;
    Shape shape; /* of one padded image, with only the channels that the pass needs */
    float *values;
    Axis origins, taps;
} Canvas;

static Canvas canvas_create(const Conv *conv, int channels) {
    Window window = conv->window;
    int64_t h = larger(window.pad_h + conv->x.h, (conv->y.h - 1) * window.stride_h + window_span_h(window));
    int64_t w = larger(window.pad_w + conv->x.w, (conv->y.w - 1) * window.stride_w + window_span_w(window));
    Shape shape = {1, (int32_t)h, (int32_t)w, channels};
    Canvas canvas = {*conv, shape, reference_alloc(values_per_image(shape), sizeof(float)),
                     axis_strided((int64_t)conv->y.h * conv->y.w, 0),
                     axis_strided((int64_t)window.h * window.w * channels, 0)};
    int64_t pitch = (int64_t)shape.w * channels, window_pitch = (int64_t)window.w * channels;
    for (int64_t p = 0; p < canvas.origins.count; p++)
        canvas.origins.offsets[p] =
            p / conv->y.w * window.stride_h * pitch + p % conv->y.w * window.stride_w * channels;
    for (int64_t t = 0; t < canvas.taps.count; t++)
        canvas.taps.offsets[t] = t / window_pitch * window.dilation_h * pitch +
                                 t % window_pitch / channels * window.dilation_w * channels + t % channels;
    return canvas;
}

static void canvas_free(Canvas *canvas) {
    free(canvas->taps.offsets), free(canvas->origins.offsets), free(canvas->values);
}

/* Where row y of the image starts. */
static float *canvas_row(const Canvas *canvas, int64_t y) {
    Window window = canvas->conv.window;
    return canvas->values + ((y + window.pad_h) * canvas->shape.w + window.pad_w) * canvas->shape.c;
}

static void canvas_load(const Canvas *canvas, const void *x, Precision precision, int64_t image) {
    Shape shape = canvas->conv.x;
    int64_t channels = canvas->shape.c;
    for (int y = 0; y < shape.h; y++) {
        float *row = canvas_row(canvas, y);
        int64_t first = (image * shape.h + y) * shape.w * shape.c;
        if (channels == shape.c) reference_load(row, x, precision, first, shape.w * channels);
        else
            for (int c = 0; c < channels; c++)
                for (int64_t i = 0; i < shape.w; i++)
                    row[i * channels + c] = reference_value_at(x, precision, first + i * shape.c + c);
    }
}

/* Where a filter keeps tap t of the canvas. */
static int64_t place_in_filter(const Canvas *canvas, int64_t t) {
    return t / canvas->shape.c * canvas->conv.x.c + t % canvas->shape.c;
}

typedef struct {
    const ConvArgs *args;
    Canvas canvas;
    float *weights; /* [tap][k] */
} Forward;

static void forward_image(const void *context, int image, float *y) {
    const Forward *forward = context;
    const Canvas *canvas = &forward->canvas;
    int filters = canvas->conv.y.c;
    canvas_load(canvas, forward->args->in, forward->args->epilogue.precision, image);
    memset(y, 0, (size_t)values_per_image(canvas->conv.y) * sizeof *y);
    product_add(&(Product){canvas->values, canvas->origins, canvas->taps, forward->weights, PRECISION_FP32, y,
                           .columns = filters, .b_pitch = filters, .out_pitch = filters});
}

static void dense_forward(const ConvArgs *pass) {
    const Conv *conv = &pass->conv;
    Canvas canvas = canvas_create(conv, conv->x_channels);
    float *weights = reference_alloc(canvas.taps.count * conv->y.c, sizeof(float));
    for (int64_t t = 0; t < canvas.taps.count; t++) {
        int64_t place = place_in_filter(&canvas, t);
        for (int k = 0; k < conv->y.c; k++)
            weights[t * conv->y.c + k] =
                reference_value_at(pass->weights, pass->epilogue.precision, k * conv_patch_values(conv) + place);
    }
    epilogue_run(&pass->epilogue, forward_image, &(Forward){pass, canvas, weights});
    free(weights);
    canvas_free(&canvas);
}

static void dense_weight_gradient(const ConvWeightsArgs *pass) {
    const Conv *conv = &pass->conv;
    int filters = conv->y.c;
    Canvas canvas = canvas_create(conv, conv->x_channels);
    float *sums = reference_alloc(canvas.taps.count * filters, sizeof(float)); /* [tap][k] */
    for (int image = 0; image < conv->x.n; image++) {
        const char *dy = (const char *)pass->dy + image * values_per_image(conv->y) * precision_bytes(pass->precision);
        canvas_load(&canvas, pass->x, pass->precision, image);
        product_add(&(Product){canvas.values, canvas.taps, canvas.origins, dy, pass->precision, sums,
                               .columns = filters, .b_pitch = filters, .out_pitch = filters});
    }
    memset(pass->gradient, 0, (size_t)(filters * conv_patch_values(conv)) * sizeof(float));
    for (int64_t t = 0; t < canvas.taps.count; t++) {
        int64_t place = place_in_filter(&canvas, t);
        for (int k = 0; k < filters; k++) pass->gradient[k * conv_patch_values(conv) + place] = sums[t * filters + k];
    }
    free(sums);
    canvas_free(&canvas);
}

typedef struct {
    const ConvArgs *args;
    Canvas canvas;
    float *dy;       /* of PATCH_BATCH pixels */
    Product patches; /* of that dy and the weights */
} Backward;

static void add_patch(const Canvas *canvas, int64_t pixel, const float *restrict patch) {
    Window window = canvas->conv.window;
    int64_t length = (int64_t)(window.dilation_w == 1 ? window.w : 1) * canvas->shape.c; /* of a run without gaps */
    for (int64_t t = 0; t < canvas->taps.count; t += length) {
        float *row = canvas->values + canvas->origins.offsets[pixel] + canvas->taps.offsets[t];
        for (int64_t i = 0; i < length; i++) row[i] += patch[t + i];
    }
}

static void backward_image(const void *context, int image, float *dx) {
    const Backward *backward = context;
    const Canvas *canvas = &backward->canvas;
    Shape x = canvas->conv.x, y = canvas->conv.y;
    Product patches = backward->patches;
    memset(canvas->values, 0, (size_t)values_per_image(canvas->shape) * sizeof(float));
    for (int64_t first = 0; first < canvas->origins.count; first += PATCH_BATCH) {
        int64_t count = patches.rows.count = smaller(PATCH_BATCH, canvas->origins.count - first);
        reference_load(backward->dy, backward->args->in, patches.b_precision, image * values_per_image(y) + first * y.c,
                       count * y.c);
        memset(patches.out, 0, (size_t)(count * patches.columns) * sizeof(float));
        product_add(&patches);
        for (int64_t p = 0; p < count; p++) add_patch(canvas, first + p, patches.out + p * patches.columns);
    }
    for (int64_t row = 0; row < x.h; row++)
        memcpy(dx + row * x.w * x.c, canvas_row(canvas, row), (size_t)x.w * x.c * sizeof *dx);
}

static void dense_data_gradient(const ConvArgs *pass) {
    const Conv *conv = &pass->conv;
    int64_t taps = conv_patch_values(conv);
    float *dy = reference_alloc((int64_t)PATCH_BATCH * conv->y.c, sizeof(float));
    Product patches = {.a = dy,
                       .rows = axis_strided(PATCH_BATCH, conv->y.c),
                       .depth = axis_strided(conv->y_channels, 1),
                       .b = pass->weights,
                       .b_precision = pass->epilogue.precision,
                       .out = reference_alloc(PATCH_BATCH * taps, sizeof(float)),
                       .columns = taps,
                       .b_pitch = taps,
                       .out_pitch = taps};
    Backward backward = {pass, canvas_create(conv, conv->x.c), dy, patches};
    epilogue_run(&pass->epilogue, backward_image, &backward);
    canvas_free(&backward.canvas);
    free(patches.out), free(patches.depth.offsets), free(patches.rows.offsets), free(dy);
}

void conv_forward_reference(const void *args) {
    const ConvArgs *pass = args;
    (pass->conv.groups > 1 ? grouped_forward_reference : dense_forward)(pass);
}

void conv_data_gradient_reference(const void *args) {
    const ConvArgs *pass = args;
    (pass->conv.groups > 1 ? grouped_data_gradient_reference : dense_data_gradient)(pass);
}

void conv_weight_gradient_reference(const void *args) {
    const ConvWeightsArgs *pass = args;
    (pass->conv.groups > 1 ? grouped_weight_gradient_reference : dense_weight_gradient)(pass);
}
