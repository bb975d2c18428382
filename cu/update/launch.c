#include "cu/update/launch.h"

#include "cu/update/cpu.h"

enum { THREADS = 256, PER_THREAD = 4 };

void update_define(Launch *launch, const Update *update) {
    DEFINES(launch, {"UPDATE_ADAMW", update->optimizer.adamw}, {"UPDATE_VELOCITY", update->velocity != NULL},
            {"UPDATE_ROUNDED", update->rounded != NULL});
}

double update_bytes(const Update *update) {
    size_t read_and_written = (1 + !!update->velocity + !!update->variance) * sizeof(float);
    return (double)(2 * read_and_written + (update->rounded ? sizeof *update->rounded : 0));
}

void update_launch(LaunchList *list, const UpdateArgs *args) {
    if (list->target.tier == TIER_CPU) {
        Launch *twin = launch_twin(list, "update", update_twin, args, sizeof *args);
        twin->bytes = (double)args->count * (update_bytes(&args->update) + sizeof *args->gradient);
        return;
    }
    Launch *launch = launch_kernel(list, "cu/update/portable.cu", "update", args, sizeof *args);
    launch->grid[0] = (uint32_t)larger(divide_up(args->count / PER_THREAD, THREADS), 1);
    launch->threads = THREADS;
    DEFINES(launch, {"THREADS", THREADS}, {"PER_THREAD", PER_THREAD});
    update_define(launch, &args->update);
}
