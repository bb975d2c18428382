/* The groups of options that several commands share. Those about models and training are in cli/flags/job_flags.h. */
#pragma once

#include "cli/flags/option.h"
#include "nn/parameters.h"

#define SYNC_CHOICES "auto|ring|chief|ddp|none" /* in the order of Sync */
const char *sync_name(Sync sync);

extern const OptionGroup device_options;   /* fills a DeviceRequest: devices, workers, split, machine, kernels */
extern const OptionGroup exchange_options; /* fills ExchangeOptions: sync, transport, no-overlap */
extern const OptionGroup output_options;   /* fills an Output: json, csv */
extern const OptionGroup page_options;     /* fills a path: report */

/* A run of hours must not end in "permission denied". `path` is NULL if the flag was not given. */
bool check_output(const char *flag, const char *path, Error *error);
