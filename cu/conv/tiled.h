/* Planners for any convolution as a tiled matrix product, on the portable or the mma tier. They never decline. */
#pragma once

#include "cu/conv/args.h"
#include "cu/launch.h"

bool conv_forward_tiled(LaunchList *list, const ConvArgs *args);
bool conv_data_gradient_tiled(LaunchList *list, const ConvArgs *args);
bool conv_weight_gradient_tiled(LaunchList *list, const ConvWeightsArgs *args);

/* Adds a convolution's sizes as constants. */
void conv_define(Launch *launch, const Conv *conv);
