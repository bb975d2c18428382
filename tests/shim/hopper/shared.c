#include "tests/shim/hopper/shared.h"

#include "tests/shim/hopper/instructions.h"
#include "tests/test.h"

enum { MOST_BYTES = 227 * 1024, MOST_READERS = 16 };

typedef struct {
    unsigned char bytes[CELL_BYTES];
    Stamp written, read[MOST_READERS];
    bool holds_barrier;
} Cell;

static Cell cells[MOST_CLUSTER][MOST_BYTES / CELL_BYTES];
static uint32_t used_bytes;

void shared_reset(uint32_t size_bytes) {
    CHECK(size_bytes <= MOST_BYTES && size_bytes % CELL_BYTES == 0);
    used_bytes = size_bytes;
    Cell fresh = {0};
    memset(fresh.bytes, 0xff, CELL_BYTES);
    for (uint32_t block = 0; block < cluster_blocks(); block++)
        for (uint32_t i = 0; i < size_bytes / CELL_BYTES; i++) cells[block][i] = fresh;
}

static Cell *cell_at(uint32_t block, uint32_t address) {
    uint32_t offset = address - SHARED_BASE;
    if (offset >= used_bytes) FAIL("out of bounds: byte %d of %u in shared memory", (int32_t)offset, used_bytes);
    return &cells[block][offset / CELL_BYTES];
}

static void check_over(const Access *access, uint32_t address, const char *verb, Stamp other, const char *other_verb) {
    if (clock_knows(access->after, other)) return;
    FAIL("race: %s %s byte %u of shared memory, which %s may still %s", agent_name(access->stamp.agent), verb,
         address - SHARED_BASE, agent_name(other.agent), other_verb);
}

static Cell *open_cell(const Access *access, uint32_t address, const char *verb) {
    Cell *cell = cell_at(access->block, address);
    if (address % CELL_BYTES) FAIL("misaligned: byte %u of shared memory", address - SHARED_BASE);
    if (cell->holds_barrier) FAIL("out of bounds: %s %s a barrier", agent_name(access->stamp.agent), verb);
    check_over(access, address, verb, cell->written, "write");
    return cell;
}

/* A read takes the place of one that is no later: a write that follows this one follows both. */
const void *shared_read(const Access *access, uint32_t address) {
    Cell *cell = open_cell(access, address, "reads");
    for (Stamp *read = cell->read; read < cell->read + MOST_READERS; read++)
        if (read->agent == access->stamp.agent || clock_knows(access->after, *read)) {
            *read = access->stamp;
            return cell->bytes;
        }
    FAIL("the shim follows only %d readers of a cell at once", MOST_READERS);
}

void shared_write(const Access *access, uint32_t address, const void *bytes) {
    Cell *cell = open_cell(access, address, "writes");
    for (int i = 0; i < MOST_READERS; i++) check_over(access, address, "writes", cell->read[i], "read");
    *cell = (Cell){.written = access->stamp};
    memcpy(cell->bytes, bytes, CELL_BYTES);
}

void shared_reserve_for_barrier(uint32_t block, uint32_t address) { cell_at(block, address)->holds_barrier = true; }
