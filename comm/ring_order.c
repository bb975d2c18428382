/* A ring is as fast as its busiest link, and a link that two edges share gives each half its rate.
 *
 *         switch ------- switch          0 1 2 3 crosses the middle once each way
 *         0    1         2    3          0 2 1 3 crosses it twice
 *
 * On a tree, visiting the GPUs depth first crosses every link once each way, which cannot be bettered. NVLinks make it
 * a travelling salesman's problem, so a bounded search then looks for a cheaper ring than that one. */
#include "comm/ring_order.h"

#include "base/heap.h"

#include <string.h>

enum {
    NVLINK_COST = 720,   /* of a single link; several in parallel divide it */
    PCIE_COST = 1 << 20, /* of leaving NVLink at all, and 1 / 16 of it again for each link of the tree */
    SEARCH_BUDGET = 200000,
};

typedef struct {
    int count, budget;
    int cost[MAX_DEVICES][MAX_DEVICES];
    int nearest[MAX_DEVICES][MAX_DEVICES]; /* for each worker, all workers from the cheapest to reach on */
    int path[MAX_DEVICES], best[MAX_DEVICES];
    bool on_path[MAX_DEVICES];
    int64_t best_cost;
} Search;

static int links_up_to(const Machine *machine, int gpu, int top) {
    int links = 0;
    for (int part = machine->gpus[gpu].part; part != top; part = machine->parts[part].parent) links++;
    return links;
}

static int edge_cost(const Machine *machine, int from, int to) {
    if (from == to) return 0;
    int nvlinks = machine->nvlinks[from][to].count;
    if (nvlinks && machine->peer_access[from][to]) return NVLINK_COST / nvlinks;
    int top = machine_common_part(machine, from, to);
    return PCIE_COST + PCIE_COST / 16 * (links_up_to(machine, from, top) + links_up_to(machine, to, top));
}

/* Appends the workers below `part`, depth first. */
static int *walk_tree(const Machine *machine, const int *gpus, int count, int part, int *next) {
    for (int worker = 0; worker < count; worker++)
        if (machine->gpus[gpus[worker]].part == part) *next++ = worker;
    for (int child = part + 1; child < machine->part_count; child++)
        if (machine->parts[child].parent == part) next = walk_tree(machine, gpus, count, child, next);
    return next;
}

static void start_from_tree(Search *search, const Machine *machine, const int *gpus) {
    int count = search->count, walk[MAX_DEVICES] = {0}, first = 0;
    walk_tree(machine, gpus, count, NO_PART, walk);
    while (walk[first] != 0) first++;
    for (int i = 0; i < count; i++) {
        search->best[i] = walk[(first + i) % count];
        search->best_cost += search->cost[walk[i]][walk[(i + 1) % count]];
    }
}

static void sort_by_cost(const int *cost, int count, int *workers) {
    for (int worker = 0; worker < count; worker++) {
        int place = worker;
        for (; place > 0 && cost[workers[place - 1]] > cost[worker]; place--) workers[place] = workers[place - 1];
        workers[place] = worker;
    }
}

static void extend(Search *search, int length, int64_t cost) {
    int last = search->path[length - 1];
    if (length == search->count) cost += search->cost[last][0];
    if (cost >= search->best_cost || search->budget-- <= 0) return;
    if (length == search->count) {
        memcpy(search->best, search->path, sizeof search->best);
        search->best_cost = cost;
    }
    for (int i = 0; i < search->count; i++) {
        int next = search->nearest[last][i];
        if (search->on_path[next]) continue;
        search->path[length] = next;
        search->on_path[next] = true;
        extend(search, length + 1, cost + search->cost[last][next]);
        search->on_path[next] = false;
    }
}

void ring_order(const Machine *machine, const int *gpus, int count, int *order) {
    Search *search = NEW(Search, 1);
    search->count = count;
    search->budget = SEARCH_BUDGET;
    search->on_path[0] = true;
    for (int from = 0; from < count; from++) {
        for (int to = 0; to < count; to++) search->cost[from][to] = edge_cost(machine, gpus[from], gpus[to]);
        sort_by_cost(search->cost[from], count, search->nearest[from]);
    }
    start_from_tree(search, machine, gpus);
    extend(search, 1, 0);
    memcpy(order, search->best, (size_t)count * sizeof *order);
    free(search);
}

void ring_order_devices(const DeviceSet *devices, int *order) {
    int gpus[MAX_DEVICES];
    bool one_card = true;
    for (int rank = 0; rank < devices->count; rank++) {
        order[rank] = rank;
        gpus[rank] = devices->items[rank].card;
        one_card &= gpus[rank] == gpus[0];
    }
    if (devices_span_processes(devices) || devices_span_hosts(devices)) return; /* they stand host by host already */
    if (devices->items[0].remote || one_card || devices->count <= 3)
        return; /* all rings are alike, and describing a machine takes time */
    Machine *machine = provider->describe();
    ring_order(machine, gpus, devices->count, order);
    free(machine);
}
