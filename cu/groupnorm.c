#include "cu/groupnorm.h"

#include "cu/reference.h"

#include <math.h>

typedef struct {
    const NormArgs *norm;
    int groups;
    float *dy;                               /* of one image */
    double *scale_gradient, *shift_gradient; /* so far */
} Pass;

/* The values of one group in one image: `width` channels from `first` on, in pixels that lie `pitch` apart. */
typedef struct {
    int first, width, pitch;
    int64_t count;
} Group;

static int channel_at(Group group, int64_t i) { return group.first + (int)(i % group.width); }
static int64_t place(Group group, int64_t i) { return i / group.width * group.pitch + channel_at(group, i); }

/* Turns the group's values into normalised ones, and returns one over their deviation. */
static double normalise(Group group, float epsilon, float *x) {
    double mean = 0, variance = 0;
    for (int64_t i = 0; i < group.count; i++) mean += x[place(group, i)] / (double)group.count;
    for (int64_t i = 0; i < group.count; i++) variance += pow(x[place(group, i)] - mean, 2) / (double)group.count;
    double inverse = 1 / sqrt(variance + epsilon);
    for (int64_t i = 0; i < group.count; i++) x[place(group, i)] = (float)((x[place(group, i)] - mean) * inverse);
    return inverse;
}

/* Turns the normalised values into dx. */
static void backward_group(const Pass *pass, Group group, double inverse, float *z) {
    const float *scale = pass->norm->scale;
    double sum = 0, along = 0;
    for (int64_t i = 0; i < group.count; i++) {
        int c = channel_at(group, i);
        double dy = pass->dy[place(group, i)], product = dy * z[place(group, i)];
        sum += dy * scale[c], along += product * scale[c];
        pass->scale_gradient[c] += product, pass->shift_gradient[c] += dy;
    }
    for (int64_t i = 0; i < group.count; i++) {
        int64_t at = place(group, i);
        z[at] = (float)((pass->dy[at] * scale[channel_at(group, i)] - (sum + z[at] * along) / (double)group.count) *
                        inverse);
    }
}

static void forward_group(const NormArgs *norm, Group group, float *z) {
    for (int64_t i = 0; i < group.count; i++)
        z[place(group, i)] = z[place(group, i)] * norm->scale[channel_at(group, i)] + norm->shift[channel_at(group, i)];
}

static void pass_image(const void *context, int image, float *values) {
    const Pass *pass = context;
    const NormArgs *norm = pass->norm;
    Shape shape = norm->epilogue.shape;
    int width = norm->channels / pass->groups;
    reference_load_image(values, norm->x, norm->epilogue.precision, shape, image);
    if (norm->dy) reference_load_image(pass->dy, norm->dy, norm->epilogue.precision, shape, image);
    for (int first = 0; first < norm->channels; first += width) {
        Group group = {first, width, shape.c, (int64_t)shape.h * shape.w * width};
        double inverse = normalise(group, norm->epsilon, values);
        if (norm->dy) backward_group(pass, group, inverse, values);
        else forward_group(norm, group, values);
    }
}

void groupnorm_reference(const void *args) {
    const GroupNormArgs *grouped = args;
    const NormArgs *norm = &grouped->norm;
    Shape shape = norm->epilogue.shape;
    Pass pass = {norm, grouped->groups, reference_alloc(values_per_image(shape), sizeof(float)),
                 reference_alloc(shape.c, sizeof(double)), reference_alloc(shape.c, sizeof(double))};
    epilogue_run(&norm->epilogue, pass_image, &pass);
    for (int c = 0; norm->scale_gradient && c < shape.c; c++) {
        norm->scale_gradient[c] = (float)pass.scale_gradient[c];
        norm->shift_gradient[c] = (float)pass.shift_gradient[c];
    }
    free(pass.shift_gradient), free(pass.scale_gradient), free(pass.dy);
}

static const char SOURCE[] = "cu/groupnorm.cu";

static Launch *add_kernel(LaunchList *list, const char *entry, const GroupNormArgs *args, const Define *defines) {
    Launch *launch = launch_kernel(list, SOURCE, entry, args, sizeof *args);
    launch_define(launch, defines);
    DEFINES(launch, {"BF16", args->norm.epilogue.precision == PRECISION_BF16});
    return launch;
}

static float *scratch_rows(LaunchList *list, Shape shape, int64_t rows_per_image) {
    return launch_scratch(list, (size_t)(shape.n * rows_per_image * shape.c) * sizeof(float));
}

/* Where images are few, each is summed in several slices, so that every SM has work. */
static void add_kernels(LaunchList *list, GroupNormArgs args) {
    enum { THREADS = 256, MOST_SLICES = 32 };
    Shape shape = args.norm.epilogue.shape;
    int64_t pixels = (int64_t)shape.h * shape.w, lane_blocks = divide_up(shape.c / VECTOR, 32);
    int64_t lanes = divide_up(shape.c / VECTOR, lane_blocks), rows = THREADS / lanes;
    int64_t slices = smaller(divide_up(8 * (int64_t)list->target.sm_count, shape.n * lane_blocks),
                             smaller(divide_up(pixels, 8 * rows), MOST_SLICES));
    AddRowsArgs gradients = {.out = {args.norm.scale_gradient, args.norm.shift_gradient}, shape.n, shape.c};
    args.sums = scratch_rows(list, shape, slices * GROUPNORM_SUMS);
    args.coefficients = scratch_rows(list, shape, GROUPNORM_COEFFICIENTS);
    if (args.norm.scale_gradient) {
        gradients.rows[0] = args.norm.scale_gradient = scratch_rows(list, shape, 1);
        gradients.rows[1] = args.norm.shift_gradient = scratch_rows(list, shape, 1);
    }
    const Define defines[] = {{"CHANNELS", args.norm.channels},   {"GROUPS", args.groups},
                              {"IMAGE_PIXELS", (int32_t)pixels},  {"SLICES", (int32_t)slices},
                              {"BACKWARD", args.norm.dy != NULL}, {0}};

    Launch *launch = add_kernel(list, "groupnorm_sums", &args, defines);
    launch->grid[0] = (uint32_t)(shape.n * slices), launch->grid[1] = (uint32_t)lane_blocks;
    launch->threads = (uint32_t)(lanes * rows);
    DEFINES(launch, {"LANES", (int32_t)lanes}, {"ROWS", (int32_t)rows});

    launch = add_kernel(list, "groupnorm_coefficients", &args, defines);
    launch->grid[0] = (uint32_t)(shape.n * args.groups);
    launch->threads = 32;

    epilogue_stream(list,
                    (StreamKernel){SOURCE, "groupnorm", &args, sizeof args, &args.norm.epilogue, .defines = defines});
    if (args.norm.scale_gradient) add_rows_launch(list, &gradients);
}

void groupnorm_launch(LaunchList *list, const GroupNormArgs *args) {
    if (list->target.tier != TIER_CPU) {
        add_kernels(list, *args);
        return;
    }
    double values = (double)shape_values(args->norm.epilogue.shape) * (args->norm.dy ? 2 : 1);
    Launch *reference = launch_reference(list, "groupnorm", groupnorm_reference, args, sizeof *args);
    reference->flops = 7 * values;
    reference->bytes =
        2 * values * precision_bytes(args->norm.epilogue.precision) + epilogue_bytes(&args->norm.epilogue);
}
