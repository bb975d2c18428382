#include "base/counting.h"
#include "tests/runtime/machine/parsed.h"

static const char TWO_SOCKETS[] = "user@box:~$ nvidia-smi topo -m\n"
                                  "\t\033[4mGPU0\tGPU1\tGPU2\tGPU3\tGPU4\tGPU5\tCPU Affinity\tNUMA Affinity\033[0m\n"
                                  "GPU0\t X \tPIX\tPXB\tNODE\tSYS\tSYS\t0-7,16-23\t0\n"
                                  "GPU1\tPIX\t X \tPXB\tNODE\tSYS\tSYS\t0-7,16-23\t0\n"
                                  "GPU2\tPXB\tPXB\t X \tNODE\tSYS\tSYS\t0-7,16-23\t0\n"
                                  "GPU3\tNODE\tNODE\tNODE\t X \tSYS\tSYS\t0-7,16-23\t0\n"
                                  "GPU4\tSYS\tSYS\tSYS\tSYS\t X \tPHB\t8-15\t1\n"
                                  "GPU5\tSYS\tSYS\tSYS\tSYS\tPHB\t X \t8-15\t1\n"
                                  "\nLegend:\n  X    = Self\n  NV#  = Connection\n"
                                  "\tGPU0\tGPU1\nGPU0\tX\tOK\nGPU1\tOK\tX\n";

TEST(the_tree_gives_back_the_pasted_labels) {
    Machine *machine = parsed(TWO_SOCKETS);
    check_row(machine, 0, "X PIX PXB NODE SYS SYS");
    check_row(machine, 2, "PXB PXB X NODE SYS SYS");
    check_row(machine, 5, "SYS SYS SYS SYS PHB X");
    CHECK_CONTAINS(machine->gpus[1].cpus, "0-7,16-23");
    CHECK_EQUAL(machine->parts[machine_socket(machine, 4)].numa_node, 1);
    CHECK(machine->guessed_links && machine->peer_access[4][5] && !machine->peer_access[0][5]);
    free(machine);
}

TEST(network_cards_show_what_nvlinks_hide) {
    Machine *machine = parsed("  GPU0GPU1GPU2 NIC0 CPU Affinity\r\n"
                              "GPU0 X NV2 NV1 PIX\r\nGPU1 NV2 X SOC PIX\r\nGPU2 NV1\xc2\xa0SOC X SOC\r\n"
                              "NIC0 PIX PIX SOC X\r\n");
    check_row(machine, 0, "X NV2 NV1");
    CHECK_EQUAL(machine->parts[machine_common_part(machine, 0, 1)].kind, PART_SWITCH);
    CHECK_EQUAL(machine_common_part(machine, 0, 2), NO_PART);
    CHECK(!machine->nvswitch && machine->peer_access[0][2]);
    free(machine);
}

TEST(many_links_between_all_pairs_mean_a_switch) {
    Machine *machine = parsed("GPU0 X NV18 NV18\nGPU1 NV18 X NV18\nGPU2 NV18 NV18 X\n");
    CHECK(machine->nvswitch);
    CHECK_EQUAL(machine->parts[machine->gpus[0].part].uplink.generation, 5);
    free(machine);
}

TEST(a_broken_matrix_is_refused) {
    check_refused("GPU0 GPU1 GPU2\nGPU0 X PIX PHB\nGPU1 PIX X PHB\n", "m:3: the row of GPU2 is missing");
    check_refused("GPU0 X PIX\nGPU1 PHB X\n", "m:2: the rows of GPU0 and GPU1 disagree");
    check_refused("GPU0 X PIZ\nGPU1 PIX X\n", "m:1: the row of GPU0 has no label");
    check_refused("GPU0 X PIX PIX\nGPU2 PIX PIX X\n", "m:2: expected the row of GPU1");
    check_refused("GPU0 PIX X\nGPU1 X PIX\n", "must have its X in column 1");
}

TEST(a_damaged_paste_never_crashes) { check_survives_damage(TWO_SOCKETS); }

TEST(pastes_from_the_wild_parse) {
    static const struct {
        const char *file, *second_row;
    } pastes[] = {
        {"topo/1080ti-8gpu.txt", "PIX X PHB PHB SYS SYS SYS SYS"},
        {"topo/3070ti-trimmed.txt", "PHB X"},
        {"topo/a100-escape-codes.txt", "NV12 X NV12 NV12"},
        {"topo/blank-affinity.txt", "NV12 X"},
        {"topo/dgx1-p100.txt", "NV1 X NV1 NV1 SYS NV1 SYS SYS"},
        {"topo/dgx1-v100.txt", "NV1 X NV2 NV1 SYS NV2 SYS SYS"},
        {"topo/k80-4gpu.txt", "PIX X PHB PHB"},
        {"topo/m60-unindented.txt", "SYS X"},
        {"topo/two-sockets-4gpu.txt", "PHB X SYS SYS"},
        {"topo/x1-risers-7gpu.txt", "PIX X PIX PHB PHB PHB PHB"},
    };
    for (int i = 0; i < COUNT_OF(pastes); i++) {
        Error error;
        Machine *machine = machine_read(test_data(pastes[i].file), &error);
        CHECK_OK(machine, error);
        check_row(machine, 1, pastes[i].second_row);
        free(machine);
    }
}
