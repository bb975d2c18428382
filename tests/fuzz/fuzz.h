/* A fuzz target gives one parser any bytes at all. The parser may refuse them, as bad input and with a message; what it
 * accepts must be fit for use. `make fuzz` runs the targets under libFuzzer, and `make test` on their seeds. */
#pragma once

#include "tests/test.h"

typedef struct {
    const char *name;
    void (*sow)(void); /* calls the seed_ functions */

    /* The same bytes are in the file INPUT, which so outlives a failure. A 0 byte follows them. */
    void (*run)(char *bytes, size_t size);
} FuzzTarget;

#define INPUT "input"

extern const FuzzTarget model_target, machine_target, flags_target, weights_target, cache_target, idx_target,
    npz_target, cifar_target, csv_target, table_target, image_target, onnx_target, hub_target, jpeg_target;

/* Each adds a file to the folder "corpus". */
void seed_bytes(const void *bytes, size_t size);
void seed_file(const char *path);
#define SEED(literal) seed_bytes(literal, sizeof literal - 1)

/* Passes `accepted` on, after checking a refusal. */
bool judged(bool accepted, const Error *error);

/* Ended by NULL. */
extern const FuzzTarget *const fuzz_targets[];

/* Chooses the target and sows its seeds, and returns how many there are. One is read back for free(). */
int fuzz_begin(const FuzzTarget *target);
char *fuzz_seed(int number, size_t *size);

/* Whether the parser accepted the bytes. */
bool fuzz_try(const void *bytes, size_t size);
