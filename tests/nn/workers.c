/* Any number of workers must equal one, on the simulator at its most contrary and on a GPU. The lab's fourth step
 * starts a new epoch, and its third has 5 images, which leaves short and empty shards. */
#include "base/heap.h"
#include "tests/nn/lab.h"

#include <math.h>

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
        for (int variant = 0; variant < (sync == SYNC_AUTO ? 5 : 3); variant++) {
            setenv("RINGTRAIN_COLLECTIVES", variant < 3 ? "kernels" : "copies", 1);
            lab->options.exchange = (ExchangeOptions){.sync = sync,
                                                      .transport = variant % 3 == 1 ? TRANSPORT_HOST : TRANSPORT_AUTO,
                                                      .no_overlap = variant == 2};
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

/* The running statistics are among the tensors that are compared. */
TEST(synchronised_batchnorm_gives_one_workers_weights) {
    Lab *lab = open_with_reference(RESIDUAL_MODEL);
    lab_set_workers(lab, 4);
    lab->devices.simulator_seed = 70;
    check_every_scheme(lab);
    CHECK(lab->facts.sync_batchnorm);

    lab_set_workers(lab, 2);
    lab->options.shares = (const int32_t[]){1, 11}, lab->options.share_count = 2;
    check_run(lab, 1e-3);
    lab->options.recipe.sync_batchnorm = SYNC_BATCHNORM_NO;
    lab->options.shares = NULL;
    double apart = lab_train(lab, NULL).final_loss;
    CHECK(!lab->facts.sync_batchnorm);
    lab_set_workers(lab, 1);
    CHECK(fabs(apart - lab_train(lab, NULL).final_loss) > 1e-3);
}

TEST(a_step_is_one_graph_where_the_gpus_order_its_collectives) {
    Lab *lab = lab_open(RESIDUAL_MODEL);
    lab_set_workers(lab, 3);
    lab->options.recipe.steps = 30;
    lab->options.no_evaluation = true;
    for (TransportChoice transport = TRANSPORT_PEER; transport <= TRANSPORT_HOST; transport++) {
        lab->options.exchange.transport = transport;
        double calls = lab_train(lab, NULL).driver_calls_per_step;
        CHECK(calls >= 3 && calls < 10);
    }
    lab->options.exchange.sync = SYNC_RING;
    CHECK(lab_train(lab, NULL).driver_calls_per_step > 50);
}

TEST(the_test_models_have_factors_and_several_graphs) {
    const char *const models[] = {PLAIN_MODEL, BUCKETED_MODEL};
    for (int i = 0; i < 2; i++) {
        Summary summary;
        Error error;
        CHECK_OK(summary_make(&lab_open(models[i])->model, &(SummaryRequest){.recipe.batch = 8, .workers = 3}, &summary,
                              &error),
                 error);
        CHECK(summary.operations[summary.operation_count - 1].segment > 4 && (i == 1 || summary.buckets[0].factored));
        summary_free(&summary);
    }
}

/* From links that leave time for a part of the second wide layer to those that leave time for both. */
static void check_sharded_factors(Lab *lab) {
    static const double flops_per_gathered_byte[] = {10, 1e-3};
    lab_set_workers(lab, 3);
    lab->options.flops_per_gathered_byte = 0;
    TrainResult whole = lab_train(lab, "whole");
    CHECK(!strstr(lab->exchange, "sharded factors"));
    for (int variant = 0; variant < 4; variant++) {
        setenv("RINGTRAIN_COLLECTIVES", variant < 2 ? "kernels" : "copies", 1);
        lab->options.exchange.transport = variant % 3 ? TRANSPORT_HOST : TRANSPORT_AUTO;
        lab->options.flops_per_gathered_byte = flops_per_gathered_byte[variant % 2];
        lab->devices.simulator_seed += lab->devices.simulator_seed != 0;
        CHECK(lab_train(lab, "sharded").test_accuracy == whole.test_accuracy);
        CHECK(strstr(lab->exchange, "sharded factors"));
        CHECK_EQUAL(strstr(lab->exchange, "gathered factors") == NULL, variant % 2);
        check_weights_same("sharded", "whole");
    }
}

static void check_sharded_factors_on(DeviceRequest devices) {
    Lab *lab = lab_open(WIDE_MODEL);
    lab->devices = devices;
    check_sharded_factors(lab);
    lab->options.precision = PRECISION_BF16;
    lab->options.recipe.optimizer =
        (Optimizer){.adamw = true, .beta1 = 0.9F, .beta2 = 0.99F, .epsilon = 1e-8F, .ema_decay = 0.6F};
    lab->options.recipe.learning_rate = 0.01;
    check_sharded_factors(lab);
}

TEST(sharding_factors_changes_no_bit) {
    check_sharded_factors_on((DeviceRequest){.devices = "sim", .simulator_seed = 80});
}
TEST(sharding_factors_changes_no_bit_on_gpu) { check_sharded_factors_on((DeviceRequest){.devices = "0", .split = 3}); }

static void check_options_on_three_workers(Recipe options, uint64_t seed) {
    Lab *lab = lab_open(BUCKETED_MODEL);
    lab_add_options(lab, options);
    lab_save_start(lab, "start");
    TrainResult one = lab_train(lab, "reference");
    lab_set_workers(lab, 3);
    lab->devices.simulator_seed = seed;
    check_every_scheme(lab);
    CHECK_NEAR(lab_train(lab, NULL).test_accuracy, one.test_accuracy, 0);
}

TEST(groups_and_the_average_give_one_workers_weights) {
    check_options_on_three_workers(
        (Recipe){.backbone_rate_scale = 0.5F, .decay = DECAY_MATRICES, .optimizer.ema_decay = 0.6F}, 200);
}

TEST(clipping_gives_one_workers_weights) { check_options_on_three_workers((Recipe){.clip_norm = 0.2F}, 300); }

/* The third step's 5 images leave the last micro-batch empty. */
TEST(accumulated_batches_equal_one_large_batch) {
    Lab *lab = open_with_reference(PLAIN_MODEL);
    lab->options.recipe.accumulate = 3, lab->options.recipe.batch = 4;
    check_run(lab, 1e-3);
    lab_set_workers(lab, 3);
    lab->options.recipe.accumulate = 2, lab->options.recipe.batch = 2;
    lab->devices.simulator_seed = 400;
    check_every_scheme(lab);
}

static bool tensor_moved(const char *name) {
    int64_t count;
    float *start = read_tensor("start", name, &count), *got = read_tensor("got", name, &count);
    bool moved = memcmp(start, got, (size_t)count * sizeof *got) != 0;
    free(start);
    free(got);
    return moved;
}

TEST(what_is_frozen_stays_as_it_was) {
    Lab *lab = lab_open(RESIDUAL_MODEL);
    lab_save_start(lab, "start");
    lab_set_workers(lab, 2);
    lab->options.recipe.freeze = "main,conv2,batchnorm1.bias";
    lab_train(lab, "got");
    for (const Parameter *each = lab->model.parameters; each < lab->model.parameters + lab->model.parameter_count;
         each++) {
        bool frozen =
            strstr(each->name, "main.") || strstr(each->name, "conv2.") || strstr(each->name, "batchnorm1.bias");
        if (tensor_moved(each->name) == frozen) FAIL("%s has %s", each->name, frozen ? "moved" : "not moved");
    }
    lab->options.recipe.freeze = "conv2,mian";
    lab_refuse(lab, STATUS_BAD_INPUT, "'mian' matches no parameter");
    lab->options.recipe.freeze = "backbone,last";
    lab_refuse(lab, STATUS_BAD_INPUT, "leaves nothing");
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

TEST(training_with_every_pointwise_layer_matches_the_simulator_on_gpu) { check_on_one_gpu(POINTWISE_MODEL); }

TEST(every_training_option_matches_the_simulator_on_gpu) {
    Lab *lab = lab_open(PLAIN_MODEL);
    lab_add_options(
        lab, (Recipe){.clip_norm = 0.2F, .accumulate = 2, .backbone_rate_scale = 0.5F, .optimizer.ema_decay = 0.6F});
    lab_save_start(lab, "start");
    lab_train(lab, "reference");
    lab->devices = (DeviceRequest){.devices = "0", .split = 2};
    lab_set_workers(lab, 2);
    check_every_scheme(lab);
}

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
