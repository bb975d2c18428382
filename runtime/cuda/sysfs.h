/* What Linux knows of a card's place. The path of its folder is its way up the PCIe tree:
 *
 *     /sys/devices/pci0000:00/0000:00:01.0/0000:01:00.0/0000:02:08.0/0000:03:00.0
 *                  host bridge  root port   a switch's upper and lower ports  the card
 *
 * In a virtual machine or a container, any of it may be missing. `root` is "/sys", except in tests. */
#pragma once

#include "runtime/machine/machine.h"

#include <sched.h>

enum { MAX_SWITCHES = MAX_DEPTH - 3 }; /* beside them are a socket, a bridge and the card */

/* Cards below the same part give it the same name. */
typedef struct {
    char name[24];
    Link uplink;
} PciPart;

typedef struct {
    int numa_node; /* -1 if unknown */
    PciPart socket, bridge, switches[MAX_SWITCHES];
    int switch_count;
    Link link, best_link; /* the card's own, and what it could do in a better slot */
    char cpus[128];
    Iommu iommu;
} PciPlace;

/* Fills in what it finds, leaving the rest zero. False if the card's folder is not there. */
bool sysfs_place(const char *root, const char *pci_address, PciPlace *place);

/* From a list such as "0-7,16-23". False if it is not one. */
bool cpu_list_parse(const char *list, cpu_set_t *cpus);
