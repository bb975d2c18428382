#pragma once

#include "cu/input/args.h"
#include "cu/launch.h"

void input_launch(LaunchList *list, const InputArgs *args);
