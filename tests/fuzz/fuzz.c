/* The table of targets, and what libFuzzer calls. */
#include "tests/fuzz/fuzz.h"

#include "base/file.h"
#include "base/heap.h"

enum { MAX_SEED_BYTES = 1 << 20 };

const FuzzTarget *const fuzz_targets[] = {&model_target, &machine_target, &csv_target,   &npz_target,   &weights_target,
                                          &idx_target,   &image_target,   &flags_target, &cifar_target, &cache_target,
                                          &table_target, &onnx_target,    &hub_target,   &jpeg_target,  NULL};

static const FuzzTarget *chosen;
static int seed_count, accepted_count;

typedef struct {
    char text[32];
} SeedPath;

static SeedPath seed_path(int number) {
    SeedPath path;
    snprintf(path.text, sizeof path.text, "corpus/seed%d", number);
    return path;
}

void seed_bytes(const void *bytes, size_t size) {
    Error error;
    CHECK_OK(file_make_folders("corpus", &error), error);
    test_write_file(seed_path(seed_count++).text, bytes, size);
}

static char *read_seed(const char *path, size_t *size) {
    Error error;
    char *bytes = file_read(path, MAX_SEED_BYTES, size, &error);
    CHECK_OK(bytes, error);
    return bytes;
}

void seed_file(const char *path) {
    size_t size;
    char *bytes = read_seed(path, &size);
    seed_bytes(bytes, size);
    free(bytes);
}

bool judged(bool accepted, const Error *error) {
    if (!accepted && (error->status != STATUS_BAD_INPUT || !*error->message))
        FAIL("refused with status %d: %s", error->status, error->message);
    accepted_count += accepted;
    return accepted;
}

int fuzz_begin(const FuzzTarget *target) {
    chosen = target;
    seed_count = 0;
    target->sow();
    return seed_count;
}

char *fuzz_seed(int number, size_t *size) { return read_seed(seed_path(number).text, size); }

bool fuzz_try(const void *bytes, size_t size) {
    char *copy = memcpy(NEW(char, size + 1), bytes, size);
    remove(INPUT); /* file systems hurry to the disk with a file that is rewritten */
    test_write_file(INPUT, copy, size);
    accepted_count = 0;
    chosen->run(copy, size);
    free(copy);
    return accepted_count > 0;
}

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Without a target's name in RINGTRAIN_FUZZ, it lists them. */
int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    const char *name = getenv("RINGTRAIN_FUZZ");
    for (const FuzzTarget *const *target = fuzz_targets; *target; target++)
        if (!name) puts((*target)->name);
        else if (strcmp(name, (*target)->name) == 0) fuzz_begin(*target);
    if (!name) exit(EXIT_SUCCESS);
    if (!chosen) fatal("there is no fuzz target '%s'", name);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    fuzz_try(bytes, size);
    return 0;
}
