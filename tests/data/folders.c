#include "base/counting.h"
#include "base/heap.h"
#include "base/text.h"
#include "tests/data/pictures.h"

#include <unistd.h>

static const ImageShape SHAPE = {3, 6, 6};

/* In sorted order. One is called "train", as vehicles may be. */
static const char *const CLASSES[SAMPLE_CLASSES] = {"Zebra", "caf\xc3\xa9 au lait", "train"};

static void write_sample(const char *folder, int sample, const char *name) {
    char *path = heap_format("%s/%s/%s", folder, CLASSES[sample_label(sample)], name);
    write_png(path, sample, SHAPE, PNG_PLAIN);
    free(path);
}

static void write_split(const char *folder, int first, int count) {
    for (int n = first; n < first + count; n++)
        write_sample(folder, n, (char[]){(char)('a' + n / 3), '.', 'p', 'n', 'g', 0});
}

TEST(folders_are_read_through_litter_and_wrong_extensions) {
    write_sample("my set/photos/Train", 0, "a.JPG");
    write_sample("my set/photos/Train", 1, "2020/may/b");
    write_sample("my set/photos/Train", 2, "c d.PNG");
    write_split("my set/photos/val", 3, 3);
    static const char *const litter[] = {"__MACOSX/photos/Train/Zebra/._a.JPG",
                                         "photos/.DS_Store",
                                         "photos/Train/Zebra/._a.JPG",
                                         "photos/Train/Zebra/Thumbs.db",
                                         "photos/Train/Zebra/a.JPG:Zone.Identifier",
                                         "photos/Train/.ipynb_checkpoints/a.png",
                                         "photos/val/Zebra/.ipynb_checkpoints/a.png",
                                         "photos/Train/desktop.ini",
                                         "photos/labels.csv",
                                         "photos/Train/Zebra/notes.txt"};
    for (int i = 0; i < COUNT_OF(litter); i++) {
        char *path = heap_format("my set/%s", litter[i]);
        create_text(path, "litter");
        free(path);
    }
    const Dataset *dataset = open_set("my set", SHAPE);
    check_samples(&dataset->train, 0, 3);
    check_samples(&dataset->test, 3, 3);
    CHECK_EQUAL(dataset->note_count, 2);
    check_note(dataset, "read as RGB and fitted to the model's 6x6");
    check_note(dataset, "ignored my set/photos/Train/Zebra/notes.txt");
    for (int i = 0; i < SAMPLE_CLASSES; i++) CHECK(strcmp(dataset->class_names[i], CLASSES[i]) == 0);
}

TEST(a_class_missing_from_the_test_folder_shifts_no_label) {
    write_split("set/train", 0, 3);
    write_split("set/test", 4, 2);
    check_samples(&open_set("set", SHAPE)->test, 4, 2);
    DataRequest alone = {
        .path = "set/test", .shape = SHAPE, .test_only = true, .class_names = (char *const *)CLASSES, .class_count = 3};
    check_samples(&open_request(alone)->test, 4, 2);

    write_png("set/test/zebra/a.png", 0, SHAPE, PNG_PLAIN);
    check_refused("set", SHAPE, "set/test/zebra: the training split has no class 'zebra'; did you mean 'Zebra'?");
}

TEST(folders_without_a_labelled_test_split_hold_one_out) {
    write_split("plain", 0, 9);
    CHECK_EQUAL(open_set("plain", SHAPE)->test.count, 3);
    write_split("contest/train", 0, 9);
    write_png("contest/test/1.png", 0, SHAPE, PNG_PLAIN);
    check_note(open_set("contest", SHAPE), "ignored contest/test");
    check_note(open_set("contest", SHAPE), "3 of the 9 images are held out");
    write_png("contest/test/images/2.png", 0, SHAPE, PNG_PLAIN);
    write_split("contest/val", 9, 3);
    check_samples(&open_set("contest", SHAPE)->test, 9, 3);
}

TEST(a_bad_image_stops_the_run_unless_it_may_be_skipped) {
    write_split("set", 0, 9);
    uint64_t clean = dataset_checksum(open_set("set", SHAPE));
    create_text("set/Zebra/0 bad.jpg", "");
    create_text("set/train/z.png", "<html>");
    check_refused("set", SHAPE, "cannot decode the image");
    check_refused("set", SHAPE, "--skip-bad-images");
    const Dataset *dataset = open_request((DataRequest){.path = "set", .shape = SHAPE, .skip_bad_images = true});
    CHECK(dataset->skipped == 2 && dataset_checksum(dataset) == clean);
    check_note(dataset, "skipped 2 images");
}

TEST(folders_that_name_no_classes_are_refused) {
    write_png("loose/1.png", 0, SHAPE, PNG_PLAIN);
    check_refused("loose", SHAPE, "a folder for each class");
    write_png("flat/train/1.png", 0, SHAPE, PNG_PLAIN);
    write_png("flat/test/1.png", 0, SHAPE, PNG_PLAIN);
    check_refused("flat", SHAPE, "a folder for each class");
    write_png("one/cat/1.png", 0, SHAPE, PNG_PLAIN);
    check_refused("one", SHAPE, "only one class, 'cat'");
    write_split("loop", 0, 3);
    CHECK(symlink("..", "loop/Zebra/up") == 0);
    check_refused("loop", SHAPE, "circle");
}

/* Writes an image at each path of a list that is parted by spaces. */
static void write_files(const char *paths) {
    char *copy = heap_copy(paths), *rest = copy;
    int sample = 0;
    for (const char *path; (path = strsep(&rest, " "));) write_png(path, sample++, SHAPE, PNG_PLAIN);
    free(copy);
}

static void check_classes(const char *path, const char *names) {
    const Dataset *dataset = open_set(path, SHAPE);
    char list[200] = "";
    for (int i = 0; i < dataset->class_count; i++) PHRASE_ADD(list, " ", "%s", dataset->class_names[i]);
    if (strcmp(list, names) != 0) FAIL("%s has the classes %s", path, list);
}

TEST(classes_may_be_named_like_splits) {
    write_files("a/boots/1 a/sandals/1 a/trainers/nike/1 a/trainers/puma/1");
    check_classes("a", "boots sandals trainers");
    write_files("b/test_negative/1 b/test_positive/1");
    check_classes("b", "test_negative test_positive");
    write_files("c/test_negative/p1/1 c/test_negative/p2/1 c/test_positive/p3/1");
    check_classes("c", "test_negative test_positive");
    write_files("d/invalid/may/1 d/valid/may/1");
    check_classes("d", "invalid valid");
    write_files("e/airport/1 e/harbour/1 e/train_station/inside/1 e/train_station/outside/1");
    check_classes("e", "airport harbour train_station");
    write_files("f/caf\xe9/1 f/th\xe9/1");
    check_classes("f", "caf\xc3\xa9 th\xc3\xa9");
    write_files("g/seg_train/seg_train/x/1 g/seg_train/seg_train/y/1 g/seg_test/seg_test/x/1 g/seg_pred/seg_pred/1");
    check_classes("g", "x y");
}

TEST(layouts_that_can_be_read_in_two_ways_are_refused) {
    write_files("a/bus/1 a/car/1 a/train/diesel/1 a/train/steam/1");
    check_refused("a", SHAPE, "a/train may be the training split, or a class beside a/car");
    write_files("b/images/cat/1 b/images/dog/1 b/docs/1");
    check_refused("b", SHAPE, "b/images may be a class, or a folder of classes");
    write_files("c/part1/cat/1 c/part1/dog/1 c/part2/cat/1 c/part2/dog/1");
    check_refused("c", SHAPE, "c/part1 may be a class, or a folder of classes");
    write_files("d/cat/1 d/dog/1 d/test/cat/1");
    check_refused("d", SHAPE, "d/test looks like a split");
    write_files("e/a/1 e/b/1 e/1.png e/2.png e/3.png");
    check_refused("e", SHAPE, "most of its images lie in no class folder");
    write_files("g/images/1 g/masks/1");
    check_refused("g", SHAPE, "look like images and their masks");
    write_files("f/cat/1 f/dog/1");
    CHECK(symlink("/nowhere", "f/fox") == 0);
    check_refused("f", SHAPE, "f/fox is a link that leads nowhere");
}

TEST(validation_folders_are_a_split_of_their_own) {
    write_split("set/train", 0, 3);
    write_split("set/valid", 3, 3);
    CHECK(open_set("set", SHAPE)->test_is_validation);
    write_split("set/test", 6, 3);
    const Dataset *dataset = open_set("set", SHAPE);
    CHECK(!dataset->test_is_validation);
    check_samples(&dataset->validation, 3, 3);
    check_samples(&dataset->test, 6, 3);

    write_files("own/a/train/1 own/b/train/1 own/c/train/1 own/a/test/1 own/b/test/1");
    check_samples(&open_set("own", SHAPE)->test, 3, 2);
}
