#include "tests/runtime/machine/parsed.h"

static const char UNLIKE[] = "network 10Gb/s latency=20us\n"
                             "nvswitch 100GB/s\n"
                             "host\n"
                             "  socket\n"
                             "    gpu gen3x16\n"
                             "    gpu gen3x16\n"
                             "host\n"
                             "  socket\n"
                             "    gpu gen3x1\n";

static double rate_between(const Machine *machine, int from, int to) {
    Route route = route_between(machine, from, to);
    return route_rate(&route);
}

TEST(hosts_are_joined_by_the_network_alone) {
    Machine *machine = parsed(UNLIKE);
    check_row(machine, 0, "X NV5 NET");
    CHECK(machine_hosts(machine) == 2 && machine->peer_access[0][1] && !machine->peer_access[0][2]);
    CHECK_NEAR(machine->network_seconds, 20e-6, 1e-12);
    CHECK_NEAR(rate_between(machine, 0, 2), 0.75e9, 1);
    free(machine);
    check_survives_damage(UNLIKE);
}

TEST(a_host_is_repeated_with_its_wiring) {
    Machine *machine = parsed("hosts 3\nnetwork 10Gb/s\nsocket\n gpu gen3x16\nsocket\n gpu gen3x16 host-memory=0\n"
                              "nvlink 0 1 40GB/s\n");
    check_row(machine, 3, "NET NET NV2 X NET NET");
    CHECK_EQUAL(machine->gpus[5].behaviour.host_socket, machine_socket(machine, 4));
    CHECK_NEAR(rate_between(machine, 5, 0), 1.25e9, 1);
    free(machine);
}

TEST(mistaken_clusters_are_refused) {
    check_refused("hosts 2\nsocket\n gpu gen3x16\n", "need a line such as 'network");
    check_refused("hosts 33\nnetwork 1GB/s\nsocket\n gpu gen3x16\n gpu gen3x16\n", "at most 64 GPUs");
    check_refused("socket\nhost\nsocket\n gpu gen3x16\n", "m:2: host: the host before it has no GPU");
    check_refused("socket\n gpu gen3x16\nhost\n", "last host has no GPU");
    check_refused("socket\n gpu gen3x16\nhost\n gpu gen3x16\n", "under a socket");
    check_refused("hosts 2\nsocket\n gpu gen3x16\nhost\nsocket\n gpu gen3x16\n", "not both");
    check_refused("socket\n gpu gen3x16\nhost\nsocket\n gpu gen3x16\nnvlink 0 1 1GB/s\n", "different hosts");
}
