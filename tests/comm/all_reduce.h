/* The check that the tests of collectives and of routes share. */
#pragma once

#include "comm/group.h"

typedef void AllReduce(Member *me, Buffer floats);

/* A group for check_all_reduce(), whose pieces are so small that short arrays use every lane several times. */
Group *test_group(const DeviceSet *devices, TransportChoice transport);

/* Runs all-reduces of many lengths back to back, with no host wait between them, and checks every element. */
void check_all_reduce(Group *group, AllReduce *all_reduce);
