#include "base/counting.h"
#include "base/heap.h"
#include "tests/data/samples.h"

#include <unistd.h>

static const ImageShape SHAPE = {1, 6, 5};

static void write_idx(const char *folder, const char *name, bool labels, int first, int count) {
    char *path = heap_format("%s/%s", folder, name);
    FILE *file = create_file(path);
    put_big(file, labels ? 0x801 : 0x803, 4);
    put_big(file, count, 4);
    if (!labels) put_big(file, SHAPE.h, 4), put_big(file, SHAPE.w, 4);
    for (int n = first; n < first + count; n++)
        for (int i = 0; i < (labels ? 1 : image_values(SHAPE)); i++)
            fputc(labels ? sample_label(n) : sample_level(n, i / SHAPE.w, i % SHAPE.w, 0), file);
    fclose(file);
    free(path);
}

static const char *const spellings[][4] = {
    {"train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"},
    {"train-images.idx3-ubyte", "train-labels.idx1-ubyte", "t10k-images.idx3-ubyte", "t10k-labels.idx1-ubyte"},
    {"TRAIN_IMAGES.IDX", "TRAIN_LABELS.IDX", "emnist-digits-test-images", "emnist-digits-test-labels"},
    {"trainX", "trainY", "testX", "testY"},
    {"train/a", "train/b", "val/a", "val/b"},
    {"MNIST/raw/train-images", "MNIST/raw/train-labels", "MNIST/raw/t10k-images", "MNIST/raw/t10k-labels"},
};

static void write_set(const char *folder, const char *const names[4]) {
    for (int i = 0; i < 4; i++) write_idx(folder, names[i], i % 2, i < 2 ? 0 : 60, i < 2 ? 60 : 7);
}

static void check_set(const char *folder) {
    const Dataset *dataset = open_set(folder, SHAPE);
    check_samples(&dataset->train, 0, 60);
    check_samples(&dataset->test, 60, 7);
    CHECK_EQUAL(dataset->class_count, SAMPLE_CLASSES);
    CHECK_CONTAINS(dataset->class_names[2], "2");
}

TEST(idx_is_read_under_every_spelling) {
    for (int i = 0; i < COUNT_OF(spellings); i++) {
        char folder[] = {(char)('a' + i), 0};
        write_set(folder, spellings[i]);
        check_set(folder);
    }
    create_text("a/._train-images-idx3-ubyte", "a resource fork");
    create_text("a/README.txt", "About these files");
    check_set("a/");
    check_refused(".", SHAPE, "more than one data set");
}

TEST(idx_is_read_from_gzip_whatever_its_name) {
    write_set("set", spellings[0]);
    gzip_file("set/train-images-idx3-ubyte", "set/train-images-idx3-ubyte.gz");
    gzip_file("set/t10k-labels-idx1-ubyte", "set/t10k-labels-idx1-ubyte");
    check_set("set");
    unlink("set/train-images-idx3-ubyte");
    check_set("set");
    cut_file("set/train-images-idx3-ubyte.gz", 4);
    check_refused("set", SHAPE, "ubyte.gz: cut short");
}

TEST(one_file_picks_its_idx_set_among_several) {
    write_set("set", (const char *[]){"e-letters-train-images-idx3-ubyte", "e-letters-train-labels-idx1-ubyte",
                                      "e-letters-test-images-idx3-ubyte", "e-letters-test-labels-idx1-ubyte"});
    write_idx("set", "e-digits-train-images-idx3-ubyte", false, 5, 20);
    write_idx("set", "e-digits-train-labels-idx1-ubyte", true, 5, 20);
    check_refused("set", SHAPE, "are of different sets; give --data one file");
    check_set("set/e-letters-train-images-idx3-ubyte");
    check_set("set/e-letters-test-labels-idx1-ubyte");
    check_note(open_set("set/e-digits-train-images-idx3-ubyte", SHAPE), "of the 20 images are held out");
}

TEST(idx_validation_is_a_split_of_its_own) {
    write_set("set", spellings[0]);
    write_idx("set", "val-images", false, 70, 4);
    write_idx("set", "val-labels", true, 70, 4);
    check_set("set");
    check_samples(&open_set("set", SHAPE)->validation, 70, 4);
}

TEST(idx_faults_are_named) {
    write_set("set", spellings[0]);
    check_refused("set", (ImageShape){7, 6, 5}, "do not fit the model's input, 7x6x5");
    write_idx("set", spellings[0][3], true, 0, 8);
    check_refused("set", SHAPE, "t10k-labels-idx1-ubyte: 8 labels for 7 images");
    cut_file("set/train-images-idx3-ubyte", 1);
    check_refused("set", SHAPE, "cut short: its header promises 1816 bytes, and there are 1815");
    test_write_file("set/train-images-idx3-ubyte", "\0\0\x08\x03\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff", 16);
    check_refused("set", SHAPE, "more than the limit");
    cut_file("set/train-images-idx3-ubyte", 6);
    check_refused("set", SHAPE, "ends inside its IDX header");
    create_text("set/train-images-idx3-ubyte", "<html>403 Forbidden</html>");
    check_refused("set", SHAPE, "did a download fail?");
    unlink("set/train-labels-idx1-ubyte");
    check_refused("set", SHAPE, "its labels are missing");
    unlink("set/train-images-idx3-ubyte");
    write_idx("set", spellings[0][3], true, 0, 7);
    check_refused("set", SHAPE, "the training split is missing");
}

TEST(a_tenth_of_each_class_is_held_out_and_eval_takes_what_was_not_trained_on) {
    write_idx("set", "images", false, 0, 95);
    write_idx("set", "labels", true, 0, 95);
    const Dataset *dataset = open_set("set", SHAPE);
    check_note(dataset, "9 of the 95 images are held out");
    int held[SAMPLE_CLASSES] = {0};
    for (int i = 0; i < dataset->test.count; i++) held[dataset->test.labels[i]]++;
    CHECK(held[0] == 3 && held[1] == 3 && held[2] == 3);

    for (int n = 0, next[2] = {0, 0}; n < 95; n++) { /* each sample is in exactly one split, with its label */
        uint8_t *want = sample_pixels(n, SHAPE);
        bool tests = next[1] < 9 && memcmp(dataset->test.slots + next[1] * 30, want, 30) == 0;
        const Split *split = tests ? &dataset->test : &dataset->train;
        CHECK(memcmp(split->slots + next[tests] * 30, want, 30) == 0);
        CHECK_EQUAL(split->labels[next[tests]++], sample_label(n));
        free(want);
    }
    uint8_t before[9 * 30];
    memcpy(before, dataset->test.slots, sizeof before);
    SeenImages seen = {0};
    seen_add_all(&seen, &open_request((DataRequest){.path = "set", .shape = SHAPE, .identify = true})->seen);
    dataset = open_request((DataRequest){.path = "set", .shape = SHAPE, .test_only = true, .seen = &seen});
    CHECK(dataset->train.count == 0 && memcmp(before, dataset->test.slots, sizeof before) == 0);
    CHECK_EQUAL(open_request((DataRequest){.path = "set", .shape = SHAPE, .test_only = true})->test.count, 95);
    seen_free(&seen);
}

TEST(a_streamed_array_stays_in_its_file_and_gives_the_same_images) {
    write_idx("set", "images", false, 0, 95);
    write_idx("set", "labels", true, 0, 95);
    DataRequest request = {.path = "set", .shape = SHAPE, .needs_validation = true};
    uint64_t kept = dataset_checksum(open_request(request));
    request.stream = true;
    const Dataset *dataset = open_request(request);
    CHECK(dataset->train.originals.mapping && dataset->train.originals.mapping->users == SPLITS);
    CHECK(dataset_checksum(dataset) == kept);
}

TEST(mnist_has_its_known_size_mean_and_std) {
#ifndef HAVE_ZLIB
    test_skip("zlib is not installed");
#endif
    const Dataset *dataset = open_set(test_data("mnist"), (ImageShape){1, 28, 28});
    CHECK(dataset->train.count == 60000 && dataset->test.count == 10000 && dataset->class_count == 10);
    CHECK_NEAR(dataset->normalization.mean[0], 0.13066, 1e-5);
    CHECK_NEAR(dataset->normalization.std[0], 0.30811, 1e-5);
}
