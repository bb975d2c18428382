/* No command may write over one of its inputs, or write two of its outputs to one file. */
#pragma once

#include "cli/command.h"

bool clashes_check(const Invocation *invocation, Error *error);
