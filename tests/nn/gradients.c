/* The whole backward pass against finite differences of the loss, and fused plans against plain ones. */
#include "base/heap.h"
#include "tests/nn/lab.h"

/* One step of plain SGD at rate 1 moves each weight by its gradient. */
static Lab *open_one_plain_step(const char *model) {
    Lab *lab = lab_open(model);
    lab->options.recipe.steps = 1;
    lab->options.recipe.learning_rate = 1;
    lab->options.recipe.label_smoothing = 0.1F;
    lab->options.recipe.optimizer = (Optimizer){0};
    lab->options.no_evaluation = lab->options.fuse_small = true;
    return lab;
}

static double loss_with(Lab *lab, const char *name, const float *values) {
    Safetensors file;
    Error error;
    CHECK_OK(safetensors_read("start", &file, &error), error);
    file.tensors[safetensors_find(&file, name) - file.tensors].data = values;
    CHECK_OK(safetensors_write("nudged", &file, &error), error);
    safetensors_free(&file);
    lab->options.init = "nudged";
    return lab_train(lab, NULL).final_loss;
}

/* Small enough to cross few corners of ReLUs, and large enough to show in a loss that is summed in fp32. */
static double nudge = 5e-4;

/* Along the gradient itself, the loss's slope is the gradient's length. */
static void check_gradient(Lab *lab, const char *name) {
    int64_t count;
    float *start = read_tensor("start", name, &count), *after = read_tensor("after", name, &count);
    float *nudged = NEW(float, (size_t)count);
    double length = 0, slope = 0;
    for (int64_t i = 0; i < count; i++) length = hypot(length, start[i] - after[i]);
    for (int sign = -1; sign <= 1; sign += 2) {
        for (int64_t i = 0; i < count; i++)
            nudged[i] = (float)(start[i] + sign * nudge * (start[i] - after[i]) / length);
        slope += sign * loss_with(lab, name, nudged) / (2 * nudge);
    }
    if (!(fabs(slope - length) <= 0.03 * length)) FAIL("%s: the gradient says %g, the loss %g", name, length, slope);
    free(start);
    free(after);
    free(nudged);
}

static void check_gradients(const char *model) {
    Lab *lab = open_one_plain_step(model);
    lab_save_start(lab, "start");
    lab_train(lab, "after");
    for (int i = 0; i < lab->model.parameter_count; i++)
        if (lab->model.parameters[i].role != PARAMETER_STATISTIC) check_gradient(lab, lab->model.parameters[i].name);
}

TEST(gradients_match_finite_differences) { check_gradients(PLAIN_MODEL); }
TEST(gradients_through_batchnorm_match_finite_differences) { check_gradients(RESIDUAL_MODEL); }

TEST(gradients_of_every_pointwise_layer_match_finite_differences) {
    nudge = 5e-3; /* it has few corners, and small gradients behind its sigmoids */
    check_gradients(POINTWISE_MODEL);
}

/* Layers on the input itself, a tensor added to itself, one with three readers, and no linear layer at the end. */
static const char UNUSUAL_MODEL[] = "input 3x8x8\nrelu\nbatchnorm\nadd with=input\ndropout p=0\n"
                                    "conv a out=4 kernel=3 pad=1\nadd with=a\nrelu shared\n"
                                    "conv out=4 kernel=1\nadd with=shared\nadd with=a\n"
                                    "relu\nrelu\nmaxpool kernel=2\nmaxpool kernel=2\nconv out=classes kernel=2\n";

TEST(gradients_of_an_unusual_graph_match_finite_differences) { check_gradients(UNUSUAL_MODEL); }

/* Pooled BatchNorms, one of them beside another on the same x, and skips that start from a pool and end after a ReLU.
 */
static const char POOLED_MODEL[] =
    "input 3x8x8\nconv x out=5 kernel=3 pad=1 bias=no\nbatchnorm\nrelu\nmaxpool a kernel=2\n"
    "batchnorm from=x\nmaxpool kernel=2\nadd b with=a\n"
    "conv out=5 kernel=3 pad=1 bias=no\nbatchnorm\nrelu\nadd with=b\n"
    "conv out=9 kernel=1 bias=no\nbatchnorm\nmaxpool kernel=2\nlinear out=classes\n";

TEST(gradients_through_pooled_batchnorms_match_finite_differences) { check_gradients(POOLED_MODEL); }

TEST(gradients_from_a_dense_input_match_finite_differences) {
    check_gradients("input 3x5x7\nlinear a out=9\nlinear from=input out=9\nadd with=a\nrelu\nlinear out=classes\n");
}

/* A skip that is projected at stride 2, from an image with odd sides. */
static const char PROJECTED_MODEL[] = "input 3x7x5\nconv out=6 kernel=3 pad=1 bias=no\nbatchnorm\nrelu block\n"
                                      "conv out=12 kernel=3 stride=2 pad=1 bias=no\nbatchnorm main\n"
                                      "conv from=block out=12 kernel=1 stride=2 bias=no\nbatchnorm\nadd with=main\n"
                                      "relu\nlinear out=classes\n";

TEST(epilogues_do_not_change_the_weights) {
    const char *const models[] = {PLAIN_MODEL, PROJECTED_MODEL, UNUSUAL_MODEL};
    for (int i = 0; i < 2 * COUNT_OF(models); i++) {
        Lab *lab = lab_open(models[i / 2]);
        lab->options.precision = i % 2 ? PRECISION_BF16 : PRECISION_FP32;
        lab_train(lab, "fused");
        lab->options.no_fusion = true;
        lab_train(lab, "plain");
        check_weights_same("fused", "plain");
    }
}

/* Behind a negative scale, it is the smallest value that wins a maximum. */
static void negate_some_scales(Lab *lab, const char *path) {
    enum { MOST_CHANNELS = 64 };
    static float scales[MOST_CHANNELS];
    for (int i = 0; i < MOST_CHANNELS; i++) scales[i] = i % 3 ? 1.25F : -0.75F;
    Safetensors file;
    Error error;
    CHECK_OK(safetensors_read(path, &file, &error), error);
    for (StoredTensor *tensor = file.tensors; tensor < file.tensors + file.tensor_count; tensor++)
        if (tensor->rank == 1 && strstr(tensor->name, ".weight")) tensor->data = scales;
    CHECK_OK(safetensors_write(path, &file, &error), error);
    safetensors_free(&file);
    lab->options.init = path;
}

/* These round at other places than the plain passes do. */
TEST(rewrites_change_the_weights_only_by_rounding) {
    const char *const models[] = {POINTWISE_MODEL, MOBILE_MODEL, DENSE_MODEL,
                                  RESIDUAL_MODEL,  POOLED_MODEL, BOTTLENECK_MODEL};
    for (int i = 0; i < COUNT_OF(models); i++) {
        Lab *lab = lab_open(models[i]);
        lab->options.fuse_small = true;
        lab_save_start(lab, "start");
        negate_some_scales(lab, "start");
        lab_train(lab, "fused");
        lab->options.no_fusion = true;
        lab_train(lab, "plain");
        check_weights_near("fused", "plain", "start", 1e-3);
    }
}

TEST(gradients_of_mobile_and_dense_blocks_match_finite_differences) {
    check_gradients(MOBILE_MODEL);
    check_gradients(DENSE_MODEL);
}
