// Pixel tiles for stride 1, and how one load serves all the taps of a filter.
//
// A tile is TILE_W x TILE_H pixels of TILE_N images. TMA loads 64 channels of it with a border (the halo; zeros
// outside the image), one 128-byte row per pixel, image index fastest:
//
//     . . . . . . . . . .      One line is PITCH rows. With TILE_W * TILE_N = 8 the tile's
//     . x x x x x x x x .      part of a line is one wgmma row group, so the descriptor's
//     . x x x x x x x x .      group stride is PITCH rows, and a tap only moves its start.
//     . . . . . . . . . .
//
// So a tile is 8 wide on one image, 4 wide on two, and so on. Tiles cover BATCH images of IMAGE_H x IMAGE_W, and may
// hang over the edges. Activations are NHWC in memory, but their maps list the dimensions as {C, N, W, H}.
#pragma once

#include "cu/hopper/ptx.cuh"

constexpr uint32_t TILE_N = 8 / TILE_W;
constexpr uint32_t TILES_X = (IMAGE_W + TILE_W - 1) / TILE_W, TILES_Y = (IMAGE_H + TILE_H - 1) / TILE_H;
constexpr uint32_t PITCH = (TILE_W + WINDOW_W - 1) * TILE_N, HALO_BYTES = PITCH * (TILE_H + WINDOW_H - 1) * ROW_BYTES;
constexpr uint32_t HALO_BUFFER_BYTES = (HALO_BYTES + ATOM_BYTES - 1) / ATOM_BYTES * ATOM_BYTES;

struct Tile {
    int n, x, y;
    METHOD explicit Tile(uint32_t index)
        : n(index / (TILES_X * TILES_Y) * TILE_N), x(index % TILES_X * TILE_W), y(index / TILES_X % TILES_Y * TILE_H) {}

    METHOD void load_halo(uint32_t to, const TensorMap &map, uint32_t barrier, uint32_t channel) const {
        tma_load(to, map, barrier, channel, n, x - PAD_X, y - PAD_Y);
    }
};

INLINE uint32_t tap_offset(uint32_t r, uint32_t s) { return (r * PITCH + s * TILE_N) * ROW_BYTES; }
