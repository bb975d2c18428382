#include "cu/pool/launch.h"

#include "cu/epilogue/launch.h"
#include "cu/pool/cpu.h"

#include <assert.h>

static void plan_twin(LaunchList *list, const char *name, void (*run)(const void *), const PoolArgs *args, Shape in) {
    double y_values = (double)shape_values(args->y);
    Launch *twin = launch_twin(list, name, run, args, sizeof *args);
    twin->flops = y_values * args->window.h * args->window.w;
    twin->bytes = (double)shape_values(in) * precision_bytes(args->epilogue.precision) +
                  (args->choices && !args->average ? y_values : 0) + epilogue_bytes(&args->epilogue);
}

/* How many windows can overlap one pixel, along one side. */
static int32_t cover(int side, int stride, int windows) { return (int32_t)smaller(divide_up(side, stride), windows); }

static void plan_kernel(LaunchList *list, const char *entry, const PoolArgs *args, bool forward) {
    Window window = args->window;
    assert(args->average || window.h * window.w <= MAX_POOL_PLACES);
    const Define defines[] = {{"X_H", args->x.h},
                              {"X_W", args->x.w},
                              {"Y_H", args->y.h},
                              {"Y_W", args->y.w},
                              {"WINDOW_H", window.h},
                              {"WINDOW_W", window.w},
                              {"STRIDE", window.stride},
                              {"PAD", window.pad},
                              {"COVER_H", cover(window.h, window.stride, args->y.h)},
                              {"COVER_W", cover(window.w, window.stride, args->y.w)},
                              {"AVERAGE", args->average},
                              {"KEEP_CHOICES", args->choices != NULL},
                              {0}};
    epilogue_stream(
        list, (StreamKernel){"cu/pool/portable.cu", entry, args, sizeof *args, &args->epilogue, defines, forward});
}

void pool_forward_launch(LaunchList *list, const PoolArgs *args) {
    if (list->target.tier == TIER_CPU) plan_twin(list, "pool_forward", pool_forward_twin, args, args->x);
    else plan_kernel(list, "pool_forward", args, true);
}

static bool suits_cells(const PoolArgs *args) {
    Window window = args->window;
    return !args->average && window.stride == 2 && window.h <= 4 && window.w <= 4 && !args->epilogue.pool;
}

void pool_backward_launch(LaunchList *list, const PoolArgs *args) {
    if (list->target.tier == TIER_CPU) plan_twin(list, "pool_backward", pool_backward_twin, args, args->y);
    else plan_kernel(list, suits_cells(args) ? "pool_backward_cells" : "pool_backward", args, false);
}
