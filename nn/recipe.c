#include "nn/recipe.h"

#include "cu/launch.h"

#include <math.h>

static Optimizer with_defaults(Optimizer optimizer) {
    if (optimizer.beta1 == 0) optimizer.beta1 = 0.9F;
    if (optimizer.beta2 == 0) optimizer.beta2 = 0.999F;
    if (optimizer.epsilon == 0) optimizer.epsilon = 1e-8F;
    return optimizer;
}

Course course_make(const Recipe *recipe, int32_t samples, int workers) {
    Course course = {.recipe = *recipe, .samples = samples, .global_batch = recipe->batch * workers};
    course.recipe.optimizer = with_defaults(recipe->optimizer);
    course.epoch_steps = divide_up(samples, course.global_batch);
    course.steps = recipe->steps ? recipe->steps : recipe->epochs * course.epoch_steps;
    return course;
}

int64_t course_epoch_left(const Course *course, Position position) {
    return divide_up(course->samples - position.sample, course->global_batch);
}

/* This is position.step, unless the run was resumed with another global batch and its length is in epochs. */
static int64_t steps_done(const Course *course, Position position) {
    if (course->recipe.steps) return position.step;
    return (position.epoch + 1) * course->epoch_steps - course_epoch_left(course, position);
}

int64_t course_left(const Course *course, Position position) {
    return larger(course->steps - steps_done(course, position), 0);
}

Position course_advance(const Course *course, Position position, int64_t steps) {
    int64_t sample = position.sample + steps * course->global_batch;
    if (sample >= course->samples) return (Position){position.step + steps, position.epoch + 1, 0};
    return (Position){position.step + steps, position.epoch, (int32_t)sample};
}

double course_learning_rate(const Course *course, Position position) {
    const Recipe *recipe = &course->recipe;
    double step = (double)steps_done(course, position);
    double warmup = round(recipe->warmup_epochs * (double)course->epoch_steps);
    if (step < warmup) return recipe->learning_rate * (step + 1) / warmup;

    double done = step - warmup, length = fmax((double)course->steps - warmup, 1);
    if (recipe->schedule == SCHEDULE_COSINE) return recipe->learning_rate * (1 + cos(M_PI * done / length)) / 2;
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

StepState course_state(const Course *course, Position position, Shard shard) {
    const Optimizer *optimizer = &course->recipe.optimizer;
    StepState state = shard_state(shard, course->global_batch, position.sample, course->samples);
    state.seed = course->recipe.seed;
    state.step = position.step;
    state.epoch = position.epoch;
    state.learning_rate = (float)course_learning_rate(course, position);
    state.bias_correction[0] = (float)(1 - pow(optimizer->beta1, (double)position.step + 1));
    state.bias_correction[1] = (float)(1 - pow(optimizer->beta2, (double)position.step + 1));
    return state;
}
