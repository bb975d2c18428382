#include "cu/update.h"

#include "cu/reference.h"

void update_reference(const void *args) {
    const UpdateArgs *run = args;
    const UpdateRule rule = update_rule(&run->update);
    const float *gradient = run->gradient;
    float *weights = run->update.weights, *velocity = run->update.velocity, *variance = run->update.variance;
    if (rule.optimizer.adamw)
        for (int64_t i = 0; i < run->count; i++)
            weights[i] = adamw_step(&rule, weights[i], gradient[i], &velocity[i], &variance[i]);
    else if (velocity)
        for (int64_t i = 0; i < run->count; i++)
            weights[i] = momentum_step(&rule, weights[i], gradient[i], &velocity[i]);
    else
        for (int64_t i = 0; i < run->count; i++) weights[i] = sgd_step(&rule, weights[i], gradient[i]);
    if (run->update.rounded) reference_store(run->update.rounded, PRECISION_BF16, 0, run->count, weights);
}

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
        Launch *reference = launch_reference(list, "update", update_reference, args, sizeof *args);
        reference->bytes = (double)args->count * (update_bytes(&args->update) + sizeof *args->gradient);
        return;
    }
    Launch *launch = launch_kernel(list, "cu/update.cu", "update", args, sizeof *args);
    launch->grid[0] = (uint32_t)larger(divide_up(args->count / PER_THREAD, THREADS), 1);
    launch->threads = THREADS;
    DEFINES(launch, {"THREADS", THREADS}, {"PER_THREAD", PER_THREAD});
    update_define(launch, &args->update);
}
