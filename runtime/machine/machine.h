/* How a machine's GPUs are wired: a PCIe tree under each socket, and NVLinks beside it.
 *
 *     memory - socket ====== interconnect ====== socket - memory
 *                |                               |    |
 *              switch                           gpu  gpu        Every part has one link upwards, shared by
 *              |    |                                           all that lies below it.
 *             gpu==gpu   NVLink
 *
 * A cluster is several such hosts in one Machine, each with one link to a network that is never the limit itself.
 * Rates are bytes per second each way, as copies typically reach them. */
#pragma once

#include "base/error.h"

#include <stdint.h>

enum { MAX_GPUS = 64, MAX_PARTS = 256, MAX_DEPTH = 12, NO_PART = -1 };

typedef struct {
    int generation, width; /* 0 where only a rate is known */
    double rate;           /* 0: no limit is known */
} Link;

/* A bridge is one of a socket's several PCIe host bridges. A socket with only one needs none. */
typedef enum { PART_SOCKET, PART_BRIDGE, PART_SWITCH, PART_GPU } PartKind;

typedef struct {
    PartKind kind;
    int parent;         /* NO_PART for a socket. Parents come before their children */
    Link uplink;        /* a socket's is the interconnect */
    int host;           /* from 0; those of one host stand side by side */
    int numa_node;      /* of a socket; -1 if unknown */
    double memory_rate; /* of a socket: what all copies to and from its memory share, both ways together. 0: no limit */
} Part;

typedef enum { FAULT_NONE, FAULT_CORRUPT, FAULT_ZEROS, FAULT_HANG } Fault;

/* What only a description can say: how the simulator is to play a GPU. */
typedef struct {
    double flops, memory_rate; /* sustained, per second */
    double speed;              /* scales both */
    double throttle;           /* scales them again, from throttle_after_seconds on */
    double throttle_after_seconds;
    double busy_copy; /* scales the rate of copies from and to the host while it runs a kernel */
    double peer_rate; /* a limit on peer-mapped copies from or into it. 0: none */
    Fault fault;      /* of peer-mapped copies into it, once both of these have passed */
    double fault_after_bytes, fault_after_seconds;
    int host_socket;     /* the part whose memory is pinned for it. NO_PART: its own socket */
    int idle_generation; /* what its link drops to while idle. 0: it does not */
} Behaviour;

/* A middling, healthy card, for descriptions that do not say. */
extern const Behaviour ORDINARY_BEHAVIOUR;

typedef struct {
    int part;
    char name[96], pci_address[16];
    char cpus[128];      /* those near it, such as "0-7,16-23"; empty if unknown */
    double memory_bytes; /* 0 if unknown */
    Link best_link;      /* what the card could do in a better slot */
    Behaviour behaviour;
} Gpu;

typedef enum { IOMMU_UNKNOWN, IOMMU_OFF, IOMMU_PASSTHROUGH, IOMMU_TRANSLATING } Iommu;
typedef enum { PEERS_NONE, PEERS_SWITCH, PEERS_SOCKET, PEERS_ALL } PeerReach;

typedef struct {
    int count;
    double rate; /* of all of them together */
} NvLinks;

/* About 100 KB: keep it on the heap. */
typedef struct {
    Part parts[MAX_PARTS];
    int part_count;
    Gpu gpus[MAX_GPUS]; /* by the driver's ordinal, which is Device.card */
    int gpu_count;
    NvLinks nvlinks[MAX_GPUS][MAX_GPUS];
    bool nvswitch; /* a GPU's links then lead to a switch, and all its peers share them */
    bool peer_access[MAX_GPUS][MAX_GPUS];
    double network_rate, network_seconds; /* each host's link, and the least that a message takes over it */
    Iommu iommu;
    double launch_seconds; /* what it costs the host to enqueue one thing */
    bool guessed_links;    /* the source gave the wiring but no speeds */
} Machine;

/* Building one. Start from machine_create(), and release it with free(). */
Machine *machine_create(void);
Machine *machine_copy(const Machine *machine);

/* Both return the new index, or NO_PART if the machine would pass MAX_PARTS, MAX_GPUS or MAX_DEPTH. */
int machine_add_part(Machine *machine, PartKind kind, int parent, Link uplink);
int machine_add_gpu(Machine *machine, int parent, Link uplink);

/* Sets both directions. */
void machine_add_nvlinks(Machine *machine, int a, int b, NvLinks links);

/* Makes a machine of one host into `hosts` alike. False if that would pass MAX_PARTS or MAX_GPUS. */
bool machine_repeat(Machine *machine, int hosts);

/* Fills peer_access from the finished wiring. GPUs that NVLink joins have it unless `reach` is PEERS_NONE. */
void machine_allow_peers(Machine *machine, PeerReach reach);

Link pcie_link(int generation, int width);

/* A machine file, or pasted `nvidia-smi topo -m`. `name` is for messages. NULL on failure. */
Machine *machine_parse(const char *text, const char *name, Error *error);
Machine *machine_read(const char *path, Error *error);

static inline int machine_host(const Machine *machine, int gpu) { return machine->parts[machine->gpus[gpu].part].host; }
static inline int machine_hosts(const Machine *machine) { return machine_host(machine, machine->gpu_count - 1) + 1; }

/* The part that is the GPU's socket. */
int machine_socket(const Machine *machine, int gpu);

/* The lowest part above both GPUs, or NO_PART if they are on different sockets. */
int machine_common_part(const Machine *machine, int a, int b);

/* nvidia-smi's word for the way between two GPUs: X, NV#, PIX, PXB, PHB, NODE or SYS. Between hosts, NET. */
typedef struct {
    char text[16];
} Label;
Label machine_label(const Machine *machine, int a, int b);
