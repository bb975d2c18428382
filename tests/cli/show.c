#include "tests/cli/binary.h"

static int64_t parameters(const char *flags) {
    return (int64_t)member_number(ringtrain_json("show %s", flags), "parameters");
}

TEST(parameters_are_counted_as_pytorch_does) {
    CHECK_EQUAL(parameters(""), 61706);
    CHECK_EQUAL(parameters("--model softmax --classes 3"), 2355);
    CHECK_EQUAL(parameters("--model softmax --data synthetic"), 785000);
    CHECK_EQUAL(parameters("--model vgg16"), 138357544);
    CHECK_EQUAL(parameters("--model resnet50"), 25557032);
    write_text("pair.model", "input 1x4x4\nlinear fc out=2\n");
    CHECK_EQUAL(parameters("--model pair.model"), 34);
}

TEST(the_plan_is_fused_and_follows_the_workers) {
    const Outcome *outcome = ringtrain_ok("show --model vgg16 --workers 8");
    CHECK(!*outcome->err);
    CHECK_CONTAINS(outcome->out, "conv+bias+");
    CHECK_CONTAINS(outcome->out, "inputs and output gradients");
    CHECK(!strstr(ringtrain_ok("show --model vgg16 --workers 8 --sync ring")->out, "inputs and output gradients"));
    CHECK_CONTAINS(ringtrain_ok("show --devices sim")->out, "in fp32, on 2 workers");
}

TEST(the_text_is_a_model_file) {
    write_text("copy.model", ringtrain_ok("show --model resnet9 --text")->out);
    CHECK_EQUAL(parameters("--model copy.model"), parameters("--model resnet9"));
}
