/* The key=value settings of a machine file. Each applies to the part or the GPU that was added last. */
#pragma once

#include "runtime/machine/machine.h"

typedef struct {
    const char *key; /* NULL ends a table */
    bool (*apply)(const char *text, Machine *machine, Error *error);
} Setting;

extern const Setting SOCKET_SETTINGS[], LINK_SETTINGS[], GPU_SETTINGS[], NETWORK_SETTINGS[];

/* Cuts the words at their '='. */
bool settings_apply(const Setting *table, char *const *words, int count, Machine *machine, Error *error);
