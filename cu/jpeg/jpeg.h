/* Baseline JPEG on the GPU, from a file's bytes to a resized image, with exactly libjpeg-turbo's pixels.
 *
 *     jpeg_scan      removes stuffed bytes, and finds where each 8x8 block starts     scan.cu, huffman.h
 *     jpeg_blocks    a thread decodes a block and takes its inverse DCT               blocks.cu, pixels.h
 *     jpeg_filters   the weights for resizing                                         resize.cu
 *     jpeg_across    upsamples, converts colours, turns upright, and resizes rows
 *     jpeg_down      resizes columns
 *
 * The host only parses the header (data/jpeg_header.c). Whatever is unusual about the rest of a file, damage included,
 * sets its verdict, and the caller then gives the file to libjpeg. The kernels stay within a job's memory and end,
 * whatever its bytes are. */
#pragma once

#include "cu/resize.h"

enum {
    JPEG_COMPONENTS = 3,
    JPEG_BLOCK_VALUES = 64,
    JPEG_ALIGNMENT = 16,            /* of a file's start and of its padded end, and of every part of the work memory */
    JPEG_MAX_FILE_BYTES = 64 << 20, /* positions in bits must fit 32 bits */
    JPEG_MAX_WIDTH = 8192,          /* once decoded and upright: a row must fit in shared memory */
};

/* Y, Cb or Cr. Names that end in _at are offsets in the file, or in the job's work memory. */
typedef struct {
    int32_t blocks_x, blocks_y; /* in an MCU, the group of blocks of all components that covers one rectangle */
    int32_t first_block;        /* within an MCU */
    uint32_t huffman_at[2];     /* for DC and AC: 16 counts, then the values */
    uint32_t steps_at;          /* the quantisation table */
    int32_t step_bytes;

    int32_t side;               /* of a block once decoded: 8, or 4, 2 or 1 in a reduced image */
    int32_t spread_x, spread_y; /* pixels to a sample */
    bool smooth;                /* whether samples are interpolated, or only repeated */
    Extent extent;              /* the samples that lie within the image */
    uint32_t plane_at, pitch;
} JpegComponent;

typedef struct {
    const uint8_t *file;
    uint8_t *work; /* work_bytes, with any contents */
    uint8_t *out;  /* the canvas, HWC */

    uint32_t scan_at, file_bytes;
    int32_t component_count;
    JpegComponent components[JPEG_COMPONENTS];
    int32_t mcus_x, mcus_y, mcu_blocks;
    int32_t segment_mcus, segments; /* restart markers part the scan into segments */

    /* Which component's Huffman tables each block takes, two bits a block. They repeat after `period` blocks. */
    uint32_t table_order;
    int32_t period;

    Extent extent;                  /* once decoded, and before it is turned */
    bool transpose, mirror, invert; /* the upright image is the stored one transposed, then mirrored, then inverted */
    Resize resize;

    uint32_t tables_at, stream_at, ends_at, starts_at, dc_at, firsts_at[2], weights_at[2], narrowed_at, work_bytes;
} JpegJob;

/* The job's output counts only if both are false. Each has one kernel that writes it. */
typedef struct {
    bool bad_scan, bad_values;
} JpegVerdict;

typedef struct {
    const JpegJob *jobs;
    JpegVerdict *verdicts;
    int32_t count;
    int32_t channels; /* of the output: 1 or 3 */
} JpegArgs;

SHARED_INLINE int32_t jpeg_block_count(const JpegJob *job) { return job->mcus_x * job->mcus_y * job->mcu_blocks; }

#ifdef __CUDACC_RTC__
/* All threads of a block copy job number `index` into shared memory. False if there is no such job. */
SHARED_INLINE bool job_load(JpegJob &job, const JpegArgs &args, int32_t index) {
    if (index >= args.count) return false;
    for (uint32_t i = threadIdx.x; i < sizeof job / sizeof(uint32_t); i += blockDim.x)
        ((uint32_t *)&job)[i] = ((const uint32_t *)&args.jobs[index])[i];
    __syncthreads();
    return true;
}
#else
#include "cu/launch.h"

/* Lays out the work memory of a job whose header and resize are filled in. False if it would take 1 GiB. */
bool jpeg_lay_out(JpegJob *job);

/* The launches may run with any other arguments that have the same channels and no larger a count. */
void jpeg_launch(LaunchList *list, const JpegArgs *args);

void jpeg_reference(const void *arguments); /* JpegArgs */
#endif
