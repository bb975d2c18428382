#include "cu/loss/launch.h"

#include "cu/loss/cpu.h"

/* A batch that fits one block adds to the tally itself and saves a launch. A larger one spreads over many SMs. */
enum { WARP = 32, ONE_BLOCK_THREADS = 512, SPREAD_THREADS = 64 };

static const char source[] = "cu/loss/portable.cu";

static void plan_twin(LaunchList *list, const LossArgs *args) {
    double logit_bytes = (double)args->rows * args->pitch * precision_bytes(args->precision);
    double probability_bytes = (double)args->rows * args->classes * sizeof(float);
    launch_twin(list, "loss", loss_twin, args, sizeof *args)->bytes =
        logit_bytes * (args->gradient ? 2 : 1) + (args->probabilities ? probability_bytes : 0);
}

static void plan_kernels(LaunchList *list, const LossArgs *args) {
    int team = 1;
    while (team < WARP && team * VECTOR < args->pitch) team *= 2;
    int64_t all_threads = round_up((int64_t)args->rows * team, WARP);
    bool one_block = all_threads <= ONE_BLOCK_THREADS;
    int threads = one_block ? (int)all_threads : SPREAD_THREADS;
    ScoreArgs scoring = {*args, args->tally ? launch_scratch(list, (size_t)args->rows * sizeof(Score)) : NULL};

    Launch *launch = launch_kernel(list, source, "loss", &scoring, sizeof scoring);
    launch->grid[0] = (uint32_t)divide_up(all_threads, threads);
    launch->threads = (uint32_t)threads;
    DEFINES(launch, {"BF16", args->precision == PRECISION_BF16}, {"PITCH", args->pitch}, {"CLASSES", args->classes},
            {"THREADS", threads}, {"TEAM", team}, {"ONE_BLOCK", one_block}, {"WITH_GRADIENT", !!args->gradient},
            {"WITH_PROBABILITIES", !!args->probabilities}, {"WITH_SCORES", !!args->tally});
    if (args->tally && !one_block) launch_kernel(list, source, "tally", &scoring, sizeof scoring)->threads = WARP;
}

void loss_launch(LaunchList *list, const LossArgs *args) {
    if (list->target.tier == TIER_CPU) plan_twin(list, args);
    else plan_kernels(list, args);
}
