#include "measure/scaling.h"

#include "tests/test.h"

static ScalingRow row(Sync sync, int workers, double mean, double deviation) {
    return (ScalingRow){.sync = sync, .workers = workers, .images_per_second = {mean, deviation}};
}

TEST(spread_is_the_sample_standard_deviation) {
    Spread spread = spread_of((double[]){3, 7, 8}, 3);
    CHECK_NEAR(spread.mean, 6, 1e-12);
    CHECK_NEAR(spread.deviation, sqrt(7), 1e-12);
    CHECK_NEAR(spread_of((double[]){3}, 1).deviation, 0, 0);
}

TEST(schemes_share_one_baseline) {
    ScalingRow rows[] = {row(SYNC_RING, 2, 80, 0), row(SYNC_RING, 8, 200, 0), row(SYNC_NONE, 2, 100, 0),
                         row(SYNC_NONE, 8, 320, 0)};
    Scaling scaling = {rows, 4, 1};
    scaling_compare(&scaling);
    CHECK_NEAR(rows[1].speedup, 2, 1e-12);
    CHECK_NEAR(rows[1].efficiency, 0.5, 1e-12);
    CHECK_NEAR(rows[1].share_of_independent, 0.625, 1e-12);
    CHECK(scaling_choose(&scaling) == &rows[1]);
    CHECK(scaling_choose(&(Scaling){rows + 2, 2, 1}) == &rows[3]);
}

TEST(a_gain_must_beat_the_noise_and_be_worth_a_worker) {
    ScalingRow rows[] = {row(SYNC_CHIEF, 1, 100, 1), row(SYNC_CHIEF, 2, 120, 30), row(SYNC_CHIEF, 3, 90, 1)};
    CHECK_EQUAL(scaling_choose(&(Scaling){rows, 3, 4})->workers, 1);
    CHECK_EQUAL(scaling_choose(&(Scaling){rows, 3, 30})->workers, 2);
    rows[1] = row(SYNC_CHIEF, 2, 102, 0);
    CHECK_EQUAL(scaling_choose(&(Scaling){rows, 3, 30})->workers, 1);
}
