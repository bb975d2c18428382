#include "cu/checksum.h"
#include "tests/shim/families.h"

static const int64_t counts[] = {1, 255, 70001};

static void lay_out(Trial *trial, int index) {
    static const uint64_t earlier = 0x0123456789abcdef;
    trial_name(trial, "%lld words", (long long)counts[index]);
    ChecksumArgs args = {.count = counts[index], .first_place = 4096};
    args.words = trial_bytes(trial, "words", args.count * (int64_t)sizeof(uint64_t), 256);
    trial_tensor(trial, "sum", VALUE_BYTE, sizeof earlier, &earlier);
    args.sum = trial_writable(trial, 0);
    checksum_launch(trial_launches(trial), &args);
}

static void naive(const void *untyped) {
    const ChecksumArgs *args = untyped;
    for (int64_t i = args->count - 1; i >= 0; i--) *args->sum += random_draw(args->words[i], (uint64_t)(4096 + i));
}

static const Family checksum_family = {"checksum", COUNT_OF(counts), lay_out, naive};

FAMILY_TESTS(checksum)
SHIM_PORTABLE(checksum)
