// Decodes the blocks that jpeg_scan has found, one for each thread, straight into the planes of Y, Cb and Cr. So no
// coefficient goes through global memory. A warp's blocks are neighbours in one plane, and about equally long.
//
// Constant: THREADS. Each row of the grid is a file.
#include "cu/dependency.cuh"
#include "cu/jpeg/pixels.h"

extern "C" __global__ void __launch_bounds__(THREADS) jpeg_blocks(const JpegArgs args) {
    grid_dependency_wait();
    __shared__ JpegJob job;
    __shared__ __attribute__((aligned(16))) HuffmanTable table;
    __shared__ uint32_t entries[JPEG_BLOCK_VALUES];
    __shared__ short coefficients[JPEG_BLOCK_VALUES * THREADS];
    if (!job_load(job, args, blockIdx.y) || args.verdicts[blockIdx.y].bad_scan) return;

    // The file's thread blocks take turns at tiles of THREADS blocks, through one plane after another.
    uint32_t tile = blockIdx.x;
    for (int32_t c = 0; c < job.component_count; c++) {
        const JpegComponent *component = &job.components[c];
        const uint32_t blocks = component_blocks(&job, component), tiles = (blocks + THREADS - 1) / THREADS;
        if (tile < tiles) {
            const uint4 *built = (const uint4 *)((const HuffmanTable *)(job.work + job.tables_at) + 2 * c + 1);
            __syncthreads();
            for (uint32_t i = threadIdx.x; i < sizeof table / sizeof *built; i += THREADS)
                ((uint4 *)&table)[i] = built[i];
            if (threadIdx.x < JPEG_BLOCK_VALUES) entries[threadIdx.x] = coefficient_entry(&job, component, threadIdx.x);
            __syncthreads();
        }
        for (; tile < tiles; tile += gridDim.x) {
            const uint32_t index = tile * THREADS + threadIdx.x;
            if (index < blocks &&
                !block_to_plane(&job, component, &table, entries, index, coefficients + threadIdx.x, THREADS))
                args.verdicts[blockIdx.y].bad_values = true;
        }
        tile -= tiles;
    }
}
