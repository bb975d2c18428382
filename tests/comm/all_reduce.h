/* The check that the tests of collectives and of routes share. */
#pragma once

#include "comm/communicator.h"

/* A communicator for check_all_reduce(), whose pieces are so small that short arrays use every slot several times. */
Communicator *test_communicator(const DeviceSet *devices, TransportChoice transport, Ordering ordering);

/* Runs all-reduces of many lengths back to back, with no host wait between them, and checks every element.
 * REDUCE_TO_CHIEF stands for that and a broadcast. */
void check_all_reduce(Communicator *communicator, Collective all_reduce);
