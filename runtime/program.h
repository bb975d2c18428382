/* A program is a list of launches made ready on one device: compiled, loaded, its tensor maps encoded.
 * Running it only enqueues. All calls need the device's context current. */
#pragma once

#include "runtime/device.h"

typedef struct Program Program;

/* Compiles in parallel, through the caches, and keeps a copy of the launches. NULL on failure. */
Program *program_load(const Device *device, const LaunchList *launches, Error *error);
void program_free(Program *program);

/* Enqueues the launches of `span`, one by one. */
void program_run(const Program *program, Span span, CUstream stream);

/* Enqueues one launch with other arguments, of the type and the shape that it was planned with. */
void program_run_with(const Program *program, int index, const void *args, CUstream stream);

/* The same with another number of blocks. If it `follows` a kernel on the stream, it may start while that one ends. */
void program_run_sized(const Program *program, int index, const void *args, uint32_t blocks, bool follows,
                       CUstream stream);

/* Between these two, what is enqueued on `stream`, and on streams that wait for it, is recorded and not run. The result
 * is for cuGraphLaunch and cuGraphExecDestroy. Its kernels keep the priorities of their streams. */
void capture_begin(CUstream stream);
CUgraphExec capture_end(CUstream stream);
bool capture_is_open(void); /* on this thread */

/* The launches of `span` as a graph for cuGraphLaunch. The program owns it. */
CUgraphExec program_capture(Program *program, Span span);
