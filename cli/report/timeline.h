/* A trace as a file for ui.perfetto.dev, in Chrome's JSON format: a process per worker, a thread per stream. */
#pragma once

#include "runtime/trace.h"

bool timeline_write(const Trace *trace, const DeviceSet *devices, const char *path, Error *error);
