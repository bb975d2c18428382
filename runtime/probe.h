/* Finds out which peer mappings can be trusted.
 *
 * A machine may advertise peer access, report every copy as done, and deliver garbage. Or a copy may never end, and
 * take its process with it. So each mapping first carries a random pattern in a child process, under a deadline.
 *
 * The child runs before its parent creates a context, because a card in exclusive-process mode admits only one process
 * at a time. It is this same program started afresh, because a process that has called cuInit must not fork. */
#pragma once

#include "runtime/device.h"

/* Fills in the `mappings` of each device. The provider is open, and the devices have no contexts yet. */
void probe_devices(DeviceSet *devices);

/* The first call in main(). If this process was started as the child, it does the child's work and exits. */
void probe_child_if_asked(char *const *argv);
