/* The recipe that published weights get, and frozen layers that run once. */
#include "tests/cli/binary.h"

#include "tests/cli/fixtures.h"

#define TRAIN "train --devices sim --data set "

TEST(features_that_are_computed_once_train_to_the_same_bits) {
    write_csv_set("set", 3, 9);
    write_text("my.model",
               "input 1x8x8\nconv a out=5 kernel=3 pad=1\nbatchnorm n\nrelu block\nconv b out=5 kernel=3 pad=1\n"
               "add with=block\nmaxpool pooled kernel=2\ndropout p=0.2\nlinear fc out=classes\n");
    const char *const cases[][2] = {{"--freeze backbone --precision bf16 --keep best", "pooled"},
                                    {"--freeze a,n,b.bias", "block"}};
    for (int i = 0; i < 2; i++) {
        const char *line = TRAIN "--model my.model --batch-size 4 --epochs 3 --momentum 0.9";
        const Json *once = ringtrain_json("%s %s", line, cases[i][0]),
                   *always = ringtrain_json("%s %s --profile", line, cases[i][0]);
        CHECK(!strcmp(final_checksum(once), final_checksum(always)));
        CHECK_NEAR(member_number(once, "test_accuracy"), member_number(always, "test_accuracy"), 0);
        const char *said = strstr(ringtrain_ok("%s %s", line, cases[i][0])->err, "the layers up to ");
        CHECK(said && !strncmp(said + strlen("the layers up to "), cases[i][1], strlen(cases[i][1])));
    }
    CHECK(!strstr(ringtrain_ok(TRAIN "--model my.model --freeze backbone --augment flip")->err, "the layers up to"));
}

/* Weights that ringtrain saved stand in for published ones: their model is large and has no recipe. */
static const char *recipe_with(const char *flags) {
    return ringtrain_ok(TRAIN "--workers 1 --init published --no-eval %s", flags)->err;
}

TEST(fine_tuning_has_a_recipe_whose_parts_can_be_replaced) {
    write_csv_set("set", 3, 11);
    write_text("my.model",
               "input 1x128x128\navgpool kernel=32\nconv c out=4 kernel=1\nbatchnorm n\nlinear fc out=classes\n");
    ringtrain_ok(TRAIN "--model my.model --steps 1 --no-eval --save published");

    const char *banner = recipe_with("--epochs 2");
    CHECK_CONTAINS(banner, "fine-tuning: AdamW, lr 0.003");
    CHECK_CONTAINS(banner, "frozen: batchnorm, backbone lr x 0.02");
    CHECK_CONTAINS(banner, "drops its last batch, of 1 image");
    CHECK_CONTAINS(banner, "4 steps in 2 epochs");
    banner = recipe_with("--epochs 1 --no-drop-last --augment none --schedule constant --batch-size 8 --freeze none");
    CHECK_CONTAINS(banner, "BatchNorm's statistics are");
    CHECK(strstr(banner, "AdamW") && strstr(banner, "5 steps") && !strstr(banner, "cosine") && !strstr(banner, "flip"));
    CHECK_CONTAINS(recipe_with("--freeze backbone"), "120 steps in 60 epochs");
    CHECK_CONTAINS(recipe_with("--lr 0.02"), "recipe     SGD, lr 0.02\n");
}
