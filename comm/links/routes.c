/* Neither transport is always the faster. Across sockets a peer copy can run at a tenth of the rate of staging, and an
 * edge that is fast alone can be slow beside its neighbours. So both are timed, with all edges busy. */
#include "comm/links/routes.h"

enum { TIMED_COPIES = 4 };

/* The host must win by more than noise, for it also costs latency and the bandwidth of its memory. */
static const double HOST_MARGIN = 1.15;

static const char *const FAULTS[MAPPING_KINDS] = {
    [MAPPING_CORRUPTS] = "deliver wrong data",
    [MAPPING_HANGS] = "do not finish",
    [MAPPING_UNVERIFIED] = "could not be verified",
};

static Mapping enable(const Edge *edge, bool silent) {
    Mapping verdict = device_mapping(edge->from, edge->to);
    if (FAULTS[verdict] && !silent)
        warning("peer copies from worker %d (GPU %s) to worker %d (GPU %s) %s; going through the host instead",
                edge->from->index, edge->from->pci_address, edge->to->index, edge->to->pci_address, FAULTS[verdict]);
    if (verdict != MAPPING_WORKS) return verdict;
    device_enter(edge->from);
    return device_map_peer(edge->from, edge->to) ? MAPPING_WORKS : MAPPING_NONE;
}

void routes_map(const CommunicatorSpec *spec, const Pipe *pipes, int count, Mappings *mappings) {
    for (const Pipe *pipe = pipes; spec->transport != TRANSPORT_HOST && pipe < pipes + count; pipe++) {
        Mapping *mapping = &mappings->between[pipe->edge.from->index][pipe->edge.to->index];
        if (pipe->slot_bytes && edge_is_own(&pipe->edge) && *mapping == MAPPING_NONE)
            *mapping = enable(&pipe->edge, spec->silent);
    }
}

/* Moves a pipe to the host if it is clearly faster there. */
static bool keep_faster(const DeviceSet *devices, Pipe *pipes, int count, Error *error) {
    Pipe staged[MAX_DEVICES];
    double rates[MAX_DEVICES], staged_rates[MAX_DEVICES];
    for (int i = 0; i < count; i++) {
        staged[i] = (Pipe){.edge = pipes[i].edge, .slot_bytes = pipes[i].slot_bytes};
        staged[i].edge.transport = VIA_HOST;
    }
    if (!raw_rates(devices, pipes, count, TIMED_COPIES, rates, error) ||
        !raw_rates(devices, staged, count, TIMED_COPIES, staged_rates, error))
        return false;
    for (int i = 0; i < count; i++)
        if (staged_rates[i] > HOST_MARGIN * rates[i]) pipes[i].edge.transport = VIA_HOST;
    return true;
}

bool routes_choose(const DeviceSet *devices, TransportChoice choice, const Mappings *mappings, Pipe *pipes, int count,
                   Error *error) {
    bool in_doubt = false;
    for (Pipe *pipe = pipes; pipe < pipes + count; pipe++) {
        Edge *edge = &pipe->edge;
        Mapping mapping = mappings->between[edge->from->index][edge->to->index];
        bool peer = choice == TRANSPORT_PEER ? !FAULTS[mapping] : mapping == MAPPING_WORKS;
        edge->transport = peer ? VIA_PEER : VIA_HOST;
        if (!edge_is_own(edge)) edge->transport = VIA_NETWORK;
        in_doubt |= edge->transport == VIA_PEER && pipe->slot_bytes && edge->from->card != edge->to->card;
    }
    if (choice != TRANSPORT_HOST) pipes_share(devices, pipes, count, choice == TRANSPORT_PEER);
    return choice != TRANSPORT_AUTO || !in_doubt || keep_faster(devices, pipes, count, error);
}
