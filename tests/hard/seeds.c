/* Keeps the fuzz targets in working order where nobody runs libFuzzer. */
#include "cu/random.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

enum { DAMAGED_COPIES = 8 };

static void try_seed(const FuzzTarget *target, int number) {
    size_t size;
    uint8_t *bytes = (uint8_t *)fuzz_seed(number, &size);
    if (!fuzz_try(bytes, size)) FAIL("seed %d of %s is refused", number, target->name);
    for (uint64_t i = 0; i < DAMAGED_COPIES; i++) {
        size_t place = random_draw((uint64_t)number, i) % size;
        fuzz_try(bytes, place);
        bytes[place] ^= 1 << i % 8;
        fuzz_try(bytes, size);
    }
    free(bytes);
}

TEST(every_fuzz_target_accepts_its_seeds_and_survives_damaged_ones) {
    for (const FuzzTarget *const *target = fuzz_targets; *target; target++)
        for (int count = fuzz_begin(*target), number = 0; number < count; number++) try_seed(*target, number);
}
