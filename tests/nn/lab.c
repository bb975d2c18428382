#include "tests/nn/lab.h"

#include "base/file.h"
#include "base/heap.h"
#include "cu/random.h"

const char PLAIN_MODEL[] = "input 3x8x8\n"
                           "conv first out=7 kernel=3 pad=1\nrelu\nmaxpool pooled kernel=2\n"
                           "conv inner out=7 kernel=3 pad=1\nadd with=pooled\nrelu block\n"
                           "conv even out=10 kernel=2 pad=1\nrelu\nmaxpool wide kernel=3 stride=2 pad=1\n"
                           "conv skip from=block out=10 kernel=1 stride=2 pad=1\nadd with=wide\n"
                           "avgpool kernel=2 stride=1\n"
                           "linear hidden out=520\nrelu\ndropout p=0.25\n"
                           "linear middle out=512\nrelu\n"
                           "linear last out=classes\n";

const char WIDE_MODEL[] = "input 3x8x8\nconv out=16 kernel=3 pad=1\nrelu\nlinear out=520\nrelu\n"
                          "linear out=576\nrelu\nlinear out=classes\n";

const char RESIDUAL_MODEL[] = "input 3x8x8\n"
                              "conv out=6 kernel=3 pad=1 bias=no\nbatchnorm\nrelu\nmaxpool stem kernel=2\n"
                              "conv out=6 kernel=3 pad=1 bias=no\nbatchnorm\nadd with=stem\nrelu block\n"
                              "conv out=12 kernel=3 stride=2 pad=1 bias=no\nbatchnorm main\n"
                              "conv from=block out=12 kernel=1 stride=2 bias=no\nbatchnorm\nadd with=main\nrelu\n"
                              "globalpool\nlinear last out=classes\n";

const char BOTTLENECK_MODEL[] =
    "input 3x8x8\n"
    "conv out=6 kernel=3 pad=1 bias=no\nbatchnorm\nrelu\nmaxpool stem kernel=3 stride=2 pad=1\n"
    "conv out=5 kernel=1 bias=no\nbatchnorm\nrelu\nconv out=20 kernel=1 bias=no\nbatchnorm a\n"
    "conv from=stem out=20 kernel=1 bias=no\nbatchnorm\nadd with=a\nrelu first\n"
    "conv out=5 kernel=1 bias=no\nbatchnorm\nrelu\nconv out=20 kernel=1 bias=no\nbatchnorm\nadd with=first\nrelu "
    "second\n"
    "conv out=7 kernel=3 stride=2 pad=1 bias=no\nbatchnorm\nrelu\nconv out=28 kernel=1 bias=no\nbatchnorm b\n"
    "conv from=second out=28 kernel=1 stride=2 bias=no\nbatchnorm\nadd with=b\nrelu\n"
    "conv out=8 kernel=1 bias=no\nbatchnorm\nsilu\nconv out=30 kernel=1 bias=no\nbatchnorm\nsilu\nlinear out=classes\n";

const char MOBILE_MODEL[] =
    "input 3x8x8\n"
    "conv out=12 kernel=1 bias=no\nbatchnorm\nsilu\n"
    "conv out=12 kernel=3 stride=2 pad=1 groups=12 bias=no\nbatchnorm\nsilu wide\n"
    "globalpool\nconv out=12 kernel=1\nsigmoid\nmul with=wide\n"
    "conv out=6 kernel=1\nconv out=4 kernel=3 pad=2 dilation=2 groups=2\nlinear last out=classes\n";

const char DENSE_MODEL[] =
    "input 3x8x8\n"
    "block layer\nbatchnorm\nrelu\nconv grown out=8 kernel=1 bias=no\nconcat from=in with=grown\nend\n"
    "conv out=8 kernel=3 stride=2 bias=no\nlayer a\nlayer b\nlayer c\n"
    "batchnorm\nrelu\nglobalpool\nlinear last out=classes\n";

const char POINTWISE_MODEL[] = "input 3x8x8\n"
                               "conv out=11 kernel=3 pad=1 bias=no\nbatchnorm\nsilu wide\n"
                               "globalpool\nconv out=5 kernel=1 init=kaiming\nrelu6\nconv out=11 kernel=1 "
                               "init=kaiming\nhardsigmoid squeezed\nmul excited with=wide\n"
                               "conv out=1 kernel=3x1 pad=1x0\nsigmoid spots\nmul a with=excited\n"
                               "conv out=5 kernel=1\ngelu b\nconv out=5 kernel=1\nhardswish\nmul c with=b\n"
                               "add d from=spots with=squeezed\n"
                               "concat with=a,c,input\navgpool kernel=2\nlinear last out=classes\n";

enum { GLOBAL_BATCH = 12, MOST_LABS = 512 };

static Split make_split(ImageShape shape, int count, int classes, uint64_t key) {
    Split split = {.count = count, .stored = count, .shape = shape, .slot_bytes = image_values(shape)};
    split.labels = NEW(int32_t, (size_t)count);
    split.slots = NEW(uint8_t, (size_t)count * (size_t)split.slot_bytes);
    for (int i = 0; i < count; i++) split.labels[i] = i % classes;
    for (int i = 0; i < count * split.slot_bytes; i++) {
        bool bright = i % split.slot_bytes / (shape.w * shape.c) == split.labels[i / split.slot_bytes];
        split.slots[i] = (uint8_t)(random_draw(key, (uint64_t)i) % 128 + (bright ? 128 : 0));
    }
    return split;
}

Lab *lab_open_with_classes(const char *model_text, int classes) {
    static char *names[] = {"ant", "bee \"queen\"", "cat", "d\xc3\xb6g", "eel", "fox", "gnu"};
    static Lab labs[MOST_LABS];
    static int opened;
    CHECK(opened < MOST_LABS);
    Lab *lab = &labs[opened++];
    Error error;
    CHECK_OK(model_parse("test.model", model_text, &lab->model, &error), error);
    CHECK_OK(model_resolve(&lab->model, classes, &error), error);
    lab->dataset = (Dataset){.train = make_split(lab->model.input, LAB_SAMPLES, classes, 1),
                             .test = make_split(lab->model.input, LAB_TEST_SAMPLES, classes, 2),
                             .class_names = names,
                             .class_count = classes};
    lab->devices = (DeviceRequest){.devices = "sim", .workers = 1};
    lab->options.recipe = (Recipe){.batch = GLOBAL_BATCH,
                                   .steps = 4,
                                   .seed = 7,
                                   .optimizer = {.momentum = 0.9F, .weight_decay = 0.01F},
                                   .learning_rate = 0.05,
                                   .normalization = {{0.3F, 0.35F, 0.25F}, {0.2F, 0.25F, 0.3F}}};
    return lab;
}

Lab *lab_open(const char *model_text) { return lab_open_with_classes(model_text, LAB_CLASSES); }

void lab_add_options(Lab *lab, Recipe options) {
    Recipe *recipe = &lab->options.recipe;
    recipe->freeze = options.freeze;
    recipe->backbone_rate_scale = options.backbone_rate_scale;
    recipe->decay = options.decay;
    recipe->clip_norm = options.clip_norm;
    recipe->accumulate = options.accumulate;
    recipe->optimizer.ema_decay = options.optimizer.ema_decay;
}

void lab_set_workers(Lab *lab, int workers) {
    CHECK(GLOBAL_BATCH % workers == 0);
    lab->devices.workers = workers;
    lab->options.recipe.batch = GLOBAL_BATCH / workers;
}

void lab_open_devices(const Lab *lab, DeviceSet *devices) {
    Error error;
    if (devices_open(&lab->devices, devices, &error)) return;
    if (lab->devices.devices && strcmp(lab->devices.devices, "sim") != 0) test_skip("%s", error.message);
    FAIL("%s", error.message);
}

bool lab_try(Lab *lab, TrainResult *result, Error *error) {
    DeviceSet devices;
    lab_open_devices(lab, &devices);
    Trainer *trainer = trainer_create(&devices, &lab->model, &lab->dataset, &lab->options, error);
    if (trainer) lab->facts = *trainer_facts(trainer);
    if (trainer) snprintf(lab->exchange, sizeof lab->exchange, "%s", lab->facts.exchange);
    bool trained = trainer && trainer_run(trainer, result, error);
    trainer_free(trainer);
    devices_close(&devices);
    return trained;
}

TrainResult lab_train(Lab *lab, const char *save) {
    TrainResult result;
    Error error;
    lab->options.save = save;
    CHECK_OK(lab_try(lab, &result, &error), error);
    for (int rank = 1; rank < result.workers && lab->options.exchange.sync != SYNC_NONE; rank++)
        CHECK(result.replica_checksums[rank] == result.replica_checksums[0]);
    return result;
}

void lab_refuse(Lab *lab, Status status, const char *message) {
    TrainResult result;
    Error error;
    if (lab_try(lab, &result, &error)) FAIL("trained, where '%s' was expected", message);
    CHECK_CONTAINS(error.message, message);
    CHECK_EQUAL(error.status, status);
}

void lab_save_start(Lab *lab, const char *path) {
    Lab still = *lab;
    still.options.recipe.steps = still.options.recipe.epochs = 0;
    lab_train(&still, path);
}

float *read_tensor(const char *path, const char *name, int64_t *count) {
    Safetensors file;
    Error error;
    CHECK_OK(safetensors_read(path, &file, &error), error);
    const StoredTensor *tensor = safetensors_find(&file, name);
    if (!tensor) FAIL("%s has no %s", path, name);
    *count = stored_values(tensor);
    float *values = NEW(float, (size_t)*count);
    stored_to_floats(tensor, values);
    safetensors_free(&file);
    return values;
}

static double distance(const char *path_a, const char *path_b, const char *name) {
    int64_t count_a, count_b;
    float *a = read_tensor(path_a, name, &count_a), *b = read_tensor(path_b, name, &count_b);
    CHECK_EQUAL(count_a, count_b);
    double squares = 0;
    for (int64_t i = 0; i < count_a; i++) squares += ((double)a[i] - b[i]) * ((double)a[i] - b[i]);
    free(a);
    free(b);
    return sqrt(squares);
}

void check_weights_near(const char *got, const char *want, const char *start, double share) {
    Safetensors file;
    Error error;
    CHECK_OK(safetensors_read(want, &file, &error), error);
    for (int i = 0; i < file.tensor_count; i++) {
        const char *name = file.tensors[i].name;
        double off = distance(got, want, name), moved = distance(start, want, name);
        if (!(moved > 0 && off <= share * moved))
            FAIL("%s of %s is %g from that of %s, which moved by %g", name, got, off, want, moved);
    }
    safetensors_free(&file);
}

void check_weights_same(const char *got, const char *want) {
    Error error;
    size_t got_bytes = 0, want_bytes = 0;
    char *a = file_read(got, 1 << 26, &got_bytes, &error), *b = file_read(want, 1 << 26, &want_bytes, &error);
    if (!a || !b) FAIL("%s", error.message);
    if (got_bytes != want_bytes || memcmp(a, b, got_bytes) != 0) FAIL("%s differs from %s", got, want);
    free(a);
    free(b);
}
