/* From a block's symbols to pixels, for the kernels and the reference alike. The standard leaves the rounding of these
 * steps open. They round as libjpeg-turbo does by default, with its accurate integer DCT and its smooth upsampling. */
#pragma once

#include "cu/jpeg/huffman.h"

#ifdef __CUDA_ARCH__
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED
#endif

/* For coefficient number `zigzag` of a component: its quantisation step, above 8 bits for its place in the block. */
SHARED_INLINE uint32_t coefficient_entry(const JpegJob *job, const JpegComponent *component, int32_t zigzag) {
    const uint8_t *bytes = job->file + component->steps_at + zigzag * component->step_bytes;
    uint32_t step = component->step_bytes == 1 ? bytes[0] : bytes[0] << 8 | bytes[1];
    int32_t along = zigzag < 32 ? zigzag : 63 - zigzag, diagonal = 0; /* the second half is the first, turned around */
    while (along > diagonal) along -= ++diagonal;
    int32_t row = diagonal % 2 ? along : diagonal - along, place = 8 * row + diagonal - row;
    return step << 8 | (zigzag < 32 ? place : 63 - place);
}

/* libjpeg-turbo's C and SIMD code agree as long as nothing overflows 16 bits and no sample is far outside its range.
 * The coefficients of real pixels have a length of at most 1,024, before quantisation adds its error. */
enum { LONGEST_COEFFICIENTS = 2000, FARTHEST_SAMPLE = 511 };

/* Fills coefficients[place * stride], which are zero, from a block that scan_walk() has recorded. False if they are too
 * large. */
SHARED_INLINE bool block_decode(const JpegJob *job, const HuffmanTable *table, const uint32_t *entries, int32_t block,
                                int32_t dc, bool only_dc, short *coefficients, int stride) {
    BitReader reader = reader_at(job, block_starts(job)[block]);
    float value = (float)(dc * (int32_t)(entries[0] >> 8)), squares = value * value;
    coefficients[0] = (short)(dc * (int32_t)(entries[0] >> 8));
    for (uint32_t zigzag = 0; zigzag < JPEG_BLOCK_VALUES - 1 && !only_dc;) {
        uint32_t window = reader_window(&reader), symbol = huffman_symbol(table, window);
        zigzag += symbol_advance(symbol);
        if (zigzag >= JPEG_BLOCK_VALUES) break;
        reader_skip(&reader, symbol_bits(symbol));
        int32_t coefficient = symbol_number(symbol, window) * (int32_t)(entries[zigzag] >> 8);
        coefficients[(entries[zigzag] & 63) * stride] = (short)coefficient;
        squares += (float)coefficient * (float)coefficient;
    }
    return squares <= LONGEST_COEFFICIENTS * LONGEST_COEFFICIENTS;
}

/* The inverse DCT of 8 coefficients, to `side` samples. Mirrored samples share their products: they add the terms of
 * the even coefficients, and add or subtract those of the odd ones. */
SHARED_INLINE void inverse_dct(int side, const int32_t in[8], int shift, int32_t out[8]) {
    /* Cosines in fixed point, a row for each of the first half of the samples: for a side of 1, 2, 4 and 8. */
    const int32_t basis[8][8] = {{8192},
                                 {32768, 29692, 0, -10426, 0, 6967, 0, -5906},
                                 {16384, 20995, 15137, 7373, 0, -4926, -6270, -4176},
                                 {16384, 8697, -15137, -17799, 0, 11893, 6270, -1730},
                                 {8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260},
                                 {8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436},
                                 {8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633},
                                 {8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363}};
    shift += side == 2 ? 2 : side == 4;
    UNROLLED for (int i = 0; i < (side + 1) / 2; i++) {
        int32_t even = 1 << (shift - 1), odd = 0;
        UNROLLED for (int k = 0; k < 8; k += 2) {
            even += basis[side / 2 + i][k] * in[k];
            odd += basis[side / 2 + i][k + 1] * in[k + 1];
        }
        out[side - 1 - i] = (even - odd) >> shift;
        out[i] = (even + odd) >> shift;
    }
}

/* Columns first, keeping two bits of fraction, and then rows. False if a sample is too far out of range. */
SHARED_INLINE bool block_transform(int side, const short *coefficients, int stride, uint8_t *plane, uint32_t pitch) {
    int32_t rows[8][8], in[8], out[8];
    UNROLLED for (int x = 0; x < 8; x++) {
        UNROLLED for (int y = 0; y < 8; y++) in[y] = coefficients[(8 * y + x) * stride];
        inverse_dct(side, in, 11, out);
        UNROLLED for (int y = 0; y < side; y++) rows[y][x] = out[y];
    }
    uint32_t reach = 0;
    UNROLLED for (int y = 0; y < side; y++, plane += pitch) {
        uint64_t bytes = 0;
        inverse_dct(side, rows[y], 18, out);
        UNROLLED for (int x = 0; x < side; x++) {
            reach |= (uint32_t)(out[x] + FARTHEST_SAMPLE + 1);
            bytes |= (uint64_t)clamp_to_byte(out[x] + 128) << 8 * x;
        }
        if (side == 8) *(uint64_t *)plane = bytes;
        else if (side == 4) *(uint32_t *)plane = (uint32_t)bytes;
        else if (side == 2) *(uint16_t *)plane = (uint16_t)bytes;
        else *plane = (uint8_t)bytes;
    }
    return reach <= 2 * FARTHEST_SAMPLE + 1;
}

SHARED_INLINE int32_t component_blocks(const JpegJob *job, const JpegComponent *component) {
    return job->mcus_x * component->blocks_x * job->mcus_y * component->blocks_y;
}

/* Writes block number `index` of a component's plane, counted along its rows. False if libjpeg has to decide. */
SHARED_INLINE bool block_to_plane(const JpegJob *job, const JpegComponent *component, const HuffmanTable *table,
                                  const uint32_t *entries, uint32_t index, short *coefficients, int stride) {
    uint32_t across = job->mcus_x * component->blocks_x, y = index / across, x = index % across;
    uint32_t mcu = y / component->blocks_y * job->mcus_x + x / component->blocks_x, side = component->side;
    uint32_t within = y % component->blocks_y * component->blocks_x + x % component->blocks_x;
    int32_t block = (int32_t)(mcu * job->mcu_blocks + component->first_block + within);
    UNROLLED for (int place = 0; place < JPEG_BLOCK_VALUES; place++) coefficients[place * stride] = 0;
    int32_t dc = dc_value(job, component, (int32_t)mcu, block);
    if (!block_decode(job, table, entries, block, dc, side == 1, coefficients, stride)) return false;

    uint8_t *plane = job->work + component->plane_at + (y * component->pitch + x) * side;
    if (side == 8) return block_transform(8, coefficients, stride, plane, component->pitch);
    if (side == 4) return block_transform(4, coefficients, stride, plane, component->pitch);
    if (side == 2) return block_transform(2, coefficients, stride, plane, component->pitch);
    return block_transform(1, coefficients, stride, plane, component->pitch);
}

/* The sample on the other side of pixel `at`, where there are two pixels to a sample. */
SHARED_INLINE int32_t farther_sample(int32_t at, int32_t samples) {
    int32_t other = at / 2 + (at & 1 ? 1 : -1);
    return other < 0 ? 0 : other >= samples ? samples - 1 : other;
}

/* A component at a pixel. Along a halved axis, the nearer sample weighs 3/4 and the farther one 1/4, and neighbours
 * round in opposite directions. */
SHARED_INLINE int32_t component_level(const JpegJob *job, const JpegComponent *component, uint32_t y, uint32_t x) {
    const uint8_t *plane = job->work + component->plane_at;
    const uint32_t pitch = component->pitch, spread_x = component->spread_x, spread_y = component->spread_y;
    if (spread_x * spread_y == 1) return plane[y * pitch + x];
    if (!component->smooth) return plane[y / spread_y * pitch + x / spread_x];

    uint32_t other_x = farther_sample((int32_t)x, component->extent.w);
    if (spread_y == 1) return (3 * plane[y * pitch + x / 2] + plane[y * pitch + other_x] + 1 + (int32_t)(x & 1)) >> 2;
    const uint8_t *near = plane + y / 2 * pitch, *far = plane + farther_sample((int32_t)y, component->extent.h) * pitch;
    if (spread_x == 1) return (3 * near[x] + far[x] + 1 + (int32_t)(y & 1)) >> 2;
    return (3 * (3 * near[x / 2] + far[x / 2]) + 3 * near[other_x] + far[other_x] + 8 - (int32_t)(x & 1)) >> 4;
}

/* Red, green and blue, from the low byte up. The factors are JFIF's, in 16 bits. */
SHARED_INLINE uint32_t color_from(int32_t luma, int32_t blue, int32_t red) {
    blue -= 128, red -= 128;
    return clamp_to_byte(luma + ((91881 * red + 32768) >> 16)) |
           clamp_to_byte(luma + ((32768 - 22554 * blue - 46802 * red) >> 16)) << 8 |
           clamp_to_byte(luma + ((116130 * blue + 32768) >> 16)) << 16;
}

/* Pixel (y, x) of the upright image, a byte for each channel. */
SHARED_INLINE uint32_t upright_pixel(const JpegJob *job, int32_t channels, uint32_t y, uint32_t x) {
    if (job->invert) y = job->resize.down.size - 1 - y;
    if (job->mirror) x = job->resize.across.size - 1 - x;
    uint32_t row = job->transpose ? x : y, column = job->transpose ? y : x;
    int32_t luma = component_level(job, &job->components[0], row, column);
    if (job->component_count == 1) return luma * 0x010101;
    uint32_t rgb = color_from(luma, component_level(job, &job->components[1], row, column),
                              component_level(job, &job->components[2], row, column));
    return channels == 3 ? rgb : grey_of(rgb & 255, rgb >> 8 & 255, rgb >> 16);
}
