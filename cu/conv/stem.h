/* Planners for a convolution of at most four input channels on the mma tier. They decline any other. */
#pragma once

#include "cu/conv/args.h"
#include "cu/launch.h"

bool conv_forward_stem(LaunchList *list, const ConvArgs *args);
bool conv_weight_gradient_stem(LaunchList *list, const ConvWeightsArgs *args);
