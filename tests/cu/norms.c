/* LayerNorm and GroupNorm, which differ only in which values are normalised together. */
#include "cu/groupnorm.h"
#include "cu/layernorm.h"
#include "tests/cu/harness.h"
#include "tests/cu/naive.h"
#include "tests/shim/families.h"

typedef struct {
    Shape shape; /* with the channels in use */
    int groups;
    const char *words; /* the epilogue's; "backward"; "frozen" for no gradients of parameters; "far" for a large mean */
} NormCase;

static const NormCase layer_cases[] = {
    {{3, 5, 7, 90}, 0, "backward add sums short"},
    {{3, 5, 7, 90}, 0, ""},
    {{2, 1, 1, 3}, 0, "relu"},
    {{2, 1, 3, 5}, 0, "backward frozen"},
    {{2, 1, 197, 384}, 0, "far"},
    {{2, 1, 197, 384}, 0, "backward far add sums"},
    {{3, 14, 14, 96}, 0, "sums products"},
    {{9, 14, 14, 192}, 0, "backward sums"},
    {{2, 4, 6, 64}, 0, "pool choices"},
    {{2, 3, 3, 200}, 0, "backward"},
    {{1, 1, 50, 768}, 0, "add"},
    {{1, 1, 50, 1030}, 0, "backward add"},
    {{1, 1, 3, MAX_LAYERNORM_CHANNELS}, 0, ""},
    {{1, 1, 3, MAX_LAYERNORM_CHANNELS}, 0, "backward sums"},
};

static const NormCase group_cases[] = {
    {{3, 5, 7, 18}, 3, "backward add sums short"},
    {{3, 5, 7, 18}, 3, "relu mask"},
    {{2, 1, 1, 40}, 1, ""},
    {{2, 3, 3, 7}, 7, "backward frozen"},
    {{2, 28, 30, 64}, 32, "far pool choices"},
    {{2, 28, 30, 64}, 4, "backward far"},
    {{3, 7, 7, 528}, 2, "add relu"},
    {{3, 7, 7, 528}, 8, "backward"},
};

static float *take_parameter(Trial *trial, const char *name, int channels, float least, float most) {
    int64_t stored = round_up(channels, VECTOR);
    float *parameter = trial_floats(trial, name, stored, least, most);
    for (int c = channels; trial->block && c < stored; c++) ((float *)trial_contents(trial))[c] = 0;
    return parameter;
}

/* Far from 0, the mean of the squares less the square of the mean would lose the variance. */
static void move_far(const Trial *trial, Shape shape) {
    for (int64_t i = 0; trial->block && i < shape_values(shape); i++)
        naive_store(trial_contents(trial), trial->precision, i,
                    reference_value_at(trial_contents(trial), trial->precision, i) + 30);
}

static NormArgs take_tensors(Trial *trial, const NormCase *row) {
    Shape shape = row->shape;
    trial_name(trial, "%dx%dx%dx%d in %d groups: %s", shape.n, shape.h, shape.w, shape.c, row->groups, row->words);
    NormArgs args = {.channels = shape.c, .epsilon = 1e-3F};
    shape.c = (int32_t)round_up(shape.c, VECTOR);
    args.x = trial_input(trial, "x", shape, args.channels);
    if (has_word(row->words, "far")) move_far(trial, shape);
    args.scale = take_parameter(trial, "scale", args.channels, -0.7F, 1.9F);
    if (has_word(row->words, "backward")) args.dy = trial_input(trial, "dy", shape, args.channels);
    else args.shift = take_parameter(trial, "shift", args.channels, -0.53F, 0.61F);
    if (args.dy && !has_word(row->words, "frozen")) {
        args.scale_gradient = trial_output(trial, "scale gradient", VALUE_FP32, shape.c, 2e-5);
        args.shift_gradient = trial_output(trial, "shift gradient", VALUE_FP32, shape.c, 1e-5);
    }
    args.epilogue = trial_epilogue(trial, shape, row->words, 2 * trial_rounding(trial));
    return args;
}

static void lay_out_group(Trial *trial, int index) {
    GroupNormArgs args = {take_tensors(trial, &group_cases[index]), .groups = group_cases[index].groups};
    groupnorm_launch(trial_launches(trial), &args);
}

static void lay_out_layer(Trial *trial, int index) {
    NormArgs args = take_tensors(trial, &layer_cases[index]);
    layernorm_launch(trial_launches(trial), &args);
}

/* Of the values that are normalised together, with g = dy * scale. */
typedef struct {
    double count, x, x_x, g, g_x;
} Sums;

static double value_of(const NormArgs *norm, const void *tensor, int64_t i) {
    return tensor ? reference_value_at(tensor, norm->epilogue.precision, i) : 0;
}

/* Each run of `pixels` pixels is normalised in groups. */
static void naive_norm(const NormArgs *norm, int64_t pixels, int groups) {
    Shape shape = norm->epilogue.shape;
    int width = norm->channels / groups;
    double *result = naive_values(&norm->epilogue);
    double *gradients = reference_alloc(2 * (int64_t)shape.c, sizeof *gradients);
    Sums *sums = reference_alloc(shape_pixels(shape) / pixels * groups, sizeof *sums);
    for (int pass = 0; pass < 2; pass++)
        for (int64_t i = 0; i < shape_values(shape); i++) {
            int c = (int)(i % shape.c);
            if (c >= norm->channels) continue;
            Sums *own = &sums[i / shape.c / pixels * groups + c / width];
            double x = value_of(norm, norm->x, i), dy = value_of(norm, norm->dy, i), g = dy * norm->scale[c];
            if (pass == 0) {
                *own = (Sums){own->count + 1, own->x + x, own->x_x + x * x, own->g + g, own->g_x + g * x};
                continue;
            }
            double mean = own->x / own->count, deviation = sqrt(own->x_x / own->count - mean * mean + norm->epsilon);
            double z = (x - mean) / deviation, along = (own->g_x - mean * own->g) / deviation;
            result[i] =
                norm->dy ? (g - (own->g + z * along) / own->count) / deviation : z * norm->scale[c] + norm->shift[c];
            gradients[c] += dy * z, gradients[shape.c + c] += dy;
        }
    for (int c = 0; norm->scale_gradient && c < shape.c; c++)
        norm->scale_gradient[c] = (float)gradients[c], norm->shift_gradient[c] = (float)gradients[shape.c + c];
    free(sums), free(gradients);
    naive_epilogue(&norm->epilogue, result);
}

static void naive_group(const void *args) {
    const GroupNormArgs *grouped = args;
    Shape shape = grouped->norm.epilogue.shape;
    naive_norm(&grouped->norm, (int64_t)shape.h * shape.w, grouped->groups);
}

static void naive_layer(const void *args) { naive_norm(args, 1, 1); }

static const Family layernorm_family = {"layernorm", COUNT_OF(layer_cases), lay_out_layer, naive_layer};
static const Family groupnorm_family = {"groupnorm", COUNT_OF(group_cases), lay_out_group, naive_group};

FAMILY_TESTS(layernorm)
FAMILY_TESTS(groupnorm)
SHIM_PORTABLE(layernorm)
SHIM_PORTABLE(groupnorm)
