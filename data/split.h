/* One split on its way from originals to slots. */
#pragma once

#include "data/dataset.h"

/* Gives a split room for `count` labels and images, all zero. */
void split_allocate(Split *split, int32_t count, ImageShape shape);

/* Fixes the form of the slots. With `resized_crops`, photos get roomy ones. */
void split_set_shape(Split *split, ImageShape shape, bool resized_crops);

/* To follow the message of a split_fetch() that failed. */
#define SKIP_ADVICE "; --skip-bad-images leaves such files out of a data set"

/* Fits original number `index` into a slot. Any number of threads may call it. */
bool split_fetch(const Split *split, int32_t index, uint8_t *slot, Extent *extent, Error *error);

/* Fits all the originals into `slots`, and releases them. */
bool split_keep(Split *split, Error *error);

/* Moves the originals that are marked in `chosen` to `to`, an empty split. Both keep their order. */
void split_move(Split *from, const bool *chosen, Split *to);

/* Over the slots, or an even sample of them in a large split. The std of a constant channel counts as 1. */
bool split_statistics(const Split *split, Normalization *normalization, Error *error);

void split_free(Split *split);
