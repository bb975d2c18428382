/* The sums are drawn, not summed from x, which tests the formulas just as well. gradients.c uses real ones. */
#include "cu/batchnorm.h"
#include "tests/cu/harness.h"
#include "tests/cu/naive.h"

#define EPSILON 1e-3F

typedef struct {
    Shape shape;
    const char *mode; /* "short" or "empty" */
    const char *forward, *backward;
} NormCase;

static const NormCase cases[] = {
    {{5, 7, 3, 24}, "short", "add relu mask", "sums short"},
    {{3, 5, 7, 8}, "", "", ""},
    {{1, 1, 1, 8}, "", "relu", "add"},
    {{3, 4, 6, 16}, "empty", "relu mask", "relu-dx"},
    {{3, 4, 6, 40}, "", "affine-out silu", "unpool"},
    {{4, 8, 6, 264}, "", "pool choices relu mask", "add relu-dx sums products partner"},
    {{37, 1, 1, 120}, "short", "sums products short", ""},
    {{3, 7, 7, 2048}, "", "relu mask", ""},
    {{3, 6, 10, 24}, "short", "pool choices relu mask", ""},
    {{9, 28, 30, 72}, "", "pool choices", "add"},
    {{2, 5, 3, 16}, "", "relu mask add", ""},
    {{7, 29, 31, 64}, "short", "add relu mask", ""},
};

static Shape name_norm(Trial *trial, const NormCase *row, const char *stages) {
    Shape shape = row->shape;
    trial_name(trial, "%dx%dx%dx%d %s: %s", shape.n, shape.h, shape.w, shape.c, row->mode, stages);
    return shape;
}

/* Per-channel sums whose means over the counted values lie between the bounds. */
static float *take_sums(Trial *trial, const char *name, const NormCase *row, float least, float most) {
    float count = (float)(counted_samples(row->shape.n, row->mode) * row->shape.h * row->shape.w);
    return trial_floats(trial, name, row->shape.c, least * count, most * count);
}

static void lay_out_forward(Trial *trial, int index) {
    const NormCase *row = &cases[index];
    Shape shape = name_norm(trial, row, row->forward);
    BatchNormArgs args = {.x = trial_input(trial, "x", shape, shape.c), .momentum = 0.1F, .epsilon = EPSILON};
    args.scale = trial_floats(trial, "scale", shape.c, -0.7F, 1.9F);
    args.shift = trial_floats(trial, "shift", shape.c, -0.53F, 0.61F);
    args.sums = take_sums(trial, "x sums", row, -0.5F, 0.5F);
    args.squares = take_sums(trial, "x squares", row, 0.3F, 2);
    args.step = trial_step(trial, shape.n, row->mode);
    if (has_word(row->forward, "affine-out"))
        args.affine = trial_output(trial, "affine", VALUE_FP32, 2 * (int64_t)shape.c, 1e-5);
    args.running_mean = trial_floats(trial, "running mean", shape.c, -1, 1);
    trial_writable(trial, 1e-5);
    args.running_variance = trial_floats(trial, "running variance", shape.c, 0.1F, 2);
    trial_writable(trial, 1e-5);
    args.epilogue = trial_epilogue(trial, shape, row->forward, trial_rounding(trial));
    batchnorm_forward_launch(trial_launches(trial), &args);
}

static void lay_out_backward(Trial *trial, int index) {
    const NormCase *row = &cases[index];
    Shape shape = name_norm(trial, row, row->backward);
    BatchNormGradientArgs args = {.x = trial_input(trial, "x", shape, shape.c), .epsilon = EPSILON};
    args.dy = trial_input(trial, "dy", shape, shape.c);
    args.scale = trial_floats(trial, "scale", shape.c, -0.7F, 1.9F);
    args.sums = take_sums(trial, "x sums", row, -0.5F, 0.5F);
    args.squares = take_sums(trial, "x squares", row, 0.3F, 2);
    args.dy_sums = take_sums(trial, "dy sums", row, -0.5F, 0.5F);
    args.dy_products = take_sums(trial, "dy products", row, -0.5F, 0.5F);
    args.scale_gradient = trial_output(trial, "scale gradient", VALUE_FP32, shape.c, 1e-5);
    args.step = trial_step(trial, shape.n, row->mode);
    args.epilogue = trial_epilogue(trial, shape, row->backward, trial_rounding(trial));
    batchnorm_backward_launch(trial_launches(trial), &args);
}

static double variance_of(double sum, double squares, double count) { return squares / count - pow(sum / count, 2); }

static void naive_affine(float *affine, int channels, int c, double factor, double mean, double shift) {
    affine[c] = (float)factor;
    affine[channels + c] = (float)(shift - mean * factor);
}

static void naive_forward(const void *args) {
    const BatchNormArgs *norm = args;
    Shape shape = norm->epilogue.shape;
    int pixels = norm->step->samples * shape.h * shape.w;
    double *y = naive_values(&norm->epilogue);
    for (int c = 0; pixels && c < shape.c; c++) {
        double mean = norm->sums[c] / (double)pixels;
        double variance = variance_of(norm->sums[c], norm->squares[c], pixels);
        for (int i = c; i < pixels * shape.c; i += shape.c) {
            double x = reference_value_at(norm->x, norm->epilogue.precision, i);
            y[i] = (x - mean) / sqrt(variance + EPSILON) * norm->scale[c] + norm->shift[c];
        }
        if (norm->affine)
            naive_affine(norm->affine, shape.c, c, norm->scale[c] / sqrt(variance + EPSILON), mean, norm->shift[c]);
        norm->running_mean[c] = (float)(0.9 * norm->running_mean[c] + 0.1 * mean);
        norm->running_variance[c] =
            (float)(0.9 * norm->running_variance[c] + 0.1 * variance * pixels / fmax(pixels - 1, 1));
    }
    naive_epilogue(&norm->epilogue, y);
}

static void naive_backward(const void *args) {
    const BatchNormGradientArgs *norm = args;
    Shape shape = norm->epilogue.shape;
    int pixels = norm->step->samples * shape.h * shape.w;
    double *dx = naive_values(&norm->epilogue);
    for (int c = 0; c < shape.c; c++) {
        double mean = norm->sums[c] / (double)pixels;
        double deviation = sqrt(variance_of(norm->sums[c], norm->squares[c], pixels) + EPSILON);
        double scale_gradient = pixels ? (norm->dy_products[c] - mean * norm->dy_sums[c]) / deviation : 0;
        for (int i = c; i < pixels * shape.c; i += shape.c) {
            double normalised = (reference_value_at(norm->x, norm->epilogue.precision, i) - mean) / deviation;
            double dy = reference_value_at(norm->dy, norm->epilogue.precision, i);
            dx[i] = norm->scale[c] / deviation * (dy - (norm->dy_sums[c] + normalised * scale_gradient) / pixels);
        }
        norm->scale_gradient[c] = (float)scale_gradient;
    }
    naive_epilogue(&norm->epilogue, dx);
}

const Family batchnorm_forward_family = {"batchnorm_forward", COUNT_OF(cases), lay_out_forward, naive_forward};
const Family batchnorm_backward_family = {"batchnorm_backward", COUNT_OF(cases), lay_out_backward, naive_backward};

static void lay_out_fold(Trial *trial, int index) {
    BatchNormFoldArgs args = {.channels = index ? 8 : 264, .epsilon = EPSILON};
    trial_name(trial, "%d", args.channels);
    args.scale = trial_floats(trial, "scale", args.channels, -0.7F, 1.9F);
    args.shift = trial_floats(trial, "shift", args.channels, -0.53F, 0.61F);
    args.running_mean = trial_floats(trial, "running mean", args.channels, -1, 1);
    args.running_variance = trial_floats(trial, "running variance", args.channels, 0.1F, 2);
    args.affine = trial_output(trial, "affine", VALUE_FP32, 2 * (int64_t)args.channels, 1e-5);
    batchnorm_fold_launch(trial_launches(trial), &args);
}

static void naive_fold(const void *args) {
    const BatchNormFoldArgs *fold = args;
    for (int c = 0; c < fold->channels; c++)
        naive_affine(fold->affine, fold->channels, c,
                     fold->scale[c] / sqrt((double)fold->running_variance[c] + EPSILON), fold->running_mean[c],
                     fold->shift[c]);
}

const Family batchnorm_fold_family = {"batchnorm_fold", 2, lay_out_fold, naive_fold};

FAMILY_TESTS(batchnorm_fold)
FAMILY_TESTS(batchnorm_forward)
FAMILY_TESTS(batchnorm_backward)
