#include "nn/recipe.h"

#include "tests/test.h"

static double rate_at(const Schedule *schedule, int64_t step) {
    Position position = {0};
    while (position.step < step) position = schedule_advance(schedule, position, 1);
    return schedule_learning_rate(schedule, position);
}

TEST(schedules_start_after_the_warm_up) {
    Recipe recipe = {.batch = 5, .epochs = 4, .learning_rate = 2, .warmup_epochs = 1};
    Schedule schedule = schedule_make(&recipe, 95, 2);
    CHECK_EQUAL(schedule.steps, 40);
    CHECK_NEAR(rate_at(&schedule, 0), 0.2, 1e-12);
    CHECK_NEAR(rate_at(&schedule, 9), 2, 1e-12);
    CHECK_NEAR(rate_at(&schedule, 39), 2, 1e-12);

    schedule.recipe.schedule = SCHEDULE_COSINE;
    CHECK_NEAR(rate_at(&schedule, 10), 2, 1e-12);
    CHECK_NEAR(rate_at(&schedule, 20), 1.5, 1e-12);
    CHECK_NEAR(rate_at(&schedule, 25), 1, 1e-12);

    schedule.recipe.schedule = SCHEDULE_STEP;
    CHECK_NEAR(rate_at(&schedule, 19), 2, 1e-12);
    CHECK_NEAR(rate_at(&schedule, 20), 0.2, 1e-12);
    CHECK_NEAR(rate_at(&schedule, 39), 0.02, 1e-12);
}

TEST(uneven_shards_cover_each_sample_of_an_epoch_once) {
    static const Shard shards[] = {{0, 1}, {1, 7}, {8, 4}};
    Schedule schedule = schedule_make(&(Recipe){.batch = 4, .epochs = 1}, 29, 3);
    int seen[29] = {0};
    for (Position position = {0}; schedule_left(&schedule, position);
         position = schedule_advance(&schedule, position, 1))
        for (int rank = 0; rank < 3; rank++) {
            StepState state = schedule_state(&schedule, position, shards[rank]);
            CHECK_EQUAL(state.global_samples, position.step < 2 ? 12 : 5);
            for (int row = 0; row < state.samples; row++) seen[state.first_sample + state.first_position + row]++;
        }
    for (int i = 0; i < 29; i++) CHECK_EQUAL(seen[i], 1);
}

TEST(a_length_in_epochs_survives_a_change_of_the_global_batch) {
    Schedule schedule = schedule_make(&(Recipe){.batch = 10, .epochs = 3}, 100, 3);
    CHECK_EQUAL(schedule_left(&schedule, (Position){.step = 17, .epoch = 1, .sample = 70}), 1 + 4);
    CHECK_EQUAL(schedule_left(&schedule, (Position){.step = 50, .epoch = 5}), 0);
}
