#pragma once

#include "cu/batchnorm/args.h"
#include "cu/launch.h"

void batchnorm_forward_launch(LaunchList *list, const BatchNormArgs *args);
void batchnorm_backward_launch(LaunchList *list, const BatchNormGradientArgs *args);
