/* nvidia-smi's matrix, between reading it (paste.c) and working out the tree that it came from (matrix.c). */
#pragma once

#include "runtime/machine/machine.h"

/* From near to far. An NVLink hides how the two are joined over PCIe. */
typedef enum {
    DISTANCE_SELF,
    DISTANCE_PIX,
    DISTANCE_PXB,
    DISTANCE_PHB,
    DISTANCE_NODE,
    DISTANCE_SYS,
    DISTANCE_HIDDEN
} Distance;

enum { MAX_COLUMNS = 3 * MAX_GPUS };

typedef struct {
    Distance distances[MAX_COLUMNS]; /* to the GPUs, then to the network cards */
    int nvlinks[MAX_COLUMNS];
    int columns;
    char cpus[128];
    int numa_node;     /* -1 if not given */
    bool without_numa; /* its NUMA Affinity is N/A, as on a machine with one node */
} MatrixRow;

/* What `nvidia-smi topo -p2p` says of a pair. */
typedef enum { PEER_UNSTATED, PEER_OK, PEER_REFUSED } PeerCell;

typedef struct {
    MatrixRow rows[MAX_GPUS];
    PeerCell peers[MAX_GPUS][MAX_GPUS];
    int gpu_count;
} Matrix;

bool matrix_to_machine(const Matrix *matrix, Machine *machine, Error *error);
