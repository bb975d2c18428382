#include "base/file.h"
#include "tests/nn/lab.h"

#include <unistd.h>

static atomic_bool stop;
static int64_t stop_after;

static void stop_in_time(const ProgressReport *progress, void *listener) {
    (void)listener;
    if (progress->step >= stop_after) atomic_store(&stop, true);
}

static Lab *open_long_run(const char *model, int workers) {
    Lab *lab = lab_open(model);
    lab_set_workers(lab, workers);
    Recipe *recipe = &lab->options.recipe;
    recipe->steps = 0, recipe->epochs = 3;
    recipe->schedule = SCHEDULE_COSINE, recipe->warmup_epochs = 0.7;
    recipe->augment = AUGMENT_CROP | AUGMENT_FLIP;
    return lab;
}

/* Leaves a checkpoint from the middle of the second epoch. */
static void interrupt(Lab *lab) {
    unlink("checkpoint");
    stop_after = 4;
    TrainOptions *options = &lab->options;
    options->checkpoint = "checkpoint", options->checkpoint_every = 2, options->resume = true;
    options->stop = &stop, options->on_progress = stop_in_time;
    TrainResult result = lab_train(lab, "never");
    CHECK(result.stopped && result.steps == 4 && !file_exists("never"));
    options->on_progress = NULL, options->checkpoint_every = 0;
    atomic_store(&stop, false);
}

static void check_resumes_exactly(Lab *lab) {
    lab->options.checkpoint = NULL, lab->options.resume = false;
    TrainResult unbroken = lab_train(lab, "unbroken");
    interrupt(lab);
    for (int64_t first_step = 4; first_step <= 9; first_step += 5) { /* the second time, it has already finished */
        TrainResult resumed = lab_train(lab, "resumed");
        CHECK(lab->facts.first_step == first_step && lab->facts.steps == 9 && lab->facts.epochs == 3);
        check_weights_same("resumed", "unbroken");
        CHECK(resumed.replica_checksums[0] == unbroken.replica_checksums[0]);
        CHECK(resumed.final_loss == unbroken.final_loss && resumed.test_accuracy == unbroken.test_accuracy);
    }
}

static void check_every_scheme_resumes(Lab *lab) {
    for (Sync sync = SYNC_AUTO; sync < SYNC_NONE; sync++) {
        lab->options.exchange =
            (ExchangeOptions){.sync = sync, .transport = sync == SYNC_AUTO ? TRANSPORT_HOST : TRANSPORT_AUTO};
        check_resumes_exactly(lab);
    }
}

TEST(every_scheme_resumes_bit_for_bit) {
    Lab *lab = open_long_run(PLAIN_MODEL, 3);
    lab->devices.simulator_seed = 3;
    lab->options.precision = PRECISION_BF16;
    check_every_scheme_resumes(lab);
}

TEST(a_run_resumes_bit_for_bit_on_links_of_another_speed) {
    Lab *lab = open_long_run(WIDE_MODEL, 3);
    lab->options.precision = PRECISION_BF16;
    lab_train(lab, "unbroken");
    lab->options.flops_per_gathered_byte = 1e-3;
    interrupt(lab);
    CHECK(strstr(lab->exchange, "sharded factors"));
    lab->options.flops_per_gathered_byte = 10;
    lab_train(lab, "resumed");
    check_weights_same("resumed", "unbroken");
}

TEST(adamw_and_batchnorm_resume_bit_for_bit) {
    Lab *lab = open_long_run(RESIDUAL_MODEL, 2);
    lab->options.recipe.optimizer = (Optimizer){.adamw = true, .weight_decay = 0.1F};
    check_every_scheme_resumes(lab);
}

TEST(every_training_option_resumes_bit_for_bit) {
    Lab *lab = open_long_run(POINTWISE_MODEL, 2);
    lab_add_options(lab, (Recipe){.freeze = "conv2",
                                  .backbone_rate_scale = 0.5F,
                                  .decay = DECAY_MATRICES,
                                  .clip_norm = 0.5F,
                                  .accumulate = 2,
                                  .optimizer.ema_decay = 0.7F});
    lab->options.recipe.batch /= 2;
    lab->options.precision = PRECISION_BF16;
    lab->devices.simulator_seed = 5;
    check_every_scheme_resumes(lab);
}

static void check_muon_resumes(DeviceRequest devices) {
    Lab *lab = open_long_run(RESIDUAL_MODEL, 2);
    Recipe *recipe = &lab->options.recipe;
    recipe->optimizer = (Optimizer){.muon = true, .weight_decay = 0.1F, .ema_decay = 0.7F};
    recipe->muon = (Muon){0.6F, 2, true};
    recipe->clip_norm = 0.5F, recipe->tta = true;
    lab->options.precision = PRECISION_BF16;
    lab->devices = devices;
    check_every_scheme_resumes(lab);
}

TEST(muon_resumes_bit_for_bit) {
    check_muon_resumes((DeviceRequest){.devices = "sim", .workers = 2, .simulator_seed = 7});
}
TEST(muon_resumes_bit_for_bit_on_gpu) { check_muon_resumes((DeviceRequest){.devices = "0", .split = 2}); }

static void check_resumes_on_gpu(DeviceRequest devices) {
    Lab *lab = open_long_run(RESIDUAL_MODEL, 2);
    lab->devices = devices;
    lab->options.precision = PRECISION_BF16;
    check_every_scheme_resumes(lab);
}

TEST(every_scheme_resumes_bit_for_bit_on_gpu) { check_resumes_on_gpu((DeviceRequest){.devices = "0", .split = 2}); }
TEST(two_contexts_resume_bit_for_bit_on_gpu) { check_resumes_on_gpu((DeviceRequest){.devices = "0,0"}); }

TEST(a_checkpoint_resumes_on_other_workers) {
    Lab *lab = open_long_run(PLAIN_MODEL, 4);
    lab_save_start(lab, "start");
    lab_train(lab, "unbroken");
    interrupt(lab);
    lab_set_workers(lab, 1);
    lab_train(lab, "resumed");
    check_weights_near("resumed", "unbroken", "start", 1e-3);

    interrupt(lab);
    lab->devices.workers = 2; /* and so twice the global batch: 17 images are left of this epoch, and 29 of the next */
    CHECK_EQUAL(lab_train(lab, NULL).steps, 4 + 1 + 2);
}

TEST(a_checkpoint_keeps_its_shares) {
    Lab *lab = open_long_run(RESIDUAL_MODEL, 2);
    lab->options.shares = (const int32_t[]){9, 3};
    lab->options.share_count = 2;
    lab_train(lab, "unbroken");
    interrupt(lab);
    lab->options.shares = NULL;
    lab->options.balance = true;
    lab_train(lab, "resumed");
    check_weights_same("resumed", "unbroken");
}

TEST(a_stop_ends_all_workers_on_the_same_step_in_mid_leg) {
    Lab *lab = open_long_run("input 3x8x8\nlinear out=classes\n", 3);
    lab->dataset.train.count = 12 * 400;
    lab->options.recipe.steps = 300;
    lab->options.recipe.learning_rate = 0.001;
    lab_train(lab, "unbroken");

    stop_after = 1;
    TrainOptions *options = &lab->options;
    options->checkpoint = "checkpoint", options->resume = true, options->stop = &stop,
    options->on_progress = stop_in_time;
    TrainResult result = lab_train(lab, NULL);
    CHECK(result.stopped && result.steps < 150); /* one worker may be eight marks of 16 steps past the first report */
    options->stop = NULL;
    lab_train(lab, "resumed");
    check_weights_same("resumed", "unbroken");
}

TEST(a_checkpoint_of_another_run_is_refused) {
    Lab *lab = open_long_run(PLAIN_MODEL, 1), *other = open_long_run(RESIDUAL_MODEL, 1);
    lab_train(lab, "weights");
    interrupt(lab);
    other->options = lab->options;
    lab_refuse(other, STATUS_BAD_INPUT, "checkpoint is from a run with another model.");

    Lab changed = *lab;
    changed.options.recipe.learning_rate = 0.1;
    lab_refuse(&changed, STATUS_BAD_INPUT, "another --lr (0.05, not 0.1)");
    changed = *lab, changed.options.recipe.optimizer.adamw = true;
    lab_refuse(&changed, STATUS_BAD_INPUT, "another --optimizer (sgd, not adamw)");
    changed = *lab, changed.dataset.train.count--;
    lab_refuse(&changed, STATUS_BAD_INPUT, "another data set (29 images in 5 classes, not 28 images");
    changed = *lab, changed.options.checkpoint = "weights";
    lab_refuse(&changed, STATUS_BAD_INPUT, "weights holds weights, not a checkpoint");
    CHECK(truncate("checkpoint", 50000) == 0);
    lab_refuse(lab, STATUS_BAD_INPUT, "checkpoint");
}
