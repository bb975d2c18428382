/* Streams, events and copies on the current device. Every wait of the host has a deadline, past which it is fatal. */
#pragma once

#include "runtime/provider.h"

/* Non-blocking. Kernels on an urgent stream take the next free SM ahead of the others. */
CUstream stream_create(bool urgent);
CUevent event_create(void);
CUevent event_create_timed(void);

void stream_wait(CUstream stream);
void event_wait(CUevent event);

/* Waits for `end`. Both are timed events of the current device, and `start` comes first. */
double event_seconds(CUevent start, CUevent end);

/* Copies between ordinary host memory and the device, after the stream's earlier work. Done when they return. */
void stream_upload(CUstream stream, void *to_device, const void *from_host, size_t bytes);
void stream_download(CUstream stream, void *to_host, const void *from_device, size_t bytes);
