#include "nn/recipe.h"

#include "tests/test.h"

static double rate_at(const Course *course, int64_t step) {
    Position position = {0};
    while (position.step < step) position = course_advance(course, position, 1);
    return course_learning_rate(course, position);
}

TEST(schedules_start_after_the_warm_up) {
    Recipe recipe = {.batch = 5, .epochs = 4, .learning_rate = 2, .warmup_epochs = 1};
    Course course = course_make(&recipe, 95, 2);
    CHECK_EQUAL(course.steps, 40);
    CHECK_NEAR(rate_at(&course, 0), 0.2, 1e-12);
    CHECK_NEAR(rate_at(&course, 9), 2, 1e-12);
    CHECK_NEAR(rate_at(&course, 39), 2, 1e-12);

    course.recipe.schedule = SCHEDULE_COSINE;
    CHECK_NEAR(rate_at(&course, 10), 2, 1e-12);
    CHECK_NEAR(rate_at(&course, 20), 1.5, 1e-12);
    CHECK_NEAR(rate_at(&course, 25), 1, 1e-12);

    course.recipe.schedule = SCHEDULE_STEP;
    CHECK_NEAR(rate_at(&course, 19), 2, 1e-12);
    CHECK_NEAR(rate_at(&course, 20), 0.2, 1e-12);
    CHECK_NEAR(rate_at(&course, 39), 0.02, 1e-12);
}

TEST(uneven_shards_cover_each_sample_of_an_epoch_once) {
    static const Shard shards[] = {{0, 1}, {1, 7}, {8, 4}};
    Course course = course_make(&(Recipe){.batch = 4, .epochs = 1}, 29, 3);
    int seen[29] = {0};
    for (Position position = {0}; course_left(&course, position); position = course_advance(&course, position, 1))
        for (int rank = 0; rank < 3; rank++) {
            StepState state = course_state(&course, position, shards[rank]);
            CHECK_EQUAL(state.global_samples, position.step < 2 ? 12 : 5);
            for (int row = 0; row < state.samples; row++) seen[state.first_sample + state.first_position + row]++;
        }
    for (int i = 0; i < 29; i++) CHECK_EQUAL(seen[i], 1);
}

TEST(a_length_in_epochs_survives_a_change_of_the_global_batch) {
    Course course = course_make(&(Recipe){.batch = 10, .epochs = 3}, 100, 3);
    CHECK_EQUAL(course_left(&course, (Position){.step = 17, .epoch = 1, .sample = 70}), 1 + 4);
    CHECK_EQUAL(course_left(&course, (Position){.step = 50, .epoch = 5}), 0);
}
