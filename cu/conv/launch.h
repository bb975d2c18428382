#pragma once

#include "cu/conv/args.h"
#include "cu/launch.h"

void conv_forward_launch(LaunchList *list, const ConvArgs *args);
void conv_data_gradient_launch(LaunchList *list, const ConvArgs *args);
void conv_weight_gradient_launch(LaunchList *list, const ConvWeightsArgs *args);

/* Of any one of the three passes, without the channels that only fill vectors. */
double conv_flops(const Conv *conv);
