#include "cu/update.h"
#include "tests/cu/harness.h"
#include "tests/cu/naive.h"

static const struct {
    int count;
    const char *optimizer;
} cases[] = {
    {1032, "adamw decay slowed clip average"},
    {8, "plain average"},
    {1024, "plain decay"},
    {2056, "momentum clip"},
    {61704, "momentum decay"},
    {520, "momentum nesterov decay"},
    {8, "adamw"},
};

static void lay_out(Trial *trial, int index) {
    int count = cases[index].count;
    trial_name(trial, "%d: %s", count, cases[index].optimizer);
    UpdateArgs args = {trial_floats(trial, "gradient", count, -1.3F, 1.3F), .count = count};
    args.update = trial_update(trial, count, cases[index].optimizer);
    update_launch(trial_launches(trial), &args);
}

static void naive(const void *args) {
    const UpdateArgs *run = args;
    for (int64_t i = 0; i < run->count; i++) naive_update(&run->update, i, run->gradient[i]);
}

const Family update_family = {"update", COUNT_OF(cases), lay_out, naive};

FAMILY_TESTS(update)

/* Accumulating in a first and in a later micro-batch, averaging, and rounding. */
static void lay_out_array(Trial *trial, int index) {
    ArrayArgs args = {.count = 1032, .op = index ? (ArrayOp)(index - 1) : ARRAY_OP_ACCUMULATE, .ema_decay = 0.75F};
    trial_name(trial, "case %d", index);
    args.from = trial_floats(trial, "from", args.count, -1.3F, 1.3F);
    args.step = trial_tensor(trial, "step", VALUE_BYTE, sizeof(StepState), &(StepState){.micro_batch = index});
    if (args.op == ARRAY_OP_ROUND || index == 0)
        trial_tensor(trial, "to", index ? VALUE_BF16 : VALUE_FP32, args.count, NULL);
    else trial_floats(trial, "to", args.count, -1, 1);
    args.to = trial_writable(trial, 1e-6);
    array_launch(trial_launches(trial), &args);
}

static void naive_array(const void *args) {
    const ArrayArgs *array = args;
    float *to = array->to;
    for (int64_t i = 0; i < array->count; i++) {
        if (array->op == ARRAY_OP_ROUND) naive_store(to, PRECISION_BF16, i, array->from[i]);
        else if (array->op == ARRAY_OP_AVERAGE) to[i] = 0.75F * to[i] + 0.25F * array->from[i];
        else to[i] = array->from[i] + (array->step->micro_batch ? to[i] : 0);
    }
}

const Family array_family = {"array", 4, lay_out_array, naive_array};

FAMILY_TESTS(array)

static void lay_out_squares(Trial *trial, int index) {
    SquaresArgs args = {.count = index ? 8 : 600008};
    trial_name(trial, "%d", (int)args.count);
    args.values = trial_floats(trial, "gradient", args.count, -1, 1);
    args.sums = trial_output(trial, "sums", VALUE_FP32, SQUARE_SUMS, 1e-5);
    squares_launch(trial_launches(trial), &args);
}

/* The parts take turns at runs of 1,024 values. */
static void naive_squares(const void *args) {
    const SquaresArgs *squares = args;
    memset(squares->sums, 0, SQUARE_SUMS * sizeof(float));
    for (int64_t i = 0; i < squares->count; i++)
        squares->sums[i / 1024 % SQUARE_SUMS] += squares->values[i] * squares->values[i];
}

const Family squares_family = {"squares", 2, lay_out_squares, naive_squares};

FAMILY_TESTS(squares)

static void lay_out_clip(Trial *trial, int index) {
    ClipArgs args = {.count = 3 * SQUARE_SUMS, .most_norm = index ? 1000 : 2.5F};
    trial_name(trial, "to %g", args.most_norm);
    args.sums = trial_floats(trial, "sums", args.count, 0, 3);
    args.factor = trial_output(trial, "factor", VALUE_FP32, 1, 1e-5);
    clip_launch(trial_launches(trial), &args);
}

static void naive_clip(const void *args) {
    const ClipArgs *clip = args;
    double squares = 0;
    for (int i = 0; i < clip->count; i++) squares += clip->sums[i];
    *clip->factor = (float)fmin(1, clip->most_norm / sqrt(squares));
}

const Family clip_family = {"clip", 2, lay_out_clip, naive_clip};

FAMILY_TESTS(clip)
