/* Tables and arrays of two dimensions store an image as one row of values, and do not say what shape it had. */
#pragma once

#include "data/formats/format.h"

/* The model's input if it has that many values, or else a square in grey or colour. False if nothing fits. */
bool flat_shape(int32_t values, ImageShape input, ImageShape *shape);

/* Gives originals of one row their shape. Does nothing to others. */
bool flat_unfold(ImageShape input, Dataset *dataset, Error *error);
