/* The Hopper tier's planners. Each adds all the launches of its operation, or nothing and returns false. */
#pragma once

#include "cu/gemm/launch.h"

bool gemm_hopper(LaunchList *list, const GemmArgs *args);
bool outer_hopper(LaunchList *list, const OuterArgs *args);
