/* Planners of the halo kernels. Each adds its launches only if it can take the shape in fewer clocks than its rival. */
#pragma once

#include "cu/conv/launch.h"

/* `reverse` asks for the data gradient. */
bool halo_launch_if_faster(LaunchList *list, const ConvArgs *args, bool reverse, double rival_clocks);
bool halo_weights_launch_if_faster(LaunchList *list, const ConvWeightsArgs *args, double rival_clocks);
