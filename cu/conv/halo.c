#include "cu/conv/conv.h"

#include "cu/hopper/plan.h"

#include <math.h>

enum { MOST_TAPS = 25, MOST_RESIDENT_TAPS = 9, LINE_PIXELS = 8 };

/* w by h pixels of LINE_PIXELS / w images. */
typedef struct {
    int w, h;
} Tile;

static int64_t tile_count(Tile tile, Shape out) {
    return divide_up(out.n, LINE_PIXELS / tile.w) * divide_up(out.h, tile.h) * divide_up(out.w, tile.w);
}

static int64_t halo_bytes(Tile tile, Window window) {
    int64_t rows = (int64_t)(LINE_PIXELS / tile.w) * (tile.w + window.w - 1) * (tile.h + window.h - 1);
    return round_up(rows * ROW_BYTES, ATOM_BYTES);
}

static TensorView halo_view(const void *data, Shape shape, Tile tile, Window window) {
    uint64_t pixel = 2 * (uint64_t)shape.c, line = pixel * shape.w;
    return (TensorView){data,
                        4,
                        {shape.c, shape.n, shape.w, shape.h},
                        {line * shape.h, pixel, line},
                        .box = {CHUNK, LINE_PIXELS / tile.w, tile.w + window.w - 1, tile.h + window.h - 1}};
}

#define TILE_DEFINES(tile, out, window)                                                                                \
    {"TILE_W", (tile).w}, {"TILE_H", (tile).h}, {"BATCH", (out).n}, {"IMAGE_H", (out).h}, {"IMAGE_W", (out).w},        \
        {"WINDOW_H", (window).h}, {                                                                                    \
        "WINDOW_W", (window).w                                                                                         \
    }

typedef struct {
    Tile tile;
    Jobs jobs;
    int pixel_stages, weight_stages;
    int64_t ring_bytes;
} Layout;

/* Shares out shared memory. The weights of a layer or a bundle from 64 channels to 64 stay in it. */
static Layout lay_out(Target target, const ConvArgs *args, Channels channels, Tile tile) {
    Window window = args->conv.window;
    int taps = window.h * window.w;
    int64_t chunks = divide_up(channels.summed, CHUNK);
    bool wide = takes_two_chunks(args->epilogue.shape.c, channels),
         resident = !wide && chunks == 1 && taps <= MOST_RESIDENT_TAPS;
    Layout layout = {tile, .jobs = {.width = LINE_PIXELS * tile.h,
                                    .parts = 1,
                                    .cluster = 1,
                                    .wide = wide,
                                    .keeps_weights = resident,
                                    .clocks = INFINITY}};
    layout.pixel_stages = wide ? 2 : resident ? 3 : 4;
    layout.weight_stages = resident ? taps : 4;

    int64_t tap_bytes = (int64_t)(wide ? 2 : 1) * SQUARE_BYTES, pixel_bytes = halo_bytes(tile, window);
    layout.ring_bytes = layout.pixel_stages * pixel_bytes + layout.weight_stages * tap_bytes;
    if (layout.ring_bytes + jobs_staging_bytes(layout.jobs) > TILES_BYTES && tile.h % 4 == 0) layout.jobs.parts = 2;
    if (layout.ring_bytes + jobs_staging_bytes(layout.jobs) > TILES_BYTES) return layout;

    double bytes = (double)((wide ? 1 : 2) * pixel_bytes + (resident ? 0 : taps * tap_bytes));
    double job_clocks = (double)chunks * hopper_clocks(taps * wgmma_clocks(layout.jobs.width) * 8, bytes);
    layout.jobs = jobs_spread(layout.jobs, target, &args->epilogue, tile_count(tile, args->epilogue.shape), job_clocks);
    return layout;
}

static bool slides_by_one(Window window) {
    return window.stride_h == 1 && window.stride_w == 1 && !window_is_dilated(window);
}

bool halo_launch_if_faster(LaunchList *list, const ConvArgs *args, bool reverse, double rival_clocks) {
    Window window = args->conv.window;
    if (!slides_by_one(window) || window_taps(window) == 1 || window_taps(window) > MOST_TAPS) return false;
    Bundle bundle = conv_bundle(&args->conv);
    Channels channels = channels_of(bundle.x, bundle.y, reverse);
    Shape in = reverse ? args->conv.y : args->conv.x, out = args->epilogue.shape;
    if (args->epilogue.pool) rival_clocks += hopper_memory_clocks(list->target, 4.0 * (double)shape_values(out));

    Layout best = {.jobs.clocks = rival_clocks};
    for (int w = LINE_PIXELS; w >= 2; w /= 2)
        for (int h = 32; h >= 4; h -= 2) {
            Layout layout = lay_out(list->target, args, channels, (Tile){w, h});
            if (layout.jobs.clocks < best.jobs.clocks) best = layout;
        }
    if (!best.tile.w) return false;

    JobKernel kernel = {"cu/conv/halo.cu", "conv_halo",          best.jobs,
                        &args->epilogue,   .pools = true,        .transposed = reverse,
                        .phases = 1,       .channels = channels, .ring_bytes = best.ring_bytes};
    kernel.pixels = halo_view(args->in, in, best.tile, window);
    kernel.weights = weights_view(args->weights, args->conv.y.c, window_taps(window), bundle.x);
    kernel.values_read = shape_values(in);
    jobs_launch(list, &kernel,
                (const Define[]){TILE_DEFINES(best.tile, out, window),
                                 {"PAD_Y", reverse ? window.h - 1 - window.pad_h : window.pad_h},
                                 {"PAD_X", reverse ? window.w - 1 - window.pad_w : window.pad_w},
                                 {"PIXEL_STAGES", best.pixel_stages},
                                 {"WEIGHT_STAGES", best.weight_stages},
                                 {NULL, 0}});
    return true;
}

static Pieces weight_pieces(Target target, const Conv *conv, Tile tile) {
    Bundle bundle = conv_bundle(conv);
    Pieces pieces = {conv->y.c,          9,           {bundle.x, bundle.y}, .width = 3 * CHUNK, .consumers = 3,
                     .threads = 3 * 128, .stages = 4, .clocks = INFINITY};
    pieces.pieces = divide_up(conv->y.c, CHUNK) * divide_up(bundle.x, CHUNK);
    pieces.stage_bytes = (int64_t)tile.h * ATOM_BYTES + halo_bytes(tile, conv->window);
    /* The three squares of B overlap. compute-sanitizer takes them to lie one after another, and needs room for that.
     */
    pieces.spare_bytes = SQUARE_BYTES / 2;
    if (pieces.stages * pieces.stage_bytes + pieces.spare_bytes > TILES_BYTES) return pieces;
    double tensor_clocks = pieces.consumers * (tile.h / 2.0) * wgmma_clocks(pieces.width);
    return pieces_split(pieces, target, shape_pixels(conv->y), tile_count(tile, conv->y),
                        hopper_clocks(tensor_clocks, (double)pieces.stage_bytes));
}

bool halo_weights_launch_if_faster(LaunchList *list, const ConvWeightsArgs *args, double rival_clocks) {
    const Conv *conv = &args->conv;
    if (!slides_by_one(conv->window) || conv->window.h != 3 || conv->window.w != 3) return false;

    Tile tile = {0};
    Pieces best = {.clocks = rival_clocks};
    for (int w = LINE_PIXELS; w >= 1; w /= 2)
        for (int h = 16; h >= 4; h -= 2) {
            Pieces pieces = weight_pieces(list->target, conv, (Tile){w, h});
            if (pieces.clocks < best.clocks) best = pieces, tile = (Tile){w, h};
        }
    if (!tile.w) return false;

    PieceKernel kernel = {"cu/conv/halo_weights.cu",
                          "conv_halo_weights",
                          best,
                          args->gradient,
                          halo_view(args->x, conv->x, tile, conv->window),
                          halo_view(args->dy, conv->y, tile, (Window)WINDOW_OF(1, 1, 1, 0))};
    pieces_launch(list, &kernel,
                  (const Define[]){TILE_DEFINES(tile, conv->y, conv->window),
                                   {"PAD_Y", conv->window.pad_h},
                                   {"PAD_X", conv->window.pad_w},
                                   {NULL, 0}});
    return true;
}
