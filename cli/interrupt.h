/* Turns SIGINT, SIGTERM and SIGHUP into a request to stop, so that a run can write its checkpoint first. */
#pragma once

#include <stdatomic.h>

/* The flag becomes true with the first signal. Another one, a second or more later, ends the process at once. */
const atomic_bool *interrupt_catch(void);
