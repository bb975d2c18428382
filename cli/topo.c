/* ringtrain topo: how the GPUs are wired, and the ring that follows from it. */
#include "cli/commands.h"

#include "base/text.h"
#include "cli/flags/groups.h"
#include "cli/report/banner.h"
#include "cli/report/table.h"
#include "cli/report/wiring.h"
#include "comm/ring_order.h"

#include <stdlib.h>

typedef struct {
    DeviceRequest devices;
    Output output;
} Settings;

/* The GPU at each position. */
typedef struct {
    int gpus[MAX_DEVICES];
    int count;
} Ring;

static const OptionUse options[] = {
    USE(device_options, Settings, devices, .without = "kernels"),
    USE(output_options, Settings, output, .without = "csv"),
    {0},
};

static const char *const IOMMU_MODES[] = {"unknown", "off", "passthrough", "translating"};

static Ring ring_of(const DeviceSet *devices) {
    Ring ring = {.count = devices->count};
    ring_order_devices(devices, ring.gpus);
    for (int i = 0; i < ring.count; i++) ring.gpus[i] = devices->items[ring.gpus[i]].card;
    return ring;
}

static int numa_node_of(const Machine *machine, int gpu) {
    return machine->parts[machine_socket(machine, gpu)].numa_node;
}

static void print_column_names(const Machine *machine) {
    printf("%7s", "");
    for (int gpu = 0; gpu < machine->gpu_count; gpu++) printf("GPU%-4d", gpu);
}

/* In nvidia-smi's layout, so that --machine reads it back. */
static void print_matrix(const Machine *machine) {
    print_column_names(machine);
    printf("%-16s NUMA Affinity\n", "CPU Affinity");
    for (int a = 0; a < machine->gpu_count; a++) {
        printf("GPU%-4d", a);
        for (int b = 0; b < machine->gpu_count; b++) printf("%-7s", machine_label(machine, a, b).text);
        printf("%-16s ", *machine->gpus[a].cpus ? machine->gpus[a].cpus : "N/A");
        if (numa_node_of(machine, a) < 0) puts("N/A");
        else printf("%d\n", numa_node_of(machine, a));
    }
    puts("\nNV#: that many NVLinks. PIX: one switch. PXB: several. PHB: a host bridge. NODE: two. SYS: two sockets.");
}

static void print_peer_access(const Machine *machine) {
    for (int a = 0; a < machine->gpu_count; a++) {
        char peers[4 * MAX_GPUS] = "";
        for (int b = 0; b < machine->gpu_count; b++)
            if (machine->peer_access[a][b]) PHRASE_ADD(peers, " ", "%d", b);
        banner_line(stdout, a == 0 ? "peers" : "", "GPU %d can map %s", a, *peers ? peers : "no other");
    }
}

static void print_ring(const Machine *machine, const Ring *ring) {
    banner_start(stdout, "ring");
    printf("%d", ring->gpus[0]);
    for (int i = 0; i < ring->count && ring->count > 1; i++) {
        int from = ring->gpus[i], to = ring->gpus[(i + 1) % ring->count];
        printf(" -%s-> %d", from == to ? "" : machine_label(machine, from, to).text, to);
    }
    putchar('\n');
}

static void print_text(const DeviceSet *devices, const Machine *machine, const Ring *ring) {
    banner_print_devices(devices, stdout);
    putchar('\n');
    wiring_print_tree(machine, stdout);
    if (machine->guessed_links) puts("The source does not give every link's speed, so some of these are guesses.");
    putchar('\n');
    print_matrix(machine);
    putchar('\n');
    print_peer_access(machine);
    banner_line(stdout, "iommu", "%s", IOMMU_MODES[machine->iommu]);
    print_ring(machine, ring);
}

static void write_known(JsonWriter *json, const char *key, bool known, int value) {
    if (known) json_integer(json, key, value);
    else json_null(json, key);
}

static void write_link(JsonWriter *json, const char *key, Link link) {
    json_open_object(json, key);
    write_known(json, "generation", link.generation > 0, link.generation);
    write_known(json, "width", link.width > 0, link.width);
    if (link.rate > 0) json_number(json, "bytes_per_second", link.rate);
    else json_null(json, "bytes_per_second");
    json_close(json);
}

static void write_gpus(JsonWriter *json, const Machine *machine) {
    json_open_array(json, "gpus");
    for (int i = 0; i < machine->gpu_count; i++) {
        const Gpu *gpu = &machine->gpus[i];
        json_open_object(json, NULL);
        json_integer(json, "index", i);
        json_string(json, "name", gpu->name);
        json_string(json, "pci_address", gpu->pci_address);
        json_string(json, "cpus", *gpu->cpus ? gpu->cpus : NULL);
        write_known(json, "numa_node", numa_node_of(machine, i) >= 0, numa_node_of(machine, i));
        write_link(json, "link", machine->parts[gpu->part].uplink);
        write_link(json, "best_link", gpu->best_link);
        json_integer(json, "part", gpu->part);
        json_close(json);
    }
    json_close(json);
}

static void write_parts(JsonWriter *json, const Machine *machine) {
    json_open_array(json, "parts");
    for (const Part *part = machine->parts; part < machine->parts + machine->part_count; part++) {
        json_open_object(json, NULL);
        json_string(json, "kind", wiring_kind_name(part->kind));
        write_known(json, "parent", part->parent != NO_PART, part->parent);
        write_link(json, "link", part->uplink);
        json_close(json);
    }
    json_close(json);
}

static void write_label(JsonWriter *json, const Machine *machine, int a, int b) {
    json_string(json, NULL, machine_label(machine, a, b).text);
}

static void write_access(JsonWriter *json, const Machine *machine, int a, int b) {
    json_bool(json, NULL, machine->peer_access[a][b]);
}

static void write_pairs(JsonWriter *json, const char *key, const Machine *machine,
                        void (*write_cell)(JsonWriter *, const Machine *, int, int)) {
    json_open_array(json, key);
    for (int a = 0; a < machine->gpu_count; a++) {
        json_open_array(json, NULL);
        for (int b = 0; b < machine->gpu_count; b++) write_cell(json, machine, a, b);
        json_close(json);
    }
    json_close(json);
}

static void print_json(const DeviceSet *devices, const Machine *machine, const Ring *ring) {
    banner_print_devices(devices, stderr);
    JsonWriter json = {.file = stdout};
    json_open_object(&json, NULL);
    json_bool(&json, "simulated", devices->simulated);
    json_bool(&json, "guessed_links", machine->guessed_links);
    json_string(&json, "iommu", IOMMU_MODES[machine->iommu]);
    write_gpus(&json, machine);
    write_parts(&json, machine);
    write_pairs(&json, "matrix", machine, write_label);
    write_pairs(&json, "peer_access", machine, write_access);
    json_open_array(&json, "ring");
    for (int i = 0; i < ring->count; i++) json_integer(&json, NULL, ring->gpus[i]);
    json_close(&json);
    json_close(&json);
}

static bool run(Invocation *invocation, Error *error) {
    const Settings *settings = invocation->settings;
    DeviceRequest request = settings->devices;
    request.no_peers = request.no_kernels = true;
    DeviceSet devices;
    if (!devices_open(&request, &devices, error)) return false;
    Machine *machine = provider->describe();
    Ring ring = ring_of(&devices);
    (settings->output.json ? print_json : print_text)(&devices, machine, &ring);
    free(machine);
    devices_close(&devices);
    return true;
}

static const Example examples[] = {
    {"topo", "This machine"},
    {"topo --machine pasted.txt", "The machine on which somebody ran 'nvidia-smi topo -m'"},
    {"topo --devices 0,2,5 --json", "The ring that these three would form"},
    {0},
};

const Command topo_command = {
    .name = "topo",
    .summary = "Show how the GPUs are wired",
    .description = "Prints the PCIe tree with each link's generation, width and typical rate, nvidia-smi's matrix, the "
                   "NUMA nodes, which GPUs can map each other's memory, and the ring that the chosen devices form. "
                   "Nothing is measured.",
    .examples = examples,
    .options = options,
    .settings_bytes = sizeof(Settings),
    .run = run,
};
