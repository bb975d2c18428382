#include "cu/features.h"
#include "tests/cu/harness.h"

enum { ROWS = 7, SAMPLES = 50 };

static const struct {
    int row_words;
    bool shuffle;
} cases[] = {{130, true}, {2, false}};

static void lay_out(Trial *trial, int index) {
    static const StepState step = {.seed = 5, .epoch = 2, .first_sample = 32, .first_position = 13, .samples = 5};
    FeaturesArgs args = {
        .samples = SAMPLES, .row_words = cases[index].row_words, .rows = ROWS, .shuffle = cases[index].shuffle};
    int64_t row_bytes = args.row_words * (int64_t)sizeof(uint64_t);
    trial_name(trial, "rows of %d words", args.row_words);
    args.table = trial_bytes(trial, "table", SAMPLES * row_bytes, 256);
    args.labels = trial_bytes(trial, "labels", SAMPLES * sizeof(int32_t), 100);
    args.step = trial_tensor(trial, "step", VALUE_BYTE, sizeof step, &step);
    args.out = trial_output(trial, "out", VALUE_BYTE, ROWS * row_bytes, 0);
    args.out_labels = trial_output(trial, "out labels", VALUE_BYTE, ROWS * sizeof(int32_t), 0);
    features_launch(trial_launches(trial), &args);
}

static void naive(const void *untyped) {
    const FeaturesArgs *args = untyped;
    size_t words = (size_t)args->row_words;
    memset(args->out, 0, ROWS * words * sizeof(uint64_t));
    memset(args->out_labels, 0, ROWS * sizeof(int32_t));
    for (int row = 0; row < 5; row++) {
        int sample = args->shuffle ? order_sample(5, 2, SAMPLES, 45 + row) : 45 + row;
        memcpy(args->out + row * words, args->table + sample * words, words * sizeof(uint64_t));
        args->out_labels[row] = args->labels[sample];
    }
}

const Family features_family = {"features", COUNT_OF(cases), lay_out, naive};

FAMILY_TESTS(features)
