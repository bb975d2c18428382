#include "tests/runtime/machine/parsed.h"

static const char EXAMPLE[] = "version 1\n"
                              "peer-access switch      # a comment\n"
                              "interconnect 6.2GB/s\n"
                              "socket\n"
                              "  switch gen3x16\n"
                              "    gpu gen3x16\n"
                              "    gpu gen3x16 memory=12GiB name=Titan\n"
                              "    switch gen3x8\n"
                              "      gpu gen3x16\n"
                              "  bridge\n"
                              "    gpu gen4x16 host-memory=1\n"
                              "socket memory-rate=5GB/s\n"
                              "  gpu gen3x4\n"
                              "  gpu gen3x16 speed=0.7 fault=corrupt\n"
                              "nvlink 1 5 50GB/s\n";

static double rate_of(Route route) { return route_rate(&route); }

TEST(a_file_gives_labels_peers_and_settings) {
    Machine *machine = parsed(EXAMPLE);
    check_row(machine, 0, "X PIX PXB NODE SYS SYS");
    check_row(machine, 5, "SYS NV2 SYS SYS PHB X");
    CHECK(machine->peer_access[0][2] && machine->peer_access[5][1]);
    CHECK(!machine->peer_access[0][3] && !machine->peer_access[4][5] && !machine->peer_access[0][0]);
    CHECK_NEAR(machine->gpus[1].memory_bytes, 12 * 0x1p30, 0);
    CHECK_CONTAINS(machine->gpus[1].name, "Titan");
    CHECK_EQUAL(machine->gpus[3].behaviour.host_socket, machine_socket(machine, 4));
    CHECK_EQUAL(machine->gpus[4].best_link.width, 16);
    CHECK(machine->gpus[5].behaviour.speed == 0.7 && machine->gpus[5].behaviour.fault == FAULT_CORRUPT);
    free(machine);
}

TEST(a_route_is_as_fast_as_its_narrowest_channel) {
    Machine *machine = parsed(EXAMPLE);
    CHECK_NEAR(rate_of(route_between(machine, 0, 1)), 12e9, 1);
    CHECK_NEAR(rate_of(route_between(machine, 0, 2)), 6e9, 1);
    CHECK_NEAR(rate_of(route_between(machine, 3, 5)), 6.2e9, 1);
    CHECK_NEAR(rate_of(route_between(machine, 5, 1)), 50e9, 1);
    CHECK_NEAR(rate_of(route_mapped(machine, 4, 5)), 3e9, 1);
    CHECK_NEAR(rate_of(route_staged(machine, 4, 5)), 2.5e9, 1);
    CHECK_NEAR(rate_of(route_to_host(machine, 3, machine_socket(machine, 3))), 24e9, 1);
    free(machine);
}

TEST(an_nvswitch_gives_each_gpu_one_shared_port) {
    Machine *machine = parsed("nvswitch 240GB/s\nsocket\n gpu gen4x16\n gpu gen4x16\n gpu gen4x16\n");
    check_row(machine, 1, "NV12 X NV12");
    Route first = route_mapped(machine, 0, 1), second = route_mapped(machine, 0, 2);
    CHECK(first.hops[0].channel == second.hops[0].channel && first.hops[1].channel != second.hops[1].channel);
    free(machine);
}

TEST(windows_line_ends_and_tabs_change_nothing) {
    static const char text[] = "\xef\xbb\xbfsocket\r\n\tswitch Gen3x16\r\n\t\tgpu gen3x16\r\n\r\n\tgpu gen3x16";
    Error error;
    test_write_file("machine", text, strlen(text));
    Machine *machine = machine_read("machine", &error);
    CHECK_OK(machine, error);
    check_row(machine, 0, "X PHB");
    free(machine);
}

TEST(mistakes_are_named_with_their_line) {
    check_refused("", "m: it describes no GPU");
    check_refused("version 2\n", "m:1: version: version 2 needs a newer");
    check_refused("socket\n\n gpus gen3x16\n", "m:3: unknown word 'gpus'; did you mean 'gpu'?");
    check_refused("socket\ngpu gen3x16\n", "m:2: gpu: it must be indented under a socket");
    check_refused("socket\n gpu gen3x16\n  gpu gen3x16\n", "m:3: gpu: it cannot be indented under a gpu");
    check_refused("socket\n gpu speed=1\n", "write it like 'gpu gen3x16'");
    check_refused("socket\n gpu gen3x5\n", "'gen3x5' is not a link");
    check_refused("interconnect 0GB/s\n", "'0GB/s' is not a link");
    check_refused("peer-access yes\n", "one of none|switch|socket|all");
    check_refused("socket\n gpu gen3x16 sped=1\n", "did you mean 'speed'?");
    check_refused("socket\n gpu gen3x16 speed=0\n", "m:2: gpu: speed: ");
    check_refused("socket\n gpu gen3x16 speed=1 speed=2\n", "speed is set twice");
    check_refused("socket\n gpu gen3x16 memory=12\n", "'12' is not a size");
    check_refused("socket\n gpu gen3x16 host-memory=1\n gpu gen3x16\n", "m:2: gpu: host-memory: there is no socket 1");
    check_refused("socket\n gpu gen3x16\nnvlink 0 1 20GB/s\n", "no GPU 1");
    check_refused("socket\n gpu gen3x16\nnvlink 0 0 20GB/s\n", "to itself");
}

TEST(limits_are_stated) {
    char text[2048] = "socket\n", *end = strchr(text, 0);
    for (int i = 0; i < MAX_GPUS; i++) end = stpcpy(end, " gpu gen3x16\n");
    free(parsed(text));
    stpcpy(end, " gpu gen3x16\n");
    check_refused(text, "m:66: gpu: a machine has at most 64 GPUs");
}

TEST(a_damaged_file_never_crashes) { check_survives_damage(EXAMPLE); }
