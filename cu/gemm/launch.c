/* Chooses who plans a matrix product: the first planner in the table that the target can run and that accepts. */
#include "cu/gemm/gemm.h"

#include "cu/epilogue/epilogue.h"
#include "cu/gemm/reference.h"
#include "cu/gemm/tiled.h"
#include "cu/update.h"

static bool gemm_cpu(LaunchList *list, const GemmArgs *args) {
    Launch *launch = launch_reference(list, "gemm", gemm_reference, args, sizeof *args);
    launch->flops = 2.0 * args->m * args->n * args->k;
    launch->bytes = ((double)args->m + args->n) * args->k * precision_bytes(args->epilogue.precision) +
                    epilogue_bytes(&args->epilogue);
    return true;
}

static bool outer_cpu(LaunchList *list, const OuterArgs *args) {
    Launch *launch = launch_reference(list, "outer", outer_reference, args, sizeof *args);
    launch->flops = 2.0 * args->m * args->n * args->k;
    launch->bytes = ((double)args->m + args->n) * args->k * precision_bytes(args->precision) +
                    (double)args->m * args->n * (args->out ? sizeof(float) : update_bytes(&args->update));
    return true;
}

static bool gemm_tiled(LaunchList *list, const GemmArgs *args) {
    Precision precision = args->epilogue.precision;
    TiledKernel kernel = {"cu/gemm/tiled.cu",    "gemm", args, sizeof *args, args->m, args->n, args->k, 1,
                          .precision = precision};
    Launch *launch = tiled_to_epilogue(list, &kernel, &args->epilogue, false);
    DEFINES(launch, {"B_IS_TRANSPOSED", args->b_transposed}, {"TAIL_K", args->tail_k});
    return true;
}

static bool outer_tiled(LaunchList *list, const OuterArgs *args) {
    const char *entry = args->out ? "outer" : "outer_update";
    TiledKernel kernel = {"cu/gemm/tiled.cu",          entry, args, sizeof *args, args->m, args->n, args->k, 1,
                          .precision = args->precision};
    if (args->out) tiled_to_floats(list, &kernel, &args->out);
    else update_define(tiled_to_update(list, &kernel), &args->update);
    return true;
}

/* A planner either adds all the launches of an operation, or adds nothing and returns false. */
typedef struct {
    Tier tier;
    bool (*gemm)(LaunchList *, const GemmArgs *);
    bool (*outer)(LaunchList *, const OuterArgs *);
} Planners;

static const Planners planners[] = {
    {TIER_HOPPER, gemm_hopper, outer_hopper},
    {TIER_PORTABLE, gemm_tiled, outer_tiled}, /* on tensor cores where the mma tier serves */
    {TIER_CPU, gemm_cpu, outer_cpu},
};

void gemm_launch(LaunchList *list, const GemmArgs *args) {
    for (const Planners *row = planners;; row++)
        if (tier_serves(row->tier, list->target, args->epilogue.precision) && row->gemm(list, args)) return;
}

void outer_launch(LaunchList *list, const OuterArgs *args) {
    for (const Planners *row = planners;; row++)
        if (tier_serves(row->tier, list->target, args->precision) && row->outer(list, args)) return;
}
