/* The average of each channel over the whole image. */
#include "nn/layers/pool.h"

static bool resolve(Model *model, Layer *layer, Error *error) {
    (void)model, (void)error;
    layer->shape.h = layer->shape.w = 1;
    return true;
}

const LayerType globalpool_layer = {
    .name = "globalpool", .resolve = resolve, .forward = pool_forward, .backward = pool_backward};
