// A matrix product on Hopper whose epilogue runs in warps of its own.
//
// In finish.cuh the consumers run the epilogue while they wait for their own wgmmas. That hides a short one, but GELU
// takes longer than a step of the sum, and a tensor from device memory longer still, so the tensor cores run dry. Here
// the consumers only drop each tile into the staging buffer, and EPILOGUE_WARPS further warps take it from there:
//
//     producer --TMA--> ring --wgmma--> two consumers --stmatrix--> staging --> epilogue warps --> memory
#include "cu/gemm/gemm.h"
#include "cu/hopper/product.cuh"
#include "cu/hopper/rows.cuh"

static_assert(WIDE && PARTS == 1 && CLUSTER == 1 && !WITH_POOL, "a tile is staged whole, and each row is a pixel");

// The staging buffer is a ring of one: the consumers' eight warps fill it, and the epilogue warps drain it.
struct Staging {
    uint32_t data, filled, drained;
    METHOD uint32_t of(uint32_t consumer) const { return data + consumer * WGMMA_N * ROW_BYTES; }
};

INLINE void warp_arrives(uint32_t barrier) {
    __syncwarp();
    if (threadIdx.x % 32 == 0) barrier_arrive(barrier, 0);
}

INLINE void multiply_tiles(StageRing ring, Staging staging, const float *biases, uint32_t consumer) {
    Accumulators sums = {};
    for (uint32_t index = 0, item = 0; index < Job::count(); index++) {
        ChannelBias bias(biases, Job(index).channel_of(consumer));
#pragma unroll 1
        for (uint32_t step = 0; step < CHUNKS; step++, item++) {
            ring.wait(item);
            multiply_chunk(sums, descriptor(ring.buffer(item) + consumer * SQUARE_BYTES),
                           descriptor(ring.buffer(item) + WEIGHTS_BYTES), step);
            wgmma_wait_previous();
            if (step) ring.release(item - 1);
        }
        wgmma_wait_all(sums);
        ring.release(item - 1);
        barrier_wait(staging.drained, ~index & 1);
        stage_part(staging.of(consumer), sums, bias, 0, true);
        warp_arrives(staging.filled);
    }
}

// Sixteen lanes take one pixel's 128 channels. The operands of a batch of BATCH_ROWS pixels are fetched while the
// batch before it is worked on, which is long enough for device memory.
constexpr uint32_t ROUND_ROWS = 2 * EPILOGUE_WARPS, BATCH_ROUNDS = BATCH_ROWS / ROUND_ROWS,
                   BATCHES = WGMMA_N / BATCH_ROWS;
static_assert(BATCHES * BATCH_ROUNDS * ROUND_ROWS == WGMMA_N, "a tile is whole batches");

struct Batch {
    uint32_t vector, first_row, first_pixel;
    Output::Operands operands[BATCH_ROUNDS];

    METHOD bool exists(uint32_t round) const {
        return first_pixel + round * ROUND_ROWS < PIXELS && (EPILOGUE_C % JOB_CHANNELS == 0 || vector < PIXEL_VECTORS);
    }

    METHOD Batch(const Epilogue &epilogue, uint32_t index, uint32_t number, uint32_t thread) {
        Job job(index);
        vector = job.channel / VECTOR + thread % 16;
        first_row = number * BATCH_ROWS + thread / 16;
        first_pixel = index < Job::count() ? job.tile * WGMMA_N + first_row : PIXELS;
        Output output(epilogue, min(vector, PIXEL_VECTORS - 1));
#pragma unroll
        for (uint32_t i = 0; i < BATCH_ROUNDS; i++)
            operands[i] = output.fetch(min(first_pixel + i * ROUND_ROWS, PIXELS - 1U));
    }
};

// Each warp writes a row of sums for each tile.
INLINE void finish_tiles(Staging staging, const Epilogue &epilogue, uint32_t thread) {
    Batch next(epilogue, 0, 0, thread);
    for (uint32_t index = 0; index < Job::count(); index++) {
        Output output(epilogue, next.vector);
        barrier_wait(staging.filled, index & 1);
#pragma unroll 1
        for (uint32_t number = 1; number <= BATCHES; number++) {
            Batch batch = next;
            next = Batch(epilogue, index + number / BATCHES, number % BATCHES, thread);
            Vector values[BATCH_ROUNDS];
#pragma unroll
            for (uint32_t i = 0; i < BATCH_ROUNDS; i++)
                values[i] =
                    load_shared(staged_at(staging.of(thread / 8 % 2), batch.first_row + i * ROUND_ROWS, thread % 8));
            if (number == BATCHES) warp_arrives(staging.drained);
#pragma unroll
            for (uint32_t i = 0; i < BATCH_ROUNDS; i++)
                if (batch.exists(i)) output.finish(batch.first_pixel + i * ROUND_ROWS, values[i], batch.operands[i]);
        }
        if (WITH_SUMS)
            output.store_warp_sums<16>(Job(index).tile * EPILOGUE_WARPS + thread / 32, output.vector < PIXEL_VECTORS);
    }
}

#define EPILOGUE_WARPS_BOUNDS HOPPER_BOUNDS(32 * (9 + EPILOGUE_WARPS), EPILOGUE_WARPS > 3 ? 128 : 160)

extern "C" __global__ void EPILOGUE_WARPS_BOUNDS gemm_epilogue_warps(const Epilogue epilogue, TENSOR_MAP a,
                                                                     TENSOR_MAP b) {
    prefetch_maps(a, b);
    grid_dependency_wait();
    uint32_t data = shared_base() + StageRing::DATA_BYTES, barriers = data + STAGING_BYTES, warp = warp_index();
    StageRing ring = {shared_base(), barriers + 16};
    Staging staging = {data, barriers, barriers + 8};
    if (threadIdx.x == 0) ring.init(2), barrier_init(staging.filled, 8), barrier_init(staging.drained, EPILOGUE_WARPS);
    __syncthreads();
    if (warp < 8) multiply_tiles(ring, staging, epilogue.bias, warp / 4);
    else if (warp < 8 + EPILOGUE_WARPS) finish_tiles(staging, epilogue, threadIdx.x - 8 * 32);
    else if (threadIdx.x % 32 == 0) produce<MatrixRows>(ring, a, b);
}
