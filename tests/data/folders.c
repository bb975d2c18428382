#include "base/counting.h"
#include "base/heap.h"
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
