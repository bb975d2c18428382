#include "cu/views.h"

#include "cu/reference.h"

static int64_t value_count(const ViewArgs *view) { return (int64_t)view->layout.rows * view->layout.image_pitch; }

static void view_reference(const void *args) {
    const ViewArgs *view = args;
    size_t bytes = (size_t)precision_bytes(view->layout.precision);
    for (uint32_t i = 0; i < value_count(view); i++)
        memcpy((char *)view->out + i * bytes, (const char *)view->in + view_source(view, i) * bytes, bytes);
}

/* Where pixels are whole vectors, a thread moves one. Otherwise it moves a value. */
void view_launch(LaunchList *list, const ViewArgs *args) {
    enum { THREADS = 256 };
    Precision precision = args->layout.precision;
    if (list->target.tier == TIER_CPU) {
        launch_reference(list, "view", view_reference, args, sizeof *args)->bytes =
            2.0 * (double)value_count(args) * precision_bytes(precision);
        return;
    }
    int32_t run = args->layout.channel_pitch % VECTOR ? 1 : VECTOR;
    Launch *launch = launch_kernel(list, "cu/views.cu", "view", args, sizeof *args);
    launch->grid[0] = (uint32_t)divide_up(value_count(args) / run, THREADS);
    launch->threads = THREADS;
    DEFINES(launch, {"RUN", run}, {"BF16", precision == PRECISION_BF16});
}
