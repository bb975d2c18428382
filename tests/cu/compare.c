/* Comparing what two runs of a trial left behind. A report shows enough to guess the cause without running it again. */
#include "cu/reference.h"
#include "tests/cu/trial.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { SHOWN_VALUES = 3 };

static double value_at(const TrialTensor *tensor, const char *block, int64_t index) {
    const void *values = block + tensor->offset;
    if (tensor->type == VALUE_BYTE) return ((const uint8_t *)values)[index];
    if (tensor->type == VALUE_TALLY) return index ? (double)((const int64_t *)values)[index] : *(const double *)values;
    return reference_value_at(values, tensor->type == VALUE_BF16 ? PRECISION_BF16 : PRECISION_FP32, index);
}

static double root_mean_square(const TrialTensor *tensor, const char *block) {
    double squares = 0;
    for (int64_t i = 0; i < tensor->count; i++) {
        double value = value_at(tensor, block, i);
        squares += isnan(value) ? 0 : value * value;
    }
    return sqrt(squares / (double)tensor->count);
}

static bool compare_values(const Trial *trial, const TrialTensor *tensor, const char *got_block,
                           const char *want_block) {
    double typical = tensor->tolerance ? root_mean_square(tensor, want_block) : 0;
    int64_t wrong = 0, nan_count = 0, last = 0;
    for (int64_t i = 0; i < tensor->count; i++) {
        double got = value_at(tensor, got_block, i), want = value_at(tensor, want_block, i);
        if (fabs(got - want) <= tensor->tolerance * (fabs(want) + typical)) continue;
        if (trial->with_nan && isnan(got) && isnan(want)) continue;
        if (wrong == 0) printf("%s\n    %s", trial->name, tensor->name);
        if (wrong < SHOWN_VALUES) printf(" [%" PRId64 "] is %.7g, not %.7g;", i, got, want);
        wrong++, nan_count += isnan(got) != 0, last = i;
    }
    if (wrong)
        printf(" %" PRId64 " of %" PRId64 " wrong, %" PRId64 " NaN, the last at %" PRId64 "\n", wrong, tensor->count,
               nan_count, last);
    return wrong == 0;
}

/* Bytes `first` to `end` - 1 of the block, which belong or come next to what begins at `start`. */
static bool compare_untouched(const Trial *trial, const char *name, size_t start, size_t first, size_t end,
                              const char *got, const char *want) {
    if (memcmp(got + first, want + first, end - first) == 0) return true;
    while (got[first] == want[first]) first++;
    printf("%s\n    a stray write at byte %" PRId64 " of %s\n", trial->name, (int64_t)first - (int64_t)start, name);
    return false;
}

bool trial_compare(const Trial *trial, const char *got, const char *want) {
    bool same = compare_untouched(trial, "the block", 0, 0, trial->tensors[0].offset, got, want);
    for (int i = 0; i < trial->tensor_count; i++) {
        const TrialTensor *tensor = &trial->tensors[i];
        size_t first = tensor->offset + (tensor->written ? tensor_bytes(tensor) : 0);
        size_t end = i + 1 < trial->tensor_count ? tensor[1].offset : trial->scratch_offset;
        if (tensor->written) same &= compare_values(trial, tensor, got, want);
        same &= compare_untouched(trial, tensor->name, tensor->offset, first, end, got, want);
    }
    size_t last_guard = trial->used_bytes - GUARD_BYTES;
    return compare_untouched(trial, "scratch", trial->scratch_offset, last_guard, trial->used_bytes, got, want) && same;
}
