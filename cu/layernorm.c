#include "cu/layernorm.h"

#include "cu/reference.h"

#include <math.h>

/* Turns a pixel's channels into their normalised values, and returns one over their deviation. */
static float normalise(const NormArgs *norm, float *x) {
    double sum = 0, squares = 0;
    for (int c = 0; c < norm->channels; c++) sum += x[c];
    for (int c = 0; c < norm->channels; c++) {
        x[c] -= (float)(sum / norm->channels);
        squares += x[c] * x[c];
    }
    float inverse = 1 / sqrtf((float)(squares / norm->channels) + norm->epsilon);
    for (int c = 0; c < norm->channels; c++) x[c] *= inverse;
    return inverse;
}

typedef struct {
    const NormArgs *norm;
    float *dy;                               /* of one pixel */
    double *scale_gradient, *shift_gradient; /* so far */
} Pass;

/* Turns a pixel's normalised values into dx. */
static void backward_pixel(const Pass *pass, float inverse, float *z) {
    const NormArgs *norm = pass->norm;
    double sum = 0, along = 0;
    for (int c = 0; c < norm->channels; c++) {
        float dy = pass->dy[c];
        sum += dy * norm->scale[c], along += dy * norm->scale[c] * z[c];
        pass->scale_gradient[c] += dy * z[c], pass->shift_gradient[c] += dy;
    }
    for (int c = 0; c < norm->channels; c++)
        z[c] = (pass->dy[c] * norm->scale[c] - (float)((sum + z[c] * along) / norm->channels)) * inverse;
}

static void pass_image(const void *context, int image, float *values) {
    const Pass *pass = context;
    const NormArgs *norm = pass->norm;
    Shape shape = norm->epilogue.shape;
    int64_t count = values_per_image(shape);
    reference_load_image(values, norm->x, norm->epilogue.precision, shape, image);
    for (int64_t pixel = 0; pixel < count; pixel += shape.c) {
        float *z = values + pixel, inverse = normalise(norm, z);
        if (norm->dy) {
            reference_load(pass->dy, norm->dy, norm->epilogue.precision, image * count + pixel, shape.c);
            backward_pixel(pass, inverse, z);
        } else
            for (int c = 0; c < norm->channels; c++) z[c] = z[c] * norm->scale[c] + norm->shift[c];
    }
}

void layernorm_reference(const void *args) {
    const NormArgs *norm = args;
    int stored = norm->epilogue.shape.c;
    Pass pass = {norm, reference_alloc(stored, sizeof(float)), reference_alloc(stored, sizeof(double)),
                 reference_alloc(stored, sizeof(double))};
    epilogue_run(&norm->epilogue, pass_image, &pass);
    for (int c = 0; norm->scale_gradient && c < stored; c++) {
        norm->scale_gradient[c] = (float)pass.scale_gradient[c];
        norm->shift_gradient[c] = (float)pass.shift_gradient[c];
    }
    free(pass.shift_gradient), free(pass.scale_gradient), free(pass.dy);
}

/* How layernorm.cu spreads a tensor. `resident` blocks are to fit on an SM. */
typedef struct {
    int team, parts, rows, depth, resident;
    int64_t blocks;
} Spread;

/* The teams that leave the fewest lanes idle: at most four to a pixel, unless they are whole warps. */
static Spread choose_teams(int64_t vectors) {
    Spread best = {32, (int)divide_up(vectors, 32), .rows = 1};
    for (int team = 16; team > 0 && divide_up(vectors, team) <= 4; team /= 2)
        if (round_up(vectors, team) < (int64_t)best.team * best.parts)
            best.team = team, best.parts = (int)divide_up(vectors, team);
    while (best.team * best.parts * best.rows <= 128) best.rows *= 2;
    return best;
}

/* Sums cost a row for each block, so a kernel that has any runs no more blocks than fit on the card at once. */
static Spread choose_spread(Target target, const NormArgs *args) {
    const Epilogue *epilogue = &args->epilogue;
    Spread spread = choose_teams(epilogue->shape.c / VECTOR);
    int threads = spread.team * spread.parts * spread.rows;
    int64_t pixels = shape_pixels(epilogue->shape);
    spread.resident = (int)larger(512 / threads, 1);
    bool roomy = args->dy && spread.resident * threads <= 384; /* a thread may then have 168 registers */
    spread.depth = (epilogue->precision == PRECISION_BF16 ? 2 : 1) + roomy;
    if (threads > 512 || pixels < (int64_t)spread.rows * 8 * target.sm_count) spread.depth = 1;
    spread.blocks = divide_up(pixels, (int64_t)spread.rows * spread.depth);
    if (args->dy || epilogue->sums) spread.blocks = smaller(spread.blocks, (int64_t)spread.resident * target.sm_count);
    return spread;
}

static void add_kernel(LaunchList *list, const char *entry, NormArgs args) {
    Spread spread = choose_spread(list->target, &args);
    Shape shape = args.epilogue.shape;
    EpilogueParts parts = epilogue_divide(list, &args.epilogue, (EpilogueSkills){.sum_rows = (int)spread.blocks});
    AddRowsArgs rows = {.out = {args.scale_gradient, args.shift_gradient}, (int32_t)spread.blocks, shape.c};
    args.epilogue = parts.own;
    if (args.scale_gradient) {
        size_t bytes = (size_t)(spread.blocks * shape.c) * sizeof(float);
        rows.rows[0] = args.scale_gradient = launch_scratch(list, bytes);
        rows.rows[1] = args.shift_gradient = launch_scratch(list, bytes);
    }
    Launch *launch = launch_kernel(list, "cu/layernorm.cu", entry, &args, sizeof args);
    launch->grid[0] = (uint32_t)spread.blocks;
    launch->threads = (uint32_t)(spread.team * spread.parts * spread.rows);
    DEFINES(launch, {"CHANNELS", args.channels}, {"PIXELS", (int32_t)shape_pixels(shape)}, {"TEAM", spread.team},
            {"PARTS", spread.parts}, {"ROWS", spread.rows}, {"DEPTH", spread.depth}, {"RESIDENT", spread.resident});
    epilogue_define(launch, &args.epilogue);
    epilogue_complete(list, &parts);
    if (args.scale_gradient) add_rows_launch(list, &rows);
}

void layernorm_launch(LaunchList *list, const NormArgs *args) {
    const char *entry = args->dy ? "layernorm_backward" : "layernorm_forward";
    if (list->target.tier != TIER_CPU) {
        add_kernel(list, entry, *args);
        return;
    }
    double values = (double)shape_values(args->epilogue.shape) * (args->dy ? 2 : 1);
    Launch *reference = launch_reference(list, entry, layernorm_reference, args, sizeof *args);
    reference->flops = 7 * values;
    reference->bytes = values * precision_bytes(args->epilogue.precision) + epilogue_bytes(&args->epilogue);
}
