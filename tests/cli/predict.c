/* From a folder of pictures to a classifier: train, eval, predict and fine-tuning. */
#include "tests/cli/binary.h"

#include "base/file.h"
#include "tests/cli/fixtures.h"

#include <unistd.h>

#define RECIPE "--devices sim --batch-size 4 --epochs 6 --lr 0.02"

static const Json *train_on_photos(void) {
    write_photos("set", 3, 8);
    write_text("my.model", "input 3x8x8\nconv c out=8 kernel=3\nrelu\nlinear fc out=classes\n");
    const Json *result = ringtrain_json("train --model my.model --data set --save weights " RECIPE);
    CHECK(unlink("my.model") == 0);
    return result;
}

TEST(eval_repeats_the_accuracy_of_training) {
    const Json *trained = ringtrain_json("train --devices sim --model softmax --steps 5 --save weights");
    const Json *score = ringtrain_json("eval --devices sim --workers 3 --weights weights --batch-size 77");
    CHECK_NEAR(member_number(score, "test_accuracy"), member_number(trained, "test_accuracy"), 1e-3);
    CHECK(member_number(score, "samples") >= 1000);
}

TEST(a_saved_file_alone_classifies) {
    CHECK_NEAR(member_number(train_on_photos(), "test_accuracy"), 1, 0);
    const char *line = "predict --devices sim --weights weights set/test/class2/0.png set/test/class0/1.png";
    const Json *rows = member_array(ringtrain_json("%s --top 9", line), "rows");
    CHECK_EQUAL(rows->count, 6);
    CHECK_CONTAINS(member_text(&rows->items[0], "class"), "class2");
    CHECK_EQUAL(member_number(&rows->items[0], "index"), 2);
    CHECK_CONTAINS(member_text(&rows->items[3], "file"), "set/test/class0/1.png");
    CHECK_CONTAINS(member_text(&rows->items[3], "class"), "class0");
    double sum = 0;
    for (int i = 0; i < 3; i++) sum += member_number(&rows->items[i], "probability");
    CHECK_NEAR(sum, 1, 1e-5);

    CHECK_CONTAINS(ringtrain_ok("%s", line)->out, "set/test/class2/0.png  class2");
    CHECK_CONTAINS(ringtrain_ok("%s --csv", line)->out,
                   "file,class,index,probability\nset/test/class2/0.png,class2,2,");
    write_text("notes.png", "not a picture");
    ringtrain_refuses("notes.png", "%s notes.png", line);
    ringtrain_refuses("absent.png", "%s absent.png", line);
}

TEST(predict_takes_folders_and_may_skip_bad_images) {
    train_on_photos();
    Error error;
    CHECK_OK(file_make_folders("new/deeper", &error) && file_make_folders("empty", &error), error);
    CHECK(link("set/test/class1/0.png", "new/b.png") == 0 && link("set/test/class2/0.png", "new/deeper/a.png") == 0);
    write_text("new/a.png", "not a picture");
    write_text("new/notes.txt", "nor this");
    write_text("new/.DS_Store", "litter");
    for (int stream = 0; stream < 2; stream++) {
        const char *flags = stream ? "--devices sim --weights weights --stream" : "--devices sim --weights weights";
        ringtrain_refuses("--skip-bad-images", "predict %s new", flags);
        const Outcome *outcome = ringtrain_ok("predict %s --skip-bad-images --csv new/ set/test/class0/1.png", flags);
        const char *first = strstr(outcome->out, "probability\nnew/b.png,class1,"),
                   *second = strstr(outcome->out, "\nnew/deeper/a.png,class2,"),
                   *third = strstr(outcome->out, "\nset/test/class0/1.png,class0,");
        CHECK(first && first < second && second < third);
        CHECK_CONTAINS(outcome->err, "skipped new/a.png");
        CHECK_CONTAINS(outcome->err, "ignored new/notes.txt\n");
    }
    ringtrain_refuses("empty: this folder has no images", "predict --weights weights new/b.png empty");
    ringtrain_refuses("can be decoded", "predict --weights weights --skip-bad-images new/a.png");
}

TEST(eval_matches_classes_by_name) {
    train_on_photos();
    Error error;
    CHECK_OK(file_make_folders("fewer/test", &error) && file_make_folders("fewer/train", &error), error);
    CHECK(rename("set/test/class2", "fewer/test/class2") == 0 && rename("set/train/class2", "fewer/train/class2") == 0);
    CHECK_NEAR(member_number(ringtrain_json("eval --devices sim --weights weights --data fewer"), "test_accuracy"), 1,
               0);
    ringtrain_refuses("classes", "eval --devices sim --weights weights --data digits");
}

TEST(fine_tuning_renews_the_last_layer) {
    train_on_photos();
    write_photos("other", 2, 8);
    const Outcome *outcome = ringtrain_ok("train --init weights --data other --save tuned " RECIPE);
    CHECK_CONTAINS(outcome->err, "layer fc is renewed for 2 classes");
    CHECK_CONTAINS(outcome->out, "test accuracy: 100.00%");
    CHECK_EQUAL(member_number(ringtrain_json("show --weights tuned"), "outputs"), 2);
}

TEST(names_of_classes_and_files_stay_text) {
    write_photos("set", 2, 4);
    CHECK(rename("set/test/class0", "set/test/=1+\"<b>") == 0 && rename("set/train/class0", "set/train/=1+\"<b>") == 0);
    CHECK(link("set/test/class1/0.png", "@x.png") == 0);
    write_text("my.model", "input 3x8x8\nlinear fc out=classes\n");
    ringtrain_ok("train --model my.model --data set --save weights " RECIPE);
    const char *line = "predict --devices sim --weights weights --top 2 @x.png";
    CHECK_CONTAINS(ringtrain_ok("%s --csv", line)->out, "\n\"'@x.png\",\"'=1+\"\"<b>\",0,");
    const Json *second = &member_array(ringtrain_json("%s", line), "rows")->items[1];
    CHECK(strcmp(member_text(second, "class"), "=1+\"<b>") == 0 && strcmp(member_text(second, "file"), "@x.png") == 0);
}
