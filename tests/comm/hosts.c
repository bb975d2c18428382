/* The collectives across hosts, on described clusters in one process, where the simulator can reorder their work. */
#include "base/heap.h"
#include "tests/comm/all_reduce.h"
#include "tests/comm/crew.h"
#include "tests/test.h"

/* A digit for each host: its number of GPUs. */
static const DeviceSet *open_cluster(const char *digits, uint64_t seed) {
    char text[2048] = "network 10Gb/s\npeer-access none\n", *end = text + strlen(text);
    for (const char *digit = digits; *digit; digit++) {
        end = stpcpy(end, "host\nsocket\n");
        for (int gpu = 0; gpu < *digit - '0'; gpu++) end = stpcpy(end, " gpu gen3x16\n");
    }
    return crew_simulate_machine(text, seed);
}

TEST(hosts_of_any_sizes_all_reduce) {
    static const char *const clusters[] = {"11", "22", "23", "41", "132", "333", "1111", "57"};
    CommunicatorSpec spec = {.largest_bytes = {[ALL_REDUCE_HOSTS] = 1 << 20, [REDUCE_TO_CHIEF] = 1 << 20},
                             .piece_bytes = 1 << 10};
    for (int i = 0; i < COUNT_OF(clusters); i++) {
        Error error;
        Communicator *communicator = communicator_create(open_cluster(clusters[i], i + 1), &spec, &error);
        CHECK_OK(communicator, error);
        check_all_reduce(communicator, ALL_REDUCE_HOSTS);
        check_all_reduce(communicator, REDUCE_TO_CHIEF);
        communicator_free(communicator);
        crew_close();
    }
}
