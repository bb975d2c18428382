/* What pricing.c and cures.c share: forecasts of the examined job with one thing changed. */
#pragma once

#include "measure/doctor/check.h"

typedef struct {
    const Machine *machine; /* NULL: the measured one */
    const bool *gpus;       /* those to train on. NULL: the devices that were examined */
    bool double_batch, half_gradients;
    bool default_exchange; /* in place of the job's --sync and --no-overlap */
} WhatIf;

typedef struct {
    Diagnosis *diagnosis;
    Checkup *checkup;
    Machine *measured;
    double speed;               /* the forecasts' calibration */
    double step_ms[FRAMEWORKS]; /* forecast for the measured machine */
} Pricing;

typedef struct {
    char text[4 * MAX_DEVICES];
    int count;
} GpuList;

/* As --devices takes them. NULL stands for the devices that were examined. */
GpuList list_of(const Checkup *checkup, const bool *gpus);

/* Whether the job that was examined is a DDP job already, so that both frameworks have the same figures. */
static inline bool is_ddp(const Checkup *checkup) {
    return is_foreign(checkup) || checkup->request->options.exchange.sync == SYNC_DDP;
}

/* By what factor the images per second would grow. NaN if no forecast can be made. */
double gain_of(Pricing *pricing, Framework framework, WhatIf what_if);

/* In cures.c. Each adds those of its cures to the diagnosis that are worth trying. */
void suggest_repairs(Pricing *pricing);
void suggest_other_gpus(Pricing *pricing);
void suggest_less_traffic(Pricing *pricing);
void suggest_nccl_setting(Pricing *pricing);
