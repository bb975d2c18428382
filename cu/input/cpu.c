#include "cu/input/cpu.h"

#include "cu/bf16.h"
#include "cu/input/view.h"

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

void input_twin(const void *arguments) {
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
