#include "base/heap.h"
#include "cu/bf16.h"
#include "nn/inference.h"
#include "tests/nn/lab.h"

static void check_moments(const char *name, double mean, double deviation, double largest) {
    int64_t count;
    float *values = read_tensor("start", name, &count);
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < count; i++) {
        CHECK(fabs(values[i] - mean) <= largest * (1 + 1e-6));
        sum += values[i] - mean;
        squares += (values[i] - mean) * (values[i] - mean);
    }
    CHECK_NEAR(sum / (double)count, 0, 4 * deviation / sqrt((double)count));
    CHECK_NEAR(sqrt(squares / (double)count), deviation, 3 * deviation / sqrt((double)count));
    free(values);
}

TEST(first_values_follow_pytorchs_formulas) {
    lab_save_start(lab_open("input 3x8x8\nconv a out=100 kernel=5\nconv b out=50 kernel=3 init=kaiming\n"
                            "batchnorm c\nlinear d out=40 init=small\nlinear out=classes\n"),
                   "start");
    check_moments("a.weight", 0, sqrt(1.0 / 75 / 3), sqrt(1.0 / 75));
    check_moments("a.bias", 0, sqrt(1.0 / 75 / 3), sqrt(1.0 / 75));
    check_moments("b.weight", 0, sqrt(2.0 / 450), 1);
    check_moments("b.bias", 0, 0, 0);
    check_moments("c.weight", 1, 0, 0);
    check_moments("c.running_var", 1, 0, 0);
    check_moments("d.weight", 0, 0.01, 1);
}

static Evaluation infer(Lab *lab, const char *path, int top) {
    WeightsFile file;
    Model model;
    DeviceSet devices;
    Evaluation evaluation;
    Error error;
    CHECK_OK(weights_file_open(path, &file, &error), error);
    CHECK_OK(model_parse(path, file.model_text, &model, &error), error);
    CHECK_OK(model_resolve(&model, weights_file_classes(&file, &model), &error), error);
    for (int i = 0; i < LAB_CLASSES; i++) CHECK(!strcmp(file.class_names[i], lab->dataset.class_names[i]));

    lab_open_devices(lab, &devices);
    Inference inference = {&model, &file, &lab->dataset.test, file.normalization, PRECISION_FP32, 5, .top = top};
    CHECK_OK(inference_run(&devices, &inference, &evaluation, &error), error);
    devices_close(&devices);
    model_free(&model);
    weights_file_close(&file);
    return evaluation;
}

TEST(a_saved_file_alone_repeats_the_test_accuracy) {
    Lab *lab = lab_open(RESIDUAL_MODEL);
    lab_set_workers(lab, 2);
    lab->options.recipe.steps = 40;
    lab->options.checkpoint = "checkpoint";
    TrainResult result = lab_train(lab, "saved");
    CHECK(result.test_accuracy > 0.5);
    CHECK_NEAR(infer(lab, "checkpoint", 0).accuracy, result.test_accuracy, 0);

    lab_set_workers(lab, 3);
    Evaluation evaluation = infer(lab, "saved", LAB_CLASSES);
    CHECK(evaluation.samples == LAB_TEST_SAMPLES && evaluation.accuracy == result.test_accuracy);
    double loss = 0;
    for (int i = 0; i < LAB_TEST_SAMPLES * LAB_CLASSES; i++)
        if (evaluation.predictions[i].index == lab->dataset.test.labels[i / LAB_CLASSES])
            loss -= logf(evaluation.predictions[i].probability);
    CHECK_NEAR(loss / LAB_TEST_SAMPLES, evaluation.loss, 1e-5);
    evaluation_free(&evaluation);
}

static bool same_tensor(const char *path_a, const char *path_b, const char *name) {
    int64_t count_a, count_b;
    float *a = read_tensor(path_a, name, &count_a), *b = read_tensor(path_b, name, &count_b);
    bool same = count_a == count_b && !memcmp(a, b, (size_t)count_a * sizeof *a);
    free(a);
    free(b);
    return same;
}

TEST(fine_tuning_renews_only_the_last_layer) {
    lab_train(lab_open(RESIDUAL_MODEL), "five");
    Lab *lab = lab_open_with_classes(RESIDUAL_MODEL, 7);
    lab_save_start(lab, "fresh");
    lab->options.init = "five";
    lab_save_start(lab, "seven");
    CHECK(same_tensor("seven", "five", "conv4.weight") && same_tensor("seven", "five", "main.running_var"));
    int64_t count;
    float *five = read_tensor("five", "last.bias", &count), *seven = read_tensor("seven", "last.bias", &count),
          *fresh = read_tensor("fresh", "last.bias", &count);
    for (int i = 0; i < 7; i++) CHECK_NEAR(seven[i], i < 5 ? five[i] : fresh[i], 0);
    free(five), free(seven), free(fresh);
    lab_train(lab, NULL);
    CHECK(!strcmp(lab->facts.renewal.layer, "last") && lab->facts.renewal.kept_classes == 5);
}

static void write_foreign(const StoredTensor *tensors, int count, const Metadata *metadata, int metadata_count) {
    Error error;
    Safetensors file = {(StoredTensor *)tensors, count, (Metadata *)metadata, metadata_count, NULL};
    CHECK_OK(safetensors_write("foreign", &file, &error), error);
}

enum { INPUTS = 3 * 2 * 2 };

static Lab *open_linear(void) {
    Lab *lab = lab_open("input 3x2x2\nlinear fc out=classes bias=no\n");
    lab->options.init = "foreign";
    return lab;
}

TEST(weights_in_bf16_load_and_keep_their_order) {
    uint16_t halves[LAB_CLASSES * INPUTS];
    for (int i = 0; i < LAB_CLASSES * INPUTS; i++) halves[i] = bf16_from_float((float)i - 20);
    write_foreign(&(StoredTensor){"fc.weight", STORED_BF16, 2, {LAB_CLASSES, INPUTS}, halves}, 1, NULL, 0);
    lab_save_start(open_linear(), "saved");
    CHECK(same_tensor("saved", "foreign", "fc.weight"));
}

TEST(weights_load_from_pytorchs_wrappers) {
    static const char *const names[] = {"module.fc.weight", "_orig_mod.fc.weight", "module._orig_mod.fc.weight",
                                        "_orig_mod.module.fc.weight"};
    float values[LAB_CLASSES * INPUTS];
    for (int i = 0; i < COUNT_OF(names); i++) {
        for (int j = 0; j < COUNT_OF(values); j++) values[j] = (float)(j - i);
        write_foreign(&(StoredTensor){names[i], STORED_F32, 2, {LAB_CLASSES, INPUTS}, values}, 1, NULL, 0);
        lab_save_start(open_linear(), "saved");
        write_foreign(&(StoredTensor){"fc.weight", STORED_F32, 2, {LAB_CLASSES, INPUTS}, values}, 1, NULL, 0);
        CHECK(same_tensor("saved", "foreign", "fc.weight"));
    }
}

TEST(a_backbone_gets_a_new_last_layer_but_half_a_layer_is_refused) {
    Lab *lab = lab_open("input 3x2x2\nlinear body out=2 bias=no\nlinear fc out=classes\n");
    lab->options.init = "foreign";
    float values[2 * INPUTS] = {1, 2, 3};
    StoredTensor tensors[] = {{"body.weight", STORED_F32, 2, {2, INPUTS}, values},
                              {"fc.bias", STORED_F32, 1, {LAB_CLASSES}, values}};
    write_foreign(tensors, 1, NULL, 0);
    lab_save_start(lab, "saved");
    CHECK(same_tensor("saved", "foreign", "body.weight"));
    lab_train(lab, NULL);
    CHECK_CONTAINS(lab->facts.renewal.layer, "fc");
    write_foreign(tensors, 2, NULL, 0);
    lab_refuse(lab, STATUS_BAD_INPUT, "it has no tensor fc.weight");
}

TEST(weights_that_do_not_fit_are_refused) {
    Lab *lab = open_linear();
    float values[LAB_CLASSES * INPUTS] = {1, 2, 3};
    StoredTensor tensors[] = {{"fc.weight", STORED_F32, 2, {LAB_CLASSES, INPUTS}, values},
                              {"module.fc.bias", STORED_F32, 1, {LAB_CLASSES}, values}};
    write_foreign(tensors, 2, NULL, 0);
    lab_refuse(lab, STATUS_BAD_INPUT, "foreign does not fit test.model: the model has no parameter module.fc.bias");
    write_foreign(tensors + 1, 1, NULL, 0);
    lab_refuse(lab, STATUS_BAD_INPUT, "it has no tensor fc.weight, but names such as module.fc.bias");
    write_foreign(&(StoredTensor){"fc.weight", STORED_F32, 2, {INPUTS, LAB_CLASSES}, values}, 1, NULL, 0);
    lab_refuse(lab, STATUS_BAD_INPUT, "fc.weight is 12x5 there, but 5x12 in the model");

    write_foreign(tensors, 1, &(Metadata){"ringtrain.version", "2"}, 1);
    lab_refuse(lab, STATUS_BAD_INPUT, "foreign has format version 2");
    write_foreign(tensors, 1, (Metadata[]){{"ringtrain.version", "1"}, {"ringtrain.classes", "[1]"}}, 2);
    lab_refuse(lab, STATUS_BAD_INPUT, "foreign has damaged metadata: ringtrain.classes is not a list");

    values[7] = NAN;
    write_foreign(tensors, 1, NULL, 0);
    lab_refuse(lab, STATUS_BAD_INPUT, "fc.weight holds a value that is not finite");
}
