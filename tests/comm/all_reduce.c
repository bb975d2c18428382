#include "tests/comm/all_reduce.h"

#include "base/heap.h"
#include "comm/bulletin.h"
#include "comm/one_hop.h"
#include "comm/ring.h"
#include "tests/comm/crew.h"
#include "tests/test.h"

/* Each round moves WIDTH floats in and out of the buffer, so that what lies past its length acts as a guard. */
enum { PIECE_BYTES = 512, LONGEST = 1531, WIDTH = LONGEST + 5, ROUNDS = 6, FLOATS = ROUNDS * WIDTH };
static const int LENGTHS[ROUNDS] = {LONGEST, 1, 256, 0, 43, 250};

typedef struct {
    Group *group;
    AllReduce *all_reduce;
    float *rounds[MAX_DEVICES], *buffers[MAX_DEVICES];
} Trial;

Group *test_group(const DeviceSet *devices, TransportChoice transport) {
    Error error;
    GroupSpec spec = {
        .traffic = {.ring_bytes = LONGEST * sizeof(float), .one_hop_bytes = LONGEST * sizeof(float), .gathers = true},
        .transport = transport,
        .piece_bytes = PIECE_BYTES};
    Group *group = group_create(devices, &spec, &error);
    CHECK_OK(group, error);
    return group;
}

static void run_rounds(const Device *device, void *shared) {
    const Trial *trial = shared;
    Member *me = &trial->group->members[device->index];
    float *buffer = trial->buffers[me->rank];
    for (int round = 0; round < ROUNDS; round++) {
        float *values = trial->rounds[me->rank] + round * WIDTH;
        CU(cuMemcpyDtoDAsync(address_of(buffer), address_of(values), WIDTH * sizeof(float), me->stream));
        trial->all_reduce(me, buffer_of_floats(buffer, LENGTHS[round]));
        CU(cuMemcpyDtoDAsync(address_of(values), address_of(buffer), WIDTH * sizeof(float), me->stream));
    }
}

/* Sets outputs[rank] to what that worker's rounds end as, for free(). */
static void run_trial(Group *group, AllReduce *all_reduce, float (*inputs)[FLOATS], float **outputs) {
    Trial trial = {.group = group, .all_reduce = all_reduce};
    for (int rank = 0; rank < group->size; rank++) {
        device_enter(group->members[rank].device);
        trial.rounds[rank] = crew_upload(inputs[rank], sizeof inputs[rank]);
        trial.buffers[rank] = crew_upload(inputs[rank], WIDTH * sizeof(float));
    }
    devices_run(group->devices, run_rounds, &trial);
    for (int rank = 0; rank < group->size; rank++) {
        device_enter(group->members[rank].device);
        outputs[rank] = crew_download(group->members[rank].stream, trial.rounds[rank], sizeof inputs[rank]);
    }
}

void check_all_reduce(Group *group, AllReduce *all_reduce) {
    static float inputs[MAX_DEVICES][FLOATS];
    float sums[FLOATS] = {0}, *outputs[MAX_DEVICES] = {0};
    for (int rank = 0; rank < group->size; rank++)
        for (int i = 0; i < FLOATS; i++) sums[i] += inputs[rank][i] = crew_whole_number(rank, i, 100000);
    run_trial(group, all_reduce, inputs, outputs);
    for (int rank = 0; rank < group->size; rank++) {
        for (int i = 0; i < FLOATS; i++)
            if (i % WIDTH < LENGTHS[i / WIDTH]) inputs[rank][i] = sums[i];
        crew_check_same("all-reduce", rank, outputs[rank], inputs[rank], sizeof sums);
        free(outputs[rank]);
    }
}

static void check_transport(const DeviceSet *devices, TransportChoice transport, AllReduce *all_reduce) {
    Group *group = test_group(devices, transport);
    check_all_reduce(group, all_reduce);
    group_free(group);
}

static void sweep(TransportChoice transport, AllReduce *all_reduce, int seeds) {
    for (int workers = 1; workers <= 10; workers++)
        for (int seed = 1; seed <= (workers <= 3 ? 4 * seeds : seeds); seed++) {
            check_transport(crew_simulate(workers, 100 * seed + workers), transport, all_reduce);
            crew_close();
        }
}

TEST(ring_over_peer_copies) { sweep(TRANSPORT_PEER, ring_all_reduce, 1); }
TEST(ring_through_the_host) { sweep(TRANSPORT_HOST, ring_all_reduce, 1); }
TEST(bulletin_through_the_host) { sweep(TRANSPORT_HOST, bulletin_all_reduce, 1); }
TEST(one_hop_over_mappings) { sweep(TRANSPORT_PEER, one_hop_all_reduce, 1); }
TEST(one_hop_through_the_host) { sweep(TRANSPORT_HOST, one_hop_all_reduce, 1); }

SLOW_TEST(all_reduces_under_many_seeds) {
    for (TransportChoice transport = TRANSPORT_AUTO; transport <= TRANSPORT_HOST; transport++) {
        sweep(transport, ring_all_reduce, 12);
        sweep(transport, bulletin_all_reduce, 12);
        sweep(transport, one_hop_all_reduce, 12);
    }
}

/* With fractions, another order of the sums would give other bits. */
static void check_routes_agree(Group *peer, Group *host, AllReduce *all_reduce) {
    static float inputs[MAX_DEVICES][FLOATS];
    float *by_peer[MAX_DEVICES] = {0}, *by_host[MAX_DEVICES] = {0};
    for (int rank = 0; rank < peer->size; rank++)
        for (int i = 0; i < FLOATS; i++) inputs[rank][i] = 1 / crew_whole_number(rank, i, 1000);
    run_trial(peer, all_reduce, inputs, by_peer);
    run_trial(host, all_reduce, inputs, by_host);
    for (int rank = 0; rank < peer->size; rank++) {
        crew_check_same("by the other route", rank, by_host[rank], by_peer[rank], sizeof inputs[rank]);
        crew_check_same("on another worker", rank, by_host[rank], by_host[0], LONGEST * sizeof(float));
    }
    for (int rank = 0; rank < peer->size; rank++) free(by_peer[rank]), free(by_host[rank]);
}

static void check_both_routes(const DeviceSet *devices) {
    Group *peer = test_group(devices, TRANSPORT_PEER), *host = test_group(devices, TRANSPORT_HOST);
    CHECK(peer->meeting && !host->meeting);
    CHECK(!peer->bulletin && !host->bulletin == (devices->count == 2));
    check_all_reduce(peer, ring_all_reduce);
    check_routes_agree(peer, host, ring_all_reduce);
    check_all_reduce(peer, bulletin_all_reduce);
    check_routes_agree(peer, host, bulletin_all_reduce);
    check_all_reduce(peer, one_hop_all_reduce);
    check_routes_agree(peer, host, one_hop_all_reduce);
    group_free(peer);
    group_free(host);
    crew_close();
}

TEST(the_route_does_not_change_the_bits) { check_both_routes(crew_simulate(5, 7)); }
TEST(all_reduces_on_slices_of_a_gpu) { check_both_routes(crew_open_slices(4)); }
TEST(all_reduces_between_contexts_of_a_gpu) { check_both_routes(crew_open_two_contexts()); }
