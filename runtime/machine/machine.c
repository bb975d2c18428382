#include "runtime/machine/machine.h"

#include "base/heap.h"

#include <stdio.h>

const Behaviour ORDINARY_BEHAVIOUR = {
    .flops = 10e12, .memory_rate = 400e9, .speed = 1, .throttle = 1, .busy_copy = 1, .host_socket = NO_PART};
static const double LAUNCH_SECONDS = 3e-6, NETWORK_SECONDS = 50e-6;

Machine *machine_create(void) {
    Machine *machine = NEW(Machine, 1);
    machine->launch_seconds = LAUNCH_SECONDS;
    machine->network_seconds = NETWORK_SECONDS;
    return machine;
}

Machine *machine_copy(const Machine *machine) {
    Machine *copy = NEW(Machine, 1);
    *copy = *machine;
    return copy;
}

static int depth_of(const Machine *machine, int part) {
    int depth = 0;
    for (; part != NO_PART; part = machine->parts[part].parent) depth++;
    return depth;
}

int machine_add_part(Machine *machine, PartKind kind, int parent, Link uplink) {
    if (machine->part_count == MAX_PARTS || depth_of(machine, parent) == MAX_DEPTH) return NO_PART;
    machine->parts[machine->part_count] = (Part){.kind = kind, .parent = parent, .uplink = uplink, .numa_node = -1};
    if (parent != NO_PART) machine->parts[machine->part_count].host = machine->parts[parent].host;
    return machine->part_count++;
}

int machine_add_gpu(Machine *machine, int parent, Link uplink) {
    int part = machine->gpu_count < MAX_GPUS ? machine_add_part(machine, PART_GPU, parent, uplink) : NO_PART;
    if (part == NO_PART) return NO_PART;
    Gpu *gpu = &machine->gpus[machine->gpu_count];
    *gpu = (Gpu){.part = part, .name = "Simulated GPU", .best_link = uplink, .behaviour = ORDINARY_BEHAVIOUR};
    snprintf(gpu->pci_address, sizeof gpu->pci_address, "0000:%02x:00.0", (uint8_t)(machine->gpu_count + 1));
    return machine->gpu_count++;
}

void machine_add_nvlinks(Machine *machine, int a, int b, NvLinks links) {
    machine->nvlinks[a][b] = machine->nvlinks[b][a] = links;
}

static int shifted(int part, int by) { return part == NO_PART ? NO_PART : part + by; }

static void append_host(Machine *machine, int host, int parts, int gpus) {
    int sockets = 0;
    for (int i = 0; i < parts; i++) sockets += machine->parts[i].kind == PART_SOCKET;
    for (int i = 0; i < parts; i++) {
        Part *part = &machine->parts[machine->part_count++];
        *part = machine->parts[i];
        part->host = host;
        part->parent = shifted(part->parent, host * parts);
        if (part->kind == PART_SOCKET) part->numa_node += host * sockets;
    }
    for (int i = 0; i < gpus; i++) {
        Gpu *gpu = &machine->gpus[machine->gpu_count++];
        *gpu = machine->gpus[i];
        gpu->part += host * parts;
        gpu->behaviour.host_socket = shifted(gpu->behaviour.host_socket, host * parts);
        for (int j = 0; j < gpus; j++) machine->nvlinks[host * gpus + i][host * gpus + j] = machine->nvlinks[i][j];
    }
}

bool machine_repeat(Machine *machine, int hosts) {
    int parts = machine->part_count, gpus = machine->gpu_count;
    if (hosts * parts > MAX_PARTS || hosts * gpus > MAX_GPUS) return false;
    for (int host = 1; host < hosts; host++) append_host(machine, host, parts, gpus);
    return true;
}

static bool within_reach(const Machine *machine, int a, int b, PeerReach reach) {
    if (a == b || reach == PEERS_NONE || machine_host(machine, a) != machine_host(machine, b)) return false;
    if (reach == PEERS_ALL || machine->nvlinks[a][b].count > 0) return true;
    int common = machine_common_part(machine, a, b);
    return common != NO_PART && (reach == PEERS_SOCKET || machine->parts[common].kind == PART_SWITCH);
}

void machine_allow_peers(Machine *machine, PeerReach reach) {
    for (int a = 0; a < machine->gpu_count; a++)
        for (int b = 0; b < machine->gpu_count; b++) machine->peer_access[a][b] = within_reach(machine, a, b, reach);
}

/* Sixteen lanes of the third generation carry about 12 GB/s of payload, and each generation doubles the last. */
Link pcie_link(int generation, int width) {
    double rate = 3e9 * width / 16;
    for (int i = 1; i < generation; i++) rate *= 2;
    return (Link){.generation = generation, .width = width, .rate = rate};
}

static int parent_of(const Machine *machine, int gpu) { return machine->parts[machine->gpus[gpu].part].parent; }

int machine_socket(const Machine *machine, int gpu) {
    int part = machine->gpus[gpu].part;
    while (machine->parts[part].parent != NO_PART) part = machine->parts[part].parent;
    return part;
}

/* Parents come first, so the later of two different parts is never above the other. */
int machine_common_part(const Machine *machine, int a, int b) {
    int left = parent_of(machine, a), right = parent_of(machine, b);
    while (left != right) {
        if (left > right) left = machine->parts[left].parent;
        else right = machine->parts[right].parent;
    }
    return left;
}

static bool under_bridge(const Machine *machine, int gpu) {
    for (int part = parent_of(machine, gpu); part != NO_PART; part = machine->parts[part].parent)
        if (machine->parts[part].kind == PART_BRIDGE) return true;
    return false;
}

static const char *pcie_label(const Machine *machine, int a, int b) {
    if (a == b) return "X";
    if (machine_host(machine, a) != machine_host(machine, b)) return "NET";
    int common = machine_common_part(machine, a, b);
    if (common == NO_PART) return "SYS";
    PartKind kind = machine->parts[common].kind;
    if (kind == PART_SWITCH) return parent_of(machine, a) == parent_of(machine, b) ? "PIX" : "PXB";
    return kind == PART_SOCKET && (under_bridge(machine, a) || under_bridge(machine, b)) ? "NODE" : "PHB";
}

Label machine_label(const Machine *machine, int a, int b) {
    Label label;
    int nvlinks = machine->nvlinks[a][b].count;
    if (nvlinks > 0) snprintf(label.text, sizeof label.text, "NV%d", nvlinks);
    else snprintf(label.text, sizeof label.text, "%s", pcie_label(machine, a, b));
    return label;
}
