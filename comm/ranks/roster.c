#include "comm/ranks/roster.h"

#include "base/heap.h"
#include "base/text.h"
#include "comm/ranks/world.h"

#include <math.h>
#include <string.h>

static int count_card(const DeviceSet *set, const Device *card) {
    int count = 0;
    for (int i = 0; i < set->count; i++) count += devices_share_card(&set->items[i], card);
    return count;
}

static bool same_cards(const DeviceSet *a, const DeviceSet *b) {
    for (int i = 0; i < a->count; i++)
        if (count_card(a, &a->items[i]) != count_card(b, &a->items[i])) return false;
    return a->count == b->count;
}

/* What this process calls a card that another one has listed. */
static CUdevice own_number(const DeviceSet *own, const Device *card) {
    const Device *same = own->items;
    while (!devices_share_card(same, card)) same++;
    return same->card;
}

CardList roster_divide(const DeviceSet *offers, int processes, int own, int workers) {
    const DeviceSet *first = &offers[own];
    int part = 0, parts = 1;
    for (int process = processes - 1; process >= 0; process--) {
        if (process == own || !same_cards(&offers[process], &offers[own])) continue;
        parts++;
        if (process < own) first = &offers[process], part++;
    }
    int cards = first->count, start = part * cards / parts, end = (part + 1) * cards / parts;
    int count = (int)smaller(larger(larger(end - start, workers), 1), cards);
    CardList list = {0};
    for (int i = 0; i < count; i++)
        PHRASE_ADD(list.text, ",", "%d", own_number(&offers[own], &first->items[(start + i) % cards]));
    return list;
}

/* Narrows the request to this process's share of the cards. Without a machine file, the simulator gives every process
 * cards of its own. */
static bool take_share(DeviceRequest *request, Error *error) {
    static CardList share; /* the open devices borrow it */
    DeviceRequest all = *request;
    all.workers = 0;
    DeviceSet *offers = NEW(DeviceSet, world_size()), *own = &offers[world_process()];
    bool listed = devices_list(&all, own, error);
    if (listed) {
        for (int i = 0; i < own->count; i++) own->items[i].host = world_host(world_process());
        world_gather(offers, sizeof *offers);
        share = roster_divide(offers, world_size(), world_process(), request->workers);
        if (request->machine || !own->simulated) request->devices = share.text;
    }
    free(offers);
    return listed;
}

static bool check_sets(const DeviceSet *sets, Error *error) {
    int workers = 0;
    for (int process = 0; process < world_size(); process++) {
        int simulating = sets[0].simulated ? 0 : process, real = sets[0].simulated ? process : 0;
        if (sets[process].simulated != sets[0].simulated)
            return fail(error, "%s has GPUs, but %s would use the simulator%s%s", world_name(real),
                        world_name(simulating), *sets[simulating].fallback ? ": " : "", sets[simulating].fallback);
        workers += sets[process].count;
    }
    return workers <= MAX_DEVICES ||
           fail(error, "the MPI ranks have %d workers in all, and the limit is %d", workers, MAX_DEVICES);
}

static void enrol(DeviceSet *devices, const DeviceSet *set, int process) {
    for (int i = 0; i < set->count; i++) {
        Device *device = &devices->items[devices->count];
        *device = set->items[i];
        device->index = devices->count++;
        device->process = process;
        device->host = world_host(process);
        device->remote = process != world_process();
        if (device->remote) device->context = NULL, device->green = NULL;
    }
}

/* As within one process, all use the fastest kernels that every one of them has. */
static void level_tiers(DeviceSet *devices) {
    Tier lowest = TIER_HOPPER;
    for (int i = 0; i < devices->count; i++)
        if (devices->items[i].target.tier < lowest) lowest = devices->items[i].target.tier;
    for (int i = 0; i < devices->count; i++) devices->items[i].target.tier = lowest;
}

static bool join(DeviceSet *devices, Error *error) {
    DeviceSet *sets = NEW(DeviceSet, world_size());
    sets[world_process()] = *devices;
    world_gather(sets, sizeof *sets);
    bool fit = check_sets(sets, error);
    if (fit) devices->count = 0;
    for (int host = 0; fit && host < world_size(); host++)
        for (int process = 0; process < world_size(); process++)
            if (world_host(process) == host) enrol(devices, &sets[process], process);
    level_tiers(devices);
    free(sets);
    return fit;
}

bool roster_open(const DeviceRequest *request, DeviceSet *devices, Error *error) {
    if (world_size() == 1) return devices_open(request, devices, error);
    if (request->split > 1)
        return fail(error,
                    "--split does not go with several MPI ranks; to share a GPU, name it twice, as in --devices 0,0");
    DeviceRequest own = *request;
    if (!take_share(&own, error) || !devices_open(&own, devices, error)) return false;
    if (join(devices, error)) return true;
    devices_close(devices);
    return false;
}

/* Each process's run of `items`. Returns how many there are. */
static int blocks_of(const DeviceSet *devices, void *items, size_t item_bytes, Block *blocks) {
    int count = 0;
    for (int i = 0; i < devices->count; i++) {
        int process = devices->items[i].process;
        if (i == 0 || process != blocks[count - 1].process)
            blocks[count++] = (Block){process, (char *)items + (size_t)i * item_bytes, 0};
        blocks[count - 1].bytes += item_bytes;
    }
    return count;
}

void roster_gather(const DeviceSet *devices, void *items, size_t item_bytes) {
    Block blocks[MAX_PROCESSES];
    if (devices_span_processes(devices)) world_share(blocks, blocks_of(devices, items, item_bytes, blocks));
}

void roster_broadcast(const DeviceSet *devices, void *data, size_t bytes) {
    Block blocks[MAX_PROCESSES];
    int count = blocks_of(devices, data, 0, blocks);
    blocks[0].bytes = bytes;
    if (count > 1) world_share(blocks, count);
}

bool roster_any(const DeviceSet *devices, bool own) {
    bool flags[MAX_DEVICES];
    memset(flags, own, sizeof flags);
    roster_gather(devices, flags, sizeof *flags);
    return memchr(flags, true, (size_t)devices->count) != NULL;
}

double roster_largest(const DeviceSet *devices, double *numbers) {
    roster_gather(devices, numbers, sizeof *numbers);
    double largest = numbers[0];
    for (int rank = 1; rank < devices->count; rank++) largest = fmax(largest, numbers[rank]);
    return largest;
}
