#include "cu/input/launch.h"

#include "cu/input/cpu.h"

enum { THREADS = 256, LARGE_IMAGE_VECTORS = 4096 };

void input_launch(LaunchList *list, const InputArgs *args) {
    InputLayout layout = args->layout;
    if (list->target.tier == TIER_CPU) {
        Launch *twin = launch_twin(list, "input_fill", input_twin, args, sizeof *args);
        twin->bytes =
            layout.rows * (image_values(args->shape) + (double)layout.image_pitch * precision_bytes(layout.precision));
        return;
    }
    /* Large images need many loads in flight; small ones need many blocks. */
    int32_t vectors = layout.image_pitch / VECTOR, depth = vectors >= LARGE_IMAGE_VECTORS ? 4 : 1;
    Launch *launch = launch_kernel(list, "cu/input/portable.cu", "input_fill", args, sizeof *args);
    DEFINES(launch, {"BF16", layout.precision == PRECISION_BF16}, {"CHANNELS", args->shape.c},
            {"HEIGHT", args->shape.h}, {"WIDTH", args->shape.w}, {"CHANNEL_PITCH", layout.channel_pitch},
            {"IMAGE_PITCH", layout.image_pitch}, {"AUGMENT", args->augment}, {"THREADS", THREADS}, {"DEPTH", depth});
    launch->threads = THREADS;
    launch->grid[0] = (uint32_t)(layout.rows * divide_up(vectors, THREADS * depth));
}
