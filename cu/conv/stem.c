/* stem.cuh explains the halo and the pairs whose sizes are worked out here. */
#include "cu/conv/conv.h"

#include "cu/epilogue/epilogue.h"

enum { TILE_W = 16, VECTOR_BYTES = 16, MOST_CHANNELS = 4, MOST_STRIDE = 4, MOST_WINDOW = 12 };

/* A tile is `h` x TILE_W pixels and `c` channels of y. */
typedef struct {
    int h, c, warps, stages, resident;
} StemTile;

static bool is_stem(const Conv *conv) {
    Window window = conv->window;
    return conv->x.c == VECTOR && conv->x_channels <= MOST_CHANNELS && window.stride_w <= MOST_STRIDE &&
           !window_is_dilated(window) && window.stride_h <= MOST_STRIDE && window.h <= MOST_WINDOW &&
           window.w <= MOST_WINDOW;
}

/* The dynamic shared memory that a block can have on every card of the mma tier, beside that of an epilogue's sums. */
static int room_bytes(StemTile tile, bool sums) {
    return 99 * 1024 - (sums ? 32 * tile.warps * VECTOR * (int)sizeof(float) : 0);
}

static int64_t pairs(Window window) { return window.h * divide_up(window.w, 2); }

static int64_t halo_vectors(Window window, StemTile tile) {
    int phases = window.stride_w % 2 ? window.stride_w : window.stride_w / 2;
    int run = TILE_W + (window.w - 1) / 2 * 2 / window.stride_w;
    return ((tile.h - 1) * window.stride_h + window.h) * phases * run;
}

/* Blocks stay, so there are as many for each tile of channels as fill the card once. */
static int block_count(Target target, Shape y, StemTile tile) {
    int64_t tiles = y.n * divide_up(y.h, tile.h) * divide_up(y.w, TILE_W);
    return (int)smaller(tiles, larger(target.sm_count * tile.resident / divide_up(y.c, tile.c), 1));
}

static void shape_launch(Launch *launch, const Conv *conv, StemTile tile, int blocks, int64_t shared_bytes) {
    launch->grid[0] = (uint32_t)blocks;
    launch->grid[1] = (uint32_t)divide_up(conv->y.c, tile.c);
    launch->threads = (uint32_t)(32 * tile.warps);
    launch->shared_bytes = (uint32_t)shared_bytes;
    DEFINES(launch, {"TILE_H", tile.h}, {"TILE_C", tile.c}, {"WARPS", tile.warps}, {"STAGES", tile.stages},
            {"RESIDENT_BLOCKS", tile.resident});
    conv_define(launch, conv);
}

static int64_t forward_bytes(Window window, StemTile tile) {
    return (round_up(pairs(window), 2) * tile.c + tile.stages * halo_vectors(window, tile)) * VECTOR_BYTES;
}

static StemTile forward_tile(const ConvArgs *args) {
    enum { SMALL_WINDOW_PAIRS = 16 };
    static const StemTile narrow = {8, 32, 4, 3, 4};  /* for few filters */
    static const StemTile low = {8, 64, 4, 3, 3};     /* a small window is bound by the stores, and wants many warps */
    static const StemTile high = {16, 64, 4, 2, 2};   /* a large one wants each fragment of weights used often */
    static const StemTile compact = {8, 32, 4, 2, 2}; /* fits whatever is_stem() accepts */
    Window window = args->conv.window;
    StemTile tile = args->conv.y.c <= narrow.c ? narrow : pairs(window) <= SMALL_WINDOW_PAIRS ? low : high;
    return forward_bytes(window, tile) <= room_bytes(tile, args->epilogue.sums) ? tile : compact;
}

bool conv_forward_stem(LaunchList *list, const ConvArgs *args) {
    if (!is_stem(&args->conv)) return false;
    StemTile tile = forward_tile(args);
    tile.resident = resident_blocks(list->target, tile.resident, forward_bytes(args->conv.window, tile));
    int blocks = block_count(list->target, args->conv.y, tile);
    EpilogueParts parts = epilogue_divide(list, &args->epilogue, (EpilogueSkills){true, blocks});
    ConvArgs own = {args->in, args->weights, args->conv, parts.own};
    Launch *launch = launch_kernel(list, "cu/conv/stem_forward.cu", "stem_forward", &own, sizeof own);
    shape_launch(launch, &args->conv, tile, blocks, forward_bytes(args->conv.window, tile));
    epilogue_define(launch, &parts.own);
    epilogue_complete(list, &parts);
    return true;
}

static int64_t gradient_stage_bytes(Window window, StemTile tile) {
    return (tile.h * TILE_W * tile.c / VECTOR + round_up(halo_vectors(window, tile), 8)) * VECTOR_BYTES;
}

static StemTile gradient_tile(const Conv *conv) {
    enum { MOST_WARP_PAIRS = 9 }; /* whose sums fit into the registers */
    StemTile tile = {.h = 8, .c = conv->y.c > 32 ? 64 : conv->y.c > 16 ? 32 : 16, .warps = 4, .resident = 2};
    if (pairs(conv->window) > tile.warps * MOST_WARP_PAIRS) tile.warps = 8, tile.resident = 1;
    tile.stages = (int)smaller(4, room_bytes(tile, false) / gradient_stage_bytes(conv->window, tile));
    return tile;
}

bool conv_weight_gradient_stem(LaunchList *list, const ConvWeightsArgs *args) {
    enum { FEW_PAIRS = 8 }; /* then the warps share out the channels too */
    const Conv *conv = &args->conv;
    if (!is_stem(conv)) return false;
    StemTile tile = gradient_tile(conv);
    tile.resident =
        resident_blocks(list->target, tile.resident, tile.stages * gradient_stage_bytes(conv->window, tile));
    int warps_c = pairs(conv->window) <= FEW_PAIRS && tile.c > 16 ? 2 : 1;
    int blocks = block_count(list->target, conv->y, tile);
    int count = conv->y.c * conv->window.h * conv->window.w * conv->x.c;
    ConvWeightsArgs own = *args;
    own.gradient = launch_scratch(list, (size_t)blocks * (size_t)count * sizeof(float));
    Launch *launch = launch_kernel(list, "cu/conv/stem_weights.cu", "stem_weight_gradient", &own, sizeof own);
    shape_launch(launch, conv, tile, blocks, tile.stages * gradient_stage_bytes(conv->window, tile));
    DEFINES(launch, {"BF16", true}, {"WARPS_C", warps_c});
    add_rows_launch(list, &(AddRowsArgs){{own.gradient}, {args->gradient}, blocks, count});
    return true;
}
