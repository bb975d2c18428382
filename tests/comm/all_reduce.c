#include "tests/comm/all_reduce.h"

#include "base/heap.h"
#include "tests/comm/crew.h"
#include "tests/test.h"

/* Each round moves WIDTH floats in and out of the buffer, so that what lies past its length acts as a guard. */
enum { PIECE_BYTES = 512, LONGEST = 1531, WIDTH = LONGEST + 5, ROUNDS = 6, FLOATS = ROUNDS * WIDTH };
static const int LENGTHS[ROUNDS] = {LONGEST, 1, 256, 0, 43, 250};

typedef struct {
    Communicator *communicator;
    Collective all_reduce;
    float *rounds[MAX_DEVICES], *buffers[MAX_DEVICES];
} Trial;

Communicator *test_communicator(const DeviceSet *devices, TransportChoice transport) {
    Error error;
    CommunicatorSpec spec = {.transport = transport, .piece_bytes = PIECE_BYTES};
    for (Collective collective = ALL_REDUCE_RING; collective <= ALL_REDUCE_ONE_SHOT; collective++)
        communicator_expect(&spec, collective, LONGEST * sizeof(float));
    Communicator *communicator = communicator_create(devices, &spec, &error);
    CHECK_OK(communicator, error);
    return communicator;
}

static void run_rounds(const Device *device, void *shared) {
    const Trial *trial = shared;
    Rank *me = &trial->communicator->ranks[device->index];
    float *buffer = trial->buffers[me->index];
    for (int round = 0; round < ROUNDS; round++) {
        float *values = trial->rounds[me->index] + round * WIDTH;
        CU(cuMemcpyDtoDAsync(address_of(buffer), address_of(values), WIDTH * sizeof(float), me->stream));
        Buffer floats = buffer_of_floats(buffer, LENGTHS[round]);
        collective_run(me, trial->all_reduce, floats);
        if (trial->all_reduce == REDUCE_TO_CHIEF) collective_run(me, BROADCAST_FROM_CHIEF, floats);
        CU(cuMemcpyDtoDAsync(address_of(values), address_of(buffer), WIDTH * sizeof(float), me->stream));
    }
}

/* Sets outputs[rank] to what that worker's rounds end as, for free(). */
static void run_trial(Communicator *communicator, Collective all_reduce, float (*inputs)[FLOATS], float **outputs) {
    Trial trial = {.communicator = communicator, .all_reduce = all_reduce};
    for (int rank = 0; rank < communicator->devices->count; rank++) {
        device_enter(communicator->ranks[rank].device);
        trial.rounds[rank] = crew_upload(inputs[rank], sizeof inputs[rank]);
        trial.buffers[rank] = crew_upload(inputs[rank], WIDTH * sizeof(float));
    }
    devices_run(communicator->devices, run_rounds, &trial);
    for (int rank = 0; rank < communicator->devices->count; rank++) {
        device_enter(communicator->ranks[rank].device);
        outputs[rank] = crew_download(communicator->ranks[rank].stream, trial.rounds[rank], sizeof inputs[rank]);
    }
}

void check_all_reduce(Communicator *communicator, Collective all_reduce) {
    static float inputs[MAX_DEVICES][FLOATS];
    float sums[FLOATS] = {0}, *outputs[MAX_DEVICES] = {0};
    for (int rank = 0; rank < communicator->devices->count; rank++)
        for (int i = 0; i < FLOATS; i++) sums[i] += inputs[rank][i] = crew_whole_number(rank, i, 100000);
    run_trial(communicator, all_reduce, inputs, outputs);
    for (int rank = 0; rank < communicator->devices->count; rank++) {
        for (int i = 0; i < FLOATS; i++)
            if (i % WIDTH < LENGTHS[i / WIDTH]) inputs[rank][i] = sums[i];
        crew_check_same("all-reduce", rank, outputs[rank], inputs[rank], sizeof sums);
        free(outputs[rank]);
    }
}

static void check_transport(const DeviceSet *devices, TransportChoice transport, Collective all_reduce) {
    Communicator *communicator = test_communicator(devices, transport);
    check_all_reduce(communicator, all_reduce);
    communicator_free(communicator);
}

static void sweep(TransportChoice transport, Collective all_reduce, int seeds) {
    for (int workers = 1; workers <= 10; workers++)
        for (int seed = 1; seed <= (workers <= 3 ? 4 * seeds : seeds); seed++) {
            check_transport(crew_simulate(workers, 100 * seed + workers), transport, all_reduce);
            crew_close();
        }
}

TEST(ring_over_peer_copies) { sweep(TRANSPORT_PEER, ALL_REDUCE_RING, 1); }
TEST(ring_through_the_host) { sweep(TRANSPORT_HOST, ALL_REDUCE_RING, 1); }
TEST(staged_gather_through_the_host) { sweep(TRANSPORT_HOST, ALL_REDUCE_TWO_SHOT, 1); }
TEST(one_shot_over_mappings) { sweep(TRANSPORT_PEER, ALL_REDUCE_ONE_SHOT, 1); }
TEST(one_shot_through_the_host) { sweep(TRANSPORT_HOST, ALL_REDUCE_ONE_SHOT, 1); }

SLOW_TEST(all_reduces_under_many_seeds) {
    for (TransportChoice transport = TRANSPORT_AUTO; transport <= TRANSPORT_HOST; transport++) {
        sweep(transport, ALL_REDUCE_RING, 12);
        sweep(transport, ALL_REDUCE_TWO_SHOT, 12);
        sweep(transport, ALL_REDUCE_ONE_SHOT, 12);
    }
}

/* With fractions, another order of the sums would give other bits. */
static void check_routes_agree(Communicator *peer, Communicator *host, Collective all_reduce) {
    static float inputs[MAX_DEVICES][FLOATS];
    float *by_peer[MAX_DEVICES] = {0}, *by_host[MAX_DEVICES] = {0};
    for (int rank = 0; rank < peer->devices->count; rank++)
        for (int i = 0; i < FLOATS; i++) inputs[rank][i] = 1 / crew_whole_number(rank, i, 1000);
    run_trial(peer, all_reduce, inputs, by_peer);
    run_trial(host, all_reduce, inputs, by_host);
    for (int rank = 0; rank < peer->devices->count; rank++) {
        crew_check_same("by the other route", rank, by_host[rank], by_peer[rank], sizeof inputs[rank]);
        crew_check_same("on another worker", rank, by_host[rank], by_host[0], LONGEST * sizeof(float));
    }
    for (int rank = 0; rank < peer->devices->count; rank++) free(by_peer[rank]), free(by_host[rank]);
}

static void check_both_routes(const DeviceSet *devices) {
    Communicator *peer = test_communicator(devices, TRANSPORT_PEER), *host = test_communicator(devices, TRANSPORT_HOST);
    CHECK(peer->one_shot && !host->one_shot);
    CHECK(!peer->staged_gather && !host->staged_gather == (devices->count == 2));
    check_all_reduce(peer, ALL_REDUCE_RING);
    check_routes_agree(peer, host, ALL_REDUCE_RING);
    check_all_reduce(peer, ALL_REDUCE_TWO_SHOT);
    check_routes_agree(peer, host, ALL_REDUCE_TWO_SHOT);
    check_all_reduce(peer, ALL_REDUCE_ONE_SHOT);
    check_routes_agree(peer, host, ALL_REDUCE_ONE_SHOT);
    communicator_free(peer);
    communicator_free(host);
    crew_close();
}

TEST(the_route_does_not_change_the_bits) { check_both_routes(crew_simulate(5, 7)); }
TEST(all_reduces_on_slices_of_a_gpu) { check_both_routes(crew_open_slices(4)); }
TEST(all_reduces_between_contexts_of_a_gpu) { check_both_routes(crew_open_two_contexts()); }
