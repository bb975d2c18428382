/* Checks of the wiring: is each GPU's way to the host as wide, as fast, as free and as short as it could be? */
#include "measure/doctor/check.h"

#include "runtime/machine/route.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Every card that ringtrain runs on can do this generation. */
enum { LEAST_GENERATION = 3, FULL_WIDTH = 16 };

/* The evidence gives the figures of so many slow GPUs, and counts the rest. */
enum { MOST_DESCRIBED = 2 };

/* One rate is clearly above another, beyond noise and beyond what typical figures are off by. */
static const double CLEARLY = 1.3;

/* Servers usually put two cards on one uplink, so that much sharing is no finding. */
static const double USUAL_SHARING = 2;

static Link *link_of(Machine *machine, int gpu) { return &machine->parts[machine->gpus[gpu].part].uplink; }

static double host_rate(const Machine *machine, int gpu) {
    Route route = route_from_host(machine, machine_socket(machine, gpu), gpu);
    return route_rate(&route);
}

static double slower_way(const HostLink *link) { return fmin(link->upload.measured, link->download.measured); }

/* The rate to and from whichever NUMA node is fastest for the GPU. */
static double best_host_rate(const Checkup *checkup, int gpu) {
    const HostLink *own = host_link_of(checkup, gpu), *end = checkup->bandwidth->hosts + checkup->bandwidth->host_count;
    double best = 0;
    for (const HostLink *link = own; link < end && link->device == own->device; link++)
        best = fmax(best, slower_way(link));
    return best;
}

/* A switch's few lanes do no harm if they are fast enough. And a virtual machine may invent its links, so a hop that
 * carries more than it could is not believed. */
static bool is_narrow(const Checkup *checkup, int gpu, int part) {
    const Gpu *card = &checkup->machine->gpus[gpu];
    Link hop = checkup->machine->parts[part].uplink, own = checkup->machine->parts[card->part].uplink;
    return hop.width > 0 && hop.width < card->best_link.width && (part == card->part || hop.rate < own.rate) &&
           best_host_rate(checkup, gpu) < CLEARLY * hop.rate;
}

static void look_for_narrow_hop(const Checkup *checkup, Finding *finding, int gpu) {
    const Part *parts = checkup->machine->parts;
    const Gpu *card = &checkup->machine->gpus[gpu];
    int narrowest = NO_PART;
    for (int part = card->part; parts[part].kind != PART_SOCKET; part = parts[part].parent) {
        if (!is_narrow(checkup, gpu, part)) continue;
        machine_without(checkup, finding)->parts[part].uplink =
            pcie_link(parts[part].uplink.generation, card->best_link.width);
        if (narrowest == NO_PART || parts[part].uplink.rate < parts[narrowest].uplink.rate) narrowest = part;
    }
    if (!parts[card->part].uplink.width) unknown(finding, "GPU %d does not tell the width of its link.", gpu);
    if (narrowest == NO_PART) return;
    found(finding, gpu, "GPU %d (%s) can use %d lanes, but %s is Gen%d x%d and carries %.2f GB/s.", gpu,
          card->pci_address, card->best_link.width,
          narrowest == card->part ? "its link" : "the uplink of a switch or chipset above it",
          parts[narrowest].uplink.generation, parts[narrowest].uplink.width, best_host_rate(checkup, gpu) / 1e9);
}

static void look_for_narrow_links(const Checkup *checkup, Finding *finding) {
    for (int i = 0; i < checkup->gpu_count; i++) look_for_narrow_hop(checkup, finding, checkup->gpus[i]);
}

const Check narrow_link_check = {
    .id = "narrow-link",
    .hardware = true,
    .look = look_for_narrow_links,
    .advice = "Move the card to a slot with all its lanes wired to the CPU; the board's manual says which slots share "
              "lanes or hang off the chipset. Remove any riser. To try a move first, edit the tree from 'ringtrain "
              "topo' and give it to 'ringtrain forecast --machine'.",
    .repair = "Move the cards to slots with all their lanes",
};

/* The machine if each link ran at Gen3 or better, and each card's at the generation of the best like card. */
static Machine *promised_machine(const Machine *described) {
    Machine *machine = machine_copy(described);
    for (Part *part = machine->parts; part < machine->parts + machine->part_count; part++) {
        Link link = part->uplink, least = pcie_link(LEAST_GENERATION, link.width ? link.width : FULL_WIDTH);
        bool is_pcie = part->kind == PART_GPU || (part->kind == PART_SWITCH && link.generation);
        if (is_pcie && link.rate <= least.rate) part->uplink = least;
    }
    for (int gpu = 0; gpu < machine->gpu_count; gpu++) {
        for (int other = 0; other < machine->gpu_count; other++) {
            Link *own = link_of(machine, gpu), *theirs = link_of(machine, other);
            bool alike = strcmp(machine->gpus[gpu].name, machine->gpus[other].name) == 0;
            if (alike && own->width && theirs->generation > own->generation)
                *own = pcie_link(theirs->generation, own->width);
        }
    }
    return machine;
}

static void look_at_host_rate(const Checkup *checkup, Finding *finding, Machine *promised, int gpu, int *slow_count) {
    const HostLink *loaded = host_link_of(checkup, gpu);
    double measured = best_host_rate(checkup, gpu), due = host_rate(promised, gpu);
    if (!rate_is_slow((Rate){measured, due})) return;
    Link link = *link_of(promised, gpu);
    const char *address = promised->gpus[gpu].pci_address;
    Machine *with = machine_with(checkup, finding);
    double memory_rate = with->parts[machine_socket(with, gpu)].memory_rate;
    if (!memory_rate || CLEARLY * measured < memory_rate) link_of(with, gpu)->rate = measured;
    *link_of(machine_without(checkup, finding), gpu) = link;
    finding->gpus[gpu] = true;
    if (++*slow_count > MOST_DESCRIBED) return;

    if (link.width && link.rate == due)
        found(finding, gpu, "GPU %d (%s) moves %.2f GB/s to and from the host, against Gen%d x%d's %.3g.", gpu, address,
              measured / 1e9, link.generation, link.width, due / 1e9);
    else
        found(finding, gpu, "GPU %d (%s) moves %.2f GB/s to and from the host, against its path's %.3g.", gpu, address,
              measured / 1e9, due / 1e9);
    if (loaded->generation && (loaded->generation < link.generation || loaded->width < link.width))
        found(finding, gpu, "Under load its link runs at Gen%d x%d.", loaded->generation, loaded->width);
}

static int node_of_gpu(const Checkup *checkup, int gpu) {
    return checkup->machine->parts[machine_socket(checkup->machine, gpu)].numa_node;
}

/* Where Linux does not say where the memory or the card is, it still shows if other memory is faster. */
static bool has_remote_memory(const Checkup *checkup, int gpu) {
    const HostLink *own = host_link_of(checkup, gpu);
    if (own->node >= 0 && node_of_gpu(checkup, gpu) >= 0) return own->node != node_of_gpu(checkup, gpu);
    return best_host_rate(checkup, gpu) > CLEARLY * slower_way(own);
}

/* Pairs across sockets are not judged, since they have no typical rate. Remote memory is a finding of its own. */
static PairState judge_rate(const Checkup *checkup, int from, int to) {
    const Machine *machine = checkup->machine;
    int a = gpu_of(checkup, from), b = gpu_of(checkup, to);
    bool near = machine_common_part(machine, a, b) != NO_PART || machine->nvlinks[a][b].count;
    Rate rate = pair_faster_way(&checkup->bandwidth->pairs[from][to]);
    if (a == b || !near || has_remote_memory(checkup, a) || isnan(rate.measured + rate.expected)) return PAIR_UNTRIED;
    return rate_is_slow(rate) ? PAIR_BAD : PAIR_GOOD;
}

static void slow_down_pair(const Checkup *checkup, Finding *finding, int a, int b, double rate) {
    Machine *machine = machine_with(checkup, finding);
    if (machine->nvlinks[a][b].count) machine->nvlinks[a][b].rate = machine->nvlinks[b][a].rate = rate;
    else link_of(machine, finding->gpus[a] ? a : b)->rate = rate;
}

/* Describes the first slow pair, and blames each slow pair that no GPU's own link explains. */
static void look_at_pair_rates(const Checkup *checkup, Finding *finding) {
    bool described = false;
    for (int from = 0; from < checkup->devices.count; from++) {
        for (int to = 0; to < checkup->devices.count; to++) {
            int a = gpu_of(checkup, from), b = gpu_of(checkup, to);
            if (judge_rate(checkup, from, to) != PAIR_BAD) continue;
            Rate rate = pair_faster_way(&checkup->bandwidth->pairs[from][to]);
            if (!described)
                found(finding, NO_GPU, "From GPU %d to GPU %d it is %.2f GB/s, against %.3g.", a, b,
                      rate.measured / 1e9, rate.expected / 1e9);
            described = true;
            if (finding->gpus[a] || finding->gpus[b]) continue;
            blame_pair(checkup, finding, from, to, judge_rate);
            slow_down_pair(checkup, finding, a, b, rate.measured);
        }
    }
}

/* What a socket's GPUs move through its memory at once, and what their links alone would let them. */
typedef struct {
    Rate uploads, ring;
    int devices;
} MemoryLoad;

/* A copy through the host crosses the sender's memory twice: in, and out again. */
static MemoryLoad load_on(const Checkup *checkup, int socket) {
    const Bandwidth *bandwidth = checkup->bandwidth;
    MemoryLoad load = {0};
    for (const HostLink *link = bandwidth->hosts; link < bandwidth->hosts + bandwidth->host_count; link++) {
        int gpu = gpu_of(checkup, link->device);
        if (has_remote_memory(checkup, gpu)) return (MemoryLoad){0};
        if (!link->own || machine_socket(checkup->machine, gpu) != socket) continue;
        load.uploads.measured += link->crowded.measured;
        load.uploads.expected += fmin(link->upload.measured, link->crowded.expected);
        load.devices++;
    }
    for (const RingEdge *edge = bandwidth->ring; edge < bandwidth->ring + bandwidth->ring_count; edge++) {
        if (machine_socket(checkup->machine, gpu_of(checkup, edge->from)) != socket) continue;
        double alone = bandwidth->pairs[edge->from][edge->to].one_way[WAY_HOST].measured;
        load.ring.measured += 2 * edge->rates[WAY_HOST].measured;
        load.ring.expected += 2 * fmin(alone, edge->rates[WAY_HOST].expected);
    }
    return load;
}

/* A healthy host may lose some rate when both directions are busy. So a moderate loss counts only beside slow links. */
static void look_at_memory(const Checkup *checkup, Finding *finding, int socket) {
    MemoryLoad load = load_on(checkup, socket);
    bool ring_held_back = CLEARLY * load.ring.measured < load.ring.expected;
    if (load.devices < 2 || checkup->gpu_count < 2 || !(rate_is_slow(load.uploads) || ring_held_back)) return;
    double rate = fmax(load.uploads.measured, load.ring.measured);
    bool links_are_slow = false;
    for (const int *gpu = checkup->gpus; gpu < checkup->gpus + checkup->gpu_count; gpu++)
        links_are_slow |= rate_is_slow(host_link_of(checkup, *gpu)->upload);
    if (!rate_is_slow(load.uploads) && !rate_is_slow(load.ring) && !links_are_slow) return;

    found(finding, NO_GPU,
          "The host's memory is a shared bottleneck: %d GPUs together move no more than %.3g GB/s to and from it, "
          "where their links would carry %.3g.",
          load.devices, rate / 1e9, fmax(load.uploads.expected, load.ring.expected) / 1e9);
    for (const int *gpu = checkup->gpus; gpu < checkup->gpus + checkup->gpu_count; gpu++)
        finding->gpus[*gpu] |= machine_socket(checkup->machine, *gpu) == socket;
    machine_with(checkup, finding)->parts[socket].memory_rate = rate;
}

static void look_for_slow_links(const Checkup *checkup, Finding *finding) {
    if (untimed(checkup, finding)) return;
    Machine *promised = promised_machine(checkup->machine);
    for (int part = 0; part < promised->part_count; part++)
        if (promised->parts[part].kind == PART_SOCKET) look_at_memory(checkup, finding, part);
    int slow_count = 0;
    for (int i = 0; i < checkup->gpu_count; i++)
        look_at_host_rate(checkup, finding, promised, checkup->gpus[i], &slow_count);
    if (slow_count > MOST_DESCRIBED) found(finding, NO_GPU, "In all, %d GPUs fall short like this.", slow_count);
    look_at_pair_rates(checkup, finding);
    free(promised);
}

const Check slow_link_check = {
    .id = "slow-link",
    .hardware = true,
    .look = look_for_slow_links,
    .advice = "In the firmware, check the NUMA mode (memory interleaved across dies halves these rates: choose NUMA, "
              "local or channel interleaving) and the slot's PCIe generation. Then reseat the card and any riser or "
              "NVLink bridge, see that every memory channel has a module, and stop other programs that use the GPU.",
    .repair = "Bring the links and the host's memory up to their due rates",
};

static bool lies_below(const Machine *machine, int gpu, int ancestor) {
    int part = machine->gpus[gpu].part;
    while (part > ancestor) part = machine->parts[part].parent;
    return part == ancestor;
}

/* An edge leaves by the uplink if it leads elsewhere, or through the host. */
static int ring_edges_leaving(const Checkup *checkup, int part) {
    const Bandwidth *bandwidth = checkup->bandwidth;
    int count = 0;
    for (const RingEdge *edge = bandwidth->ring; edge < bandwidth->ring + bandwidth->ring_count; edge++) {
        const Pair *pair = ring_pair(checkup, edge);
        if (!pair || !lies_below(checkup->machine, gpu_of(checkup, edge->from), part)) continue;
        count += pair->mapping != MAPPING_WORKS || !lies_below(checkup->machine, gpu_of(checkup, edge->to), part);
    }
    return count;
}

static void look_at_uplink(const Checkup *checkup, Finding *finding, int part) {
    int below[MAX_GPUS], count = 0;
    double demand = 0, uplink = checkup->machine->parts[part].uplink.rate;
    for (const int *gpu = checkup->gpus; gpu < checkup->gpus + checkup->gpu_count; gpu++) {
        if (!lies_below(checkup->machine, *gpu, part) || rides_nvlink(checkup, *gpu)) continue;
        below[count++] = *gpu;
        demand += link_of(checkup->machine, *gpu)->rate;
    }
    int edges = ring_edges_leaving(checkup, part);
    if (count < 2 || demand <= uplink || (demand <= USUAL_SHARING * uplink && edges < 2)) return;
    const HostLink *link = host_link_of(checkup, below[0]);
    if (link->upload.measured < CLEARLY * link->crowded.measured) return;

    found(finding, NO_GPU,
          "%d GPUs share a switch's uplink of %.3g GB/s: GPU %d gets %.2f GB/s alone, and %.2f in company.", count,
          uplink / 1e9, below[0], link->upload.measured / 1e9, link->crowded.measured / 1e9);
    if (edges > 1) found(finding, NO_GPU, "%d edges of the ring cross it.", edges);
    for (int i = 0; i < count; i++) finding->gpus[below[i]] = true;
    machine_without(checkup, finding)->parts[part].uplink.rate = demand;
}

static void look_for_shared_uplinks(const Checkup *checkup, Finding *finding) {
    if (untimed(checkup, finding)) return;
    for (int part = 0; part < checkup->machine->part_count; part++)
        if (checkup->machine->parts[part].kind == PART_SWITCH) look_at_uplink(checkup, finding, part);
    if (checkup->machine->guessed_links && checkup->gpu_count > 1 && !checkup->devices.simulated)
        unknown(finding, "The machine does not describe all its links.");
}

const Check shared_uplink_check = {
    .id = "shared-uplink",
    .hardware = true,
    .look = look_for_shared_uplinks,
    .advice = "Spread the cards over the switches, or choose GPUs on different ones with --devices. Peer access "
              "within a switch keeps the ring off its uplink, and a data set that fits on the GPUs needs no uploads.",
    .repair = "Give each card an uplink of its own",
};

static void look_for_remote_memory(const Checkup *checkup, Finding *finding) {
    for (const int *gpu = checkup->gpus; gpu < checkup->gpus + checkup->gpu_count; gpu++) {
        const HostLink *own = host_link_of(checkup, *gpu);
        bool placed = own->node >= 0 && node_of_gpu(checkup, *gpu) >= 0;
        if (!placed) unknown(finding, "Linux does not say on which NUMA node GPU %d or its memory is.", *gpu);
        if (!has_remote_memory(checkup, *gpu)) continue;
        if (placed)
            found(finding, *gpu, "GPU %d is on NUMA node %d, but its pinned memory lies on node %d.", *gpu,
                  node_of_gpu(checkup, *gpu), own->node);
        found(finding, *gpu, "GPU %d gets %.2f GB/s from its memory, and %.2f from the best node.", *gpu,
              slower_way(own) / 1e9, best_host_rate(checkup, *gpu) / 1e9);
        link_of(machine_with(checkup, finding), *gpu)->rate *= slower_way(own) / best_host_rate(checkup, *gpu);
    }
}

const Check remote_numa_check = {
    .id = "remote-numa",
    .hardware = true,
    .look = look_for_remote_memory,
    .advice = "Let the process use the cores and the memory of each GPU's node: loosen numactl, taskset, the "
              "container's cpuset or the scheduler's binding, and see that the node has free memory.",
    .repair = "Put each GPU's pinned memory on its own NUMA node",
};
