/* Any number of workers must equal one, on the simulator at its most contrary and on a GPU. The lab's fourth step
 * starts a new epoch, and its third has 5 images, which leaves short and empty shards. */
#include "tests/nn/lab.h"

static Lab *open_with_reference(const char *model) {
    Lab *lab = lab_open(model);
    lab->options.recipe.augment = AUGMENT_CROP | AUGMENT_FLIP;
    lab_save_start(lab, "start");
    lab_train(lab, "reference");
    return lab;
}

static void check_run(Lab *lab, double share) {
    lab_train(lab, "got");
    check_weights_near("got", "reference", "start", share);
}

static void check_every_scheme(Lab *lab) {
    for (Sync sync = SYNC_AUTO; sync < SYNC_NONE; sync++)
        for (int variant = 0; variant < 3; variant++) {
            lab->options.exchange = (ExchangeOptions){
                .sync = sync, .transport = variant == 1 ? TRANSPORT_HOST : TRANSPORT_AUTO, .no_overlap = variant == 2};
            lab->devices.simulator_seed += lab->devices.simulator_seed != 0;
            check_run(lab, 1e-3);
        }
}

static void check_worker_counts(uint64_t seed, int most) {
    Lab *lab = open_with_reference(PLAIN_MODEL);
    lab->devices.simulator_seed = seed;
    for (int workers = 2; workers <= most; workers++) {
        if (12 % workers) continue;
        lab_set_workers(lab, workers);
        check_every_scheme(lab);
    }
}

TEST(several_workers_equal_one) { check_worker_counts(1, 4); }
SLOW_TEST(many_workers_equal_one) { check_worker_counts(1000, 12); }

/* Enough weights for several buckets, so that the step is cut into graphs with the exchange running beside them. */
static const char BUCKETED_MODEL[] =
    "input 3x8x8\nconv out=96 kernel=4 stride=4\nrelu\nconv out=128 kernel=3 pad=1\nrelu\n"
    "conv out=96 kernel=3 pad=1\nrelu\nlinear out=200\nrelu\nlinear out=classes\n";

TEST(overlapped_buckets_give_one_workers_weights) {
    Lab *lab = open_with_reference(BUCKETED_MODEL);
    lab_set_workers(lab, 3);
    lab->devices.simulator_seed = 50;
    check_every_scheme(lab);
}

TEST(the_test_models_have_factors_and_several_graphs) {
    const char *const models[] = {PLAIN_MODEL, BUCKETED_MODEL};
    for (int i = 0; i < 2; i++) {
        Summary summary;
        Error error;
        CHECK_OK(
            summary_make(&lab_open(models[i])->model, &(SummaryRequest){.batch = 8, .workers = 3}, &summary, &error),
            error);
        CHECK(summary.stretch_count > 2 && (i == 1 || summary.buckets[0].factored));
        summary_free(&summary);
    }
}

TEST(uneven_shares_equal_one_worker) {
    Lab *lab = open_with_reference(PLAIN_MODEL);
    lab_set_workers(lab, 3);
    lab->options.shares = (const int32_t[]){1, 8, 3};
    lab->options.share_count = 3;
    lab->devices.simulator_seed = 100;
    check_every_scheme(lab);
}

TEST(loss_and_accuracy_do_not_depend_on_the_workers) {
    Lab *lab = lab_open(PLAIN_MODEL);
    lab->options.recipe.steps = 3;
    lab->options.recipe.optimizer = (Optimizer){.adamw = true, .weight_decay = 0.1F};
    lab->options.recipe.learning_rate = 0.01;
    TrainResult one = lab_train(lab, NULL);
    lab_set_workers(lab, 6);
    TrainResult six = lab_train(lab, NULL);
    CHECK_NEAR(six.final_loss, one.final_loss, 1e-4);
    CHECK_NEAR(six.test_accuracy, one.test_accuracy, 0);
}

TEST(a_run_gives_the_same_bits_whatever_the_timing) {
    Lab *lab = lab_open(RESIDUAL_MODEL);
    lab_set_workers(lab, 4);
    lab->options.precision = PRECISION_BF16;
    TrainResult first = lab_train(lab, "first");
    for (lab->devices.simulator_seed = 1; lab->devices.simulator_seed < 4; lab->devices.simulator_seed++) {
        TrainResult again = lab_train(lab, "again");
        check_weights_same("again", "first");
        CHECK(again.final_loss == first.final_loss && again.replica_checksums[0] == first.replica_checksums[0]);
    }
    lab->options.recipe.seed++;
    CHECK(lab_train(lab, NULL).replica_checksums[0] != first.replica_checksums[0]);
}

TEST(an_independent_worker_trains_as_if_alone) {
    Lab *lab = lab_open(PLAIN_MODEL);
    lab->options.recipe.batch = 6;
    lab->options.recipe.steps = 1;
    lab_train(lab, "alone");
    lab_set_workers(lab, 2);
    lab->options.exchange.sync = SYNC_NONE;
    TrainResult result = lab_train(lab, "first_of_two");
    check_weights_same("first_of_two", "alone");
    CHECK(result.replica_checksums[0] != result.replica_checksums[1]);
}

static void check_on_one_gpu(const char *model) {
    Lab *lab = open_with_reference(model);
    lab->devices.devices = "0";
    check_run(lab, 1e-3);
    lab->options.no_fusion = true;
    check_run(lab, 1e-3);
}

TEST(training_matches_the_simulator_on_gpu) { check_on_one_gpu(PLAIN_MODEL); }
TEST(training_with_batchnorm_matches_the_simulator_on_gpu) { check_on_one_gpu(RESIDUAL_MODEL); }

TEST(training_in_bf16_matches_the_simulator_on_gpu) {
    const char *const models[] = {PLAIN_MODEL, RESIDUAL_MODEL, BUCKETED_MODEL}, *const tiers[] = {"portable", "mma",
                                                                                                  "auto"};
    for (int model = 0; model < 3; model++) {
        Lab *lab = lab_open(models[model]);
        lab->options.precision = PRECISION_BF16;
        lab->options.recipe.steps = 1;
        lab_save_start(lab, "start");
        lab_train(lab, "reference");
        for (int tier = 0; tier < 3; tier++) {
            lab->devices = (DeviceRequest){.devices = "0", .kernels = tiers[tier]};
            check_run(lab, 0.05);
        }
    }
}

TEST(slices_equal_one_worker_on_gpu) {
    Lab *lab = open_with_reference(BUCKETED_MODEL);
    lab->devices = (DeviceRequest){.devices = "0", .split = 4};
    lab_set_workers(lab, 4);
    check_every_scheme(lab);
}

TEST(two_contexts_equal_one_worker_on_gpu) {
    Lab *lab = open_with_reference(BUCKETED_MODEL);
    lab->devices.devices = "0,0";
    lab_set_workers(lab, 2);
    check_every_scheme(lab);
}

TEST(two_contexts_with_uneven_shares_equal_one_worker_on_gpu) {
    Lab *lab = open_with_reference(PLAIN_MODEL);
    lab->devices.devices = "0,0";
    lab_set_workers(lab, 2);
    lab->options.shares = (const int32_t[]){9, 3};
    lab->options.share_count = 2;
    check_run(lab, 1e-3);
}
