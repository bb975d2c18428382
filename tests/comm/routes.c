#include "base/file.h"
#include "base/heap.h"
#include "tests/comm/all_reduce.h"
#include "tests/comm/crew.h"
#include "tests/test.h"

#include <unistd.h>

/* Two pairs of GPUs, each on a switch. */
static const DeviceSet *open_pairs(const char *peer_access, const char *settings_of_gpu_2) {
    char *text = heap_format("peer-access %s\nsocket\n"
                             "  switch gen3x16\n    gpu gen3x16\n    gpu gen3x16\n"
                             "  switch gen3x16\n    gpu gen3x16 %s\n    gpu gen3x16\n",
                             peer_access, settings_of_gpu_2);
    const DeviceSet *devices = crew_simulate_machine(text, 3);
    free(text);
    return devices;
}

/* `initials` has the first letter of the transport from each worker to the next. */
static void check_ring(const Communicator *communicator, const char *initials) {
    char got[MAX_DEVICES + 1] = "";
    for (int rank = 0; rank < communicator->devices->count; rank++)
        got[rank] = "phn"[group_pipe_to_next(communicator->world, rank)->edge.transport];
    CHECK_CONTAINS(got, initials);
}

static void check_routes(const DeviceSet *devices, TransportChoice choice, const char *initials, bool has_mapped_mesh) {
    Communicator *communicator = test_communicator(devices, choice, ORDERED_BY_GPU);
    check_ring(communicator, initials);
    CHECK_EQUAL(communicator->mesh && !communicator->mesh->staged, has_mapped_mesh);
    check_all_reduce(communicator, ALL_REDUCE_RING);
    check_all_reduce(communicator, ALL_REDUCE_ONE_SHOT);
    check_all_reduce(communicator, ALL_REDUCE_TWO_SHOT);
    communicator_free(communicator);
    crew_close();
}

TEST(edges_without_a_mapping_go_through_the_host) {
    check_routes(open_pairs("all", ""), TRANSPORT_AUTO, "pppp", true);
    check_routes(open_pairs("switch", ""), TRANSPORT_AUTO, "phph", false);
    check_routes(open_pairs("none", ""), TRANSPORT_AUTO, "hhhh", false);
}

TEST(peer_copies_need_no_mapping_if_asked_for) { check_routes(open_pairs("none", ""), TRANSPORT_PEER, "pppp", false); }

TEST(the_host_transport_enables_no_peer_access) {
    const DeviceSet *devices = open_pairs("all", "");
    communicator_free(test_communicator(devices, TRANSPORT_HOST, ORDERED_BY_FASTEST));
    device_enter(&devices->items[0]);
    CHECK_EQUAL(provider->driver.cuCtxDisablePeerAccess(devices->items[1].context), CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);
    crew_close();
}

static void check_fault(const char *fault, TransportChoice choice, const char *complaint) {
    int original = dup(STDERR_FILENO);
    FILE *log = fopen("warnings", "w");
    const DeviceSet *devices = open_pairs("all", fault);
    CHECK(log && dup2(fileno(log), STDERR_FILENO) >= 0);
    communicator_free(test_communicator(devices, choice, ORDERED_BY_GPU));
    CHECK(dup2(original, STDERR_FILENO) >= 0 && fclose(log) == 0);

    Error error;
    char *warnings = file_read("warnings", 1 << 20, NULL, &error);
    CHECK_OK(warnings, error);
    CHECK_CONTAINS(warnings, "to worker 2");
    CHECK_CONTAINS(warnings, complaint);
    CHECK(!strstr(warnings, "to worker 0") && !strstr(warnings, "to worker 1") && !strstr(warnings, "to worker 3"));
    free(warnings);
    check_routes(devices, choice, "phpp", false);
}

TEST(a_corrupting_mapping_is_avoided) { check_fault("fault=corrupt", TRANSPORT_AUTO, "deliver wrong data"); }
TEST(a_mapping_that_delivers_zeros_is_avoided) { check_fault("fault=zeros", TRANSPORT_PEER, "deliver wrong data"); }
TEST(a_hanging_mapping_is_avoided) { check_fault("fault=hang", TRANSPORT_AUTO, "do not finish"); }

TEST(slow_peer_copies_lose_to_the_host) {
    Error error;
    CommunicatorSpec spec = {.largest_bytes[ALL_REDUCE_RING] = 1 << 20};
    Communicator *communicator = communicator_create(open_pairs("all", "peer-rate=2GB/s"), &spec, &error);
    CHECK_OK(communicator, error);
    check_ring(communicator, "phhp");
    communicator_free(communicator);
    crew_close();
}
