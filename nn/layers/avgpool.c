#include "nn/layers/pool.h"

const LayerType avgpool_layer = {.name = "avgpool",
                                 .required_keys = "kernel",
                                 .optional_keys = "stride|pad",
                                 .resolve = pool_resolve,
                                 .forward = pool_forward,
                                 .backward = pool_backward};
