#include "cu/batchnorm.h"

#include "cu/epilogue/epilogue.h"
#include "cu/reference.h"

typedef struct {
    const Epilogue *epilogue;
    const void *x, *dy; /* no dy in the forward pass */
    int samples;
    Coefficients *channels;
} Pass;

static void add_dy(const Pass *pass, int image, float *values) {
    Shape shape = pass->epilogue->shape;
    int64_t count = values_per_image(shape);
    for (int64_t pixel = 0; pixel < count; pixel += shape.c)
        for (int c = 0; c < shape.c; c++)
            values[pixel + c] += reference_value_at(pass->dy, pass->epilogue->precision, image * count + pixel + c) *
                                 pass->channels[c].dy_factor;
}

static void pass_image(const void *context, int image, float *values) {
    const Pass *pass = context;
    Shape shape = pass->epilogue->shape;
    Precision precision = pass->epilogue->precision;
    int64_t count = values_per_image(shape);
    if (image >= pass->samples) {
        memset(values, 0, (size_t)count * sizeof *values);
        return;
    }
    reference_load_image(values, pass->x, precision, shape, image);
    for (int64_t pixel = 0; pixel < count; pixel += shape.c) {
        float *x = values + pixel;
        for (int c = 0; c < shape.c; c++) x[c] = x[c] * pass->channels[c].x_factor + pass->channels[c].offset;
    }
    if (pass->dy) add_dy(pass, image, values);
}

void batchnorm_forward_reference(const void *args) {
    const BatchNormArgs *norm = args;
    Shape shape = norm->epilogue.shape;
    Pass pass = {&norm->epilogue, norm->x, NULL, norm->step->samples, reference_alloc(shape.c, sizeof(Coefficients))};
    for (int c = 0; c < shape.c; c++) pass.channels[c] = batchnorm_forward_channel(norm, c);
    epilogue_run(&norm->epilogue, pass_image, &pass);
    free(pass.channels);
}

void batchnorm_backward_reference(const void *args) {
    const BatchNormGradientArgs *norm = args;
    Shape shape = norm->epilogue.shape;
    Pass pass = {&norm->epilogue, norm->x, norm->dy, norm->step->samples,
                 reference_alloc(shape.c, sizeof(Coefficients))};
    for (int c = 0; c < shape.c; c++) pass.channels[c] = batchnorm_backward_channel(norm, c);
    epilogue_run(&norm->epilogue, pass_image, &pass);
    free(pass.channels);
}

static const char source[] = "cu/batchnorm.cu";

/* Each tensor beside the epilogue's is moved once, and costs a multiplication and an addition a value. */
static void count_work(Launch *reference, const Epilogue *epilogue, double tensors) {
    double values = tensors * (double)shape_values(epilogue->shape);
    reference->flops = 2 * values;
    reference->bytes = values * precision_bytes(epilogue->precision) + epilogue_bytes(epilogue);
}

void batchnorm_forward_launch(LaunchList *list, const BatchNormArgs *args) {
    const char *name = "batchnorm_forward";
    const Define defines[] = {{"WITH_AFFINE", args->affine != NULL}, {0}};
    if (list->target.tier != TIER_CPU)
        epilogue_stream(list, (StreamKernel){source, name, args, sizeof *args, &args->epilogue, .defines = defines});
    else count_work(launch_reference(list, name, batchnorm_forward_reference, args, sizeof *args), &args->epilogue, 1);
}

void batchnorm_backward_launch(LaunchList *list, const BatchNormGradientArgs *args) {
    const char *name = "batchnorm_backward";
    if (list->target.tier != TIER_CPU)
        epilogue_stream(list, (StreamKernel){source, name, args, sizeof *args, .epilogue = &args->epilogue});
    else count_work(launch_reference(list, name, batchnorm_backward_reference, args, sizeof *args), &args->epilogue, 2);
}

static void fold_reference(const void *args) {
    const BatchNormFoldArgs *fold = args;
    for (int32_t c = 0; c < fold->channels; c++) batchnorm_fold_channel(fold, c);
}

static void affine_reference(const void *args) {
    const BatchNormArgs *norm = args;
    for (int32_t c = 0; c < norm->epilogue.shape.c; c++) batchnorm_forward_channel(norm, c);
}

static void coefficients_reference(const void *args) {
    const BatchNormCoefficientArgs *all = args;
    for (int32_t c = 0; c < all->norm.epilogue.shape.c; c++) batchnorm_store_coefficients(all, c);
}

/* A thread for each channel. */
static void launch_per_channel(LaunchList *list, const char *name, void (*reference)(const void *), const void *args,
                               size_t args_bytes, int32_t channels) {
    enum { THREADS = 128 };
    if (list->target.tier == TIER_CPU) {
        launch_reference(list, name, reference, args, args_bytes)->bytes = 6.0 * channels * sizeof(float);
        return;
    }
    Launch *launch = launch_kernel(list, source, name, args, args_bytes);
    launch->grid[0] = (uint32_t)divide_up(channels, THREADS);
    launch->threads = THREADS;
}

void batchnorm_fold_launch(LaunchList *list, const BatchNormFoldArgs *args) {
    launch_per_channel(list, "batchnorm_fold", fold_reference, args, sizeof *args, args->channels);
}

void batchnorm_affine_launch(LaunchList *list, const BatchNormArgs *args) {
    launch_per_channel(list, "batchnorm_affine", affine_reference, args, sizeof *args, args->epilogue.shape.c);
}

void batchnorm_coefficients_launch(LaunchList *list, const BatchNormCoefficientArgs *args) {
    launch_per_channel(list, "batchnorm_coefficients", coefficients_reference, args, sizeof *args,
                       args->norm.epilogue.shape.c);
}
