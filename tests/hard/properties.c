/* However a random model is trained, it must end on the weights of one simulated worker that fuses nothing. */
#include "cu/random.h"
#include "tests/cli/binary.h"
#include "tests/hard/random_model.h"
#include "tests/nn/lab.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

enum { MOST_CHANNELS = 200 };

/* BatchNorm's bias and mean start at 0, from where decay would not move them. */
static void shift_zeros(const char *path) {
    Safetensors file;
    Error error;
    CHECK_OK(safetensors_read(path, &file, &error), error);
    static float shifts[MOST_CHANNELS];
    for (int i = 0; i < MOST_CHANNELS; i++) shifts[i] = random_uniform(random_draw(1, (uint64_t)i)) / 4 + 0.1F;
    for (StoredTensor *tensor = file.tensors; tensor < file.tensors + file.tensor_count; tensor++)
        if (tensor->rank == 1 && *(const float *)tensor->data == 0) tensor->data = shifts;
    CHECK_OK(safetensors_write(path, &file, &error), error);
    safetensors_free(&file);
}

static Lab *open_lab(const char *text) {
    Lab *lab = lab_open(text);
    Recipe *recipe = &lab->options.recipe;
    for (int c = 0; c < NORMALIZED_CHANNELS; c++) recipe->normalization.mean[c] = recipe->normalization.std[c] = 0.3F;
    recipe->learning_rate = 0.01;
    recipe->optimizer.weight_decay = 0.1F; /* so that even a tensor without a gradient moves by more than rounding */
    lab_save_start(lab, "start");
    shift_zeros("start");
    lab->options.init = "start";
    return lab;
}

/* What is printed is shown only if the test fails, and only the last model is to blame. */
static Lab *open_drawn(char *text, uint64_t key) {
    rewind(stdout);
    CHECK(ftruncate(STDOUT_FILENO, 0) == 0);
    printf("model %d:\n%s", (int)key, text);
    Lab *lab = open_lab(text);
    free(text);
    return lab;
}

static Lab *open_random(ModelRange range, uint64_t key) { return open_drawn(random_model(range, key), key); }

static void train_reference(Lab *lab) {
    lab->options.no_fusion = true;
    lab_train(lab, "reference");
    lab->options.no_fusion = false;
    lab->options.fuse_small = true;
}

static void check_run(Lab *lab, double share) {
    lab_train(lab, "got");
    check_weights_near("got", "reference", "start", share);
}

/* BatchNorm is per worker, so every third model has it and keeps to one. */
static void check_on_simulator(uint64_t key) {
    bool batchnorm = key % 3 == 0;
    int workers = batchnorm ? 1 : 2 + (int)(random_draw(key, 0) % 6), batch = 1 + (int)(random_draw(key, 1) % 5);
    Lab *lab = open_random((ModelRange){7, 12, 40, 5, batchnorm}, key);
    lab->options.recipe.batch = batchnorm ? 9 + batch : workers * batch;
    lab->options.recipe.augment = (int)(random_draw(key, 2) % 8);
    train_reference(lab);

    lab->options.recipe.batch /= workers;
    lab->devices = (DeviceRequest){.devices = "sim", .workers = workers, .simulator_seed = key + 1};
    lab->options.exchange = (ExchangeOptions){.sync = (Sync)(random_draw(key, 3) % SYNC_NONE),
                                              .transport = random_draw(key, 4) % 2 ? TRANSPORT_HOST : TRANSPORT_AUTO,
                                              .no_overlap = random_draw(key, 5) % 4 == 0};
    check_run(lab, 0.01);
}

TEST(random_models_train_alike_fused_and_on_any_workers) {
    for (uint64_t key = 0; key < 30; key++) check_on_simulator(key);
}

SLOW_TEST(many_random_models_train_alike_fused_and_on_any_workers) {
    for (uint64_t key = 30; key < 500; key++) check_on_simulator(key);
}

static void check_backbones(uint64_t first_key, uint64_t end_key) {
    for (uint64_t key = first_key; key < end_key; key++) {
        Lab *lab = open_drawn(random_backbone(key), key);
        train_reference(lab);
        check_run(lab, 0.01);
    }
}

TEST(random_backbones_train_alike_with_prologues_and_nested_tensors) { check_backbones(0, 20); }
SLOW_TEST(many_random_backbones_train_alike_with_prologues_and_nested_tensors) { check_backbones(20, 500); }

static void check_on_gpu(uint64_t first_key, uint64_t end_key) {
    skip_without_gpu();
    for (uint64_t key = first_key; key < end_key; key++) {
        Lab *lab = open_random((ModelRange){6, 20, MOST_CHANNELS, 5, false}, key);
        bool fp32 = key % 4 == 3;
        lab->options.precision = fp32 ? PRECISION_FP32 : PRECISION_BF16;
        lab->options.recipe.batch = 3 + (int)(random_draw(key, 0) % 20);
        lab->options.recipe.steps = 1;
        lab->options.no_evaluation = true;
        lab_train(lab, "reference");
        lab->devices = (DeviceRequest){.devices = "0", .kernels = key % 4 == 2 ? "portable" : "auto"};
        check_run(lab, fp32 ? 0.01 : 0.05);
    }
}

/* The last batch is short, so the rewrites must also leave filler out. */
TEST(bottlenecks_train_alike_on_gpu) {
    skip_without_gpu();
    Lab *lab = open_lab(BOTTLENECK_MODEL);
    train_reference(lab);
    lab->devices = (DeviceRequest){.devices = "0"};
    check_run(lab, 0.01);
}

TEST(random_models_match_the_simulator_on_gpu) { check_on_gpu(0, 3); }
SLOW_TEST(many_random_models_match_the_simulator_on_gpu) { check_on_gpu(3, 40); }

/* A batch that holds each of a few images equally often has the gradient of those few. With this one, tensors end
 * just below the 2^31 values that plan_check_rows() allows, at 4 or 8 GiB, where a 32-bit offset would wrap. */
static void check_largest_batch(Precision precision, const char *kernels) {
    enum { IMAGES = 15, ROWS = 546 * IMAGES };
    Lab *lab = open_lab("input 3x64x64\nconv out=64 kernel=3 pad=1\nrelu stem\n"
                        "conv out=64 kernel=3 pad=1 bias=no\nbatchnorm\nadd with=stem\nrelu\nconv out=64 kernel=1\n"
                        "maxpool kernel=3 stride=2 pad=1\nconv out=256 kernel=2 stride=2\nlinear out=classes\n");
    lab->devices = (DeviceRequest){.devices = "0", .kernels = kernels};
    lab->options.precision = precision;
    lab->options.no_evaluation = lab->options.recipe.no_shuffle = true;
    lab->options.recipe.steps = 1;
    lab->dataset.train.stored = lab->dataset.train.count = lab->options.recipe.batch = IMAGES;
    lab_train(lab, "reference");

    CHECK(flock(open("/proc/self/exe", O_RDONLY), LOCK_EX) == 0); /* these tests do not all fit on a card at once */
    TrainResult result;
    Error error;
    lab->dataset.train.count = lab->options.recipe.batch = ROWS;
    lab->options.save = "got";
    bool trained = lab_try(lab, &result, &error);
    if (!trained && strstr(error.message, "too little memory")) test_skip("%s", error.message);
    CHECK_OK(trained, error);
    check_weights_near("got", "reference", "start", precision == PRECISION_FP32 ? 0.01 : 0.05);
}

SLOW_TEST(the_largest_batch_is_exact_in_fp32_on_gpu) { check_largest_batch(PRECISION_FP32, "auto"); }
SLOW_TEST(the_largest_batch_is_exact_in_bf16_on_gpu) { check_largest_batch(PRECISION_BF16, "auto"); }
SLOW_TEST(the_largest_batch_is_exact_with_mma_on_gpu) { check_largest_batch(PRECISION_BF16, "mma"); }
