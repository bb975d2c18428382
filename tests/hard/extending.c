/* Adds the two layers of docs/extending.md to a copy of the tree, just as the page prints them, builds it and trains.
 */
#include "tests/cli/binary.h"
#include "tests/hard/shell.h"

/* The copy keeps the objects and the flags of the build under test, so that make compiles only what the listings touch.
 */
static const char BUILD_WITH_LISTINGS[] =
    "set -e\n"
    "listing() { sed -n \"\\|^/\\* $1|,/^\\`\\`\\`/p\" \"$SOURCE/docs/extending.md\" | sed '1d;$d'; }\n"
    "built=$(dirname \"$(command -v ringtrain)\")\n"
    "copy=$(realpath --relative-to=\"$SOURCE\" \"$built\")\n"
    "case $copy in ..*|.) exit 77;; esac\n"
    "mkdir -p \"tree/$copy\" && cd tree\n"
    "for part in base cli comm cu data measure nn runtime; do\n"
    "    cp -a \"$SOURCE/$part\" . && cp -a \"$built/$part\" \"$copy\"\n"
    "done\n"
    "cp -a \"$SOURCE/main.c\" \"$SOURCE/Makefile\" . && cp -a \"$built\"/main.* \"$built/settings\" \"$copy\"\n"
    "listing cu/pointwise.h > entry && sed -i '/^#define POINTWISE_FUNCTIONS/r entry' cu/pointwise.h\n"
    "listing nn/layers/layer.c > entry && sed -i '/^#define LAYER_TYPES/r entry' nn/layers/layer.c\n"
    "new=nn/layers/gain && listing $new.c > $new.c\n"
    "MAKEFLAGS= make -s -j4 -o \"$copy/settings\" BUILD=\"$copy\" CC=\"$(cat \"$copy/settings\")\" CFLAGS=-O0 "
    "ringtrain > /dev/null\n";

static void build_with_listings(void) {
    int status = shell(BUILD_WITH_LISTINGS);
    if (status == 77) test_skip("the build folder lies outside the source tree");
    CHECK_EQUAL(status, 0);
    ringtrain_replace("tree/ringtrain");
    write_text("new.model", "input 1x28x28\nconv out=12 kernel=5 stride=2\ntanh\nconv out=12 kernel=3 stride=2\n"
                            "gain start=0.5\ntanh\nlinear out=classes\n");
}

static double loss_after(int steps, const char *flags) {
    const Json *result = ringtrain_json("train --model new.model --workers 1 --batch-size 32 --lr 0.1 --momentum 0.9 "
                                        "--precision fp32 --no-eval --steps %d %s",
                                        steps, flags);
    return member_number(result, "final_loss");
}

TEST(the_documented_layers_build_fuse_and_train) {
    build_with_listings();
    const char *plan = ringtrain_ok("show --model new.model")->out;
    CHECK_CONTAINS(plan, "conv+bias+store+tanh");
    CHECK_CONTAINS(plan, "conv dx+tanh dx+sums");
    CHECK(loss_after(60, "--devices sim") < 0.5 * loss_after(1, "--devices sim"));
}

TEST(the_documented_layers_match_the_simulator_on_gpu) {
    skip_without_gpu();
    build_with_listings();
    CHECK_NEAR(loss_after(10, "--devices 0"), loss_after(10, "--devices sim"), 1e-3);
}
