#include "cu/checksum/launch.h"

#include "cu/checksum/cpu.h"

enum { THREADS = 256, BLOCKS_PER_SM = 8 };

void checksum_launch(LaunchList *list, const ChecksumArgs *args) {
    if (list->target.tier == TIER_CPU) {
        launch_twin(list, "checksum", checksum_twin, args, sizeof *args)->bytes =
            (double)args->count * sizeof(uint64_t);
        return;
    }
    Launch *launch = launch_kernel(list, "cu/checksum/portable.cu", "checksum", args, sizeof *args);
    int64_t blocks = smaller(divide_up(args->count, THREADS), (int64_t)list->target.sm_count * BLOCKS_PER_SM);
    launch->grid[0] = (uint32_t)larger(blocks, 1);
    launch->threads = THREADS;
}
