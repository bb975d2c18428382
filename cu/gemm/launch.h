#pragma once

#include "cu/gemm/args.h"
#include "cu/launch.h"

void gemm_launch(LaunchList *list, const GemmArgs *args);
void outer_launch(LaunchList *list, const OuterArgs *args);
