#include "cli/report/banner.h"

#include "base/heap.h"
#include "base/utf8.h"
#include "cli/report/figure.h"
#include "comm/ranks/world.h"

#include <stdarg.h>
#include <string.h>

void banner_start(FILE *file, const char *label) { fprintf(file, "%-*s", BANNER_INDENT, label); }

void banner_line(FILE *file, const char *label, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = heap_vformat(format, arguments);
    va_end(arguments);
    banner_start(file, label);
    fprintf(file, "%s\n", utf8_make_plain(text));
    free(text);
}

static bool all_alike(const DeviceSet *devices) {
    for (int i = 1; i < devices->count; i++)
        if (strcmp(devices->items[i].name, devices->items[0].name) != 0) return false;
    return true;
}

char *banner_describe_devices(const DeviceSet *devices) {
    const Device *first = &devices->items[0];
    if (devices->simulated) return heap_format("%d simulated GPU%s", devices->count, plural(devices->count));
    if (!all_alike(devices)) return heap_format("%d unlike GPUs", devices->count);
    if (first->slice) return heap_format("%d slice%s of %s", devices->count, plural(devices->count), first->name);
    return heap_format("%d x %s", devices->count, first->name);
}

static void print_ranks(const DeviceSet *devices, FILE *file) {
    for (int first = 0, end = 0; first < devices->count; first = end) {
        int process = devices->items[first].process;
        while (end < devices->count && devices->items[end].process == process) end++;
        if (end - first == 1) banner_line(file, "", "%s has worker %d", world_name(process), first);
        else banner_line(file, "", "%s has workers %d to %d", world_name(process), first, end - 1);
    }
}

void banner_print_devices(const DeviceSet *devices, FILE *file) {
    if (*devices->fallback) fprintf(file, "Using the simulator: %s\n", devices->fallback);
    char *description = banner_describe_devices(devices);
    banner_line(file, "devices", "%s", description);
    free(description);
    if (devices_span_processes(devices)) print_ranks(devices, file);
    if (devices->simulated) return;

    /* The PCI address is what nvidia-smi, which may count cards in another order, agrees on. */
    for (const Device *device = devices->items; device < devices->items + devices->count; device++) {
        if (device > devices->items && devices_share_card(device, device - 1)) continue;
        banner_line(file, "", "GPU %d at %s: %s, sm_%d, %d SMs%s", device->card, device->pci_address, device->name,
                    device->architecture, device->target.sm_count, device->slice ? " a slice" : "");
    }
}

const char *banner_label(const DeviceSet *devices) { return devices->simulated ? " (simulated)" : ""; }
