#include "cu/input.h"

#include "cu/bf16.h"
#include "cu/input_view.h"

static void fill_image(const InputArgs *args, const ImageView *view, const LevelMap *maps, void *image) {
    ImageShape shape = args->shape;
    for (int32_t pixel = 0; pixel < shape.h * shape.w; pixel++)
        for (int32_t channel = 0; channel < shape.c; channel++) {
            float levels[VECTOR];
            view_pixel(view, shape, args->augment, pixel, channel, 1, levels);
            float value = level_normalize(maps, shape, channel, levels[0]);
            int64_t at = (int64_t)pixel * args->layout.channel_pitch + channel;
            if (args->layout.precision == PRECISION_BF16) ((uint16_t *)image)[at] = bf16_from_float(value);
            else ((float *)image)[at] = value;
        }
}

static void input_reference(const void *arguments) {
    const InputArgs *args = arguments;
    LevelMap maps[NORMALIZED_CHANNELS] = {0};
    for (int i = 0; i < NORMALIZED_CHANNELS && i < args->shape.c; i++) maps[i] = level_map(&args->normalization, i);

    size_t image_bytes = (size_t)args->layout.image_pitch * precision_bytes(args->layout.precision);
    for (int32_t row = 0; row < args->layout.rows; row++) {
        void *image = memset((char *)args->out + row * image_bytes, 0, image_bytes);
        args->out_labels[row] = 0;
        if (row >= args->step->samples) continue;
        ImageView view = {0};
        view_choose(&view, args, args->augment, row);
        fill_image(args, &view, maps, image);
        args->out_labels[row] = args->labels[view.slot];
    }
}

enum { THREADS = 256, LARGE_IMAGE_VECTORS = 4096 };

void input_launch(LaunchList *list, const InputArgs *args) {
    InputLayout layout = args->layout;
    if (list->target.tier == TIER_CPU) {
        Launch *reference = launch_reference(list, "input_fill", input_reference, args, sizeof *args);
        reference->bytes =
            layout.rows * (image_values(args->shape) + (double)layout.image_pitch * precision_bytes(layout.precision));
        return;
    }
    /* Large images need many loads in flight; small ones need many blocks. */
    int32_t vectors = layout.image_pitch / VECTOR, depth = vectors >= LARGE_IMAGE_VECTORS ? 4 : 1;
    Launch *launch = launch_kernel(list, "cu/input.cu", "input_fill", args, sizeof *args);
    DEFINES(launch, {"BF16", layout.precision == PRECISION_BF16}, {"CHANNELS", args->shape.c},
            {"HEIGHT", args->shape.h}, {"WIDTH", args->shape.w}, {"CHANNEL_PITCH", layout.channel_pitch},
            {"IMAGE_PITCH", layout.image_pitch}, {"AUGMENT", args->augment}, {"THREADS", THREADS}, {"DEPTH", depth});
    launch->threads = THREADS;
    launch->grid[0] = (uint32_t)(layout.rows * divide_up(vectors, THREADS * depth));
}
