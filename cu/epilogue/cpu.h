/* The epilogue on the host. */
#pragma once

#include "cu/epilogue/args.h"

void map_twin(const void *args); /* MapArgs */

/* Writes all values of one image of the epilogue's shape. */
typedef void ImageSource(const void *context, int image, float *values);

/* How the other twins end: takes each image in turn from `source` and through the stages. */
void epilogue_run(const Epilogue *epilogue, ImageSource *source, const void *context);
