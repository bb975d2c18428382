/* Models that nobody would write: any layers, sizes and skips that the parser accepts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int layers, most_side, most_channels, most_window;
    bool batchnorm;
} ModelRange;

/* Text for free(), which depends only on the arguments. */
char *random_model(ModelRange range, uint64_t key);

/* The same, of the layers that MobileNet and DenseNet have, in any order. */
char *random_backbone(uint64_t key);
