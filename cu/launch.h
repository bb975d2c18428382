/* Planning kernels without running them.
 *
 * A family of kernels is three files: NAME.h has the arguments and the formulas, NAME.cu the kernels, and NAME.c the
 * CPU reference and the planning. Planning turns one operation into launches: a source file, the constants to compile
 * it with, a grid and one struct of arguments. It is a pure function of the operation and the target, so a plan can be
 * printed and tested without a GPU. runtime/program.h makes it run.
 *
 * On TIER_CPU an operation is one launch of its reference: plain C that defines what every other tier must compute. */
#pragma once

#include "base/counting.h"
#include "cu/types.h"

/* Each tier may hand a shape to the one before it, down to TIER_PORTABLE. */
typedef enum { TIER_CPU, TIER_PORTABLE, TIER_MMA, TIER_HOPPER } Tier;

typedef struct {
    Tier tier;
    int sm_count;
    int sm_shared_kib; /* the shared memory of one SM. 0 if unknown, which counts as enough */
} Target;

/* How many of `wanted` blocks with that much shared memory fit an SM together. Each takes another KiB for the system.
 */
static inline int resident_blocks(Target target, int wanted, int64_t shared_bytes) {
    if (!target.sm_shared_kib) return wanted;
    return (int)larger(smaller(wanted, target.sm_shared_kib / (divide_up(shared_bytes, 1024) + 1)), 1);
}

typedef struct {
    const char *name;
    int32_t value;
} Define;

/* A bf16 tensor as Hopper's copy engine is to see it: innermost dimension first, boxes in the 128-byte swizzle. */
typedef struct {
    const void *data;
    int rank;
    uint64_t sizes[4], stride_bytes[3];
    uint32_t box[4];         /* for im2col: channels and pixels */
    bool fetches_two_chunks; /* a miss in L2 fetches 256 bytes, not 128: NVIDIA's L2 promotion */
    bool im2col;             /* the rest is for im2col only, in the order {W, H} */
    int lower[2], upper[2];  /* how far the corners of the traversed rectangle lie from those of the image */
    uint32_t stride;
} TensorView;

enum { MAX_DEFINES = 64, MAX_ARGS_BYTES = 640, MAX_VIEWS = 3 };

typedef struct {
    const char *source; /* such as "cu/conv/tiled.cu"; NULL for a reference */
    const char *entry;
    void (*reference)(const void *args);
    Define defines[MAX_DEFINES];
    int define_count;

    uint32_t grid[3], threads, shared_bytes; /* shared_bytes counts the dynamic part only */
    _Alignas(16) unsigned char args[MAX_ARGS_BYTES];
    size_t args_bytes;
    TensorView views[MAX_VIEWS]; /* further parameters after `args`, as tensor maps */
    int view_count;

    double flops, bytes; /* of a reference: the least arithmetic and memory traffic that its operation needs */
} Launch;

/* Start as {.target = ..., .scratch = ...}. To learn how much scratch is needed, plan once with none. */
typedef struct {
    Target target;
    Launch *items;
    int count;
    char *scratch; /* device memory for values that live within one operation */
    size_t scratch_used_bytes, scratch_peak_bytes;
} LaunchList;

/* Launches first to end - 1 of a list. */
typedef struct {
    int first, end;
} Span;

/* Both copy `args`. The result is valid until the next launch is added. Its grid starts as one block. */
Launch *launch_kernel(LaunchList *list, const char *source, const char *entry, const void *args, size_t args_bytes);
Launch *launch_reference(LaunchList *list, const char *name, void (*reference)(const void *), const void *args,
                         size_t args_bytes);

/* DEFINES(launch, {"TILE_M", 128}, {"STAGES", 4}) */
#define DEFINES(launch, ...) launch_define(launch, (const Define[]){__VA_ARGS__, {NULL, 0}})
void launch_define(Launch *launch, const Define *defines);

/* A window, as entries of such a list. */
#define WINDOW_DEFINES(window)                                                                                         \
    {"WINDOW_H", (window).h}, {"WINDOW_W", (window).w}, {"STRIDE_H", (window).stride_h},                               \
        {"STRIDE_W", (window).stride_w}, {"PAD_H", (window).pad_h}, {"PAD_W", (window).pad_w},                         \
        {"DILATION_H", (window).dilation_h}, {                                                                         \
        "DILATION_W", (window).dilation_w                                                                              \
    }

/* Aligned to 1 KiB, with any contents. */
void *launch_scratch(LaunchList *list, size_t bytes);

/* Call between operations, so that the next one may reuse the scratch. */
void launch_end_operation(LaunchList *list);

void launch_list_free(LaunchList *list);
const char *tier_name(Tier tier);

/* Whether the kernels of `tier` may be used. Tensor cores take bf16 only. */
static inline bool tier_serves(Tier tier, Target target, Precision precision) {
    return tier <= target.tier && (tier <= TIER_PORTABLE || precision == PRECISION_BF16);
}
