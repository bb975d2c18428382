/* A look at a few of a split's images, which decides who decodes them, sizes the decoder's memory, and tells what
 * the fit will cut off. */
#pragma once

#include "cu/jpeg/jpeg.h"
#include "data/dataset.h"

/* Fills in split->preview, once the split has its shape. Files that do not decode are passed over. */
void preview_take(Split *split);

/* The mean and the deviation are taken over so many bytes of fitted images, which the CPU decodes at the start. */
enum { STATISTICS_SAMPLE_BYTES = 192 << 20 };

/* Its images are bytes of the model's shape already, so fetching one is only reading it. */
static inline bool split_is_plain_array(const Split *split) {
    return !split->originals.paths && image_shapes_equal(split->originals.shape, split->shape);
}

/* Whether the split is best fitted now and kept on every GPU, instead of being streamed. */
bool preview_favors_keeping(const Split *split, bool takes_statistics);

/* Whether such a device is to decode the split's baseline JPEGs. Where kernels run on the CPU, libjpeg is faster. */
bool preview_uses_gpu(const Split *split, Target target);

/* data/jpeg_header.c. Fills in what the header says, for an image that is reduced as image_decode() would for
 * `least_side`. False, without a message, unless this is a plain baseline JPEG in grey or YCbCr: everything else is for
 * the CPU to decode or refuse. */
bool jpeg_header_read(const uint8_t *bytes, size_t size, int32_t least_side, JpegJob *job);

/* Whether the GPU can decode these bytes of one of the split's files. If so, `job` lacks only its three pointers. */
bool preview_plan_jpeg(const Split *split, const uint8_t *bytes, size_t size, JpegJob *job);
