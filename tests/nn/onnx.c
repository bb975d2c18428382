/* tests/peer/test_onnx.py holds both directions against PyTorch and ONNX Runtime. These need neither. */
#include "nn/onnx/onnx.h"

#include "base/heap.h"
#include "nn/layers/layer.h"
#include "nn/onnx/writer.h"
#include "tests/cli/binary.h"
#include "tests/cli/fixtures.h"
#include "tests/data/pictures.h"

#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIM "--devices sim --workers 1 --precision fp32"

TEST(every_type_of_layer_has_an_exporter) {
    for (int i = 0; layer_type_at(i); i++)
        if (!onnx_exports(layer_type_at(i)->name)) FAIL("nn/onnx/export.c lacks %s", layer_type_at(i)->name);
}

static double loss_of(const char *flags) {
    return member_number(ringtrain_json("eval " SIM " --data set %s", flags), "loss");
}

TEST(an_export_imports_as_the_same_model) {
    write_photos("set", 3, 2);
    ringtrain_ok("train " SIM " --model %s/tests/peer/every_layer.model --data set --steps 8 --batch-size 3 --lr 0.05 "
                 "--fit stretch --save mine",
                 test_source());
    CHECK_CONTAINS(ringtrain_ok("export --weights mine net.onnx")->out, "images Nx3x23x30 from 0 to 1, logits Nx3");
    double loss = loss_of("--weights mine");
    CHECK_NEAR(loss_of("--weights net.onnx"), loss, 1e-5);
    CHECK_CONTAINS(ringtrain_ok("predict " SIM " --weights net.onnx set/test/class0/0.png")->out, "0.png  class");

    /* As a model it brings its weights, and what is saved from it stands alone. */
    ringtrain_ok("train " SIM " --model net.onnx --data set --steps 1 --lr 0 --freeze backbone --save again");
    CHECK(unlink("net.onnx") == 0);
    CHECK_NEAR(loss_of("--weights again"), loss, 1e-5);
    ringtrain_refuses("whose name ends in .onnx", "export --weights mine again");
}

static OnnxWriter start_graph(void) {
    OnnxWriter writer = {.scope = "node"};
    writer_port(&writer, GRAPH_INPUT, "x", LIST(0, 2, 3, 3));
    return writer;
}

static void save_graph(OnnxWriter *writer, const char *output, const char *path) {
    Error error;
    writer_port(writer, GRAPH_OUTPUT, output, LIST(0, 2));
    CHECK_OK(writer_save(writer, path, &error), error);
    writer_free(writer);
}

TEST(all_unsupported_operators_are_listed_at_once) {
    OnnxWriter writer = start_graph();
    const char *clipped = writer_node(&writer, "Clip", "x", writer_scalar(&writer, 0), NULL);
    clipped = writer_node(&writer, "Min", clipped, writer_scalar(&writer, 5000), NULL);
    const char *pooled = writer_node(&writer, "GlobalAveragePool", clipped, NULL);
    writer_node(&writer, "Unused", pooled, NULL);
    const char *x = writer_node(&writer, "LRN", writer_node(&writer, "Resize", pooled, NULL), NULL);
    save_graph(&writer, writer_node(&writer, "Resize", writer_node(&writer, "Relu", x, NULL), NULL), "net.onnx");
    ringtrain_refuses(
        "net.onnx: these operators are not supported: Min at 'node/3' (it ends an activation function that "
        "no layer has); Resize at 'node/6', 'node/9'; LRN at 'node/7'",
        "show --model net.onnx");
}

static void save_with_data_in(const char *location, const char *path) {
    OnnxWriter writer = start_graph();
    ProtoWriter tensor = {0}, entry = {0};
    proto_write_integer(&tensor, INITIALIZER_SIZES, 18);
    proto_write_integer(&tensor, INITIALIZER_SIZES, 2);
    proto_write_integer(&tensor, INITIALIZER_TYPE, ELEMENT_FLOAT);
    proto_write_text(&tensor, INITIALIZER_NAME, "fc.weight");
    proto_write_text(&entry, ENTRY_KEY, "location");
    proto_write_text(&entry, ENTRY_VALUE, location);
    proto_write_message(&tensor, INITIALIZER_EXTERNAL, &entry);
    proto_write_message(&writer.graph, GRAPH_INITIALIZER, &tensor);
    save_graph(&writer, writer_node(&writer, "MatMul", writer_node(&writer, "Flatten", "x", NULL), "fc.weight", NULL),
               path);
}

TEST(external_data_comes_only_from_beside_the_model) {
    const float values[36] = {1, 2, 3};
    CHECK(mkdir("folder", 0777) == 0);
    test_write_file("outside", values, sizeof values);
    test_write_file("folder/beside", values, sizeof values);
    test_write_file("folder/short", values, sizeof values - 1);
    CHECK(symlink("../outside", "folder/link") == 0);
    save_with_data_in("beside", "folder/net.onnx");
    CHECK_CONTAINS(ringtrain_ok("show --model folder/net.onnx --text")->out, "linear fc out=classes bias=no");

    char *absolute = realpath("outside", NULL);
    const char *const cases[][2] = {{"../outside", "not beside the model"}, {absolute, "not beside the model"},
                                    {"link", "not beside the model"},       {"short", "'short' is cut short"},
                                    {"absent", "keep this file beside"},    {NULL}};
    for (int i = 0; cases[i][0]; i++) {
        save_with_data_in(cases[i][0], "folder/net.onnx");
        ringtrain_refuses(cases[i][1], "show --model folder/net.onnx");
    }
    free(absolute);
}

TEST(a_cut_file_is_refused_with_its_place) {
    save_with_data_in("data", "net.onnx");
    CHECK(truncate("net.onnx", 60) == 0);
    ringtrain_refuses("net.onnx is cut short, damaged or not ONNX, at byte", "show --model net.onnx");
}

/* Graphs whose logits are known. They read grey.png, which has two pixels: 0.2 and 0.8. */

static OnnxWriter start_two_pixels(void) {
    write_png_rows("grey.png", (const uint8_t[]){51, 204}, (ImageShape){1, 1, 2}, 8, 0);
    OnnxWriter writer = {.scope = "node"};
    writer_port(&writer, GRAPH_INPUT, "x", LIST(0, 1, 1, 2));
    return writer;
}

/* The logits are 0 and the sum of x's values, each times its weight. */
static void check_logit(OnnxWriter *writer, const char *x, int count, const float *weights, const char *flags,
                        double wanted) {
    float matrix[8][2] = {{0}};
    for (int i = 0; i < count; i++) matrix[i][1] = weights[i];
    x = writer_node(writer, "Flatten", x, NULL);
    save_graph(writer, writer_node(writer, "MatMul", x, writer_floats(writer, NULL, LIST(count, 2), *matrix), NULL),
               "net.onnx");
    const Json *best =
        json_member(ringtrain_json("predict " SIM " --weights net.onnx %s grey.png", flags), "rows")->items;
    double probability = member_number(best, "probability"), sign = member_number(best, "index") ? 1 : -1;
    CHECK_NEAR(sign * log(probability / (1 - probability)), wanted, 1e-4);
}

#define FLOATS(...) ((const float[]){__VA_ARGS__})
#define PLAIN "--mean 0 --std 1"

TEST(mean_and_std_come_before_a_graphs_own_normalisation) {
    OnnxWriter writer = start_two_pixels();
    const char *x = writer_node(&writer, "Mul", "x", writer_scalar(&writer, 0.5), NULL);
    x = writer_node(&writer, "Add", x, writer_scalar(&writer, 1), NULL);
    check_logit(&writer, x, 2, FLOATS(1, 0), "--mean 0.6 --std 0.25", (0.2 - 0.6) / 0.25 * 0.5 + 1);
}

TEST(uneven_padding_and_a_choice_of_channels_are_exact) {
    OnnxWriter writer = start_two_pixels();
    const char *x = writer_node(&writer, "Conv", "x",
                                writer_floats(&writer, NULL, LIST(3, 1, 1, 2), FLOATS(1, 2, 3, 4, 5, 6)), NULL);
    writer_integers(&writer, "pads", LIST(0, 0, 0, 1));
    x = writer_node(&writer, "Gather", x, writer_list(&writer, LIST(2, 0)), NULL);
    writer_integer(&writer, "axis", 1);
    x = writer_node(&writer, "MaxPool", x, NULL);
    writer_integers(&writer, "kernel_shape", LIST(1, 1));
    check_logit(&writer, x, 4, FLOATS(1, -1, 0.1F, -0.2F), PLAIN, 5.8 - 4 + 0.1 * 1.8 - 0.2 * 0.8);
}

TEST(activations_that_no_layer_has_are_put_together_and_not_trained) {
    OnnxWriter writer = start_two_pixels();
    const char *x = writer_node(&writer, "LeakyRelu", "x", NULL);
    x = writer_node(&writer, "Tanh", writer_node(&writer, "Mul", x, writer_scalar(&writer, 3), NULL), NULL);
    check_logit(&writer, x, 2, FLOATS(1, 1), "--mean 0.5 --std 1", tanh(3 * -0.003) + tanh(3 * 0.3));
    const char *listing = ringtrain_ok("show --model net.onnx --text")->out;
    for (const char *line = listing; (line = strstr(line, "\nlayerscale")); line++)
        CHECK(strncmp(strchr(line + 1, '\n') - 6, "rate=0", 6) == 0);
    CHECK_CONTAINS(listing, "value=3 rate=0");
}

TEST(a_backbone_gets_a_classifier) {
    OnnxWriter writer = start_graph();
    const char *x =
        writer_node(&writer, "Conv", "x", writer_floats(&writer, NULL, LIST(2, 2, 1, 1), FLOATS(1, 2, 3, 4)), NULL);
    const char *const pooled[] = {writer_node(&writer, "GlobalAveragePool", x, NULL), NULL};
    save_graph(&writer, writer_node_of(&writer, "Flatten", pooled, "features"), "net.onnx");
    const char *listing = ringtrain_ok("show --model net.onnx --text")->out;
    CHECK_CONTAINS(listing, " out=2 kernel=1");
    CHECK_CONTAINS(listing, "\nlinear head out=classes\n");
}
