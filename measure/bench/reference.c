#include "measure/bench/reference.h"

#include "base/heap.h"
#include "cu/random.h"
#include "cu/reference.h"

#include <math.h>

enum { PATTERN_VALUES = 1 << 20 };

/* The sum of four uniform numbers, scaled to a deviation of 1. */
static float about_normal(uint64_t bits) {
    int sum = 0;
    for (int i = 0; i < 4; i++, bits >>= 16) sum += (int)(bits & 0xffff) - 0x8000;
    return (float)sum * (1.7320508F / 0x10000);
}

static Pattern draw_pattern(const Workload *workload, TensorRole role) {
    Operand operand = workload_operand(workload, role);
    int channels = operand.shape.c;
    Pattern pattern = {operand, NULL, smaller(shape_pixels(operand.shape), larger(PATTERN_VALUES / channels, 3) | 1)};
    pattern.values = heap_alloc(pattern_bytes(&pattern), 1);
    uint64_t key = random_key(0, RANDOM_DATA, role);
    int choices = workload_is_stage(workload) ? 256 : workload->conv.window.h * workload->conv.window.w;
    for (int64_t first = 0; first < pattern.pixels * channels; first += channels)
        for (int64_t i = first; i < first + operand.channels; i++) {
            uint64_t bits = random_draw(key, (uint64_t)i);
            if (operand.value_bytes == 1) ((uint8_t *)pattern.values)[i] = (uint8_t)(bits % (uint64_t)choices);
            else
                reference_store(pattern.values, operand.value_bytes == 2 ? PRECISION_BF16 : PRECISION_FP32, i, 1,
                                &(float){about_normal(bits)});
        }
    return pattern;
}

Inputs inputs_draw(const Workload *workload) {
    Inputs inputs = {.workload = workload};
    for (TensorRole role = 0; role < TENSOR_ROLES; role++)
        if (role != workload->result) inputs.patterns[role] = draw_pattern(workload, role);
    return inputs;
}

void inputs_free(Inputs *inputs) {
    for (TensorRole role = 0; role < TENSOR_ROLES; role++) free(inputs->patterns[role].values);
}

static int64_t pattern_index(const Pattern *pattern, int64_t pixel) {
    return (int64_t)((uint32_t)pixel % (uint32_t)pattern->pixels) * pattern->operand.shape.c;
}

static double input(const Inputs *inputs, TensorRole role, int64_t pixel, int channel) {
    const Pattern *pattern = &inputs->patterns[role];
    return reference_value_at(pattern->values, inputs->workload->precision, pattern_index(pattern, pixel) + channel);
}

static int choice(const Inputs *inputs, int64_t pixel, int channel) {
    const Pattern *pattern = &inputs->patterns[TENSOR_WEIGHTS];
    const uint8_t *bytes = (const uint8_t *)pattern->values + pattern_index(pattern, pixel);
    return workload_is_stage(inputs->workload) ? bytes[channel / 4] >> 2 * (channel % 4) & 3 : bytes[channel];
}

/* The pixel of x at a place in the window of a pixel of y; negative in the padding. */
static int64_t x_pixel(const Conv *conv, uint32_t y, int place) {
    Window window = conv->window;
    int column = (int)(y % conv->y.w) * window.stride_w - window.pad_w + place % window.w * window.dilation_w;
    int row = (int)(y / conv->y.w % conv->y.h) * window.stride_h - window.pad_h + place / window.w * window.dilation_h;
    if (row < 0 || row >= conv->x.h || column < 0 || column >= conv->x.w) return -1;
    return ((int64_t)(y / conv->y.w / conv->y.h) * conv->x.h + row) * conv->x.w + column;
}

/* The pixel of y whose window has a pixel of x at that place; negative if there is none. */
static int64_t y_pixel(const Conv *conv, int64_t x, int place) {
    Window window = conv->window;
    int64_t left = x % conv->x.w + window.pad_w - (int64_t)(place % window.w) * window.dilation_w,
            column = left / window.stride_w;
    int64_t top = x / conv->x.w % conv->x.h + window.pad_h - (int64_t)(place / window.w) * window.dilation_h,
            row = top / window.stride_h;
    if (top < 0 || left < 0 || top % window.stride_h || left % window.stride_w) return -1;
    return row < conv->y.h && column < conv->y.w ? (x / conv->x.w / conv->x.h * conv->y.h + row) * conv->y.w + column
                                                 : -1;
}

static int place_count(const Conv *conv) { return conv->window.h * conv->window.w; }

static int group_inputs(const Conv *conv) { return conv->x_channels / conv->groups; }
static int group_outputs(const Conv *conv) { return conv->y_channels / conv->groups; }

/* The channel of x that is number `c` in the group of filter `k`. */
static int filter_input(const Conv *conv, int k, int c) { return k / group_outputs(conv) * group_inputs(conv) + c; }

static double weight(const Inputs *inputs, int k, int place, int c) {
    if (workload_is_depthwise(inputs->workload)) return input(inputs, TENSOR_WEIGHTS, place, k);
    return input(inputs, TENSOR_WEIGHTS, (int64_t)k * place_count(&inputs->workload->conv) + place, c);
}

static double forward(const Inputs *inputs, int64_t y, int k) {
    const Workload *workload = inputs->workload;
    int places = place_count(&workload->conv);
    double result = workload->kind == KERNEL_POOL && !workload->average ? -INFINITY : 0;
    for (int place = 0; place < places; place++) {
        int64_t x = x_pixel(&workload->conv, (uint32_t)y, place);
        if (x < 0) continue;
        if (workload->average) result += input(inputs, TENSOR_X, x, k) / places;
        else if (workload->kind == KERNEL_POOL) result = fmax(result, input(inputs, TENSOR_X, x, k));
        else
            for (int c = 0; c < group_inputs(&workload->conv); c++)
                result += input(inputs, TENSOR_X, x, filter_input(&workload->conv, k, c)) * weight(inputs, k, place, c);
    }
    return result;
}

static double data_gradient(const Inputs *inputs, int64_t x, int c) {
    const Workload *workload = inputs->workload;
    int places = place_count(&workload->conv);
    int outputs = group_outputs(&workload->conv), first_k = c / group_inputs(&workload->conv) * outputs;
    double sum = 0;
    for (int place = 0; place < places; place++) {
        int64_t y = y_pixel(&workload->conv, x, place);
        if (y < 0) continue;
        if (workload->average) sum += input(inputs, TENSOR_Y, y, c) / places;
        else if (workload->kind == KERNEL_POOL)
            sum += choice(inputs, y, c) == place ? input(inputs, TENSOR_Y, y, c) : 0;
        else
            for (int k = first_k; k < first_k + outputs; k++)
                sum += input(inputs, TENSOR_Y, y, k) * weight(inputs, k, place, c % group_inputs(&workload->conv));
    }
    return sum;
}

static double weight_gradient(const Inputs *inputs, int64_t tap, int c) {
    const Conv *conv = &inputs->workload->conv;
    int k = (int)(tap / place_count(conv)), place = (int)(tap % place_count(conv));
    if (workload_is_depthwise(inputs->workload)) k = c, c = 0;
    double sum = 0;
    for (int64_t y = 0; y < shape_pixels(conv->y); y++) {
        int64_t x = x_pixel(conv, (uint32_t)y, place);
        if (x >= 0) sum += input(inputs, TENSOR_X, x, filter_input(conv, k, c)) * input(inputs, TENSOR_Y, y, k);
    }
    return sum;
}

double reference_value(const Inputs *inputs, int64_t pixel, int channel) {
    TensorRole result = inputs->workload->result;
    if (result == TENSOR_WEIGHTS) return weight_gradient(inputs, pixel, channel);
    return result == TENSOR_Y ? forward(inputs, pixel, channel) : data_gradient(inputs, pixel, channel);
}
