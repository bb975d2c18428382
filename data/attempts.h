/* A parallel loop whose steps can fail. */
#pragma once

#include "base/error.h"

#include <stdint.h>

typedef bool Attempt(void *shared, int32_t index, Error *error);

/* Calls attempt() for each index below `count`, on every core, and gives up early if one fails. The error is that of
 * the lowest index that fails, however the threads were scheduled. */
bool attempt_all(int32_t count, Attempt *attempt, void *shared, Error *error);
