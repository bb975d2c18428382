/* Real machines, played by a made-up sysfs and a made-up NVML. GPU i sits on bus 0xa0 + i. */
#include "base/file.h"
#include "base/heap.h"
#include "runtime/cuda/cuda.h"
#include "runtime/cuda/sysfs.h"
#include "tests/test.h"

#include <unistd.h>

enum { FIRST_BUS = 0xa0, UNSUPPORTED = 3 };

static void put(const char *folder, const char *name, const char *text) {
    Error error;
    char *path = heap_format("sys/devices/%s/%s", folder, name), *slash = strrchr(path, '/');
    *slash = 0;
    CHECK_OK(file_make_folders(path, &error), error);
    *slash = '/';
    test_write_file(path, text, strlen(text));
    free(path);
}

static void put_port(const char *folder, const char *speed, const char *width) {
    put(folder, "max_link_speed", speed);
    put(folder, "current_link_speed", "2.5 GT/s PCIe\n");
    put(folder, "max_link_width", "16\n");
    put(folder, "current_link_width", width);
}

/* A Gen4 card in a port of `port_speed`. */
static void put_gpu(int gpu, const char *port, const char *port_speed, const char *width, const char *node) {
    Error error;
    char *folder = heap_format("%s/0000:%x:00.0", port, FIRST_BUS + gpu);
    char *target = heap_format("../../../devices/%s", folder);
    char *link = heap_format("sys/bus/pci/devices%s", strrchr(folder, '/'));
    put_port(port, port_speed, width);
    put_port(folder, "16.0 GT/s PCIe\n", width);
    put(folder, "numa_node", node);
    put(folder, "local_cpulist", *node == '1' ? "8-15,24\n" : "0-7\n");
    CHECK_OK(file_make_folders("sys/bus/pci/devices", &error), error);
    CHECK(symlink(target, link) == 0);
    free(folder);
    free(target);
    free(link);
}

static Machine *describe(int count, const Nvml *nvml) {
    DeviceSet cards = {.count = count};
    for (int i = 0; i < count; i++) {
        cards.items[i].architecture = 80;
        snprintf(cards.items[i].pci_address, sizeof cards.items[i].pci_address, "0000:%X:00.0",
                 (uint8_t)(FIRST_BUS + i));
    }
    return describe_wiring(&cards, nvml, "sys");
}

static void check_first_row(const Machine *machine, const char *want) {
    char row[256] = "";
    for (int i = 0, length = 0; i < machine->gpu_count; i++) {
        Label label = machine_label(machine, 0, i);
        length += snprintf(row + length, sizeof row - (size_t)length, "%s%s", i ? " " : "", label.text);
    }
    if (strcmp(row, want) != 0) FAIL("GPU 0's row is %s, not %s", row, want);
}

static const Part *part_of(const Machine *machine, int gpu) { return &machine->parts[machine->gpus[gpu].part]; }

#define OUTER "pci0000:00/0000:00:01.0/0000:01:00.0"
#define INNER OUTER "/0000:02:08.0/0000:03:00.0"

TEST(sysfs_gives_the_tree_and_its_links) {
    const char *gen3 = "8.0 GT/s PCIe\n", *gen4 = "16.0 GT/s PCIe\n";
    put_port("pci0000:00/0000:00:01.0", "8 GT/s\n", "8\n");
    put_port(OUTER, gen4, "8\n");
    put_port(OUTER "/0000:02:08.0", gen4, "16\n");
    put_port(INNER, gen4, "16\n");
    put_gpu(0, INNER "/0000:04:08.0", gen4, "16\n", "0\n");
    put_gpu(1, INNER "/0000:04:10.0", gen4, "16\n", "0\n");
    put_gpu(2, OUTER "/0000:02:10.0", gen4, "16\n", "0\n");
    put_gpu(3, "pci0000:00/0000:00:1c.0", gen3, "1\n", "0\n");
    put_gpu(4, "pci0000:40/0000:40:01.0", gen4, "16\n", "0\n");
    put_gpu(5, "pci0000:80/0000:80:01.0", gen4, "16\n", "1\n");
    Machine *machine = describe(6, &(Nvml){0});

    check_first_row(machine, "X PIX PXB PHB NODE SYS");
    Link riser = part_of(machine, 3)->uplink, shared = machine->parts[part_of(machine, 2)->parent].uplink;
    CHECK(riser.generation == 3 && riser.width == 1 && shared.generation == 3 && shared.width == 8);
    CHECK(machine->gpus[3].best_link.generation == 4 && machine->gpus[3].best_link.width == 16);
    CHECK_EQUAL(machine->parts[machine_socket(machine, 5)].numa_node, 1);
    CHECK_CONTAINS(machine->gpus[5].cpus, "8-15,24");
    CHECK(!machine->guessed_links);
    free(machine);
}

TEST(sysfs_gives_the_iommu_mode) {
    const char *card = "pci0000:00/0000:00:01.0/0000:a0:00.0";
    Error error;
    PciPlace place;
    put_gpu(0, "pci0000:00/0000:00:01.0", "Unknown\n", "255\n", "-1\n");
    CHECK(sysfs_place("sys", "0000:A0:00.0", &place) && place.iommu == IOMMU_UNKNOWN);
    CHECK(place.numa_node == -1 && place.link.rate == 0);
    CHECK_OK(file_make_folders("sys/kernel/iommu_groups", &error), error);
    CHECK(sysfs_place("sys", "0000:A0:00.0", &place) && place.iommu == IOMMU_OFF);
    put(card, "iommu_group/type", "identity\n");
    CHECK(sysfs_place("sys", "0000:A0:00.0", &place) && place.iommu == IOMMU_PASSTHROUGH);
    put(card, "iommu_group/type", "DMA-FQ\n");
    CHECK(sysfs_place("sys", "0000:A0:00.0", &place) && place.iommu == IOMMU_TRANSLATING);
}

TEST(a_machine_that_tells_nothing_is_flat_and_guessed) {
    Machine *machine = describe(3, &(Nvml){0});
    check_first_row(machine, "X PHB PHB");
    CHECK(machine->guessed_links && machine->iommu == IOMMU_UNKNOWN && part_of(machine, 2)->uplink.rate > 0);
    free(machine);
}

static char handles[MAX_GPUS];
static int gpu_of(nvmlDevice_t card) { return (int)((char *)card - handles); }

static nvmlReturn_t get_handle(const char *address, nvmlDevice_t *card) {
    *card = (nvmlDevice_t)&handles[strtol(address + strlen("0000:"), NULL, 16) - FIRST_BUS];
    return NVML_SUCCESS;
}

/* Each further GPU joins all earlier ones one level higher. */
static nvmlReturn_t get_ancestor(nvmlDevice_t a, nvmlDevice_t b, unsigned *level) {
    *level = 10 * (unsigned)larger(gpu_of(a), gpu_of(b));
    return NVML_SUCCESS;
}

static nvmlReturn_t get_four(nvmlDevice_t card, unsigned *value) {
    *value = 4;
    return gpu_of(card) == 5 ? UNSUPPORTED : NVML_SUCCESS;
}

TEST(nvml_stands_in_for_sysfs) {
    Machine *machine = describe(6, &(Nvml){.nvmlDeviceGetHandleByPciBusId_v2 = get_handle,
                                           .nvmlDeviceGetTopologyCommonAncestor = get_ancestor,
                                           .nvmlDeviceGetMaxPcieLinkGeneration = get_four,
                                           .nvmlDeviceGetCurrPcieLinkWidth = get_four});
    check_first_row(machine, "X PIX PXB PHB NODE SYS");
    CHECK(part_of(machine, 4)->uplink.generation == 4 && part_of(machine, 4)->uplink.width == 4);
    CHECK_EQUAL(part_of(machine, 5)->uplink.generation, 0);
    free(machine);
}

/* GPUs 0 and 1 have three links, of which one is down. */
static nvmlReturn_t get_link_state(nvmlDevice_t card, unsigned link, unsigned *active) {
    *active = link != 1;
    return gpu_of(card) < 2 && link < 3 ? NVML_SUCCESS : UNSUPPORTED;
}

static nvmlReturn_t get_partner(nvmlDevice_t card, unsigned link, nvmlPciInfo_t *remote) {
    (void)link;
    *remote = (nvmlPciInfo_t){.bus = FIRST_BUS + 1 - (unsigned)gpu_of(card)};
    return NVML_SUCCESS;
}

static nvmlReturn_t get_switch(nvmlDevice_t card, unsigned link, unsigned *type) {
    (void)card, (void)link;
    *type = NVML_NVLINK_DEVICE_TYPE_SWITCH;
    return NVML_SUCCESS;
}

TEST(nvlinks_are_counted_directly_or_through_a_switch) {
    for (int switched = 0; switched < 2; switched++) {
        Machine *machine = describe(3, &(Nvml){.nvmlDeviceGetHandleByPciBusId_v2 = get_handle,
                                               .nvmlDeviceGetNvLinkState = get_link_state,
                                               .nvmlDeviceGetNvLinkRemotePciInfo_v2 = switched ? NULL : get_partner,
                                               .nvmlDeviceGetNvLinkRemoteDeviceType = switched ? get_switch : NULL});
        check_first_row(machine, "X NV2 PHB");
        CHECK_NEAR(machine->nvlinks[1][0].rate, 40e9, 0);
        CHECK_EQUAL(machine->nvswitch, switched);
        free(machine);
    }
}

TEST(cpu_lists_parse) {
    cpu_set_t cpus;
    CHECK(cpu_list_parse("2-4,9,16-17", &cpus));
    CHECK(CPU_COUNT(&cpus) == 6 && CPU_ISSET(4, &cpus) && CPU_ISSET(9, &cpus) && !CPU_ISSET(5, &cpus));
    CHECK(!cpu_list_parse("", &cpus) && !cpu_list_parse("4-2", &cpus) && !cpu_list_parse("0-99999", &cpus));
}
