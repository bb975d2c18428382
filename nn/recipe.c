#include "nn/recipe.h"

#include "cu/input_order.h"
#include "cu/launch.h"

#include <math.h>

static Optimizer with_defaults(Optimizer optimizer) {
    if (optimizer.beta1 == 0) optimizer.beta1 = 0.9F;
    if (optimizer.beta2 == 0) optimizer.beta2 = 0.999F;
    if (optimizer.epsilon == 0) optimizer.epsilon = 1e-8F;
    return optimizer;
}

Schedule schedule_make(const Recipe *recipe, int32_t samples, int workers) {
    Schedule schedule = {
        .recipe = *recipe, .samples = samples, .split_samples = samples, .global_batch = recipe->batch * workers};
    schedule.recipe.accumulate = (int32_t)larger(recipe->accumulate, 1);
    schedule.global_batch *= schedule.recipe.accumulate;
    int32_t last = samples % schedule.global_batch;
    bool tiny = recipe->last_batch == LAST_BATCH_DROP_TINY && 2 * last < schedule.global_batch;
    if (last < samples && (tiny || recipe->last_batch == LAST_BATCH_DROP)) schedule.samples -= last;
    schedule.recipe.optimizer = with_defaults(recipe->optimizer);
    schedule.epoch_steps = divide_up(schedule.samples, schedule.global_batch);
    schedule.steps = recipe->steps ? recipe->steps : recipe->epochs * schedule.epoch_steps;
    return schedule;
}

int64_t schedule_epoch_left(const Schedule *schedule, Position position) {
    return divide_up(schedule->samples - position.sample, schedule->global_batch);
}

/* This is position.step, unless the run was resumed with another global batch and its length is in epochs. */
static int64_t steps_done(const Schedule *schedule, Position position) {
    if (schedule->recipe.steps) return position.step;
    return (position.epoch + 1) * schedule->epoch_steps - schedule_epoch_left(schedule, position);
}

int64_t schedule_left(const Schedule *schedule, Position position) {
    return larger(schedule->steps - steps_done(schedule, position), 0);
}

Position schedule_advance(const Schedule *schedule, Position position, int64_t steps) {
    int64_t sample = position.sample + steps * schedule->global_batch;
    if (sample >= schedule->samples) return (Position){position.step + steps, position.epoch + 1, 0};
    return (Position){position.step + steps, position.epoch, (int32_t)sample};
}

double schedule_learning_rate(const Schedule *schedule, Position position) {
    const Recipe *recipe = &schedule->recipe;
    double step = (double)steps_done(schedule, position);
    double warmup = round(recipe->warmup_epochs * (double)schedule->epoch_steps);
    if (step < warmup) return recipe->learning_rate * (step + 1) / warmup;

    double done = step - warmup, length = fmax((double)schedule->steps - warmup, 1);
    if (recipe->schedule == SCHEDULE_COSINE) return recipe->learning_rate * (1 + cos(M_PI * done / length)) / 2;
    if (recipe->schedule == SCHEDULE_LINEAR) return recipe->learning_rate * (1 - done / length);
    if (recipe->schedule == SCHEDULE_STEP) return recipe->learning_rate * pow(0.1, floor(3 * done / length));
    return recipe->learning_rate;
}

StepState shard_state(Shard shard, int32_t global_batch, int64_t first_sample, int32_t samples) {
    int32_t global_samples = (int32_t)smaller(global_batch, samples - first_sample);
    return (StepState){.first_sample = first_sample,
                       .first_position = shard.first,
                       .samples = (int32_t)larger(smaller(global_samples - shard.first, shard.rows), 0),
                       .global_samples = global_samples};
}

/* Over the global batch, so that the loss does not depend on how workers share it. */
static float mean_class_weight(const Schedule *schedule, const StepState *state) {
    const Recipe *recipe = &schedule->recipe;
    double sum = 0;
    for (int32_t row = 0; row < state->global_samples; row++) {
        int32_t place = (int32_t)state->first_sample + row;
        int32_t sample =
            recipe->no_shuffle ? place : order_sample(state->seed, state->epoch, schedule->split_samples, place);
        sum += recipe->class_weights[schedule->labels[sample % schedule->label_count]];
    }
    return (float)(sum / state->global_samples);
}

StepState schedule_state(const Schedule *schedule, Position position, Shard shard) {
    const Optimizer *optimizer = &schedule->recipe.optimizer;
    StepState state = shard_state(shard, schedule->global_batch, position.sample, schedule->samples);
    state.seed = schedule->recipe.seed;
    state.step = position.step;
    state.epoch = position.epoch;
    state.learning_rate = (float)schedule_learning_rate(schedule, position);
    state.bias_correction[0] = (float)(1 - pow(optimizer->beta1, (double)position.step + 1));
    state.bias_correction[1] = (float)(1 - pow(optimizer->beta2, (double)position.step + 1));
    if (schedule->labels) state.mean_class_weight = mean_class_weight(schedule, &state);
    return state;
}
