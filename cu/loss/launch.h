#pragma once

#include "cu/launch.h"
#include "cu/loss/args.h"

void loss_launch(LaunchList *list, const LossArgs *args);
