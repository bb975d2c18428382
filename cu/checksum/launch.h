#pragma once

#include "cu/checksum/args.h"
#include "cu/launch.h"

void checksum_launch(LaunchList *list, const ChecksumArgs *args);
