/* Sizes that the Hopper kernels and their planners must agree on. */
#pragma once

enum {
    CHUNK = 64,                       /* channels in one row of a tile */
    ROW_BYTES = 2 * CHUNK,            /* one pixel's chunk */
    ATOM_BYTES = 8 * ROW_BYTES,       /* the swizzle's period; every TMA box starts on one */
    SQUARE_BYTES = CHUNK * ROW_BYTES, /* 64 x 64 values */
    BARRIERS_BYTES = 512,             /* follow the tiles in shared memory */
    TILES_BYTES = 224 * 1024,         /* the most that tiles may take, which leaves room for a second, small block */
    PRODUCT_STAGES = 4,               /* of the ring in product.cuh */
};
