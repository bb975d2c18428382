// Each thread works out the coefficients of its eight channels once, and then only multiplies and adds.
#include "cu/batchnorm.h"
#include "cu/dependency.cuh"

#ifdef ENTRY_batchnorm_fold
extern "C" __global__ void batchnorm_fold(const BatchNormFoldArgs args) {
    grid_dependency_wait();
    int32_t channel = blockIdx.x * blockDim.x + threadIdx.x;
    if (channel < args.channels) batchnorm_fold_channel(&args, channel);
}
#elif defined(ENTRY_batchnorm_affine)
extern "C" __global__ void batchnorm_affine(const BatchNormArgs args) {
    grid_dependency_wait();
    int32_t channel = blockIdx.x * blockDim.x + threadIdx.x;
    if (channel < args.epilogue.shape.c) batchnorm_forward_channel(&args, channel);
}
#elif defined(ENTRY_batchnorm_coefficients)
extern "C" __global__ void batchnorm_coefficients(const BatchNormCoefficientArgs args) {
    grid_dependency_wait();
    int32_t channel = blockIdx.x * blockDim.x + threadIdx.x;
    if (channel < args.norm.epilogue.shape.c) batchnorm_store_coefficients(&args, channel);
}
#else
#include "cu/epilogue/stream.cuh"

INLINE Floats own_channels(const float *array) { return load_floats(array, stream_vector()); }
#endif

#ifdef ENTRY_batchnorm_forward

INLINE void track(const BatchNormArgs &args, const Moments (&batch)[VECTOR], float count) {
    Floats means = own_channels(args.running_mean), variances = own_channels(args.running_variance);
#pragma unroll
    for (int i = 0; i < VECTOR; i++) {
        Moments running = batchnorm_track({means[i], variances[i]}, batch[i], count, args.momentum);
        means[i] = running.mean, variances[i] = running.variance;
    }
    store_floats(args.running_mean, stream_vector(), means);
    store_floats(args.running_variance, stream_vector(), variances);
}

extern "C" __global__ void STREAM_BOUNDS batchnorm_forward(const BatchNormArgs args) {
    grid_dependency_wait();
    Shape shape = args.epilogue.shape;
    Floats scale = own_channels(args.scale), shift = own_channels(args.shift);
    Floats sums = own_channels(args.sums), squares = own_channels(args.squares);
    uint32_t counted_pixels = args.step->samples * shape.h * shape.w;
    float count = (float)counted_pixels;

    Moments moments[VECTOR];
    Coefficients channels[VECTOR];
#pragma unroll
    for (int i = 0; i < VECTOR; i++) {
        moments[i] = batchnorm_moments(sums[i], squares[i], count, args.epsilon);
        channels[i] = batchnorm_forward_coefficients(moments[i], scale[i], shift[i]);
    }
    if (stream_leads_vector()) track(args, moments, batchnorm_tracked_count(shape, args.step, args.joint_rows));
    if (WITH_AFFINE && stream_leads_vector()) {
        store_floats(args.affine, stream_vector(), each_channel([&](int i) { return channels[i].x_factor; }));
        store_floats(args.affine, PIXEL_VECTORS + stream_vector(),
                     each_channel([&](int i) { return channels[i].offset; }));
    }

    stream_through(args.epilogue, [&](uint32_t pixel) {
        Floats x = read(args.x, pixel), y;
        bool filler = pixel >= counted_pixels;
#pragma unroll
        for (int i = 0; i < VECTOR; i++) y[i] = filler ? 0 : x[i] * channels[i].x_factor + channels[i].offset;
        return y;
    });
}

#endif

#ifdef ENTRY_batchnorm_backward

extern "C" __global__ void STREAM_BOUNDS batchnorm_backward(const BatchNormGradientArgs args) {
    grid_dependency_wait();
    Shape shape = args.epilogue.shape;
    Floats scale = own_channels(args.scale), sums = own_channels(args.sums), squares = own_channels(args.squares);
    Floats dy_sums = own_channels(args.dy_sums), dy_products = own_channels(args.dy_products), scale_gradient;
    uint32_t counted_pixels = args.step->samples * shape.h * shape.w;
    float count = (float)counted_pixels;

    Coefficients channels[VECTOR];
#pragma unroll
    for (int i = 0; i < VECTOR; i++) {
        Moments moments = batchnorm_moments(sums[i], squares[i], count, args.epsilon);
        channels[i] = batchnorm_backward_coefficients(moments, scale[i], dy_sums[i], dy_products[i], count);
        scale_gradient[i] = batchnorm_scale_gradient(moments, dy_sums[i], dy_products[i]);
    }
    if (stream_leads_vector()) store_floats(args.scale_gradient, stream_vector(), scale_gradient);

    stream_through(args.epilogue, [&](uint32_t pixel) {
        Floats x = read(args.x, pixel), dy = read(args.dy, pixel), dx;
#pragma unroll
        for (int i = 0; i < VECTOR; i++) {
            float value = x[i] * channels[i].x_factor + channels[i].offset + dy[i] * channels[i].dy_factor;
            dx[i] = pixel < counted_pixels ? value : 0;
        }
        return dx;
    });
}

#endif
