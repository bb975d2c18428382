#include "tests/data/samples.h"

static const ImageShape SHAPE = {3, 32, 32};

static void write_batch(const char *path, bool coarse, int first, int count) {
    FILE *file = create_file(path);
    for (int n = first; n < first + count; n++) {
        if (coarse) fputc(n % 20, file);
        fputc(sample_label(n), file);
        for (int i = 0; i < image_values(SHAPE); i++) fputc(sample_level(n, i / 32 % 32, i % 32, i / 1024), file);
    }
    fclose(file);
}

TEST(cifar10_batches_are_joined_and_named) {
    write_batch("set/cifar-10-batches-bin/data_batch_1.bin", false, 0, 4);
    write_batch("set/cifar-10-batches-bin/data_batch_2.bin", false, 4, 5);
    write_batch("set/cifar-10-batches-bin/test_batch.bin", false, 9, 3);
    create_text("set/cifar-10-batches-bin/batches.meta.txt", "j\ni\nh\ng\nf\ne\nd\nc\nb\na\n\n");
    const Dataset *dataset = open_set("set", SHAPE);
    check_samples(&dataset->train, 0, 9);
    check_samples(&dataset->test, 9, 3);
    CHECK(strcmp(dataset->format, "CIFAR-10") == 0 && dataset->class_count == 10 && *dataset->class_names[1] == 'i');
    cut_file("set/cifar-10-batches-bin/data_batch_1.bin", 100);
    check_refused("set", SHAPE, "data_batch_1.bin: cut short: 12192 bytes are no whole number of CIFAR-10's");
}

TEST(cifar100_takes_the_fine_labels) {
    write_batch("set/train.bin", true, 0, 6);
    write_batch("set/test.bin", true, 6, 1);
    const Dataset *dataset = open_set("set", SHAPE);
    check_samples(&dataset->train, 0, 6);
    check_samples(&dataset->test, 6, 1);
    CHECK_CONTAINS(dataset->format, "CIFAR-100");
    write_batch("unnamed", true, 0, 6);
    CHECK_EQUAL(open_set("unnamed", SHAPE)->train.count, 3);
}

TEST(colour_becomes_grey_by_its_luma) {
    write_batch("set/train.bin", false, 0, 3);
    write_batch("set/test.bin", false, 3, 1);
    const Dataset *dataset = open_set("set", (ImageShape){1, 32, 32});
    check_note(dataset, "converted from 3x32x32 to the model's 1x32x32");
    for (int y = 0; y < 32; y++)
        CHECK_NEAR(dataset->test.slots[32 * y + 5],
                   0.299 * sample_level(3, y, 5, 0) + 0.587 * sample_level(3, y, 5, 1) +
                       0.114 * sample_level(3, y, 5, 2),
                   0.51);
}
