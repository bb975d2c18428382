#include "cu/batchnorm/cpu.h"

#include "cu/batchnorm/formulas.h"
#include "cu/cpu.h"
#include "cu/epilogue/cpu.h"

typedef struct {
    const Epilogue *epilogue;
    const void *x, *dy; /* no dy in the forward pass */
    int samples;
    Coefficients *channels;
} Pass;

static void pass_image(const void *context, int image, float *values) {
    const Pass *pass = context;
    Shape shape = pass->epilogue->shape;
    Precision precision = pass->epilogue->precision;
    int64_t count = values_per_image(shape);
    if (image >= pass->samples) {
        memset(values, 0, (size_t)count * sizeof *values);
        return;
    }
    twin_load_image(values, pass->x, precision, shape, image);
    for (int64_t pixel = 0; pixel < count; pixel += shape.c) {
        float *x = values + pixel;
        for (int c = 0; c < shape.c; c++) x[c] = x[c] * pass->channels[c].x_factor + pass->channels[c].offset;
        for (int c = 0; pass->dy && c < shape.c; c++)
            x[c] += twin_value(pass->dy, precision, image * count + pixel + c) * pass->channels[c].dy_factor;
    }
}

static Moments forward_moments(const BatchNormArgs *norm, int c) {
    Moments running = {norm->running_mean[c], norm->running_variance[c]};
    if (!norm->sums) return running;
    float count = batchnorm_count(norm->epilogue.shape, norm->step);
    Moments moments = batchnorm_moments(norm->sums[c], norm->squares[c], count);
    running = batchnorm_track(running, moments, count);
    norm->running_mean[c] = running.mean, norm->running_variance[c] = running.variance;
    return moments;
}

void batchnorm_forward_twin(const void *args) {
    const BatchNormArgs *norm = args;
    Shape shape = norm->epilogue.shape;
    Pass pass = {&norm->epilogue, norm->x, NULL, norm->sums ? norm->step->samples : shape.n,
                 twin_alloc(shape.c, sizeof(Coefficients))};
    for (int c = 0; c < shape.c; c++)
        pass.channels[c] = batchnorm_forward_coefficients(forward_moments(norm, c), norm->scale[c], norm->shift[c]);
    epilogue_run(&norm->epilogue, pass_image, &pass);
    free(pass.channels);
}

void batchnorm_backward_twin(const void *args) {
    const BatchNormGradientArgs *norm = args;
    Shape shape = norm->epilogue.shape;
    float count = batchnorm_count(shape, norm->step);
    Pass pass = {&norm->epilogue, norm->x, norm->dy, norm->step->samples, twin_alloc(shape.c, sizeof(Coefficients))};
    for (int c = 0; c < shape.c; c++) {
        Moments moments = batchnorm_moments(norm->sums[c], norm->squares[c], count);
        float dy_sum = norm->dy_sums[c], dy_product = norm->dy_products[c];
        pass.channels[c] = batchnorm_backward_coefficients(moments, norm->scale[c], dy_sum, dy_product, count);
        norm->scale_gradient[c] = batchnorm_scale_gradient(moments, dy_sum, dy_product);
    }
    epilogue_run(&norm->epilogue, pass_image, &pass);
    free(pass.channels);
}
