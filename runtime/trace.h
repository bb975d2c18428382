/* When each launch and copy ran, stream by stream.
 *
 * Tracing puts a table of its own in the provider's place, whose calls record an event before and after passing each
 * operation on. So a run that is not traced pays nothing. A graph is one slice: events within it would slow it down.
 *
 *     trace_open();              before kernels are loaded and streams are made, to learn their names
 *     trace_begin(&devices);     from the main thread, like the rest, while the devices are idle
 *     trace = trace_end();       while the streams still exist
 *     trace_close();             before the devices close
 */
#pragma once

#include "runtime/device.h"

enum { MAX_SLICES = 50000 };

typedef struct {
    int device;
    const char *name;
} Track;

typedef struct {
    int track;
    const char *name;
    size_t bytes;          /* of a copy */
    double start, seconds; /* from trace_begin(), on the provider's clock */
} Slice;

typedef struct {
    const Track *tracks;
    const Slice *slices;
    int track_count, slice_count;
    bool cut_short; /* at MAX_SLICES */
} Trace;

void trace_open(void);
void trace_begin(const DeviceSet *devices);
Trace trace_end(void); /* valid until trace_close() */
void trace_close(void);
bool trace_is_open(void);

/* Gives a stream of the current device a track, if tracing is open. Other streams are not traced. Borrows `name`. */
void trace_stream(CUstream stream, const char *name);
