#include "tests/cli/binary.h"

/* Neighbours by number are never neighbours on the board. */
static const char SHUFFLED[] = "GPU0 X SYS PIX SYS 0-7 0\n"
                               "GPU1 SYS X SYS NV2 8-15 1\n"
                               "GPU2 PIX SYS X SYS 0-7 0\n"
                               "GPU3 SYS NV2 SYS X 8-15 1\n";

static const char *label_at(const Json *topo, int a, int b) {
    return member_array(topo, "matrix")->items[a].items[b].text;
}

static int count_ring_labels(const Json *topo, const char *start) {
    const Json *ring = member_array(topo, "ring");
    int count = 0;
    for (int i = 0; i < ring->count; i++) {
        const char *label = label_at(topo, (int)ring->items[i].number, (int)ring->items[(i + 1) % ring->count].number);
        count += strncmp(label, start, strlen(start)) == 0;
    }
    return count;
}

static void check_shuffled(const char *path) {
    const Json *topo = ringtrain_json("topo --machine %s", path);
    CHECK_EQUAL(member_array(topo, "gpus")->count, 4);
    CHECK_EQUAL(member_number(&member_array(topo, "gpus")->items[3], "numa_node"), 1);
    CHECK_CONTAINS(label_at(topo, 3, 1), "NV2");
    CHECK_EQUAL(count_ring_labels(topo, "SYS"), 2);
}

TEST(topo_reads_a_paste_and_its_own_output) {
    write_text("pasted", SHUFFLED);
    check_shuffled("pasted");
    const char *text = ringtrain_ok("topo --machine pasted")->out;
    CHECK_CONTAINS(text, "simulated");
    CHECK_CONTAINS(text, "guesses");
    write_text("printed", text);
    check_shuffled("printed");
}

TEST(topo_shows_a_narrow_slot_and_the_chosen_gpus_ring) {
    write_text("board", "peer-access none\nsocket\n gpu gen3x16\n gpu gen3x16\n gpu gen3x4\n");
    const char *text = ringtrain_ok("topo --machine board --devices 2,0")->out;
    CHECK_CONTAINS(text, "gpu gen3x4");
    CHECK_CONTAINS(text, "capable of gen3x16");
    CHECK_CONTAINS(text, "GPU 1 can map no other");
    CHECK_CONTAINS(text, "2 -PHB-> 0 -PHB-> 2");
    write_text("broken", "socket\n gpu gen3x17\n");
    ringtrain_refuses("broken:2:", "topo --machine broken");
}

TEST(topo_finds_the_nvlink_ring_of_a_dgx1) {
    CHECK_EQUAL(count_ring_labels(ringtrain_json("topo --machine %s", test_data("topo/dgx1-v100.txt")), "NV"), 8);
    CHECK_EQUAL(count_ring_labels(ringtrain_json("topo --machine %s", test_data("topo/dgx1-p100.txt")), "NV"), 8);
}
