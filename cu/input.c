#include "cu/input.h"

#include "cu/bf16.h"
#include "cu/input_view.h"

static ImageView choose(const InputArgs *args, int32_t row) {
    ImageView view = {0};
    view_choose(&view, args, args->augment, row);
    uint32_t sum = 0;
    for (int32_t i = 0; i < GREY_SAMPLES && args->augment & AUGMENT_COLOR; i++)
        sum += view_grey_sample(&view, args->shape, args->augment, i);
    view.mean_grey = mean_of_grey_samples(sum);
    return view;
}

static void fill_row(const InputArgs *args, const LevelMap *maps, int32_t row, void *image) {
    ImageShape shape = args->shape;
    ImageView views[2] = {choose(args, row)};
    Mix mix = {0};
    args->out_labels[row] = views[0].label;
    if (args->out_mixed) {
        views[1] = choose(args, view_partner(args->step, row));
        mix = draw_mix(args->step, args->mixing, shape);
        args->out_mixed[row] = (MixedLabel){views[1].label, mix.share};
    }
    for (int32_t pixel = 0; pixel < shape.h * shape.w; pixel++)
        for (int32_t channel = 0; channel < shape.c; channel += VECTOR) {
            float values[VECTOR];
            int32_t count = (int32_t)smaller(shape.c - channel, VECTOR);
            row_values(views, args->out_mixed ? &mix : NULL, maps, shape, args->augment, pixel, channel, count, values);
            int64_t at = (int64_t)pixel * args->layout.channel_pitch + channel;
            for (int32_t i = 0; i < count; i++) {
                if (args->layout.precision == PRECISION_BF16) ((uint16_t *)image)[at + i] = bf16_from_float(values[i]);
                else ((float *)image)[at + i] = values[i];
            }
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
        if (args->out_mixed) args->out_mixed[row] = (MixedLabel){0};
        if (row < args->step->samples) fill_row(args, maps, row, image);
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
            {"IMAGE_PITCH", layout.image_pitch}, {"AUGMENT", args->augment}, {"MIXES", args->out_mixed != NULL},
            {"THREADS", THREADS}, {"DEPTH", depth});
    launch->threads = THREADS;
    launch->grid[0] = (uint32_t)(layout.rows * divide_up(vectors, THREADS * depth));
}

static void image_move_reference(const void *arguments) {
    const ImageMoveArgs *args = arguments;
    for (const ImageMove *move = args->moves; move < args->moves + args->count; move++)
        memcpy(move->to, move->from, (size_t)move->bytes);
}

void image_move_launch(LaunchList *list, const ImageMoveArgs *args, int64_t most_bytes) {
    if (list->target.tier == TIER_CPU) {
        launch_reference(list, "image_move", image_move_reference, args, sizeof *args)->bytes =
            2.0 * args->count * (double)most_bytes;
        return;
    }
    enum { DEPTH = 4, MOST_BLOCKS_PER_IMAGE = 1024 };
    Launch *launch = launch_kernel(list, "cu/input_move.cu", "image_move", args, sizeof *args);
    DEFINES(launch, {"THREADS", THREADS}, {"DEPTH", DEPTH});
    launch->threads = THREADS;
    launch->grid[0] = (uint32_t)args->count;
    launch->grid[1] =
        (uint32_t)smaller(divide_up(most_bytes, THREADS * DEPTH * IMAGE_ALIGNMENT), MOST_BLOCKS_PER_IMAGE);
}
