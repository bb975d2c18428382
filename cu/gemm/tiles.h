/* The tile shapes of the portable and mma tiers, and the choice among them. */
#pragma once

#include "cu/launch.h"

typedef struct {
    int m, n, k;
    int warps_m, warps_n;
    int stages;   /* panels in shared memory */
    int resident; /* blocks that are to fit an SM together, which bounds their registers */
} TileShape;

/* `problems` products of m x n x k, whose sums may each be shared among up to `most_splits` blocks. */
typedef struct {
    int64_t m, n, k;
    int problems, most_splits;
    int unit_m, unit_n; /* multiples of 64 that the sides of a tile must divide, or 0 */
} TileWork;

typedef struct {
    TileShape tile;
    int splits;
} Tiling;

/* All of a tier's, ended by an empty one. */
const TileShape *tile_shapes(Tier tier);

/* The tiling that a small model of the card expects to be fastest. The tier is TIER_PORTABLE or TIER_MMA.
 * Its `resident` is what the card's shared memory allows. */
Tiling tiling_choose(Target target, const TileWork *work);
