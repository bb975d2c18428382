#pragma once

#include "cu/dropout/args.h"
#include "cu/launch.h"

void dropout_launch(LaunchList *list, const DropoutArgs *args);
