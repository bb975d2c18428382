#include "cu/update.h"
#include "tests/cu/harness.h"
#include "tests/cu/naive.h"

static const struct {
    int count;
    const char *optimizer;
} cases[] = {
    {1032, "adamw decay"},
    {8, "plain"},
    {1024, "plain decay"},
    {2056, "momentum"},
    {61704, "momentum decay"},
    {520, "momentum nesterov decay"},
    {8, "adamw"},
};

static void lay_out(Trial *trial, int index) {
    int count = cases[index].count;
    trial_name(trial, "%d: %s", count, cases[index].optimizer);
    UpdateArgs args = {trial_floats(trial, "gradient", count, -1.3F, 1.3F), .count = count};
    args.update = trial_update(trial, count, cases[index].optimizer);
    update_launch(trial_launches(trial), &args);
}

static void naive(const void *args) {
    const UpdateArgs *run = args;
    for (int64_t i = 0; i < run->count; i++) naive_update(&run->update, i, run->gradient[i]);
}

const Family update_family = {"update", COUNT_OF(cases), lay_out, naive};

FAMILY_TESTS(update)
