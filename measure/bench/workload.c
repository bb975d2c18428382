#include "measure/bench/workload.h"

#include "base/heap.h"
#include "cu/attention/attention.h"
#include "cu/conv/conv.h"
#include "cu/depthwise.h"
#include "cu/epilogue/epilogue.h"
#include "cu/gemm/gemm.h"
#include "cu/layernorm.h"
#include "cu/pool.h"
#include "nn/layers/layer.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static bool check_size(LayerSize size, Error *error) {
    Window window = size.window;
    if (size.x.c % size.groups || size.y_channels % size.groups)
        return fail(error, "%d groups do not divide %d and %d channels", size.groups, size.x.c, size.y_channels);
    if (size.x.h + 2 * window.pad_h < window_span_h(window) || size.x.w + 2 * window.pad_w < window_span_w(window))
        return fail(error, "a window of %d does not fit an image of %dx%d with a padding of %d", window_span_h(window),
                    size.x.h, size.x.w, window.pad_h);
    if (size.kind == KERNEL_POOL && 2 * window.pad_h > window.h)
        return fail(error, "a padding of %d is more than half of a pool's window of %d", window.pad_h, window.h);
    if (size.kind == KERNEL_POOL && !size.average && window.h * window.w > MAX_POOL_PLACES)
        return fail(error, "a maximum takes at most %d values, not %dx%d", MAX_POOL_PLACES, window.h, window.w);
    int32_t head_size = size.y_channels / size.groups;
    if (size.kind == KERNEL_ATTENTION && (head_size % VECTOR || head_size > MAX_HEAD_SIZE))
        return fail(error, "a head has a multiple of %d channels, up to %d, not %d", VECTOR, MAX_HEAD_SIZE, head_size);
    if (size.kind == KERNEL_LAYERNORM && size.x.c > MAX_LAYERNORM_CHANNELS)
        return fail(error, "LayerNorm takes at most %d channels, not %d", MAX_LAYERNORM_CHANNELS, size.x.c);
    return true;
}

static Conv stored_conv(LayerSize size) {
    Shape x = size.x;
    Window window = size.window;
    x.c = (int32_t)round_up(x.c, VECTOR);
    Shape y = window_output_shape(x, window, (int32_t)round_up(size.y_channels, VECTOR), false);
    return (Conv){x, y, window, size.x.c, size.y_channels, size.groups};
}

static bool check_operands(const Workload *workload, Error *error) {
    for (TensorRole role = 0; role < TENSOR_ROLES; role++) {
        Shape shape = workload_operand(workload, role).shape;
        double values = (double)shape.n * shape.h * shape.w * shape.c;
        if (values > INT32_MAX)
            return fail(error, "a tensor would have %.3g values, and the limit is 2^31 - 1", values);
    }
    return true;
}

static void add_or_count(WorkloadList *list, const Workload *workload) {
    for (Workload *other = list->items; other < list->items + list->count; other++)
        if (other->result == workload->result && other->average == workload->average &&
            memcmp(&other->conv, &workload->conv, sizeof other->conv) == 0) {
            other->count++;
            return;
        }
    *APPEND(list->items, list->count) = *workload;
}

bool workloads_add(WorkloadList *list, const char *name, LayerSize size, unsigned passes, Error *error) {
    if (!check_size(size, error)) return fail(error, "%s: %s", name, error->message);
    Workload workload = {size.kind, TENSOR_Y, stored_conv(size), size.average, .count = 1};
    if (!check_operands(&workload, error)) return fail(error, "%s: %s", name, error->message);
    snprintf(workload.layer, sizeof workload.layer, "%s", name);
    if (size.kind != KERNEL_GEMM && size.kind != KERNEL_CONV) passes &= ~(1U << TENSOR_WEIGHTS);
    for (; workload.result <= TENSOR_WEIGHTS; workload.result++)
        if (passes >> workload.result & 1) add_or_count(list, &workload);
    return true;
}

/* False for a layer that is not one of those of a transformer. */
static bool size_of_token_layer(const Layer *layer, int32_t batch, LayerSize *size) {
    const char *type = layer_type_name(layer);
    ImageShape in = layer->input, out = layer->shape;
    *size = (LayerSize){KERNEL_LAYERNORM, {batch, in.h, in.w, in.c}, out.c, WINDOW_OF(1, 1, 1, 0), .groups = 1};
    if (strcmp(type, "attention") == 0) size->kind = KERNEL_ATTENTION, size->groups = layer_integer(layer, "heads");
    else if (strcmp(type, "tokenlinear") == 0 || strcmp(type, "patches") == 0) {
        int32_t side = strcmp(type, "patches") == 0 ? layer_integer(layer, "kernel") : 1;
        size->kind = KERNEL_GEMM;
        size->x = (Shape){(int32_t)smaller((int64_t)batch * out.h * out.w, INT32_MAX), 1, 1, side * side * in.c};
    } else return strcmp(type, "layernorm") == 0;
    return true;
}

/* False for a layer that has no kernel to time. */
static bool size_of_layer(const Layer *layer, int32_t batch, LayerSize *size) {
    const char *type = layer_type_name(layer);
    ImageShape in = layer->input;
    if (size_of_token_layer(layer, batch, size)) return true;
    *size =
        (LayerSize){KERNEL_POOL,
                    {batch, in.h, in.w, in.c},
                    layer->shape.c,
                    .window = attribute_find(layer->type->attributes, "kernel") >= 0 ? layer_window(layer)
                                                                                     : (Window)WINDOW_OF(1, 1, 1, 0),
                    .groups = 1};
    if (strcmp(type, "conv") == 0) size->kind = KERNEL_CONV, size->groups = layer_integer(layer, "groups");
    else if (strcmp(type, "linear") == 0) {
        int32_t row = in.h * in.w > 1 ? in.h * in.w * (int32_t)round_up(in.c, VECTOR) : in.c;
        *size =
            (LayerSize){KERNEL_GEMM, {batch, 1, 1, row}, layer->shape.c, .window = WINDOW_OF(1, 1, 1, 0), .groups = 1};
    } else if (strcmp(type, "globalpool") == 0)
        size->average = true, size->window = (Window)WINDOW_OF(in.h, in.w, 1, 0);
    else if (strcmp(type, "avgpool") == 0) size->average = true;
    else return strcmp(type, "maxpool") == 0;
    return true;
}

bool workloads_add_model(WorkloadList *list, const Model *model, KernelKind kind, int32_t batch, unsigned passes,
                         Error *error) {
    for (const Layer *layer = model->layers + 1; layer < model->layers + model->layer_count; layer++) {
        LayerSize size;
        if (!size_of_layer(layer, batch, &size) || size.kind != kind) continue;
        unsigned wanted = layer->inputs[0] ? passes : passes & ~(1U << TENSOR_X);
        if (!workloads_add(list, layer_label(layer).text, size, wanted, error)) return false;
    }
    return true;
}

bool workload_is_stage(const Workload *workload) {
    const Conv *conv = &workload->conv;
    return workload->kind == KERNEL_POOL && !workload->average && conv->x.h % 2 == 0 && conv->x.w % 2 == 0 &&
           memcmp(&conv->window, &(Window)WINDOW_OF(2, 2, 2, 0), sizeof(Window)) == 0;
}

bool workload_is_depthwise(const Workload *workload) {
    const Conv *conv = &workload->conv;
    return workload->kind == KERNEL_CONV &&
           depthwise_takes(conv->window, conv->x_channels, conv->y_channels, conv->groups);
}

static Operand choices_operand(const Workload *workload) {
    Shape shape = workload->conv.y;
    if (workload->average) shape.n = 0;
    if (workload_is_stage(workload)) shape.c = shape.c / VECTOR * (int32_t)sizeof(uint16_t);
    return (Operand){shape, shape.c, 1};
}

static Operand kept_operand(const Workload *workload, TensorRole role) {
    Shape shape = role == TENSOR_KEPT_X ? workload->conv.x : workload->conv.y;
    bool read = role == TENSOR_KEPT_X ? workload_is_per_image(workload) : workload->kind == KERNEL_ATTENTION;
    if (!read || workload->result != TENSOR_X) shape.n = 0;
    return (Operand){shape, role == TENSOR_KEPT_X ? workload->conv.x_channels : shape.c,
                     precision_bytes(workload->precision)};
}

/* Attention's log sums, or the rows of LayerNorm's scale, its shift and their two gradients. */
static Operand floats_operand(const Workload *workload) {
    Shape x = workload->conv.x;
    if (workload->kind == KERNEL_LAYERNORM) return (Operand){{1, 1, 4, x.c}, workload->conv.x_channels, sizeof(float)};
    return (Operand){{x.n, workload->conv.groups, x.h * x.w, 1}, 1, sizeof(float)};
}

Operand workload_operand(const Workload *workload, TensorRole role) {
    const Conv *conv = &workload->conv;
    int32_t bytes = precision_bytes(workload->precision);
    if (role == TENSOR_X) return (Operand){conv->x, conv->x_channels, bytes};
    if (role == TENSOR_Y) return (Operand){conv->y, conv->y_channels, bytes};
    if (role != TENSOR_WEIGHTS) return kept_operand(workload, role);
    if (workload_is_per_image(workload)) return floats_operand(workload);
    if (workload->kind == KERNEL_POOL) return choices_operand(workload);
    if (workload->result == TENSOR_WEIGHTS) bytes = sizeof(float);
    if (workload_is_depthwise(workload))
        return (Operand){{1, conv->window.h, conv->window.w, conv->x.c}, conv->x_channels, bytes};
    return (Operand){
        {conv->y.c, conv->window.h, conv->window.w, conv_tap_values(conv)}, conv->x_channels / conv->groups, bytes};
}

/* What the forward pass and the data gradient have in common. */
static MapArgs stream_of(const Workload *workload, void *const tensors[TENSOR_ROLES]) {
    TensorRole result = workload->result;
    return (MapArgs){tensors[result == TENSOR_Y ? TENSOR_X : TENSOR_Y],
                     {workload_operand(workload, result).shape, workload->precision, .out = tensors[result]}};
}

static void launch_gemm(LaunchList *list, const Workload *workload, void *const tensors[TENSOR_ROLES]) {
    int32_t rows = workload->conv.x.n, inputs = workload->conv.x.c, outputs = workload->conv.y.c;
    MapArgs pass = stream_of(workload, tensors);
    void *weights = tensors[TENSOR_WEIGHTS];
    if (workload->result == TENSOR_Y)
        gemm_launch(list, &(GemmArgs){pass.in, weights, rows, outputs, inputs, false, .epilogue = pass.epilogue});
    else if (workload->result == TENSOR_X)
        gemm_launch(list, &(GemmArgs){pass.in, weights, rows, inputs, outputs, true, .epilogue = pass.epilogue});
    else
        outer_launch(list, &(OuterArgs){tensors[TENSOR_Y], tensors[TENSOR_X], outputs, inputs, rows,
                                        workload->precision, .out = weights});
}

static void launch_conv(LaunchList *list, const Workload *workload, void *const tensors[TENSOR_ROLES]) {
    MapArgs pass = stream_of(workload, tensors);
    ConvArgs args = {pass.in, tensors[TENSOR_WEIGHTS], workload->conv, pass.epilogue};
    if (workload->result == TENSOR_Y) conv_forward_launch(list, &args);
    else if (workload->result == TENSOR_X) conv_data_gradient_launch(list, &args);
    else
        conv_weight_gradient_launch(list,
                                    &(ConvWeightsArgs){tensors[TENSOR_X], tensors[TENSOR_Y], tensors[TENSOR_WEIGHTS],
                                                       workload->conv, workload->precision});
}

static void launch_depthwise(LaunchList *list, const Workload *workload, void *const tensors[TENSOR_ROLES]) {
    const Conv *conv = &workload->conv;
    void *weights = tensors[TENSOR_WEIGHTS];
    MapArgs pass = stream_of(workload, tensors);
    DepthwiseGradientArgs backward = {.dy = tensors[TENSOR_Y],
                                      .y_shape = conv->y,
                                      .window = conv->window,
                                      .epilogue = {.shape = conv->x, .precision = workload->precision}};
    if (workload->result == TENSOR_X) backward.weights = weights, backward.epilogue = pass.epilogue;
    else backward.x = tensors[TENSOR_X], backward.gradient = weights;
    if (workload->result == TENSOR_Y)
        depthwise_forward_launch(list,
                                 &(DepthwiseArgs){pass.in, weights, conv->x, conv->window, .epilogue = pass.epilogue});
    else depthwise_backward_launch(list, &backward);
}

static void launch_stage(LaunchList *list, const Workload *workload, void *const tensors[TENSOR_ROLES]) {
    MapArgs map = stream_of(workload, tensors);
    map.epilogue.pool = workload->result == TENSOR_Y;
    map.epilogue.shape = map.epilogue.pool ? workload->conv.x : workload->conv.y;
    if (map.epilogue.pool) map.epilogue.pool_choices = tensors[TENSOR_WEIGHTS];
    else map.epilogue.unpool_choices = tensors[TENSOR_WEIGHTS];
    map_launch(list, &map);
}

static void launch_pool(LaunchList *list, const Workload *workload, void *const tensors[TENSOR_ROLES]) {
    const Conv *conv = &workload->conv;
    MapArgs pass = stream_of(workload, tensors);
    PoolArgs args = {pass.in,
                     conv->x,
                     conv->y,
                     conv->window,
                     workload->average,
                     workload->average ? NULL : tensors[TENSOR_WEIGHTS],
                     .epilogue = pass.epilogue};
    if (workload->result == TENSOR_Y) pool_forward_launch(list, &args);
    else pool_backward_launch(list, &args);
}

static Attention attention_of(const Workload *workload) {
    Shape y = workload->conv.y;
    int32_t heads = workload->conv.groups, size = y.c / heads;
    return (Attention){y.n, y.h * y.w, heads, size, 1 / sqrtf((float)size)};
}

static void launch_attention(LaunchList *list, const Workload *workload, void *const tensors[TENSOR_ROLES]) {
    MapArgs pass = stream_of(workload, tensors);
    Attention attention = attention_of(workload);
    float *log_sums = tensors[TENSOR_WEIGHTS];
    if (workload->result == TENSOR_Y)
        attention_forward_launch(list, &(AttentionArgs){pass.in, log_sums, attention, pass.epilogue});
    else
        attention_backward_launch(list, &(AttentionGradientArgs){tensors[TENSOR_KEPT_X], tensors[TENSOR_KEPT_Y],
                                                                 pass.in, log_sums, .attention = attention,
                                                                 .epilogue = pass.epilogue});
}

static void launch_layernorm(LaunchList *list, const Workload *workload, void *const tensors[TENSOR_ROLES]) {
    MapArgs pass = stream_of(workload, tensors);
    float *rows = tensors[TENSOR_WEIGHTS];
    int64_t pitch = workload->conv.x.c;
    NormArgs args = {pass.in,
                     .scale = rows,
                     .shift = rows + pitch,
                     .channels = workload->conv.x_channels,
                     .epsilon = 1e-5F,
                     .epilogue = pass.epilogue};
    if (workload->result == TENSOR_X) {
        args.x = tensors[TENSOR_KEPT_X], args.dy = pass.in;
        args.scale_gradient = rows + 2 * pitch, args.shift_gradient = rows + 3 * pitch;
    }
    layernorm_launch(list, &args);
}

void workload_launch(LaunchList *list, const Workload *workload, void *const tensors[TENSOR_ROLES]) {
    if (workload->kind == KERNEL_GEMM) launch_gemm(list, workload, tensors);
    else if (workload_is_depthwise(workload)) launch_depthwise(list, workload, tensors);
    else if (workload->kind == KERNEL_CONV) launch_conv(list, workload, tensors);
    else if (workload->kind == KERNEL_ATTENTION) launch_attention(list, workload, tensors);
    else if (workload->kind == KERNEL_LAYERNORM) launch_layernorm(list, workload, tensors);
    else if (workload_is_stage(workload)) launch_stage(list, workload, tensors);
    else launch_pool(list, workload, tensors);
    launch_end_operation(list);
}

double workload_flops(const Workload *workload) {
    if (workload->kind == KERNEL_ATTENTION) /* the gradient needs five products, where the forward pass has two */
        return attention_flops(attention_of(workload)) * (workload->result == TENSOR_X ? 2.5 : 1);
    return workload->kind == KERNEL_POOL || workload->kind == KERNEL_LAYERNORM ? 0 : conv_flops(&workload->conv);
}

/* Windows that are smaller than their stride leave the rest of x unread. */
static double share_of_x(const Workload *workload) {
    Window window = workload->conv.window;
    if (workload->result == TENSOR_X) return 1;
    return (double)(smaller(window.h, window.stride_h) * smaller(window.w, window.stride_w)) / window.stride_h /
           window.stride_w;
}

double workload_bytes(const Workload *workload) {
    double bytes = 0;
    for (TensorRole role = 0; role < TENSOR_ROLES; role++)
        bytes +=
            (double)operand_bytes(workload_operand(workload, role)) * (role == TENSOR_X ? share_of_x(workload) : 1);
    return bytes;
}
