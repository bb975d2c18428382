#pragma once

#include "cu/launch.h"
#include "cu/pool/args.h"

void pool_forward_launch(LaunchList *list, const PoolArgs *args);
void pool_backward_launch(LaunchList *list, const PoolArgs *args);
