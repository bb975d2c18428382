#include "cu/groupnorm.h"
#include "cu/vector.cuh"

constexpr uint32_t VECTORS = (CHANNELS + VECTOR - 1) / VECTOR, STORED = VECTORS * VECTOR;
constexpr uint32_t SUMS = BACKWARD ? GROUPNORM_SUMS : SUM_DY;

#ifdef ENTRY_groupnorm_sums

// A block takes LANES vectors of every (SLICES * ROWS)-th pixel of one image.
extern "C" __global__ void __launch_bounds__(LANES *ROWS) groupnorm_sums(const GroupNormArgs args) {
    grid_dependency_wait();
    uint32_t wanted = blockIdx.y * LANES + threadIdx.x % LANES, vector = min(wanted, VECTORS - 1);
    uint32_t first = blockIdx.x / SLICES * IMAGE_PIXELS * VECTORS + vector;
    Floats origin = widen(load_vector(args.norm.x, first)), sums[GROUPNORM_SUMS] = {};
#pragma unroll 4
    for (uint32_t pixel = blockIdx.x % SLICES * ROWS + threadIdx.x / LANES; pixel < IMAGE_PIXELS;
         pixel += SLICES * ROWS) {
        Floats x = widen(load_vector(args.norm.x, first + pixel * VECTORS));
        Floats dy = BACKWARD ? widen(load_vector(args.norm.dy, first + pixel * VECTORS)) : Floats{};
#pragma unroll
        for (int i = 0; i < VECTOR; i++) {
            x[i] -= origin[i];
            sums[SUM_X][i] += x[i], sums[SUM_X_X][i] += x[i] * x[i];
            sums[SUM_DY][i] += dy[i], sums[SUM_DY_X][i] += dy[i] * x[i];
        }
    }

    __shared__ Floats all[LANES * ROWS];
#pragma unroll
    for (uint32_t kind = 0; kind < SUMS; kind++) {
        all[threadIdx.x] = sums[kind];
        __syncthreads();
        for (uint32_t row = 1; threadIdx.x < LANES && row < ROWS; row++)
#pragma unroll
            for (int i = 0; i < VECTOR; i++) sums[kind][i] += all[row * LANES + threadIdx.x][i];
        if (threadIdx.x < LANES && wanted < VECTORS)
            store_floats(args.sums, (blockIdx.x * GROUPNORM_SUMS + kind) * VECTORS + vector, sums[kind]);
        __syncthreads();
    }
}

#endif

#ifdef ENTRY_groupnorm_coefficients

constexpr uint32_t GROUP_CHANNELS = CHANNELS / GROUPS;

// One channel of this block's image.
struct Channel {
    float mean, squares, dy_sum, dy_product; // the last three about that mean

    METHOD Channel(const GroupNormArgs &args, uint32_t c) {
        uint32_t image = blockIdx.x / GROUPS;
        float sums[GROUPNORM_SUMS] = {};
        for (uint32_t slice = image * SLICES; slice < (image + 1) * SLICES; slice++)
#pragma unroll
            for (uint32_t kind = 0; kind < SUMS; kind++)
                sums[kind] += args.sums[(slice * GROUPNORM_SUMS + kind) * STORED + c];
        uint32_t first = image * IMAGE_PIXELS * STORED + c;
        float origin = BF16 ? low_bf16(((const uint16_t *)args.norm.x)[first]) : ((const float *)args.norm.x)[first];
        float beyond = sums[SUM_X] / IMAGE_PIXELS;
        mean = origin + beyond, squares = fmaxf(sums[SUM_X_X] - beyond * sums[SUM_X], 0);
        dy_sum = sums[SUM_DY], dy_product = sums[SUM_DY_X] - beyond * dy_sum;
    }

    METHOD float product_about(float centre) const { return dy_product + (mean - centre) * dy_sum; }
};

// Calls visit(c, Channel) for this lane's channels of the block's group.
template <typename Visit> INLINE void for_each_channel(const GroupNormArgs &args, Visit visit) {
    uint32_t first = blockIdx.x % GROUPS * GROUP_CHANNELS;
    for (uint32_t c = first + threadIdx.x; c < first + GROUP_CHANNELS; c += 32) visit(c, Channel(args, c));
}

INLINE float group_mean(float sum) {
#pragma unroll
    for (uint32_t distance = 16; distance; distance /= 2) sum += __shfl_xor_sync(~0U, sum, distance);
    return sum / ((float)GROUP_CHANNELS * IMAGE_PIXELS);
}

// A block is one warp, for one group of one image. The parameters' gradients get a row for each image.
extern "C" __global__ void __launch_bounds__(32) groupnorm_coefficients(const GroupNormArgs args) {
    grid_dependency_wait();
    float sum = 0, squares = 0, g_sum = 0, g_product = 0; // g is dy * scale
    for_each_channel(args, [&](uint32_t, Channel channel) { sum += channel.mean * IMAGE_PIXELS; });
    float mean = group_mean(sum);
    for_each_channel(args, [&](uint32_t c, Channel channel) {
        squares += channel.squares + (channel.mean - mean) * (channel.mean - mean) * IMAGE_PIXELS;
        g_sum += args.norm.scale[c] * channel.dy_sum, g_product += args.norm.scale[c] * channel.product_about(mean);
    });
    float inverse = rsqrtf(group_mean(squares) + args.norm.epsilon);
    float x_factor = -group_mean(g_product) * inverse * inverse * inverse, offset = -group_mean(g_sum) * inverse;

    uint32_t image = blockIdx.x / GROUPS;
    auto store = [&](uint32_t c, const float(&values)[GROUPNORM_COEFFICIENTS], float scale_gradient, float dy_sum) {
#pragma unroll
        for (uint32_t kind = 0; kind < GROUPNORM_COEFFICIENTS; kind++)
            args.coefficients[(image * GROUPNORM_COEFFICIENTS + kind) * STORED + c] = values[kind];
        if (!args.norm.scale_gradient) return;
        args.norm.scale_gradient[image * STORED + c] = scale_gradient,
                                                  args.norm.shift_gradient[image * STORED + c] = dy_sum;
    };
    for_each_channel(args, [&](uint32_t c, Channel channel) {
        float factor = args.norm.scale[c] * inverse;
        if (BACKWARD) store(c, {mean, x_factor, factor, offset}, channel.product_about(mean) * inverse, channel.dy_sum);
        else store(c, {mean, factor, 0, args.norm.shift[c]}, 0, 0);
    });
    if (blockIdx.x % GROUPS == 0 && CHANNELS + threadIdx.x < STORED) store(CHANNELS + threadIdx.x, {0, 0, 0, 0}, 0, 0);
}

#endif

#ifdef ENTRY_groupnorm
#include "cu/epilogue/stream.cuh"

extern "C" __global__ void STREAM_BOUNDS groupnorm(const GroupNormArgs args) {
    grid_dependency_wait();
    stream_through(args.norm.epilogue, [&](uint32_t pixel) {
        auto coefficient = [&](uint32_t kind) {
            uint32_t row = pixel / IMAGE_PIXELS * GROUPNORM_COEFFICIENTS + kind;
            return load_floats(args.coefficients, row * VECTORS + stream_vector());
        };
        Floats x = read(args.norm.x, pixel), mean = coefficient(GROUP_MEAN), x_factor = coefficient(X_FACTOR);
        Floats result = coefficient(OFFSET), dy = {}, dy_factor = {};
        if (BACKWARD) dy = read(args.norm.dy, pixel), dy_factor = coefficient(DY_FACTOR);
#pragma unroll
        for (int i = 0; i < VECTOR; i++) result[i] += (x[i] - mean[i]) * x_factor[i] + dy[i] * dy_factor[i];
        return result;
    });
}

#endif
