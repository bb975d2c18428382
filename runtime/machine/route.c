#include "runtime/machine/route.h"

#include <math.h>

/* Each part has three channels. NVLinks follow: one for each ordered pair, or two for each GPU on an NVSwitch.
 * Last come two for each host's link to the network. */
enum {
    UPWARDS,
    DOWNWARDS,
    MEMORY,
    CHANNELS_PER_PART,
    FIRST_NVLINK = CHANNELS_PER_PART * MAX_PARTS,
    FIRST_NETWORK = FIRST_NVLINK + MAX_GPUS * MAX_GPUS
};

static void add_hop(Route *route, int channel, double rate) {
    if (rate > 0) route->hops[route->count++] = (Hop){.channel = channel, .rate = rate};
}

/* The uplinks of `part` and of those above it, short of `top`. */
static void add_links(Route *route, const Machine *machine, int part, int top, int direction) {
    for (; part != top; part = machine->parts[part].parent)
        add_hop(route, CHANNELS_PER_PART * part + direction, machine->parts[part].uplink.rate);
}

static void add_memory(Route *route, const Machine *machine, int socket) {
    add_hop(route, CHANNELS_PER_PART * socket + MEMORY, machine->parts[socket].memory_rate);
}

static int opposite(int direction) { return direction == UPWARDS ? DOWNWARDS : UPWARDS; }

static void add_host_leg(Route *route, const Machine *machine, int gpu, int socket, int direction) {
    if (machine->parts[socket].host != machine_host(machine, gpu)) {
        add_hop(route, FIRST_NETWORK + 2 * machine_host(machine, gpu) + direction, machine->network_rate);
        add_hop(route, FIRST_NETWORK + 2 * machine->parts[socket].host + opposite(direction), machine->network_rate);
        add_memory(route, machine, socket);
        socket = machine_socket(machine, gpu);
    }
    bool near = machine_socket(machine, gpu) == socket;
    add_links(route, machine, machine->gpus[gpu].part, near ? socket : NO_PART, direction);
    if (!near) add_links(route, machine, socket, NO_PART, opposite(direction));
    add_memory(route, machine, socket);
}

Route route_mapped(const Machine *machine, int from, int to) {
    Route route = {0};
    NvLinks nvlinks = machine->nvlinks[from][to];
    if (nvlinks.count == 0) {
        int top = machine_common_part(machine, from, to);
        add_links(&route, machine, machine->gpus[from].part, top, UPWARDS);
        add_links(&route, machine, machine->gpus[to].part, top, DOWNWARDS);
    } else if (machine->nvswitch) {
        add_hop(&route, FIRST_NVLINK + 2 * from + UPWARDS, nvlinks.rate);
        add_hop(&route, FIRST_NVLINK + 2 * to + DOWNWARDS, nvlinks.rate);
    } else {
        add_hop(&route, FIRST_NVLINK + MAX_GPUS * from + to, nvlinks.rate);
    }
    return route;
}

Route route_staged(const Machine *machine, int from, int to) {
    int socket = machine_socket(machine, from);
    Route route = route_to_host(machine, from, socket);
    add_host_leg(&route, machine, to, socket, DOWNWARDS);
    return route;
}

Route route_between(const Machine *machine, int from, int to) {
    if (from == to) return (Route){0};
    return machine->peer_access[from][to] ? route_mapped(machine, from, to) : route_staged(machine, from, to);
}

Route route_to_host(const Machine *machine, int gpu, int socket) {
    Route route = {0};
    add_host_leg(&route, machine, gpu, socket, UPWARDS);
    return route;
}

Route route_from_host(const Machine *machine, int socket, int gpu) {
    Route route = {0};
    add_host_leg(&route, machine, gpu, socket, DOWNWARDS);
    return route;
}

static int crossings(const Route *routes, int count, int channel) {
    int found = 0;
    for (const Route *route = routes; route < routes + count; route++)
        for (int i = 0; i < route->count; i++) found += route->hops[i].channel == channel;
    return found;
}

double route_rate_among(const Route *route, const Route *routes, int count) {
    double rate = INFINITY;
    for (int i = 0; i < route->count; i++)
        rate = fmin(rate, route->hops[i].rate / crossings(routes, count, route->hops[i].channel));
    return rate;
}

double route_rate(const Route *route) { return route_rate_among(route, route, 1); }
