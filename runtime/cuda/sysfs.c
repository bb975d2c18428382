#include "runtime/cuda/sysfs.h"

#include "base/counting.h"
#include "base/file.h"
#include "base/heap.h"
#include "base/text.h"
#include "cu/launch.h"

#include <ctype.h>
#include <string.h>

enum { MAX_ATTRIBUTE_BYTES = 1 << 16, MAX_NUMA_NODES = 1024, MAX_LANES = 32 };

typedef struct {
    char text[128];
} Attribute;

/* The file's first line. Empty if there is none, or if it does not fit. */
static Attribute attribute(const char *folder, const char *name) {
    Attribute line = {""};
    Error ignored;
    char *path = heap_format("%s/%s", folder, name), *text = file_read(path, MAX_ATTRIBUTE_BYTES, NULL, &ignored);
    size_t length = text ? strcspn(text, "\n") : 0;
    if (text && length < sizeof line.text) memcpy(line.text, text, length);
    free(text);
    free(path);
    return line;
}

static int number(const char *folder, const char *name, int most, int otherwise) {
    Error ignored;
    Attribute line = attribute(folder, name);
    text_to_int(line.text, 0, most, &otherwise, &ignored);
    return otherwise;
}

/* From "8.0 GT/s PCIe" and the like; 0 from "Unknown". */
static int best_generation(const char *folder) {
    static const double gigatransfers[] = {2.5, 5, 8, 16, 32, 64};
    Attribute line = attribute(folder, "max_link_speed");
    double speed = strtod(line.text, NULL);
    for (int i = 0; i < COUNT_OF(gigatransfers); i++)
        if (speed == gigatransfers[i]) return i + 1;
    return 0;
}

static Link known_link(int generation, int width) {
    return generation && width ? pcie_link(generation, width) : (Link){0};
}

/* An idle link slows down, so its speed is taken as the most that both ends can do. Its width is the one that they
 * agreed on, since only that shows a narrow riser. */
static Link link_above(const char *folder) {
    char *port = heap_format("%s/..", folder);
    int generation = (int)smaller(best_generation(folder), best_generation(port));
    free(port);
    return known_link(generation, number(folder, "current_link_width", MAX_LANES, 0));
}

static Iommu iommu_of(const char *root, const char *folder) {
    Attribute type = attribute(folder, "iommu_group/type");
    if (strncmp(type.text, "DMA", strlen("DMA")) == 0) return IOMMU_TRANSLATING;
    if (strcmp(type.text, "identity") == 0) return IOMMU_PASSTHROUGH;
    char *group = heap_format("%s/iommu_group", folder), *groups = heap_format("%s/kernel/iommu_groups", root);
    bool off = file_exists(groups) && !file_exists(group);
    free(groups);
    free(group);
    return off ? IOMMU_OFF : IOMMU_UNKNOWN;
}

/* The last one in the path: some platforms nest a PCI domain within a device. */
static const char *host_bridge_in(const char *path) {
    const char *bridge = NULL;
    for (const char *at = path; (at = strstr(at, "/pci")); at++) bridge = at + 1;
    return bridge;
}

static void name_part(PciPart *pci, const char *folder_name) {
    snprintf(pci->name, sizeof pci->name, "%.*s", (int)strcspn(folder_name, "/"), folder_name);
}

/* Below the root port, the folders come in pairs, and the first of each is a switch's upper port. */
static void walk_down(const char *path, PciPlace *place) {
    const char *name = host_bridge_in(path);
    if (!name) return;
    name_part(&place->bridge, name);
    for (int depth = 0; (name = strchr(name, '/')); depth++) {
        const char *end = strchr(++name, '/');
        if (!end || depth % 2 == 0 || place->switch_count == MAX_SWITCHES) continue;
        PciPart *pci = &place->switches[place->switch_count++];
        char *folder = heap_format("%.*s", (int)(end - path), path);
        name_part(pci, name);
        pci->uplink = link_above(folder);
        free(folder);
    }
}

static char *card_folder(const char *root, const char *pci_address) {
    char *link = heap_format("%s/bus/pci/devices/%s", root, pci_address);
    for (char *digit = strrchr(link, '/'); *digit; digit++) *digit = (char)tolower((unsigned char)*digit);
    char *folder = realpath(link, NULL);
    free(link);
    return folder;
}

bool sysfs_place(const char *root, const char *pci_address, PciPlace *place) {
    *place = (PciPlace){.numa_node = -1};
    char *folder = card_folder(root, pci_address);
    if (!folder) return false;
    place->numa_node = number(folder, "numa_node", MAX_NUMA_NODES, -1);
    snprintf(place->socket.name, sizeof place->socket.name, "node%d", place->numa_node);
    walk_down(folder, place);
    place->link = link_above(folder);
    place->best_link = known_link(best_generation(folder), number(folder, "max_link_width", MAX_LANES, 0));
    Attribute cpus = attribute(folder, "local_cpulist");
    snprintf(place->cpus, sizeof place->cpus, "%s", cpus.text);
    place->iommu = iommu_of(root, folder);
    free(folder);
    return true;
}

static bool add_cpu_range(char *range, cpu_set_t *cpus) {
    Error ignored;
    int first, last;
    const char *start = strsep(&range, "-");
    if (!text_to_int(start, 0, CPU_SETSIZE - 1, &first, &ignored)) return false;
    if (!text_to_int(range ? range : start, first, CPU_SETSIZE - 1, &last, &ignored)) return false;
    for (int cpu = first; cpu <= last; cpu++) CPU_SET(cpu, cpus);
    return true;
}

bool cpu_list_parse(const char *list, cpu_set_t *cpus) {
    char *copy = heap_copy(list), *rest = copy;
    bool valid = true;
    CPU_ZERO(cpus);
    while (valid && rest) valid = add_cpu_range(strsep(&rest, ","), cpus);
    free(copy);
    return valid;
}
