#include "cu/features.h"

enum { THREADS = 128 };

static void features_reference(const void *args) {
    const FeaturesArgs *features = args;
    for (int32_t row = 0; row < features->rows; row++) features_copy(features, row, 0, 1);
}

void features_launch(LaunchList *list, const FeaturesArgs *args) {
    if (list->target.tier == TIER_CPU) {
        launch_reference(list, "features", features_reference, args, sizeof *args)->bytes =
            2.0 * args->rows * args->row_words * sizeof(uint64_t);
        return;
    }
    Launch *launch = launch_kernel(list, "cu/features.cu", "features", args, sizeof *args);
    launch->grid[0] = (uint32_t)args->rows;
    launch->threads = THREADS;
}
