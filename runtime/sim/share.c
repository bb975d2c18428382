/* Fair shares. All flows speed up together until some resource is full. Its users stay at that pace, and the others
 * go on, until each flow has met a full resource or runs as fast as it would alone. */
#include "runtime/sim/queue.h"

#include <math.h>

/* As fractions of each resource. */
static double spare[MAX_RESOURCES];
static double demand[MAX_RESOURCES]; /* of the flows that are still speeding up, at full pace */

static bool is_rising(const Flow *flow) { return flow->pace == 0; }

static void add_usage(double *totals, const Flow *flow, double pace) {
    const Cost *cost = &flow->cost;
    for (int i = 0; i < cost->load_count; i++)
        totals[cost->loads[i].resource] += pace * cost->loads[i].seconds / cost->seconds;
}

static void set_all(double *totals, Flow *const *flows, int count, double value) {
    for (int i = 0; i < count; i++)
        for (int j = 0; j < flows[i]->cost.load_count; j++) totals[flows[i]->cost.loads[j].resource] = value;
}

static double highest_pace(const Flow *flow) {
    double pace = 1;
    for (int i = 0; i < flow->cost.load_count; i++) {
        int resource = flow->cost.loads[i].resource;
        pace = fmin(pace, spare[resource] / demand[resource]);
    }
    return pace;
}

/* Fixes the pace of the flows that meet a limit first, and returns how many they are. */
static int fix_slowest(Flow *const *flows, int count) {
    set_all(demand, flows, count, 0);
    for (int i = 0; i < count; i++)
        if (is_rising(flows[i])) add_usage(demand, flows[i], 1);

    double limits[count], lowest = 1;
    for (int i = 0; i < count; i++) {
        limits[i] = is_rising(flows[i]) ? highest_pace(flows[i]) : INFINITY;
        lowest = fmin(lowest, limits[i]);
    }
    int fixed = 0;
    for (int i = 0; i < count; i++) {
        if (limits[i] > lowest * (1 + 1e-9)) continue;
        flows[i]->pace = lowest;
        add_usage(spare, flows[i], -lowest);
        fixed++;
    }
    return fixed;
}

void share_resources(Flow *const *flows, int count) {
    set_all(spare, flows, count, 1);
    for (int i = 0; i < count; i++) flows[i]->pace = 0;
    for (int rising = count; rising > 0;) rising -= fix_slowest(flows, count);
}
