/* A mesh lets the GPUs order a collective themselves. Every rank has a mailbox of flags that all the others can write,
 * and a barrier is a small kernel that sets its flag in each mailbox and waits for those in its own. No host thread
 * waits for another, so these collectives can be captured in a graph.
 *
 * A mapped mesh reaches its peers' memory directly. Without peer access the mesh is staged: the mailboxes lie in pinned
 * memory, and kernels move the data through it, as those of NCCL's shared-memory transport do. */
#pragma once

#include "comm/group.h"
#include "comm/rank.h"
#include "runtime/watchdog.h"

typedef struct {
    Peers peers;
    Arena arena;
    Program *kernels;
    int one_shot_launches;
} MeshRank;

/* The launches of MeshRank.kernels. */
enum { SUM_INTO_OWN, SUM_INTO_ALL, COPY_TO_OTHERS, COPY_ONE, CHECKSUM_CHUNKS, BARRIER, ONE_SHOT };

/* Arrays that correspond, one on each rank. */
typedef struct {
    char *data[MAX_PEERS];
    size_t bytes;
} MeshWindow;

typedef struct {
    const Group *world;
    bool staged;
    bool checked; /* contributions cross a peer link, so they are entered in the ranks' ledgers */
    Precision precision;
    MeshRank ranks[MAX_PEERS];
    MeshWindow *windows;
    int window_count;

    char *pinned; /* holds the watch, and if staged the mailboxes and the stages */
    char *stages; /* for even and odd rounds, each rank's pieces for each rank */
    size_t piece_bytes;
    Wait watch;
    bool shares_card;
    Handoff arrivals[MAX_PEERS]; /* for mesh_align() */
} Mesh;

/* mesh.c */

/* Whether these devices can wait for each other on the GPU at all, and whether they can also map each other. */
bool mesh_is_possible(const DeviceSet *devices);
bool mesh_map(const DeviceSet *devices);

/* `spec` has only `world`, `staged` and `precision`. NULL on failure. */
Mesh *mesh_create(const Mesh *spec, size_t largest_bytes, Error *error);
void mesh_free(Mesh *mesh);

void mesh_register(Mesh *mesh, void *const *data, size_t bytes);
void mesh_unregister_all(Mesh *mesh);

/* The window that holds this rank's buffer, or NULL. */
const MeshWindow *mesh_window(const Mesh *mesh, int rank, Buffer buffer);

/* Slices of one card share the driver's queues and locks, so work that waits for a barrier can block work that the
 * barrier waits for. Their threads therefore meet before they enqueue a barrier: all that it needs is then ahead of all
 * that needs it. Between whole cards this does nothing. */
void mesh_align(Mesh *mesh, int rank);

void mesh_barrier(Rank *me, const Mesh *mesh, bool follows_kernel);
void mesh_launch(Rank *me, const Mesh *mesh, int kernel, const void *args, uint32_t words, bool follows_kernel);

/* Between the GPU and pinned memory, by a kernel. With the driver's own copies between the barriers, slices deadlock.
 */
void mesh_copy(Rank *me, const Mesh *mesh, void *to, const void *from, uint32_t words, CUstream stream);

/* Up to ONE_SHOT_WORDS, in one kernel. */
void mesh_one_shot(Rank *me, const Mesh *mesh, Buffer buffer);

/* two_shot.c. The first shot sums each chunk on its owner, and the second hands it to all. */

typedef struct {
    bool sums, gathers;
    bool in_rank_order; /* otherwise chunks are added up in the order of the ring */
} Shots;

/* On a mapped mesh the buffer must lie in a window. */
void mesh_two_shot(Rank *me, const Mesh *mesh, Buffer buffer, Shots shots);
