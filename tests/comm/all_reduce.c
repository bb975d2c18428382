#include "tests/comm/all_reduce.h"

#include "base/heap.h"
#include "tests/comm/crew.h"
#include "tests/test.h"

enum { PEER_LIMIT = 8 }; /* how many others a GPU can map without an NVSwitch */

/* Each round moves WIDTH floats in and out of the buffer, so that what lies past its length acts as a guard. */
enum { PIECE_BYTES = 512, LONGEST = 1531, WIDTH = LONGEST + 5, ROUNDS = 6, FLOATS = ROUNDS * WIDTH };
static const int LENGTHS[ROUNDS] = {LONGEST, 1, 256, 0, 43, 250};

typedef struct {
    Communicator *communicator;
    Collective all_reduce;
    float *rounds[MAX_DEVICES];
    void *buffers[MAX_DEVICES];
} Trial;

Communicator *test_communicator(const DeviceSet *devices, TransportChoice transport, Ordering ordering) {
    Error error;
    CommunicatorSpec spec = {.transport = transport, .ordering = ordering, .piece_bytes = PIECE_BYTES};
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
    communicator_register(communicator, trial.buffers, WIDTH * sizeof(float));
    devices_run(communicator->devices, run_rounds, &trial);
    Error error;
    CHECK_OK(communicator_verify(communicator, &error), error);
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

static void sweep(TransportChoice transport, Ordering ordering, Collective all_reduce, int seeds) {
    for (int ranks = 1; ranks <= 10; ranks++)
        for (int seed = 1; seed <= (ranks <= 3 ? 4 * seeds : seeds); seed++) {
            Communicator *communicator =
                test_communicator(crew_simulate(ranks, 100 * seed + ranks), transport, ordering);
            CHECK_EQUAL(communicator->mesh != NULL, ordering == ORDERED_BY_GPU && ranks > 1 &&
                                                        (transport == TRANSPORT_HOST || ranks <= 1 + PEER_LIMIT));
            check_all_reduce(communicator, all_reduce);
            communicator_free(communicator);
            crew_close();
        }
}

TEST(ring_over_peer_copies) { sweep(TRANSPORT_PEER, ORDERED_BY_HOST, ALL_REDUCE_RING, 1); }
TEST(ring_through_the_host) { sweep(TRANSPORT_HOST, ORDERED_BY_HOST, ALL_REDUCE_RING, 1); }
TEST(staged_gather_through_the_host) { sweep(TRANSPORT_HOST, ORDERED_BY_HOST, ALL_REDUCE_TWO_SHOT, 1); }
TEST(star_through_the_host) { sweep(TRANSPORT_HOST, ORDERED_BY_HOST, ALL_REDUCE_ONE_SHOT, 1); }
TEST(one_shot_over_mappings) { sweep(TRANSPORT_PEER, ORDERED_BY_GPU, ALL_REDUCE_ONE_SHOT, 1); }
TEST(one_shot_through_the_host) { sweep(TRANSPORT_HOST, ORDERED_BY_GPU, ALL_REDUCE_ONE_SHOT, 1); }
TEST(two_shot_over_mappings) { sweep(TRANSPORT_PEER, ORDERED_BY_GPU, ALL_REDUCE_TWO_SHOT, 1); }
TEST(two_shot_through_the_host) { sweep(TRANSPORT_HOST, ORDERED_BY_GPU, ALL_REDUCE_TWO_SHOT, 1); }

SLOW_TEST(all_reduces_under_many_seeds) {
    for (TransportChoice transport = TRANSPORT_PEER; transport <= TRANSPORT_HOST; transport++) {
        sweep(transport, ORDERED_BY_HOST, ALL_REDUCE_RING, 12);
        for (Ordering ordering = ORDERED_BY_GPU; ordering <= ORDERED_BY_HOST; ordering++) {
            sweep(transport, ordering, ALL_REDUCE_TWO_SHOT, 12);
            sweep(transport, ordering, ALL_REDUCE_ONE_SHOT, 12);
        }
    }
}

/* With fractions, another order of the sums would give other bits. */
static void check_same_bits(Communicator *one, Collective its_way, Communicator *other, Collective other_way) {
    static float inputs[MAX_DEVICES][FLOATS];
    float *by_one[MAX_DEVICES] = {0}, *by_other[MAX_DEVICES] = {0};
    int ranks = one->devices->count;
    for (int rank = 0; rank < ranks; rank++)
        for (int i = 0; i < FLOATS; i++) inputs[rank][i] = 1 / crew_whole_number(rank, i, 1000);
    run_trial(one, its_way, inputs, by_one);
    run_trial(other, other_way, inputs, by_other);
    for (int rank = 0; rank < ranks; rank++) {
        crew_check_same("by the other route", rank, by_other[rank], by_one[rank], sizeof inputs[rank]);
        crew_check_same("on another rank", rank, by_other[rank], by_other[0], LONGEST * sizeof(float));
    }
    for (int rank = 0; rank < ranks; rank++) free(by_one[rank]), free(by_other[rank]);
}

static void check_all_routes(const DeviceSet *devices, bool has_mesh) {
    Communicator *copies = test_communicator(devices, TRANSPORT_PEER, ORDERED_BY_HOST);
    check_all_reduce(copies, ALL_REDUCE_RING);
    check_all_reduce(copies, ALL_REDUCE_ONE_SHOT);
    for (TransportChoice transport = TRANSPORT_PEER; transport <= TRANSPORT_HOST; transport++)
        for (Ordering ordering = ORDERED_BY_GPU; ordering <= ORDERED_BY_HOST; ordering++) {
            Communicator *other = test_communicator(devices, transport, ordering);
            CHECK_EQUAL(other->mesh != NULL, has_mesh && ordering == ORDERED_BY_GPU);
            CHECK_EQUAL(other->staged_gather != NULL, transport == TRANSPORT_HOST && devices->count > 2);
            check_same_bits(copies, ALL_REDUCE_RING, other, ALL_REDUCE_TWO_SHOT);
            check_same_bits(copies, ALL_REDUCE_ONE_SHOT, other, ALL_REDUCE_ONE_SHOT);
            communicator_free(other);
        }
    communicator_free(copies);
    crew_close();
}

/* These NVLinks make the ring's order differ from that of the ranks. */
TEST(the_route_does_not_change_the_bits) {
    check_all_routes(crew_simulate_machine("socket\n gpu gen3x16\n gpu gen3x16\n gpu gen3x16\n gpu gen3x16\nnvlink 0 2 "
                                           "20GB/s\nnvlink 2 1 20GB/s\nnvlink 1 3 20GB/s\nnvlink 3 0 20GB/s\n",
                                           7),
                     true);
}

TEST(all_reduces_on_slices_of_a_gpu) { check_all_routes(crew_open_slices(4), true); }
TEST(all_reduces_between_contexts_of_a_gpu) { check_all_routes(crew_open_two_contexts(), false); }

TEST(simulated_slices_agree_on_every_route) {
    check_all_routes(crew_open((DeviceRequest){.devices = "sim", .workers = 3, .split = 3, .simulator_seed = 9}), true);
}
