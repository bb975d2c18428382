#include "runtime/cuda/cuda.h"

#include "base/heap.h"
#include "runtime/cuda/sysfs.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    const DeviceSet *cards;
    const Nvml *nvml;
    nvmlDevice_t handles[MAX_GPUS];
    PciPlace places[MAX_GPUS];
    const PciPart *pci_of_part[MAX_PARTS];
    Machine *machine;
} Survey;

/* Without an answer, two cards are taken to sit in plain slots of one socket. */
static unsigned level_between(const Survey *survey, int a, int b) {
    unsigned level;
    nvmlDevice_t first = survey->handles[a], second = survey->handles[b];
    if (a == b) return 0;
    if (second && NVML_ASK(survey->nvml, nvmlDeviceGetTopologyCommonAncestor, first, second, &level)) return level;
    return NVML_TOPOLOGY_HOSTBRIDGE;
}

/* The cards within `level` of this one share a part, which is named after the first of them. Returns their number. */
static int name_group(const Survey *survey, int gpu, unsigned level, PciPart *pci) {
    int members = 0;
    for (int other = survey->cards->count - 1; other >= 0; other--) {
        if (level_between(survey, gpu, other) > level) continue;
        snprintf(pci->name, sizeof pci->name, "group%d", other);
        members++;
    }
    return members;
}

/* NVML only says how far apart two cards are, so a switch shows only where it joins cards that no lower one does. */
static void place_by_nvml(Survey *survey, int gpu) {
    PciPlace *place = &survey->places[gpu];
    name_group(survey, gpu, NVML_TOPOLOGY_NODE, &place->socket);
    name_group(survey, gpu, NVML_TOPOLOGY_HOSTBRIDGE, &place->bridge);
    PciPart upper = {0}, lower = {0};
    int below_upper = name_group(survey, gpu, NVML_TOPOLOGY_MULTIPLE, &upper);
    int below_lower = name_group(survey, gpu, NVML_TOPOLOGY_SINGLE, &lower);
    if (below_upper > below_lower) place->switches[place->switch_count++] = upper;
    if (below_lower > 1) place->switches[place->switch_count++] = lower;
}

static void links_by_nvml(const Nvml *nvml, nvmlDevice_t card, PciPlace *place) {
    unsigned generation, width;
    if (!NVML_ASK(nvml, nvmlDeviceGetMaxPcieLinkGeneration, card, &generation) || !generation) return;
    if (!place->link.rate && NVML_ASK(nvml, nvmlDeviceGetCurrPcieLinkWidth, card, &width) && width)
        place->link = pcie_link((int)generation, (int)width);
    if (place->best_link.rate || !NVML_ASK(nvml, nvmlDeviceGetMaxPcieLinkWidth, card, &width) || !width) return;
    unsigned own;
    if (NVML_ASK(nvml, nvmlDeviceGetGpuMaxPcieLinkGeneration, card, &own) && own > generation) generation = own;
    place->best_link = pcie_link((int)generation, (int)width);
}

/* A link that nobody would describe is given the rate of Gen3 x16, and the machine says that it is a guess. */
static Link known_or_guessed(Machine *machine, Link link) {
    machine->guessed_links |= !link.rate;
    return link.rate ? link : (Link){.rate = pcie_link(3, 16).rate};
}

/* The part that `pci` names below `parent`, added if it is new. Room is kept for the GPUs, at the cost of detail. */
static int part_for(Survey *survey, PartKind kind, int parent, const PciPart *pci) {
    Machine *machine = survey->machine;
    for (int part = 0; part < machine->part_count; part++)
        if (machine->parts[part].kind == kind && machine->parts[part].parent == parent &&
            strcmp(survey->pci_of_part[part]->name, pci->name) == 0)
            return part;
    if (kind != PART_SOCKET && machine->part_count >= MAX_PARTS - 2 * MAX_GPUS) return parent;
    int part = machine_add_part(machine, kind, parent,
                                kind == PART_SWITCH ? known_or_guessed(machine, pci->uplink) : pci->uplink);
    survey->pci_of_part[part] = pci;
    return part;
}

static bool socket_has_other_bridge(const Survey *survey, const PciPlace *place) {
    for (const PciPlace *other = survey->places; other < survey->places + survey->cards->count; other++)
        if (strcmp(other->socket.name, place->socket.name) == 0 && strcmp(other->bridge.name, place->bridge.name) != 0)
            return true;
    return false;
}

static void add_gpu(Survey *survey, const Device *card, const PciPlace *place) {
    Machine *machine = survey->machine;
    int part = part_for(survey, PART_SOCKET, NO_PART, &place->socket);
    machine->parts[part].numa_node = place->numa_node;
    if (socket_has_other_bridge(survey, place)) part = part_for(survey, PART_BRIDGE, part, &place->bridge);
    for (int i = 0; i < place->switch_count; i++) part = part_for(survey, PART_SWITCH, part, &place->switches[i]);

    Gpu *gpu = &machine->gpus[machine_add_gpu(machine, part, known_or_guessed(machine, place->link))];
    snprintf(gpu->name, sizeof gpu->name, "%s", card->name);
    snprintf(gpu->pci_address, sizeof gpu->pci_address, "%s", card->pci_address);
    snprintf(gpu->cpus, sizeof gpu->cpus, "%s", place->cpus);
    if (place->best_link.rate) gpu->best_link = place->best_link;
    if (place->iommu > machine->iommu) machine->iommu = place->iommu;
}

/* What copies typically reach over one link, each way. */
static NvLinks nvlinks_of(const Device *card, int count) {
    int architecture = card->architecture;
    double rate = architecture >= 100 ? 40e9 : architecture == 86 ? 12e9 : architecture >= 70 ? 20e9 : 18e9;
    return (NvLinks){count, count * rate};
}

static bool leads_to(const Survey *survey, int gpu, unsigned link, int other) {
    nvmlPciInfo_t remote;
    char address[32];
    if (!NVML_ASK(survey->nvml, nvmlDeviceGetNvLinkRemotePciInfo_v2, survey->handles[gpu], link, &remote)) return false;
    snprintf(address, sizeof address, "%04x:%02x:%02x.0", remote.domain, remote.bus, remote.device);
    return strcasecmp(address, survey->cards->items[other].pci_address) == 0;
}

static bool leads_to_switch(const Survey *survey, int gpu, unsigned link) {
    unsigned type;
    return NVML_ASK(survey->nvml, nvmlDeviceGetNvLinkRemoteDeviceType, survey->handles[gpu], link, &type) &&
           type == NVML_NVLINK_DEVICE_TYPE_SWITCH;
}

/* Adds the GPU's direct links, and returns how many lead to an NVSwitch. */
static int follow_nvlinks(Survey *survey, int gpu) {
    int to_switch = 0, direct[MAX_GPUS] = {0};
    for (unsigned link = 0, active; link < NVML_NVLINK_MAX_LINKS; link++) {
        if (!NVML_ASK(survey->nvml, nvmlDeviceGetNvLinkState, survey->handles[gpu], link, &active) || !active) continue;
        if (leads_to_switch(survey, gpu, link)) to_switch++;
        else
            for (int other = 0; other < gpu; other++) direct[other] += leads_to(survey, gpu, link, other);
    }
    for (int other = 0; other < gpu; other++)
        machine_add_nvlinks(survey->machine, gpu, other, nvlinks_of(&survey->cards->items[gpu], direct[other]));
    return to_switch;
}

static void add_nvlinks(Survey *survey) {
    int to_switch[MAX_GPUS];
    for (int gpu = 0; gpu < survey->cards->count; gpu++) {
        to_switch[gpu] = follow_nvlinks(survey, gpu);
        for (int other = 0; other < gpu; other++) {
            int shared = (int)smaller(to_switch[gpu], to_switch[other]);
            if (shared)
                machine_add_nvlinks(survey->machine, gpu, other, nvlinks_of(&survey->cards->items[gpu], shared));
            survey->machine->nvswitch |= shared > 0;
        }
    }
}

Machine *describe_wiring(const DeviceSet *cards, const Nvml *nvml, const char *sysfs_root) {
    Machine *machine = machine_create();
    Survey *survey = NEW(Survey, 1);
    *survey = (Survey){.cards = cards, .nvml = nvml, .machine = machine};
    for (int gpu = 0; gpu < cards->count; gpu++) survey->handles[gpu] = nvml_card(nvml, cards->items[gpu].pci_address);
    for (int gpu = 0; gpu < cards->count; gpu++) {
        if (!sysfs_place(sysfs_root, cards->items[gpu].pci_address, &survey->places[gpu])) place_by_nvml(survey, gpu);
        links_by_nvml(nvml, survey->handles[gpu], &survey->places[gpu]);
    }
    for (int gpu = 0; gpu < cards->count; gpu++) add_gpu(survey, &cards->items[gpu], &survey->places[gpu]);
    add_nvlinks(survey);
    free(survey);
    return machine;
}
