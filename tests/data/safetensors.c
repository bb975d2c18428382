#include "data/safetensors.h"
#include "base/counting.h"
#include "base/file.h"
#include "tests/test.h"

#include <stdlib.h>

static const float weights[] = {1.5F, -2, 3e-8F, 4, 5, 6};
static const uint16_t halves[] = {0x3e00, 0xc000, 0x0001, 0x7bff, 0xfc00};
static const int64_t batches = -77;

static void write_example(const char *path) {
    StoredTensor tensors[] = {{"half", STORED_F16, 1, {5}, halves},
                              {"fc.weight", STORED_F32, 2, {2, 3}, weights},
                              {"brain", STORED_BF16, 1, {2}, halves},
                              {"empty", STORED_F32, 1, {0}, weights},
                              {"batches", STORED_I64, 0, {0}, &batches}};
    Metadata metadata[] = {{"model", "input 1x28x28\nlinear \"fc\""}};
    Error error;
    CHECK_OK(safetensors_write(path, &(Safetensors){tensors, 5, metadata, 1, NULL}, &error), error);
}

static void check_values(const Safetensors *file, const char *name, const float *want, int count) {
    const StoredTensor *tensor = safetensors_find(file, name);
    float got[8];
    CHECK(tensor && stored_values(tensor) == count);
    stored_to_floats(tensor, got);
    for (int i = 0; i < count; i++) CHECK(got[i] == want[i]);
}

TEST(safetensors_keep_values_of_every_type) {
    Safetensors file;
    Error error;
    write_example("w");
    CHECK_OK(safetensors_read("w", &file, &error), error);
    check_values(&file, "fc.weight", weights, 6);
    check_values(&file, "half", (float[]){1.5F, -2, 0x1p-24F, 65504, -INFINITY}, 5);
    check_values(&file, "brain", (float[]){0.125F, -2}, 2);
    check_values(&file, "batches", (float[]){-77}, 1);
    CHECK_EQUAL((uintptr_t)safetensors_find(&file, "batches")->data % 8, 0);
    CHECK_CONTAINS(safetensors_metadata(&file, "model"), "28\nlinear \"fc\"");
    CHECK(!safetensors_find(&file, "fc.bias") && !safetensors_metadata(&file, "classes"));
    safetensors_free(&file);
}

TEST(safetensors_cut_anywhere_are_refused) {
    Safetensors file;
    Error error;
    size_t size;
    write_example("w");
    char *bytes = file_read("w", 4096, &size, &error);
    CHECK(bytes);
    while (size-- > 0) {
        test_write_file("cut", bytes, size);
        CHECK(!safetensors_read("cut", &file, &error));
        CHECK_CONTAINS(error.message, "short");
    }
    free(bytes);
}

#define ENTRY(name, type, shape, offsets)                                                                              \
    "\"" name "\":{\"dtype\":\"" type "\",\"shape\":" shape ",\"data_offsets\":" offsets "}"

TEST(safetensors_with_false_headers_are_refused) {
    static const char *const cases[][2] = {
        {ENTRY("a", "F64", "[1]", "[0,8]"), "tensor 'a': dtype F64"},
        {ENTRY("a", "F32", "[3]", "[0,8]"), "needs 12 bytes"},
        {ENTRY("a", "F32", "[-2,-1]", "[0,8]"), "other than a size"},
        {ENTRY("a", "F32", "[4294967296,4294967296,0]", "[0,0]"), "impossibly large"},
        {ENTRY("a", "F32", "[2]", "[-8,0]"), "not a pair"},
        {ENTRY("a", "F32", "[1]", "[4,8]"), "follows a gap"},
        {ENTRY("a", "F32", "[1]", "[0,4]"), "4 bytes follow"},
        {ENTRY("a", "F32", "[2]", "[0,8]") "," ENTRY("b", "F32", "[1]", "[4,8]"), "'b' overlaps"},
        {ENTRY("a", "F32", "[1]", "[0,4]") "," ENTRY("a", "F32", "[1]", "[4,8]"), "twice"},
        {"\"__metadata__\":{\"k\":1}", "not a string"},
        {"\"a\":", "invalid JSON"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char bytes[256] = "";
        int length = snprintf(bytes + 8, sizeof bytes - 8, "{%s}", cases[i][0]);
        bytes[0] = (char)length;
        test_write_file("w", bytes, 8 + (size_t)length + 8);
        Safetensors file;
        Error error;
        CHECK(!safetensors_read("w", &file, &error));
        CHECK_CONTAINS(error.message, cases[i][1]);
    }
}
