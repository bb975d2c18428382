/* Links that go wrong after the probe has passed them. */
#include "base/heap.h"
#include "comm/collectives.h"
#include "tests/cli/binary.h"
#include "tests/comm/crew.h"

enum { RANKS = 3, FLOATS = 2000, RUNS = 120 };

typedef struct {
    Communicator *communicator;
    Collective collective;
    void *buffers[RANKS];
} Trial;

static void run_often(const Device *device, void *shared) {
    const Trial *trial = shared;
    Rank *me = communicator_rank(trial->communicator, device->index);
    for (int i = 0; i < RUNS; i++)
        collective_run(me, trial->collective, buffer_of_floats(trial->buffers[device->index], FLOATS));
}

/* Whether the ledgers agree after a fault of the link into `victim`. */
static bool verifies(const char *fault, int victim, Collective collective, Ordering ordering, Error *error) {
    char *broken = heap_format("fault=%s fault-after=0.5MB", fault);
    char *text = heap_format("socket\n gpu gen3x16 %s\n gpu gen3x16\n gpu gen3x16 %s\n", victim == 0 ? broken : "",
                             victim == 2 ? broken : "");
    const DeviceSet *devices = crew_simulate_machine(text, 0);
    CommunicatorSpec spec = {.transport = TRANSPORT_PEER, .ordering = ordering};
    communicator_expect(&spec, collective, FLOATS * sizeof(float));
    Trial trial = {communicator_create(devices, &spec, error), collective, {0}};
    CHECK_OK(trial.communicator, *error);
    for (int rank = 0; rank < RANKS; rank++) {
        float values[FLOATS];
        for (int i = 0; i < FLOATS; i++) values[i] = crew_whole_number((uint64_t)rank, i, 1000) * 0x1p-100F;
        device_enter(&devices->items[rank]);
        trial.buffers[rank] = crew_upload(values, sizeof values);
    }
    communicator_register(trial.communicator, trial.buffers, FLOATS * sizeof(float));
    devices_run(devices, run_often, &trial);
    bool verified = communicator_verify(trial.communicator, error);
    communicator_free(trial.communicator);
    crew_close();
    free(text);
    free(broken);
    return verified;
}

TEST(a_corrupt_contribution_is_found_in_every_collective) {
    static const Collective sums[] = {ALL_REDUCE_RING, ALL_REDUCE_TWO_SHOT, ALL_REDUCE_ONE_SHOT, REDUCE_SCATTER,
                                      REDUCE_TO_CHIEF};
    Error error;
    for (int i = 0; i < COUNT_OF(sums); i++)
        for (Ordering ordering = ORDERED_BY_GPU; ordering <= ORDERED_BY_HOST; ordering++) {
            int victim = sums[i] == REDUCE_TO_CHIEF || i % 2 ? 0 : 2;
            CHECK(!verifies(ordering == ORDERED_BY_GPU ? "corrupt" : "zeros", victim, sums[i], ordering, &error));
            CHECK_CONTAINS(error.message, victim ? "into worker 2" : "into worker 0");
        }
    CHECK_OK(verifies("zeros", -1, ALL_REDUCE_TWO_SHOT, ORDERED_BY_GPU, &error), error);
}

TEST(a_corrupt_all_gather_is_found) {
    Error error;
    for (Ordering ordering = ORDERED_BY_GPU; ordering <= ORDERED_BY_HOST; ordering++) {
        CHECK(!verifies("corrupt", 2, ALL_GATHER, ordering, &error));
        CHECK_CONTAINS(error.message, "into worker 2");
        CHECK_OK(verifies("corrupt", -1, ALL_GATHER, ordering, &error), error);
    }
}

TEST(gpus_that_wait_for_a_hung_peer_name_it) {
    write_text("hangs.machine", "socket\n gpu gen3x16\n gpu gen3x16 fault=hang fault-after=1MB\n gpu gen3x16\n");
    setenv("RINGTRAIN_DEADLINE", "0.5", 1);
    static const char *const seeds[] = {"0", "101", "102"}; /* the last two put off all work that no host asks for */
    for (int i = 0; i < COUNT_OF(seeds); i++) {
        setenv("RINGTRAIN_SIM_SEED", seeds[i], 1);
        const Outcome *outcome =
            ringtrain("allreduce --machine hangs.machine --transport peer --algorithm two-shot -b 1M -e 1M");
        CHECK_EQUAL(outcome->status, 1);
        CHECK_CONTAINS(outcome->err, "s for worker");
    }
}

static double microseconds(const char *flags) {
    const Json *rows = member_array(ringtrain_json("allreduce --machine m.machine -n 2 -w 1 -c 0 %s", flags), "rows");
    return member_number(&rows->items[0], "time_us");
}

#define PAIR(settings) "  switch gen3x16\n    gpu gen3x16" settings "\n    gpu gen3x16" settings "\n"

/* On the virtual clock. */
TEST(auto_leaves_slow_mappings_for_small_buffers_too) {
    write_text("m.machine", "socket\n" PAIR(" peer-rate=0.2GB/s") PAIR(" peer-rate=0.2GB/s"));
    CHECK(microseconds("-b 32K -e 32K") < 1.1 * microseconds("-b 32K -e 32K --transport host"));
}

TEST(auto_is_as_fast_as_any_algorithm_on_a_tree) {
    static const char *const sizes[] = {"8K", "64K", "512K"}, *const others[] = {"ring", "one-hop", "two-shot"};
    write_text("m.machine", "socket\n" PAIR("") PAIR(""));
    for (int size = 0; size < COUNT_OF(sizes); size++) {
        char flags[64];
        int length = snprintf(flags, sizeof flags, "-b %s -e %s", sizes[size], sizes[size]);
        double automatic = microseconds(flags);
        for (int other = 0; other < COUNT_OF(others); other++) {
            snprintf(flags + length, sizeof flags - (size_t)length, " --algorithm %s", others[other]);
            CHECK(automatic < 1.1 * microseconds(flags));
        }
    }
}
