#include "comm/ring_order.h"

#include "base/heap.h"
#include "comm/communicator.h"
#include "cu/random.h"
#include "tests/comm/all_reduce.h"
#include "tests/comm/crew.h"
#include "tests/test.h"

enum { NUMBERINGS = 20 };

/* The GPUs of the ring, for workers that were dealt `count` of the machine's GPUs at random. */
static void shuffled_ring(const Machine *machine, int count, uint64_t seed, int *ring) {
    int gpus[MAX_GPUS] = {0}, order[MAX_GPUS];
    for (int i = 0; i < machine->gpu_count; i++) {
        int other = (int)(random_draw(seed, (uint64_t)i) % (uint64_t)(i + 1));
        gpus[i] = gpus[other];
        gpus[other] = i;
    }
    ring_order(machine, gpus, count, order);
    CHECK_EQUAL(order[0], 0);
    bool seen[MAX_GPUS] = {0};
    for (int i = 0; i < count; i++) {
        CHECK(order[i] < count && !seen[order[i]]);
        seen[order[i]] = true;
        ring[i] = gpus[order[i]];
    }
}

static bool lies_below(const Machine *machine, int gpu, int top) {
    int part = machine->gpus[gpu].part;
    while (part != NO_PART && part != top) part = machine->parts[part].parent;
    return part == top;
}

static Machine *tree_of_32(void) {
    Machine *machine = machine_create();
    Link link = pcie_link(3, 16);
    for (int socket = 0; socket < 2; socket++) {
        int root = machine_add_part(machine, PART_SOCKET, NO_PART, link);
        for (int branch = 0; branch < 4; branch++) {
            int hub = machine_add_part(machine, PART_SWITCH, root, link);
            for (int gpu = 0; gpu < 4; gpu++) machine_add_gpu(machine, hub, link);
        }
    }
    return machine;
}

TEST(a_ring_leaves_each_branch_of_a_tree_once) {
    Machine *machine = tree_of_32();
    for (int count = 1; count <= machine->gpu_count; count += 1 + count / 3) {
        int ring[MAX_GPUS];
        shuffled_ring(machine, count, (uint64_t)count, ring);
        for (int part = 0; part < machine->part_count; part++) {
            int exits = 0;
            for (int i = 0; i < count; i++)
                exits += lies_below(machine, ring[i], part) && !lies_below(machine, ring[(i + 1) % count], part);
            CHECK(exits <= 1);
        }
    }
    free(machine);
}

static void check_all_nvlink(Machine *machine, int least_links) {
    for (uint64_t seed = 0; seed < NUMBERINGS; seed++) {
        int ring[MAX_GPUS], count = machine->gpu_count;
        shuffled_ring(machine, count, seed, ring);
        for (int i = 0; i < count; i++) CHECK(machine->nvlinks[ring[i]][ring[(i + 1) % count]].count >= least_links);
    }
    free(machine);
}

/* The links of a four-dimensional cube, which a walk through the tree leaves at every second step. */
TEST(a_ring_follows_nvlinks_however_the_gpus_are_numbered) {
    Machine *machine = machine_create();
    int socket = machine_add_part(machine, PART_SOCKET, NO_PART, (Link){0});
    for (int gpu = 0; gpu < 16; gpu++) machine_add_gpu(machine, socket, pcie_link(3, 16));
    for (int gpu = 0; gpu < 16; gpu++)
        for (int bit = 1; bit <= gpu; bit *= 2)
            if (gpu & bit) machine_add_nvlinks(machine, gpu, gpu - bit, (NvLinks){1, 20e9});
    machine_allow_peers(machine, PEERS_ALL);
    check_all_nvlink(machine, 1);
}

static Machine *read_paste(const char *name) {
    Error error;
    Machine *machine = machine_read(test_data(name), &error);
    CHECK_OK(machine, error);
    return machine;
}

TEST(a_dgx1_gets_its_widest_nvlink_ring) {
    check_all_nvlink(read_paste("topo/dgx1-p100.txt"), 1);
    check_all_nvlink(read_paste("topo/dgx1-v100.txt"), 2);
}

TEST(the_all_reduce_is_right_on_a_reordered_ring) {
    const DeviceSet *devices =
        crew_simulate_machine("socket\n  gpu gen3x16\n  gpu gen3x16\n  gpu gen3x16\n  gpu gen3x16\n"
                              "nvlink 0 2 20GB/s\nnvlink 2 1 20GB/s\n"
                              "nvlink 1 3 20GB/s\nnvlink 3 0 20GB/s\n",
                              5);
    Communicator *communicator = test_communicator(devices, TRANSPORT_AUTO, ORDERED_BY_HOST);
    CHECK_EQUAL(communicator->world->ring_order[2], 1);
    check_all_reduce(communicator, ALL_REDUCE_RING);
    communicator_free(communicator);
    crew_close();
}
