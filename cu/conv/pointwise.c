/* A 1x1 convolution at stride 1 whose x comes through a prologue. Hopper has kernels for that. Elsewhere the prologue
 * runs on its own first. */
#include "cu/conv/conv.h"

#include "cu/hopper/plan.h"
#include "cu/reference.h"

#include <math.h>

static const char SOURCE[] = "cu/conv/pointwise.cu";

/* Each 128 channels of y rewrite x anew, which beyond a few times costs more than storing it would. */
bool conv_gains_from_prologue(const Conv *conv) {
    enum { MOST_OUTPUTS = 512 };
    return conv_is_pointwise(conv) && conv->groups == 1 && conv->y.c <= smaller(MOST_OUTPUTS, 2 * (int64_t)conv->x.c);
}

static PrologueArgs stored_prologue(const void *x, const Prologue *prologue, const Conv *conv, Precision precision,
                                    void *out) {
    return (PrologueArgs){x, *prologue, {.shape = conv->x, .precision = precision, .out = out}};
}

static void *reference_x(const void *x, const Prologue *prologue, const Conv *conv, Precision precision) {
    void *out = reference_alloc(shape_values(conv->x), (size_t)precision_bytes(precision));
    PrologueArgs args = stored_prologue(x, prologue, conv, precision, out);
    prologue_reference(&args);
    return out;
}

static void *scratch_x(LaunchList *list, const void *x, const Prologue *prologue, const Conv *conv,
                       Precision precision) {
    void *out = launch_scratch(list, (size_t)(shape_values(conv->x) * precision_bytes(precision)));
    PrologueArgs args = stored_prologue(x, prologue, conv, precision, out);
    prologue_launch(list, &args);
    return out;
}

static void forward_reference(const void *untyped) {
    const PointwiseArgs *args = untyped;
    ConvArgs pass = args->pass;
    void *x = reference_x(pass.in, &args->prologue, &pass.conv, pass.epilogue.precision);
    pass.in = x;
    conv_forward_reference(&pass);
    free(x);
}

static void weight_gradient_reference(const void *untyped) {
    const PointwiseWeightsArgs *args = untyped;
    ConvWeightsArgs pass = args->pass;
    void *x = reference_x(pass.x, &args->prologue, &pass.conv, pass.precision);
    pass.x = x;
    conv_weight_gradient_reference(&pass);
    free(x);
}

/* Turns the reference that was just planned into one that starts with the prologue. Its cost stays. */
static void add_prologue_to_reference(LaunchList *list, void (*reference)(const void *), const void *args,
                                      size_t args_bytes) {
    Launch plain = list->items[--list->count];
    Launch *launch = launch_reference(list, plain.entry, reference, args, args_bytes);
    launch->flops = plain.flops, launch->bytes = plain.bytes;
}

static TensorView x_view(const void *x, const Prologue *prologue, const Conv *conv, int box_rows) {
    TensorView view = matrix_view(x, shape_pixels(conv->x), conv->x.c, box_rows);
    if (prologue->pitch) view.stride_bytes[0] = (uint64_t)prologue->pitch * sizeof(uint16_t);
    return view;
}

static void append_prologue(Launch *launch, const Prologue *prologue) {
    _Static_assert(sizeof(PointwiseKernelArgs) <= MAX_ARGS_BYTES, "the prologue must fit");
    memcpy(launch->args + launch->args_bytes, prologue, sizeof *prologue);
    launch->args_bytes += sizeof *prologue;
}

#define POINTWISE_DEFINES(conv, prologue)                                                                              \
    (const Define[]) {                                                                                                 \
        {"PIXELS", (int32_t)shape_pixels((conv)->x)}, {"IMAGE_PIXELS", (conv)->x.h * (conv)->x.w},                     \
            {"X_C", (conv)->x.c}, {"PROLOGUE", prologue_code(prologue)}, {                                             \
            NULL, 0                                                                                                    \
        }                                                                                                              \
    }

static void forward_hopper(LaunchList *list, const PointwiseArgs *args) {
    const Conv *conv = &args->pass.conv;
    Channels channels = {conv->x.c, conv->y.c};
    Jobs jobs = product_choose(list->target, &args->pass.epilogue, shape_pixels(conv->x), channels, 1, 1);
    JobKernel kernel = {SOURCE, "pointwise_forward", jobs, &args->pass.epilogue, .phases = 1, .channels = channels};
    kernel.pixels = x_view(args->pass.in, &args->prologue, conv, product_box_rows(jobs));
    kernel.weights = weights_view(args->pass.weights, conv->y.c, 1, conv->x.c);
    kernel.values_read = shape_values(conv->x);
    int index = list->count;
    product_launch(list, kernel, POINTWISE_DEFINES(conv, &args->prologue));
    append_prologue(&list->items[index], &args->prologue);
}

/* Two consumers share the rewriting even where one could multiply. Three squares leave it enough registers. */
static void weight_gradient_hopper(LaunchList *list, const PointwiseWeightsArgs *args) {
    const Conv *conv = &args->pass.conv;
    int64_t pixels = shape_pixels(conv->x);
    PieceKernel kernel = {SOURCE,
                          "pointwise_weight_gradient",
                          {.clocks = INFINITY},
                          args->pass.gradient,
                          x_view(args->pass.x, &args->prologue, conv, CHUNK),
                          matrix_view(args->pass.dy, pixels, conv->y.c, CHUNK)};
    for (int squares = 1; squares <= 3; squares++) {
        Pieces shape = {conv->y.c, 1, {conv->x.c, conv->y.c}, .width = squares * CHUNK, .consumers = 2};
        Pieces pieces = outer_pieces(list->target, pixels, shape);
        if (pieces.clocks < kernel.pieces.clocks) kernel.pieces = pieces;
    }
    int index = list->count;
    pieces_launch(list, &kernel, POINTWISE_DEFINES(conv, &args->prologue));
    append_prologue(&list->items[index], &args->prologue);
}

void pointwise_forward_launch(LaunchList *list, const PointwiseArgs *args) {
    ConvArgs pass = args->pass;
    if (list->target.tier == TIER_CPU) {
        conv_forward_launch(list, &pass);
        add_prologue_to_reference(list, forward_reference, args, sizeof *args);
    } else if (tier_serves(TIER_HOPPER, list->target, pass.epilogue.precision)) {
        forward_hopper(list, args);
    } else {
        pass.in = scratch_x(list, pass.in, &args->prologue, &pass.conv, pass.epilogue.precision);
        conv_forward_launch(list, &pass);
    }
}

void pointwise_weight_gradient_launch(LaunchList *list, const PointwiseWeightsArgs *args) {
    ConvWeightsArgs pass = args->pass;
    if (list->target.tier == TIER_CPU) {
        conv_weight_gradient_launch(list, &pass);
        add_prologue_to_reference(list, weight_gradient_reference, args, sizeof *args);
    } else if (tier_serves(TIER_HOPPER, list->target, pass.precision)) {
        weight_gradient_hopper(list, args);
    } else {
        pass.x = scratch_x(list, pass.x, &args->prologue, &pass.conv, pass.precision);
        conv_weight_gradient_launch(list, &pass);
    }
}
