/* The groups of options that several commands share. Those about models and training are in cli/flags/job_flags.h. */
#pragma once

#include "cli/command.h"
#include "measure/replay.h"

#define SYNC_CHOICES "auto|ring|chief|ddp|none" /* in the order of Sync */
const char *sync_name(Sync sync);

extern const OptionGroup device_options;   /* fills a DeviceRequest: devices, workers, split, machine, kernels */
extern const OptionGroup exchange_options; /* fills ExchangeOptions: sync, transport, no-overlap */
extern const OptionGroup output_options;   /* fills an Output: json, csv */
extern const OptionGroup page_options;     /* fills a path: report */
extern const OptionGroup foreign_options;  /* fills a ForeignJob: gradient-bytes, step-ms, input-bytes */

/* Refuses half a foreign job, and flags about a model beside one. */
bool check_foreign_job(const Invocation *invocation, const ForeignJob *job, Error *error);

/* A run of hours must not end in "permission denied". `path` is NULL if the flag was not given. */
bool check_output(const char *flag, const char *path, Error *error);
