/* All that `bandwidth` tells, as text, CSV, JSON or a page. Rates are in GB/s and latencies in microseconds. */
#pragma once

#include "cli/report/table.h"
#include "measure/bandwidth.h"

#include <math.h>

typedef struct {
    const DeviceSet *devices;
    const Machine *machine;
    const Bandwidth *bandwidth;
} BandwidthReport;

/* A figure that each pair of devices has for each way. */
typedef struct {
    const char *key, *title;
    const char *headings[WAYS]; /* p2pBandwidthLatencyTest's */
    bool is_rate;
    Rate (*cell)(const Pair *pair, Way way);
} PairFigure;

enum { MATRICES = 3 };
extern const PairFigure bandwidth_matrices[MATRICES];

static inline Rate in_gigabytes(Rate rate) { return (Rate){rate.measured / 1e9, rate.expected / 1e9}; }

/* For a table's cell, which stays empty below `least`. */
static inline double number_from(int value, int least) { return value >= least ? (double)value : NAN; }

Table bandwidth_host_table(const Bandwidth *bandwidth);
Table bandwidth_ring_table(const Bandwidth *bandwidth);

/* Names the mappings that failed, and the link that falls furthest short. */
void bandwidth_print_answer(const BandwidthReport *report, FILE *file);

void bandwidth_print_text(const BandwidthReport *report);
void bandwidth_print_json(const BandwidthReport *report);
void bandwidth_print_csv(const Bandwidth *bandwidth);

/* The tree, the heat maps that were measured, and the tables. */
void bandwidth_report_draw(const BandwidthReport *report, const bool *marked_gpus, FILE *page);
bool bandwidth_report_write_page(const BandwidthReport *report, const char *path, Error *error);
