/* Decides whether the GPU can decode a file, and describes it for the kernels of cu/jpeg. */
#pragma once

#include "cu/jpeg/jpeg.h"

/* Fills in what the header says, for an image that is reduced as image_decode() would for `least_side`. False, without
 * a message, unless this is a plain baseline JPEG in grey or YCbCr: everything else is for the CPU to decode or refuse.
 */
bool jpeg_header_read(const uint8_t *bytes, size_t size, int32_t least_side, JpegJob *job);
