#include "cu/update.h"

#include "cu/reference.h"

void update_reference(const void *args) {
    const UpdateArgs *run = args;
    const UpdateRule rule = update_rule(&run->update);
    const float *gradient = run->gradient;
    float *weights = run->update.weights, *velocity = run->update.velocity, *variance = run->update.variance;
    if (rule.optimizer.adamw)
        for (int64_t i = 0; i < run->count; i++)
            weights[i] = adamw_step(&rule, weights[i], rule.clip * gradient[i], &velocity[i], &variance[i]);
    else if (velocity)
        for (int64_t i = 0; i < run->count; i++)
            weights[i] = momentum_step(&rule, weights[i], rule.clip * gradient[i], &velocity[i]);
    else
        for (int64_t i = 0; i < run->count; i++) weights[i] = sgd_step(&rule, weights[i], rule.clip * gradient[i]);
    for (int64_t i = 0; run->update.average && i < run->count; i++)
        run->update.average[i] = moving_average(run->update.average[i], weights[i], rule.optimizer.ema_decay);
    if (run->update.rounded) reference_store(run->update.rounded, PRECISION_BF16, 0, run->count, weights);
}

enum { THREADS = 256, PER_THREAD = 4 };

void update_define(Launch *launch, const Update *update) {
    DEFINES(launch, {"UPDATE_ADAMW", update->optimizer.adamw}, {"UPDATE_VELOCITY", update->velocity != NULL},
            {"UPDATE_ROUNDED", update->rounded != NULL}, {"UPDATE_AVERAGE", update->average != NULL});
}

double update_bytes(const Update *update) {
    size_t read_and_written = (1 + !!update->velocity + !!update->variance + !!update->average) * sizeof(float);
    return (double)(2 * read_and_written + (update->rounded ? sizeof *update->rounded : 0));
}

static Launch *add_kernel(LaunchList *list, const char *entry, const void *args, size_t args_bytes, int64_t blocks) {
    Launch *launch = launch_kernel(list, "cu/update.cu", entry, args, args_bytes);
    launch->grid[0] = (uint32_t)larger(blocks, 1);
    launch->threads = THREADS;
    DEFINES(launch, {"THREADS", THREADS}, {"PER_THREAD", PER_THREAD});
    return launch;
}

static int64_t blocks_for(int64_t count) { return divide_up(count / PER_THREAD, THREADS); }

void update_launch(LaunchList *list, const UpdateArgs *args) {
    double bytes = (double)args->count * (update_bytes(&args->update) + sizeof *args->gradient);
    if (list->target.tier == TIER_CPU)
        launch_reference(list, "update", update_reference, args, sizeof *args)->bytes = bytes;
    else update_define(add_kernel(list, "update", args, sizeof *args, blocks_for(args->count)), &args->update);
}

static void array_reference(const void *args) {
    const ArrayArgs *array = args;
    float *to = array->to;
    if (array->op == ARRAY_OP_ROUND) reference_store(array->to, PRECISION_BF16, 0, array->count, array->from);
    else if (array->op == ARRAY_OP_AVERAGE)
        for (int64_t i = 0; i < array->count; i++) to[i] = moving_average(to[i], array->from[i], array->ema_decay);
    else
        for (int64_t i = 0; i < array->count; i++)
            to[i] = array->step->micro_batch ? to[i] + array->from[i] : array->from[i];
}

void array_launch(LaunchList *list, const ArrayArgs *args) {
    double bytes = (double)args->count * sizeof(float) * (args->op == ARRAY_OP_ROUND ? 1.5 : 3);
    if (list->target.tier == TIER_CPU)
        launch_reference(list, "array", array_reference, args, sizeof *args)->bytes = bytes;
    else DEFINES(add_kernel(list, "array", args, sizeof *args, blocks_for(args->count)), {"ARRAY_OP", args->op});
}

static void squares_reference(const void *args) {
    const SquaresArgs *squares = args;
    double sums[SQUARE_SUMS] = {0};
    for (int64_t i = 0; i < squares->count; i++)
        sums[i / PER_THREAD / THREADS % SQUARE_SUMS] += (double)squares->values[i] * squares->values[i];
    for (int i = 0; i < SQUARE_SUMS; i++) squares->sums[i] = (float)sums[i];
}

void squares_launch(LaunchList *list, const SquaresArgs *args) {
    double bytes = (double)args->count * sizeof(float);
    if (list->target.tier == TIER_CPU)
        launch_reference(list, "squares", squares_reference, args, sizeof *args)->bytes = bytes;
    else add_kernel(list, "squares", args, sizeof *args, SQUARE_SUMS);
}

static void clip_reference(const void *args) {
    const ClipArgs *clip = args;
    double squares = 0;
    for (int i = 0; i < clip->count; i++) squares += clip->sums[i];
    *clip->factor = clip_factor((float)squares, clip->most_norm);
}

void clip_launch(LaunchList *list, const ClipArgs *args) {
    double bytes = (double)args->count * sizeof(float);
    if (list->target.tier == TIER_CPU)
        launch_reference(list, "clip", clip_reference, args, sizeof *args)->bytes = bytes;
    else add_kernel(list, "clip", args, sizeof *args, 1);
}
