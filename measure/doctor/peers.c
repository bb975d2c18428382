/* Checks of peer access: is it there, does it tell the truth, and is it worth having? */
#include "measure/doctor/check.h"

/* The host must win by more than noise. */
static const double HOST_MARGIN = 1.3;

#define FAULTY_MAPPING_ADVICE                                                                                          \
    "ringtrain avoids a mapping that fails its probe, and --transport host avoids them all; other programs may not. "  \
    "The usual cures are to boot with iommu=pt, and to turn off ACS for the PCIe switches in the firmware."

static void look_for_fault(const Checkup *checkup, Finding *finding, Mapping fault, const char *symptom) {
    for (int to = 0; to < checkup->devices.count; to++) {
        for (int from = 0; from < checkup->devices.count; from++) {
            Mapping mapping = checkup->bandwidth->pairs[from][to].mapping;
            int sender = gpu_of(checkup, from), gpu = gpu_of(checkup, to);
            if (mapping == MAPPING_UNVERIFIED)
                unknown(finding, "A second process could not open the GPUs to probe them.");
            if (mapping != fault) continue;
            if (!finding->gpus[gpu])
                found(finding, gpu, "A mapped copy from GPU %d into GPU %d (%s) %s.", sender, gpu,
                      checkup->machine->gpus[gpu].pci_address, symptom);
            machine_with(checkup, finding)->peer_access[sender][gpu] = false;
        }
    }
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
    .advice = FAULTY_MAPPING_ADVICE,
};
const Check peer_hang_check = {
    .id = "peer-hang",
    .hardware = true,
    .look = look_for_hangs,
    .advice = FAULTY_MAPPING_ADVICE,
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
    .advice = "This is usual for GeForce cards and between sockets, and ringtrain hides most of it behind computing. "
              "If it costs much, raise --batch-size, choose GPUs on one socket with --devices, or fit NVLink bridges.",
};

static PairState judge_mapping(const Checkup *checkup, int from, int to) {
    const Rate *ways = checkup->bandwidth->pairs[from][to].one_way;
    if (gpu_of(checkup, from) == gpu_of(checkup, to) || !(ways[WAY_PEER].measured > 0)) return PAIR_UNTRIED;
    return ways[WAY_HOST].measured > HOST_MARGIN * ways[WAY_PEER].measured ? PAIR_BAD : PAIR_GOOD;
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
        machine_with(checkup, finding)->peer_access[from][to] = false;
    }
    if (bandwidth->stuck) unknown(finding, "A copy hung before all mappings were timed.");
}

const Check peer_slower_check = {
    .id = "peer-slower",
    .hardware = true,
    .look = look_for_slow_mappings,
    .advice = "Leave --transport at auto, which takes the faster way on each edge, and give other programs "
              "NCCL_P2P_DISABLE=1. ACS, a translating IOMMU or a CPU that forwards peer traffic badly can be the "
              "cause.",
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
