/* Checks of peer access: is it there, does it tell the truth, and is it worth having? */
#include "measure/doctor/check.h"

#define AVOIDING "ringtrain avoids a mapping that fails its probe, and --transport host avoids them all; NCCL does not."
#define PCIE_CURES                                                                                                     \
    " Over PCIe, the usual cures are to boot with iommu=pt, and to turn off ACS for the switches in the firmware."
#define NVLINK_CURES                                                                                                   \
    " Over NVLink, reseat the bridge, and look for errors in 'nvidia-smi nvlink -e' and for Xid 74 in dmesg. On an "   \
    "NVSwitch, also restart nvidia-fabricmanager."

static void look_for_fault(const Checkup *checkup, Finding *finding, Mapping fault, const char *symptom) {
    bool over_nvlink = false, over_pcie = false;
    for (int to = 0; to < checkup->devices.count; to++) {
        for (int from = 0; from < checkup->devices.count; from++) {
            Mapping mapping = checkup->bandwidth->pairs[from][to].mapping;
            int sender = gpu_of(checkup, from), gpu = gpu_of(checkup, to);
            if (mapping == MAPPING_UNVERIFIED)
                unknown(finding, "A second process could not open the GPUs to probe them.");
            if (mapping != fault) continue;
            bool nvlink = checkup->machine->nvlinks[sender][gpu].count > 0;
            if (!finding->gpus[gpu] || (nvlink && !over_nvlink))
                found(finding, gpu, "A mapped copy over %s from GPU %d into GPU %d (%s) %s.",
                      nvlink ? "NVLink" : "PCIe", sender, gpu, checkup->machine->gpus[gpu].pci_address, symptom);
            *(nvlink ? &over_nvlink : &over_pcie) = true;
            machine_with(checkup, finding)->peer_access[sender][gpu] = false;
        }
    }
    if (over_nvlink) finding->advice = over_pcie ? AVOIDING NVLINK_CURES PCIE_CURES : AVOIDING NVLINK_CURES;
}

static void look_for_corruption(const Checkup *checkup, Finding *finding) {
    look_for_fault(checkup, finding, MAPPING_CORRUPTS, "reported success and delivered wrong data");
}

static void look_for_hangs(const Checkup *checkup, Finding *finding) {
    look_for_fault(checkup, finding, MAPPING_HANGS, "did not finish");
}

const Check peer_corrupt_check = {
    .id = "peer-corrupt",
    .hardware = true,
    .look = look_for_corruption,
    .advice = AVOIDING PCIE_CURES,
    .repair = "Repair the mappings that corrupt",
};
const Check peer_hang_check = {
    .id = "peer-hang",
    .hardware = true,
    .look = look_for_hangs,
    .advice = AVOIDING PCIE_CURES,
    .repair = "Repair the mappings that hang",
};

/* Only the ring's edges count: a DGX-1 lacks peer access between many pairs, and needs none there. */
static void look_for_missing_access(const Checkup *checkup, Finding *finding) {
    const Bandwidth *bandwidth = checkup->bandwidth;
    const RingEdge *first = NULL;
    int count = 0;
    for (const RingEdge *edge = bandwidth->ring; edge < bandwidth->ring + bandwidth->ring_count; edge++) {
        const Pair *pair = ring_pair(checkup, edge);
        if (!pair || pair->mapping != MAPPING_NONE) continue;
        finding->gpus[gpu_of(checkup, edge->from)] = finding->gpus[gpu_of(checkup, edge->to)] = true;
        if (count++ == 0) first = edge;
    }
    if (!first) return;
    found(finding, NO_GPU,
          "%d of the ring's %d edges go through the host for lack of peer access. From GPU %d to GPU %d "
          "that carries %.2f GB/s while all are busy.",
          count, bandwidth->ring_count, gpu_of(checkup, first->from), gpu_of(checkup, first->to),
          first->rates[WAY_HOST].measured / 1e9);
    machine_allow_peers(machine_without(checkup, finding), PEERS_ALL);
}

const Check no_peer_access_check = {
    .id = "no-peer-access",
    .hardware = true,
    .look = look_for_missing_access,
    .advice = "This is usual for GeForce cards and between sockets, and computing may hide it. "
              "If it costs much, raise the batch size, choose GPUs on one socket, or fit NVLink bridges.",
    .repair = "Use cards that have peer access",
};

static PairState judge_mapping(const Checkup *checkup, int from, int to) {
    const Rate *ways = checkup->bandwidth->pairs[from][to].one_way;
    if (gpu_of(checkup, from) == gpu_of(checkup, to) || !(ways[WAY_PEER].measured > 0)) return PAIR_UNTRIED;
    return mapping_is_slow(&checkup->bandwidth->pairs[from][to]) ? PAIR_BAD : PAIR_GOOD;
}

static void look_for_slow_mappings(const Checkup *checkup, Finding *finding) {
    if (untimed(checkup, finding)) return;
    const Bandwidth *bandwidth = checkup->bandwidth;
    for (const RingEdge *edge = bandwidth->ring; edge < bandwidth->ring + bandwidth->ring_count; edge++) {
        if (judge_mapping(checkup, edge->from, edge->to) != PAIR_BAD) continue;
        const Rate *ways = ring_pair(checkup, edge)->one_way;
        int from = gpu_of(checkup, edge->from), to = gpu_of(checkup, edge->to);
        found(finding, NO_GPU, "From GPU %d to GPU %d a mapping carries %.2f GB/s, and the host %.2f.", from, to,
              ways[WAY_PEER].measured / 1e9, ways[WAY_HOST].measured / 1e9);
        blame_pair(checkup, finding, edge->from, edge->to, judge_mapping);
        machine_with(checkup, finding)->gpus[finding->gpus[to] ? to : from].behaviour.peer_rate =
            ways[WAY_PEER].measured;
    }
    if (bandwidth->stuck) unknown(finding, "A copy hung before all mappings were timed.");
}

const Check peer_slower_check = {
    .id = "peer-slower",
    .hardware = true,
    .look = look_for_slow_mappings,
    .advice = "ringtrain takes the faster way on each edge by itself, but NCCL has to be told. ACS, a translating "
              "IOMMU or a CPU that forwards peer traffic badly can be the "
              "cause.",
    .repair = "Bring the mappings up to their links' rate",
};

static void look_at_iommu(const Checkup *checkup, Finding *finding) {
    bool over_pcie = false;
    for (int i = 0; i < checkup->gpu_count; i++) over_pcie |= !rides_nvlink(checkup, checkup->gpus[i]);
    if (checkup->gpu_count == 1 || !over_pcie) return;
    if (checkup->machine->iommu == IOMMU_UNKNOWN)
        unknown(finding, "The machine does not tell its IOMMU's mode, and only root can read ACS.");
    if (checkup->machine->iommu == IOMMU_TRANSLATING)
        found(finding, NO_GPU,
              "The IOMMU translates the GPUs' addresses, under which peer copies over PCIe can be slow, "
              "wrong or endless. What that costs shows in the findings about peers. Only root can read ACS.");
}

const Check iommu_check = {
    .id = "iommu",
    .hardware = true,
    .look = look_at_iommu,
    .advice = "Unless virtual machines need it, boot with iommu=pt, or turn off the IOMMU (VT-d, AMD-Vi) in the "
              "firmware. ringtrain changes no setting itself.",
};
