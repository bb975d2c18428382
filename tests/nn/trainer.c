/* What a run reports, refuses and survives. Times here are on the simulator's virtual clock, so they are exact. */
#include "base/file.h"
#include "base/heap.h"
#include "base/text.h"
#include "tests/nn/lab.h"

static void use_machine(Lab *lab, const char *text) {
    test_write_file("test.machine", text, strlen(text));
    lab->devices = (DeviceRequest){.machine = "test.machine"};
}

typedef struct {
    ProgressReport progress;
    EpochReport epochs[16];
    int epoch_count;
} Heard;

static void hear_progress(const ProgressReport *progress, void *listener) {
    Heard *heard = listener;
    CHECK(progress->step > heard->progress.step && progress->images_per_second > 0);
    heard->progress = *progress;
}

static void hear_epoch(const EpochReport *report, void *listener) {
    Heard *heard = listener;
    heard->epochs[heard->epoch_count++] = *report;
}

TEST(a_run_learns_and_reports_each_epoch) {
    Lab *lab = lab_open("input 3x8x8\nconv out=4 kernel=3\nrelu\nmaxpool kernel=2\nlinear out=classes\n");
    Heard heard = {0};
    lab_set_workers(lab, 2);
    TrainOptions *options = &lab->options;
    options->recipe.steps = 31;
    options->on_progress = hear_progress, options->on_epoch = hear_epoch, options->listener = &heard;
    TrainResult result = lab_train(lab, NULL);

    const EpochReport *last = &heard.epochs[10];
    CHECK(heard.epoch_count == 11 && last->epoch == 11 && last->step == 31);
    CHECK(heard.progress.step == 31 && heard.progress.steps == 31 && heard.progress.epoch == 11);
    CHECK(result.test_accuracy > 0.9 && result.test_accuracy == last->test_accuracy);
    CHECK(result.final_loss == last->loss && result.final_loss < heard.epochs[0].loss / 4);
}

TEST(a_loss_that_is_not_finite_stops_the_run) {
    Lab *lab = lab_open(PLAIN_MODEL);
    lab_set_workers(lab, 2);
    lab->options.recipe.learning_rate = 1e12;
    lab->options.recipe.steps = 1000000;
    lab->options.save = "saved";
    lab_refuse(lab, STATUS_FAILED, "the loss is no longer finite by step");
    lab->options.recipe.steps = 1;
    lab->options.recipe.learning_rate = 1e38;
    lab->options.recipe.optimizer.weight_decay = 1000;
    lab_refuse(lab, STATUS_FAILED, "the weights are no longer finite after step 1");
    CHECK(!file_exists("saved"));
}

TEST(options_that_cannot_work_are_refused_before_training) {
    Lab *lab = lab_open(PLAIN_MODEL);
    lab_set_workers(lab, 2);
    Lab changed = *lab;
    changed.options.save = "no/such/folder";
    lab_refuse(&changed, STATUS_BAD_INPUT, "no/such");
    changed = *lab, changed.options.resume = true;
    lab_refuse(&changed, STATUS_BAD_INPUT, "--resume needs --checkpoint");
    changed = *lab, changed.options.shares = (const int32_t[]){6, 7, 1}, changed.options.share_count = 3;
    lab_refuse(&changed, STATUS_BAD_INPUT, "--shares has 3 numbers, but there are 2 workers");
    changed.options.share_count = 2;
    lab_refuse(&changed, STATUS_BAD_INPUT, "--shares add up to 13, but the global batch is 12");
    lab = lab_open("input 3x8x8\nlinear out=classes\nbatchnorm\n");
    lab_set_workers(lab, 12);
    lab->options.recipe.sync_batchnorm = SYNC_BATCHNORM_NO;
    lab_refuse(lab, STATUS_BAD_INPUT, "test.model:3: batchnorm of a single pixel needs a --batch-size above 1");
}

TEST(too_little_memory_names_a_batch_that_fits) {
    Lab *lab = lab_open(PLAIN_MODEL);
    use_machine(lab, "socket\n  gpu gen3x16 memory=8MiB\n");
    lab->options.recipe.batch = 5000;
    lab->options.recipe.steps = 1;
    TrainResult result;
    Error error;
    CHECK(!lab_try(lab, &result, &error));
    CHECK_CONTAINS(error.message, "the largest batch that fits is --batch-size ");
    CHECK_OK(text_to_int(strrchr(error.message, ' ') + 1, 1, 5000, &lab->options.recipe.batch, &error), error);
    lab_train(lab, NULL);
    lab->options.recipe.batch += lab->options.recipe.batch / 5;
    lab_refuse(lab, STATUS_FAILED, "too little memory");
}

TEST(a_copy_that_goes_bad_in_mid_run_names_the_worker) {
    Lab *lab = lab_open(PLAIN_MODEL);
    use_machine(lab, "socket\n  switch gen3x16\n    gpu gen3x16 compute=0.001TFLOP/s\n    gpu gen3x16\n"
                     "    gpu gen3x16 fault=zeros fault-after=300ms\n");
    lab->options.recipe.batch = 4;
    lab->options.recipe.steps = 100;
    lab->options.exchange = (ExchangeOptions){.sync = SYNC_CHIEF, .transport = TRANSPORT_PEER};
    lab_refuse(lab, STATUS_FAILED, "the weights of worker 2 differ from those of workers 0, 1");
}

/* Nothing is really computed. */
static Lab *open_timed_model(const char *model, const char *machine) {
    Lab *lab = lab_open(model);
    use_machine(lab, machine);
    lab->devices.timing_only = true;
    lab->dataset.train.count = 1 << 20;
    lab->options.recipe.batch = 64;
    lab->options.recipe.steps = 12;
    lab->options.no_evaluation = true;
    return lab;
}

/* Compute-bound. */
static Lab *open_timed(const char *machine) {
    return open_timed_model("input 3x32x32\nconv out=128 kernel=3 pad=1\nrelu\nconv out=128 kernel=3 pad=1\nrelu\n"
                            "conv out=128 kernel=3 pad=1\nglobalpool\nlinear out=classes\n",
                            machine);
}

static const char ONE_SLOW_OF_FOUR[] = "socket\n  gpu gen3x16\n  gpu gen3x16 speed=0.5\n  gpu gen3x16\n  gpu gen3x16\n";

TEST(balance_frees_the_fast_workers_from_the_slow_one) {
    Lab *lab = open_timed(ONE_SLOW_OF_FOUR);
    double even = lab_train(lab, NULL).images_per_second;
    lab->options.balance = true;
    double balanced = lab_train(lab, NULL).images_per_second;
    CHECK(balanced > 1.6 * even && balanced < 1.76 * even);
    CHECK_NEAR(lab->facts.shares[1], 256.0 / 7, 2);
}

TEST(speed_does_not_depend_on_the_length_of_the_run) {
    Lab *lab = open_timed("socket\n  gpu gen3x16\n  gpu gen3x16\n");
    double steady = lab_train(lab, NULL).images_per_second;
    lab->options.recipe.steps = 1;
    CHECK_NEAR(lab_train(lab, NULL).images_per_second, steady, 0.05 * steady);
}

/* How much faster a model with a wide linear layer trains than with that layer's whole update on every worker. */
static double gain_of_sharding(const char *link, bool shards) {
    char machine[200];
    snprintf(machine, sizeof machine, "peer-access all\nsocket\n  gpu %s\n  gpu %s\n  gpu %s\n  gpu %s\n", link, link,
             link, link);
    Lab *lab = open_timed_model("input 3x32x32\nconv out=128 kernel=3 pad=1\nrelu\nconv out=128 kernel=3 pad=1\nrelu\n"
                                "maxpool kernel=4\nlinear out=2048\nrelu\nlinear out=classes\n",
                                machine);
    double chosen = lab_train(lab, NULL).images_per_second;
    CHECK(!strstr(lab->exchange, "sharded factors") == !shards);
    lab->options.flops_per_gathered_byte = 1e12;
    return chosen / lab_train(lab, NULL).images_per_second;
}

TEST(factors_are_sharded_only_as_far_as_the_links_have_time) {
    CHECK(gain_of_sharding("gen5x16", true) > 1.05);
    CHECK(gain_of_sharding("gen3x16", true) > 1.01);
    CHECK_NEAR(gain_of_sharding("gen1x4", false), 1, 0.002);
}

/* Returns the step's time as the run measured it. */
static double time_parts(Lab *lab, StepSplit *split, Summary *profile) {
    DeviceSet devices;
    TrainResult result;
    Error error;
    lab_open_devices(lab, &devices);
    Trainer *trainer = trainer_create(&devices, &lab->model, &lab->dataset, &lab->options, &error);
    CHECK_OK(trainer && trainer_run(trainer, &result, &error), error);
    double step_ms = 1e3 * trainer_facts(trainer)->global_batch / result.images_per_second;
    *split = trainer_split(trainer);
    if (profile) trainer_profile(trainer, profile);
    trainer_free(trainer);
    devices_close(&devices);
    double sum_ms =
        split->compute_ms + split->communication_ms + split->waiting_ms + split->input_ms + split->launch_ms;
    CHECK_NEAR(sum_ms, step_ms, 0.05 * step_ms);
    return step_ms;
}

TEST(the_split_of_a_step_finds_what_holds_it_up) {
    StepSplit split;
    double step_ms = time_parts(open_timed(ONE_SLOW_OF_FOUR), &split, NULL);
    CHECK_NEAR(split.waiting_ms, step_ms * 3 / 8, 0.03 * step_ms);

    Lab *narrow = open_timed("socket\n  gpu gen3x16\n  gpu 0.02GB/s\n");
    narrow->options.exchange = (ExchangeOptions){.sync = SYNC_RING, .no_overlap = true};
    step_ms = time_parts(narrow, &split, NULL);
    CHECK(split.communication_ms > step_ms / 2);
}

TEST(a_profile_adds_up_to_the_step) {
    StepSplit split;
    Summary profile;
    double step_ms = time_parts(open_timed("socket\n  gpu gen3x16\n"), &split, &profile), sum_ms = 0;
    CHECK(split.compute_ms > 0.99 * step_ms);
    for (int i = 0; i < profile.operation_count; i++) sum_ms += profile.operations[i].ms;
    CHECK_NEAR(sum_ms, step_ms, 0.02 * step_ms);
    CHECK_CONTAINS(profile.operations[profile.operation_count - 1].name, "update");
    summary_free(&profile);
}
