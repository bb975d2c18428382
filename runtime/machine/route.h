/* What a copy crosses. A channel is one direction of one link, or a socket's memory: copies whose routes hold the same
 * channel share its rate. */
#pragma once

#include "runtime/machine/machine.h"

enum { MAX_CHANNELS = 3 * MAX_PARTS + MAX_GPUS * MAX_GPUS + 2 * MAX_GPUS, MAX_HOPS = 2 * MAX_DEPTH + 6 };

typedef struct {
    int channel; /* below MAX_CHANNELS */
    double rate;
} Hop;

/* Links without a known limit are left out. A channel that is crossed twice appears twice. */
typedef struct {
    Hop hops[MAX_HOPS];
    int count;
} Route;

/* Between two GPUs through a peer mapping: over NVLink if they have one, else up the tree as far as needed. */
Route route_mapped(const Machine *machine, int from, int to);

/* Between two GPUs through the memory of the sender's socket. */
Route route_staged(const Machine *machine, int from, int to);

/* The first where the machine has peer access, else the second. Empty from a GPU to itself. */
Route route_between(const Machine *machine, int from, int to);

/* Between a GPU and the memory of `socket`, which is a part, and may be on another host. */
Route route_to_host(const Machine *machine, int gpu, int socket);
Route route_from_host(const Machine *machine, int socket, int gpu);

/* Of one copy that has the route to itself. INFINITY if no limit is known. */
double route_rate(const Route *route);

/* The least that it gets while all of `routes`, itself among them, are busy: an equal share of each channel. */
double route_rate_among(const Route *route, const Route *routes, int count);
