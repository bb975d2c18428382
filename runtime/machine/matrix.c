/* From labels to a tree. GPUs within PIX of each other share a switch, those within PXB a switch above that, those
 * within PHB a host bridge, and those within NODE a socket. Where an NVLink hides the label, a network card near both
 * GPUs, or their CPUs, may still give it away. Labels say nothing of speeds, so those are guessed. */
#include "runtime/machine/matrix.h"

#include "runtime/machine/parse.h"

#include <stdio.h>
#include <string.h>

/* An H100 has 18 NVLinks. On the largest board without a switch, four of them have six to each other. */
enum { MESH_GPUS = 4, MESH_LINKS = 6 };

/* For each distance, each GPU's group, which is named after its first member. */
typedef struct {
    int first[DISTANCE_SYS][MAX_GPUS];
} Groups;

/* The same CPUs alone do not tell: older drivers print those that the process may use, whatever the socket. */
static bool on_one_node(const MatrixRow *a, const MatrixRow *b) {
    if (a->numa_node >= 0 || b->numa_node >= 0) return a->numa_node == b->numa_node;
    return a->without_numa && b->without_numa && *a->cpus && strcmp(a->cpus, b->cpus) == 0;
}

static bool on_two_nodes(const MatrixRow *a, const MatrixRow *b) {
    return a->numa_node >= 0 && b->numa_node >= 0 && a->numa_node != b->numa_node;
}

/* Some drivers print SYS between the host bridges of one NUMA node. */
static Distance distance_between(const Matrix *matrix, int a, int b) {
    const MatrixRow *left = &matrix->rows[a], *right = &matrix->rows[b];
    Distance nearest = left->distances[b];
    if (nearest == DISTANCE_SYS && on_one_node(left, right)) return DISTANCE_NODE;
    if (nearest != DISTANCE_HIDDEN || on_two_nodes(left, right)) return nearest;
    for (int card = matrix->gpu_count; card < left->columns && card < right->columns; card++) {
        Distance via = left->distances[card] > right->distances[card] ? left->distances[card] : right->distances[card];
        if (via < nearest) nearest = via;
    }
    return nearest;
}

static void join(int *first, int count, int a, int b) {
    int kept = first[a] < first[b] ? first[a] : first[b], dropped = first[a] + first[b] - kept;
    for (int i = 0; i < count; i++)
        if (first[i] == dropped) first[i] = kept;
}

/* Whether anything in the matrix puts the groups of `a` and `b` on different sockets. */
static bool known_apart(const Matrix *matrix, const int *first, int a, int b) {
    for (int i = 0; i < matrix->gpu_count; i++) {
        for (int j = 0; j < matrix->gpu_count; j++) {
            if (first[i] != first[a] || first[j] != first[b]) continue;
            const MatrixRow *left = &matrix->rows[i], *right = &matrix->rows[j];
            if (on_one_node(left, right)) continue;
            if (left->distances[j] == DISTANCE_SYS || on_two_nodes(left, right) || strcmp(left->cpus, right->cpus) != 0)
                return true;
        }
    }
    return false;
}

static void find_groups(const Matrix *matrix, Groups *groups) {
    int count = matrix->gpu_count;
    for (Distance level = DISTANCE_SELF; level < DISTANCE_SYS; level++) {
        int *first = groups->first[level];
        for (int a = 0; a < count; a++) first[a] = a;
        for (int a = 0; a < count; a++)
            for (int b = 0; b < a; b++)
                if (distance_between(matrix, a, b) <= level) join(first, count, a, b);
    }
    int *sockets = groups->first[DISTANCE_NODE];
    for (int a = 0; a < count; a++)
        for (int b = 0; b < a; b++)
            if (sockets[a] != sockets[b] && !known_apart(matrix, sockets, a, b)) join(sockets, count, a, b);
}

/* Whether the GPU's group at `level` is more than its group one level down. */
static bool branches(const Groups *groups, int count, int gpu, Distance level) {
    for (int i = 0; i < count; i++)
        if (groups->first[level][i] == groups->first[level][gpu] &&
            groups->first[level - 1][i] != groups->first[level - 1][gpu])
            return true;
    return false;
}

static bool needs_part(const Groups *groups, int count, int gpu, Distance level) {
    if (level == DISTANCE_NODE) return true;
    if (level == DISTANCE_PHB) return branches(groups, count, gpu, DISTANCE_NODE);
    return branches(groups, count, gpu, level) || (level == DISTANCE_PIX && branches(groups, count, gpu, DISTANCE_PXB));
}

/* The NVLinks between any two of three or more GPUs, if that is the same for all. Otherwise 0. */
static int links_of_every_pair(const Matrix *matrix) {
    int links = matrix->gpu_count > 2 ? matrix->rows[1].nvlinks[0] : 0;
    for (int a = 0; a < matrix->gpu_count; a++)
        for (int b = 0; b < a; b++)
            if (matrix->rows[a].nvlinks[b] != links) return 0;
    return links;
}

static bool is_h100_mesh(const Matrix *matrix) {
    return links_of_every_pair(matrix) == MESH_LINKS && matrix->gpu_count <= MESH_GPUS;
}

/* The number of NVLinks dates a machine. PCIe 4 came with the A100's 12, which are 4 to each neighbour in a mesh, and
 * with the 4 of a GeForce bridge. PCIe 5 came with the H100's 18. */
static Link guess_link(const Matrix *matrix) {
    int most = 0;
    for (int a = 0; a < matrix->gpu_count; a++)
        for (int b = 0; b < a; b++)
            if (matrix->rows[a].nvlinks[b] > most) most = matrix->rows[a].nvlinks[b];
    return pcie_link(most >= 18 || is_h100_mesh(matrix) ? 5 : most >= 8 || most == 4 ? 4 : 3, 16);
}

/* Copies between sockets reach about half the rate of the same era's PCIe. */
static int add_level(Machine *machine, Distance level, int parent, Link link) {
    if (level == DISTANCE_NODE) return machine_add_part(machine, PART_SOCKET, NO_PART, (Link){.rate = link.rate / 2});
    if (level == DISTANCE_PHB) return machine_add_part(machine, PART_BRIDGE, parent, (Link){0});
    return machine_add_part(machine, PART_SWITCH, parent, link);
}

static bool build_tree(const Matrix *matrix, Machine *machine) {
    Groups groups;
    find_groups(matrix, &groups);
    Link link = guess_link(matrix);
    int parts[DISTANCE_SYS][MAX_GPUS];
    for (int gpu = 0; gpu < matrix->gpu_count; gpu++) {
        int parent = NO_PART;
        for (Distance level = DISTANCE_NODE; level > DISTANCE_SELF; level--) {
            if (!needs_part(&groups, matrix->gpu_count, gpu, level)) continue;
            int first = groups.first[level][gpu];
            parent = parts[level][gpu] = first == gpu ? add_level(machine, level, parent, link) : parts[level][first];
            if (parent == NO_PART) return false;
        }
        if (machine_add_gpu(machine, parent, link) == NO_PART) return false;
        snprintf(machine->gpus[gpu].cpus, sizeof machine->gpus[gpu].cpus, "%s", matrix->rows[gpu].cpus);
        if (matrix->rows[gpu].numa_node >= 0)
            machine->parts[machine_socket(machine, gpu)].numa_node = matrix->rows[gpu].numa_node;
    }
    return true;
}

static void add_nvlinks(const Matrix *matrix, Machine *machine) {
    machine->nvswitch = links_of_every_pair(matrix) >= MESH_LINKS && !is_h100_mesh(matrix);
    for (int a = 0; a < matrix->gpu_count; a++) {
        for (int b = 0; b < a; b++) {
            int count = matrix->rows[a].nvlinks[b];
            machine_add_nvlinks(machine, a, b, (NvLinks){.count = count, .rate = count * NVLINK_RATE});
        }
    }
}

bool matrix_to_machine(const Matrix *matrix, Machine *machine, Error *error) {
    if (!build_tree(matrix, machine)) return fail(error, "its tree has more than %d parts", MAX_PARTS);
    add_nvlinks(matrix, machine);
    machine_allow_peers(machine, PEERS_SOCKET);
    for (int a = 0; a < matrix->gpu_count; a++)
        for (int b = 0; b < matrix->gpu_count; b++)
            if (a != b && matrix->peers[a][b]) machine->peer_access[a][b] = matrix->peers[a][b] == PEER_OK;
    machine->guessed_links = true;
    return true;
}
