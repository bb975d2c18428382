#include "cu/checksum.h"

static void checksum_reference(const void *args) {
    const ChecksumArgs *checksum = args;
    uint64_t sum = 0;
    for (int64_t i = 0; i < checksum->count; i++) sum += checksum_term(checksum, i);
    *checksum->sum += sum;
}

enum { THREADS = 256, BLOCKS_PER_SM = 8 };

void checksum_launch(LaunchList *list, const ChecksumArgs *args) {
    if (list->target.tier == TIER_CPU) {
        launch_reference(list, "checksum", checksum_reference, args, sizeof *args)->bytes =
            (double)args->count * sizeof(uint64_t);
        return;
    }
    Launch *launch = launch_kernel(list, "cu/checksum.cu", "checksum", args, sizeof *args);
    int64_t blocks = smaller(divide_up(args->count, THREADS), (int64_t)list->target.sm_count * BLOCKS_PER_SM);
    launch->grid[0] = (uint32_t)larger(blocks, 1);
    launch->threads = THREADS;
}
