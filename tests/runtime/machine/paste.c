#include "base/counting.h"
#include "base/text.h"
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

TEST(four_gpus_with_six_links_to_each_other_are_a_mesh) {
    Machine *machine = parsed("GPU0 X NV6 NV6 NV6\nGPU1 NV6 X NV6 NV6\nGPU2 NV6 NV6 X NV6\nGPU3 NV6 NV6 NV6 X\n");
    CHECK(!machine->nvswitch);
    CHECK_EQUAL(machine->parts[machine->gpus[0].part].uplink.generation, 5);
    free(machine);
}

/* `want` has the label to the last GPU, the CPUs and the NUMA node of each GPU. */
static void check_cells(const char *paste, const char *want) {
    Machine *machine = parsed(paste);
    char got[256] = "";
    for (int gpu = 0; gpu < machine->gpu_count; gpu++)
        PHRASE_ADD(got, "; ", "%s [%s] %d", machine_label(machine, gpu, machine->gpu_count - 1).text,
                   machine->gpus[gpu].cpus, machine->parts[machine_socket(machine, gpu)].numa_node);
    if (strcmp(got, want) != 0) FAIL("got %s, not %s", got, want);
    free(machine);
}

#define HEADER "GPU0 GPU1 CPU Affinity NUMA Affinity GPU NUMA ID\n"

TEST(empty_and_fused_cells_keep_their_meaning) {
    check_cells("GPU0 X NV18 NODE 0-35 0 N/A\nGPU1 NV18 X NODE 1 N/A\n", "NV18 [0-35] 0; X [] 1");
    check_cells(HEADER "GPU0 X NV18 0 2\nGPU1 NV18 X 1 10\n", "NV18 [] 0; X [] 1");
    check_cells(HEADER "GPU0 X SYS N/A 0 N/A\nGPU1 SYS X 3 1 N/A\n", "SYS [] 0; X [3] 1");
    check_cells(HEADER "GPU0 X PHB 0-63 N/A\nGPU1 PHB X 0-63 N/A\n", "PHB [0-63] -1; X [0-63] -1");
    check_cells(HEADER "GPU0XSYS0-15,32-470N/A\nGPU1SYSX16-31,48-631N/A\n", "SYS [0-15,32-47] 0; X [16-31,48-63] 1");
    check_cells("GPU0 X NV120-39 0\nGPU1 NV12 X 0-39 0\n", "NV12 [0-39] 0; X [0-39] 0");
    check_cells("GPU0 X NV120-39 1\nGPU1 NV1 X 20-39 1\n", "NV1 [20-39] 1; X [20-39] 1");
}

TEST(sys_within_a_numa_node_is_one_socket) {
    check_cells("GPU0 X SYS SYS 0-7 0\nGPU1 SYS X SYS 8-15 1\nGPU2 SYS SYS X 8-15 1\n",
                "SYS [0-7] 0; NODE [8-15] 1; X [8-15] 1");
    check_cells("GPU0 X SYS SYS 0-7 N/A\nGPU1 SYS X SYS 8-15 N/A\nGPU2 SYS SYS X 8-15 N/A\n",
                "SYS [0-7] -1; NODE [8-15] -1; X [8-15] -1");
}

TEST(rows_are_found_in_quotations_logs_tables_and_joined_lines) {
    const char *want = "SYS [0-7] 0; X [8-15] 1";
    check_cells("> GPU0 GPU1\n> GPU0 X SYS 0-7 0\n> GPU1 SYS X 8-15 1\nIs the GPU1 SYS link slow?\n", want);
    check_cells("10:00:01 node1: GPU0 X SYS 0-7 0\n10:00:02 node1: GPU1 SYS X 8-15 1\n", want);
    check_cells("| |GPU0|GPU1|\n|---|---|---|\n|GPU0|X|SYS|0-7|0|\n|GPU1|SYS|X|8-15|1|\n", want);
    check_cells("GPU0 GPU1 CPU Affinity NUMA Affinity GPU0 X SYS 0-7 0 GPU1 SYS X 8-15 1 Legend: X = Self", want);
    check_cells("# GPU0 X PIX\n# GPU1 PIX X\nsocket\n  gpu gen3x16\n", "X [] 0");
}

static bool has_peer_access(const char *paste) {
    Machine *machine = parsed(paste);
    bool access = machine->peer_access[0][1];
    free(machine);
    return access;
}

#define NEAR "GPU0 X PHB\nGPU1 PHB X\n"
#define PEERS(word) "GPU0 X " word "\nGPU1 " word " X\n"

TEST(a_p2p_matrix_gives_the_peer_access) {
    CHECK(!has_peer_access(NEAR PEERS("GNS")) && !has_peer_access(PEERS("CNS") NEAR));
    CHECK(has_peer_access("GPU0 X SYS\nGPU1 SYS X\n" PEERS("OK")));
    CHECK(has_peer_access(NEAR PEERS("OK") PEERS("NS")) && has_peer_access(NEAR PEERS("U")));
    CHECK(has_peer_access(NEAR "$ nvidia-smi topo -p2p n\n" PEERS("NS")));
    CHECK(!has_peer_access(NEAR "topo -p2p r\n" PEERS("OK") "topo -p2p w\n" PEERS("NS")));
    check_refused(PEERS("OK"), "only peer access");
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
