#include "tests/data/samples.h"

#include <sys/stat.h>

static const ImageShape DIGIT = {1, 28, 28};

static int64_t distance(const uint8_t *a, const uint8_t *b) {
    int64_t sum = 0;
    for (int i = 0; i < image_values(DIGIT); i++) sum += (a[i] - b[i]) * (a[i] - b[i]);
    return sum;
}

TEST(digits_can_be_learned_but_not_looked_up) {
    const Dataset *dataset = open_set("digits", DIGIT);
    int right = 0;
    for (int i = 0; i < 100; i++) {
        int64_t least = INT64_MAX;
        int nearest = 0;
        for (int j = 0; j < 1000; j++) {
            int64_t apart =
                distance(dataset->test.slots + i * image_values(DIGIT), dataset->train.slots + j * image_values(DIGIT));
            if (apart < least) least = apart, nearest = j;
        }
        CHECK(least > 0);
        right += dataset->train.labels[nearest] == dataset->test.labels[i];
    }
    CHECK(dataset->class_count == 10 && right > 60 && right < 97);
}

TEST(synthetic_is_fixed_uniform_noise_of_any_shape) {
    const ImageShape odd = {7, 3, 5};
    uint64_t checksum = dataset_checksum(open_set("synthetic", odd));
    const Dataset *dataset = open_set("synthetic", odd);
    CHECK(dataset->class_count == 1000 && dataset->train.count == 51200 && dataset_checksum(dataset) == checksum);
    for (int c = 0; c < odd.c; c++) {
        CHECK_NEAR(dataset->normalization.mean[c], 0.5, 0.002);
        CHECK_NEAR(dataset->normalization.std[c], 0.2898, 0.002);
    }
}

TEST(what_is_no_data_set_gets_advice) {
    check_refused("digit", DIGIT, "did you mean 'digits'?");
    CHECK(mkdir("nothing", 0700) == 0);
    check_refused("nothing", DIGIT, "it is empty");
    create_text("python/data_batch_1", "\x80\x02}q\x01");
    check_refused("python", DIGIT, "take the binary version");
    create_text("photos.zip", "PK\3\4");
    check_refused("photos.zip", DIGIT, "unpack");
}

TEST(augmentations_are_parsed) {
    int augment;
    Error error;
    CHECK(augment_parse("none", &augment, &error) && augment == 0);
    CHECK(augment_parse("flip,resized-crop", &augment, &error) && augment == (AUGMENT_FLIP | AUGMENT_RESIZED_CROP));
    CHECK(!augment_parse("crop,", &augment, &error) && !augment_parse("none,crop", &augment, &error));
    CHECK(!augment_parse("crop,flop", &augment, &error));
    CHECK_CONTAINS(error.message, "did you mean 'flip'?");
}
