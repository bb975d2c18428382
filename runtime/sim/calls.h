/* The simulator's side of the Driver API: sim_cuInit() and so on, and what those functions share. */
#pragma once

#include "runtime/sim/state.h"

#define DECLARE(name, suffix, ...) CUresult sim_##name(__VA_ARGS__);
DRIVER_CALLS(DECLARE)
IPC_DRIVER_CALLS(DECLARE)
#undef DECLARE

bool sim_compile(const LaunchList *launches, int architecture, const void **images, Error *error);
Machine *sim_describe(void);
bool sim_pin_on_node(int node);
int sim_node_of(const void *pinned);
void sim_read_telemetry(CUdevice card, Telemetry *reading);

/* Returns from the calling function unless the result is CUDA_SUCCESS. */
#define TRY(result)                                                                                                    \
    do {                                                                                                               \
        CUresult tried = (result);                                                                                     \
        if (tried != CUDA_SUCCESS) return tried;                                                                       \
    } while (0)

/* The first line of a driver call. Holds the lock until the function returns, which it does at once if this call is
 * the one to fail, or if it needs a current context and has no healthy one. */
#define BEGIN_CALL(need)                                                                                               \
    __attribute__((cleanup(call_end))) CUresult begun = call_begin(need);                                              \
    if (begun != CUDA_SUCCESS) return begun

typedef enum { ANY_CONTEXT, CURRENT_CONTEXT } ContextNeed;
CUresult call_begin(ContextNeed need);
void call_end(const CUresult *begun);

/* Returns `result`, having said on stderr which rule was broken: a real driver would leave one to guess. */
CUresult refuse(CUresult result, const char *format, ...) PRINTF_LIKE(2);

/* Replaces NULL by the current context's default stream, and refuses one that is no longer usable. */
CUresult stream_resolve(Stream **stream);
Stream *stream_new(Context *context);
void count_streams(Context *context, int change);

/* Whether kernels of `context` may touch the memory of `other`. */
bool context_reaches(const Context *context, const Context *other);

/* The allocation that holds `address`, or NULL. Valid until the lock is released. */
const Allocation *memory_find(const void *address);
void memory_free_all(const Context *owner); /* NULL: everybody's */

/* The allocation that word `index` of the arguments points into, or NULL.
 *
 * A count or a rate, followed by a struct's stale padding, can read as any address whose bit 31 is clear. So only words
 * with that bit set are taken for addresses, and allocations are placed where it is set. That leaves one rule for
 * arguments: no word may start with a lone bool, whose padding could hold most of an old pointer. */
#define ADDRESS_BIT ((uintptr_t)1 << 31)
const Allocation *kernel_operand(const Kernel *kernel, size_t index);
CUresult kernel_check_operands(const Kernel *kernel, Context *context);

/* Adds a copy of `op` to the stream's queue, or to its capture. */
void graph_or_queue_add(Stream *stream, const Op *op);

/* A record on a stream that is being captured, and a wait where the stream or the event belongs to a capture. */
void capture_record(Stream *stream, Event *event);
CUresult capture_wait(Stream *stream, const Event *event);
void graphs_destroy_all(void);
