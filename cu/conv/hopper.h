/* The Hopper tier's planners. Each adds all the launches of its operation, or nothing and returns false. */
#pragma once

#include "cu/conv/launch.h"

bool conv_forward_hopper(LaunchList *list, const ConvArgs *args);
bool conv_data_gradient_hopper(LaunchList *list, const ConvArgs *args);
bool conv_weight_gradient_hopper(LaunchList *list, const ConvWeightsArgs *args);
