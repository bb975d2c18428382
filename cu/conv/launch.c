/* Chooses who plans a convolution: the first planner in the table that the target can run and that accepts. */
#include "cu/conv/conv.h"

#include "cu/epilogue/epilogue.h"

double conv_flops(const Conv *conv) {
    return 2.0 * (double)shape_pixels(conv->y) * window_taps(conv->window) * conv->x_channels * conv->y_channels /
           conv->groups;
}

static double weight_values(const Conv *conv) { return (double)(conv->y.c * conv_patch_values(conv)); }

static void set_cost(Launch *launch, const ConvArgs *args, Shape in) {
    double values = (double)shape_values(in) + weight_values(&args->conv);
    launch->flops = conv_flops(&args->conv);
    launch->bytes = values * precision_bytes(args->epilogue.precision) + epilogue_bytes(&args->epilogue);
}

static bool forward_cpu(LaunchList *list, const ConvArgs *args) {
    set_cost(launch_reference(list, "conv_forward", conv_forward_reference, args, sizeof *args), args, args->conv.x);
    return true;
}

static bool data_gradient_cpu(LaunchList *list, const ConvArgs *args) {
    set_cost(launch_reference(list, "conv_data_gradient", conv_data_gradient_reference, args, sizeof *args), args,
             args->conv.y);
    return true;
}

static bool weight_gradient_cpu(LaunchList *list, const ConvWeightsArgs *args) {
    const Conv *conv = &args->conv;
    Launch *launch = launch_reference(list, "conv_weight_gradient", conv_weight_gradient_reference, args, sizeof *args);
    launch->flops = conv_flops(conv);
    launch->bytes = (double)(shape_values(conv->x) + shape_values(conv->y)) * precision_bytes(args->precision) +
                    weight_values(conv) * sizeof(float);
    return true;
}

/* A planner either adds all the launches of an operation, or adds nothing and returns false. */
typedef struct {
    Tier tier;
    bool (*forward)(LaunchList *, const ConvArgs *);
    bool (*data_gradient)(LaunchList *, const ConvArgs *); /* may be NULL */
    bool (*weight_gradient)(LaunchList *, const ConvWeightsArgs *);
} Planners;

static const Planners planners[] = {
    {TIER_HOPPER, conv_forward_hopper, conv_data_gradient_hopper, conv_weight_gradient_hopper},
    {TIER_MMA, conv_forward_stem, NULL, conv_weight_gradient_stem},
    /* on tensor cores where the mma tier serves */
    {TIER_PORTABLE, conv_forward_tiled, conv_data_gradient_tiled, conv_weight_gradient_tiled},
    {TIER_CPU, forward_cpu, data_gradient_cpu, weight_gradient_cpu},
};

static bool needs_bundling(const LaunchList *list, const Conv *conv) {
    return conv->groups > 1 && list->target.tier != TIER_CPU;
}

static ConvArgs with_bundled_weights(LaunchList *list, ConvArgs args) {
    if (!needs_bundling(list, &args.conv)) return args;
    Precision precision = args.epilogue.precision;
    void *bundled = launch_scratch(list, conv_bundled_values(&args.conv) * (size_t)precision_bytes(precision));
    conv_bundle_launch(list, &args.conv, precision, (BundleArgs){args.weights, bundled});
    args.weights = bundled;
    return args;
}

void conv_forward_launch(LaunchList *list, const ConvArgs *args) {
    ConvArgs own = with_bundled_weights(list, *args);
    for (const Planners *row = planners;; row++)
        if (tier_serves(row->tier, list->target, args->epilogue.precision) && row->forward(list, &own)) return;
}

void conv_data_gradient_launch(LaunchList *list, const ConvArgs *args) {
    ConvArgs own = with_bundled_weights(list, *args);
    for (const Planners *row = planners;; row++)
        if (tier_serves(row->tier, list->target, args->epilogue.precision) && row->data_gradient &&
            row->data_gradient(list, &own))
            return;
}

void conv_weight_gradient_launch(LaunchList *list, const ConvWeightsArgs *args) {
    ConvWeightsArgs own = *args;
    bool bundled = needs_bundling(list, &args->conv);
    if (bundled) own.gradient = launch_scratch(list, conv_bundled_values(&args->conv) * sizeof(float));
    for (const Planners *row = planners;; row++)
        if (tier_serves(row->tier, list->target, args->precision) && row->weight_gradient(list, &own)) break;
    if (bundled) conv_unbundle_launch(list, &args->conv, (BundleArgs){own.gradient, args->gradient});
}
