/* A score is of images that the weights have not seen, under the classes and the normalisation they were trained with.
 */
#include "tests/cli/binary.h"

#include "base/file.h"
#include "nn/weights_file.h"
#include "tests/cli/fixtures.h"

#include <unistd.h>

#define TRAIN "train --devices sim --workers 1 --batch-size 4 --epochs 6 --lr 0.05 "
#define EVAL "eval --devices sim "

/* set/train has 20 images of each class, and set/test as many others. */
static void set_up(int classes) {
    write_photos("set", classes, 20);
    write_text("my.model", "input 3x8x8\nlinear fc out=classes\n");
}

static double scored(const char *line) { return member_number(ringtrain_json(EVAL "%s", line), "samples"); }

static void move(const char *from, const char *to) { CHECK(rename(from, to) == 0); }

/* With the first `entries` of the metadata that release 0.1.0 wrote. */
static void copy_weights(const char *from, const char *to, int entries) {
    static const char *const keys[] = {"ringtrain.version", "ringtrain.model", "ringtrain.classes", "ringtrain.mean",
                                       "ringtrain.std"};
    Safetensors file;
    Metadata metadata[5];
    Error error;
    CHECK_OK(safetensors_read(from, &file, &error), error);
    for (int i = 0; i < entries; i++) metadata[i] = (Metadata){keys[i], safetensors_metadata(&file, keys[i])};
    CHECK_OK(safetensors_write(to, &(Safetensors){file.tensors, file.tensor_count, metadata, entries, NULL}, &error),
             error);
    safetensors_free(&file);
}

TEST(eval_scores_exactly_the_images_that_were_not_trained_on) {
    set_up(3);
    ringtrain_ok(TRAIN "--model my.model --data set/train --save w");
    CHECK_EQUAL(scored("--weights w --data set/train"), 6);
    move("set/test", "site2");
    CHECK_EQUAL(scored("--weights w --data site2"), 60);

    move("set/train", "moved");
    for (int i = 0; i < 20; i++) {
        char from[64], to[64];
        snprintf(from, sizeof from, "moved/class0/%d.png", i);
        snprintf(to, sizeof to, "moved/class0/renamed%d.png", 19 - i);
        move(from, to);
    }
    move("site2/class1/0.png", "moved/class1/new.png");
    CHECK_EQUAL(scored("--weights w --data moved"), 7);
    CHECK_EQUAL(scored("--weights w --data moved --score all"), 61);
    ringtrain_refuses("say what to score with --data", EVAL "--weights w");
}

TEST(a_set_that_was_all_trained_on_is_refused) {
    write_csv_set("set", 2, 8);
    ringtrain_ok(TRAIN "--model softmax --data set --save w");
    ringtrain_refuses("trained on all of the 16 images", EVAL "--weights w --data set/train.csv");
    CHECK_EQUAL(scored("--weights w --data set/test.csv"), 16);
}

TEST(training_does_not_test_on_copies_of_its_own_images) {
    set_up(2);
    CHECK(link("set/train/class0/3.png", "set/test/class0/copy.png") == 0);
    const Json *classes = member_array(ringtrain_json(TRAIN "--model my.model --data set"), "classes");
    CHECK_EQUAL(member_number(&classes->items[0], "samples"), 20);
}

TEST(training_on_a_grown_folder_holds_out_only_unseen_images) {
    set_up(2);
    ringtrain_ok(TRAIN "--model my.model --data set/train --save first");
    for (int i = 0; i < 3; i++) {
        char from[64], to[64];
        snprintf(from, sizeof from, "set/test/class0/%d.png", i);
        snprintf(to, sizeof to, "set/train/class0/0%d.png", i);
        move(from, to);
    }
    const char *line = TRAIN "--init first --data set/train --checkpoint state --resume --save second";
    ringtrain_ok("%s --epochs 2", line);
    CHECK_CONTAINS(ringtrain_ok("%s", line)->err, "39 training and 4 test images");
    CHECK_EQUAL(scored("--weights first --data set/train"), 7);
    CHECK_EQUAL(scored("--weights second --data set/train"), 4);
}

TEST(weights_without_a_record_are_scored_only_where_that_is_safe) {
    set_up(2);
    ringtrain_ok(TRAIN "--model my.model --data set/train --save w");
    copy_weights("w", "old", 5);
    CHECK_EQUAL(scored("--weights old --data set/train"), 4);
    CHECK_EQUAL(scored("--weights old --data set/test"), 40);
    CHECK(unlink("set/train/class0/0.png") == 0);
    ringtrain_refuses("add --score all", EVAL "--weights old --data set/train");
    CHECK_EQUAL(scored("--weights old --data set/train --score held-out"), 3);
}

#define FOREIGN "--weights foreign --model my.model --mean 0.2 --std 0.3 "

TEST(classes_and_normalisation_are_never_guessed) {
    set_up(3);
    ringtrain_ok(TRAIN "--model my.model --data set --mean 0.2 --std 0.3 --save w");
    copy_weights("w", "foreign", 0);
    ringtrain_refuses("--mean and --std", EVAL "--weights foreign --model my.model --data set/test");
    ringtrain_refuses("--mean and --std", "predict --weights foreign --model my.model --mean 0.2 set/test");
    CHECK_NEAR(member_number(ringtrain_json(EVAL FOREIGN "--data set/test"), "test_accuracy"), 1, 0);

    move("set/test/class1", "set/test/class9"), move("set/test/class2", "set/test/class10");
    ringtrain_refuses("in one way as numbers", EVAL FOREIGN "--data set/test");
    move("set/test/class0", "elsewhere");
    ringtrain_refuses("which of their 3", EVAL FOREIGN "--data set/test");
    write_text("names", "\xef\xbb\xbf"
                        "class0\r\nclass9 \r\nclass10\r\n\r\n");
    CHECK_NEAR(member_number(ringtrain_json(EVAL FOREIGN "--data set/test --class-names names"), "test_accuracy"), 1,
               0);
    CHECK_CONTAINS(ringtrain_ok("predict --devices sim " FOREIGN "--class-names names --csv elsewhere")->out,
                   ",class0,0,");

    write_text("names", "class1\nclass10\n");
    ringtrain_refuses("has 2 names, but foreign has 3 outputs", EVAL FOREIGN "--data set/test --class-names names");
    write_text("names", "class0\n\nclass10\n");
    ringtrain_refuses("names:2: the line is empty", EVAL FOREIGN "--data set/test --class-names names");
    write_text("names", "class9\nclass9\nclass10\n");
    ringtrain_refuses("two classes called 'class9'", EVAL FOREIGN "--data set/test --class-names names");
}

TEST(init_carries_rows_over_by_name_and_needs_data) {
    set_up(3);
    ringtrain_ok(TRAIN "--model my.model --data set --save w");
    ringtrain_refuses("--init needs --data", TRAIN "--init w");
    move("set/test/class0", "set/test/other");
    const Json *result = ringtrain_json(TRAIN "--init w --data set/test --steps 1 --lr 1e-9");
    for (int i = 0; i < 2; i++) CHECK_NEAR(member_number(&member_array(result, "classes")->items[i], "recall"), 1, 0);
}

TEST(resuming_refuses_other_images_labels_and_names) {
    set_up(2);
    const char *line = TRAIN "--model my.model --data set --mean 0.2 --std 0.3 --checkpoint state --resume --steps 2";
    ringtrain_ok("%s", line);
    move("set/train/class0/0.png", "aside.png");
    move("set/test/class0/0.png", "set/train/class0/0.png");
    ringtrain_refuses("its images or their labels have changed", "%s", line);
    move("aside.png", "set/train/class0/0.png");
    ringtrain_ok("%s", line);
    move("set/train/class1", "set/train/class2"), move("set/test/class1", "set/test/class2");
    ringtrain_refuses("class name (class1, not class2)", "%s", line);
}

TEST(a_bad_image_costs_no_training) {
    set_up(2);
    write_text("set/train/class1/z.png", "<html>");
    const char *line =
        TRAIN "--model my.model --stream --no-shuffle --mean 0.2 --std 0.3 --save w --checkpoint-every 1";
    ringtrain_refuses("--skip-bad-images", "%s --data set/train --checkpoint state", line);
    CHECK_CONTAINS(ringtrain_ok("%s --data set/train --checkpoint state --resume --skip-bad-images", line)->err,
                   "resuming");
    CHECK_EQUAL(scored("--weights w --data set/train --skip-bad-images"), 4);

    move("set/train/class1/z.png", "set/test/class1/z.png");
    CHECK(unlink("w") == 0);
    ringtrain_refuses("z.png", "%s --data set --checkpoint other --steps 2", line);
    CHECK(file_exists("w"));
}

/* The validation split has its classes swapped, so the more is learnt, the worse its loss gets. */
static void set_up_contrary_validation(void) {
    write_photos("more", 2, 4);
    set_up(2);
    Error error;
    CHECK_OK(file_make_folders("set/val", &error), error);
    move("more/test/class0", "set/val/class1"), move("more/test/class1", "set/val/class0");
}

static char *contents(const char *path) {
    Error error;
    static char *texts[4];
    static int count;
    CHECK_OK(texts[count] = file_read(path, 1 << 20, NULL, &error), error);
    return texts[count++];
}

TEST(the_validation_split_chooses_the_epoch_and_the_end) {
    set_up_contrary_validation();
    const char *line = TRAIN "--model my.model --data set --workers 2 --sync chief --precision bf16";
    const Json *first = ringtrain_json("%s --epochs 1 --save first", line);
    const Json *result = ringtrain_json("%s --patience 2 --save best", line), *epochs = member_array(result, "epochs");
    CHECK_EQUAL(member_number(result, "best_epoch"), 1);
    CHECK_EQUAL(epochs->count, 3);
    CHECK(json_member(&epochs->items[0], "test_accuracy")->type == JSON_NULL);
    CHECK_NEAR(member_number(result, "test_accuracy"), member_number(first, "test_accuracy"), 0);

    ringtrain_ok("%s --patience 2 --checkpoint state --steps 7", line);
    for (int again = 0; again < 2; again++)
        CHECK_EQUAL(
            member_array(ringtrain_json("%s --patience 2 --checkpoint state --resume --save resumed", line), "epochs")
                ->count,
            3);
    double loss = member_number(ringtrain_json(EVAL "--precision bf16 --weights first --data set/val"), "loss");
    CHECK_NEAR(member_number(&epochs->items[0], "validation_loss"), loss, 1e-6);
    CHECK_NEAR(member_number(ringtrain_json(EVAL "--precision bf16 --weights best --data set/val"), "loss"), loss, 0);
    CHECK_NEAR(member_number(ringtrain_json(EVAL "--precision bf16 --weights resumed --data set/val"), "loss"), loss,
               0);
}

TEST(a_validation_split_is_held_out_if_one_is_needed) {
    set_up(2);
    const Outcome *outcome = ringtrain_ok(TRAIN "--model my.model --data set/train --keep best --save w");
    CHECK_CONTAINS(outcome->err, "34 training and 4 test images");
    CHECK_CONTAINS(outcome->err, "class0 (17), class1 (17)");
    CHECK_EQUAL(scored("--weights w --data set/train"), 4);
}

TEST(epochs_and_the_log_are_unbroken_across_resume) {
    set_up(2);
    const char *line = TRAIN "--model my.model --data set --epochs 3";
    const Json *whole = member_array(ringtrain_json("%s", line), "epochs");
    ringtrain_ok("%s --log log --checkpoint state --steps 14", line);
    ringtrain_refuses("the log of an earlier run", "%s --log log", line);
    const Json *resumed = member_array(ringtrain_json("%s --log log --checkpoint state --resume", line), "epochs");
    CHECK_EQUAL(resumed->count, 3);
    for (int i = 0; i < 3; i++)
        CHECK_NEAR(member_number(&resumed->items[i], "loss"), member_number(&whole->items[i], "loss"), 1e-12);
    const char *table = contents("log/metrics.csv");
    CHECK(strstr(table, "\n1,10,") && strstr(table, "\n2,20,") && strstr(table, "\n3,30,") &&
          !strstr(table, "\n2,14,"));
}

TEST(a_short_last_batch_can_be_dropped) {
    set_up(2);
    const char *line = TRAIN "--model my.model --data set --epochs 2 --drop-last";
    CHECK_EQUAL(member_number(ringtrain_json("%s --batch-size 13", line), "steps"), 6);
    CHECK_EQUAL(member_number(ringtrain_json("%s --batch-size 64", line), "steps"), 2);
}

TEST(a_class_that_is_never_found_shows_in_every_report) {
    set_up(3);
    write_photos("more", 2, 20);
    move("set/test/class2", "aside"), move("more/test/class1", "set/test/class2");
    const char *line = TRAIN "--model my.model --data set --report page.html";
    const char *text = ringtrain_ok("%s", line)->out, *page = contents("page.html");
    CHECK_CONTAINS(text, "never found: 'class2'\nbalanced accuracy: 66.67%");
    CHECK_CONTAINS(page, "class2, taken for class");
    CHECK_CONTAINS(page, "set/test/class2/");
    CHECK_CONTAINS(page, "data:image/bmp;base64,Qk");
    const Json *rows = member_array(ringtrain_json("%s", line), "confusion")->items;
    CHECK(rows[0].items[0].number == 20 && rows[2].items[0].number + rows[2].items[1].number == 20);
    ringtrain_refuses("has 2 numbers, but there are 3 classes", "%s --class-weights 1,2", line);
}
