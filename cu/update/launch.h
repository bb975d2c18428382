#pragma once

#include "cu/launch.h"
#include "cu/update/args.h"

void update_launch(LaunchList *list, const UpdateArgs *args);

/* For kernels that include cu/update/update.cuh: its constants, and its least memory traffic per parameter. */
void update_define(Launch *launch, const Update *update);
double update_bytes(const Update *update);
