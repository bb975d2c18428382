#include "tests/shim/hopper/hopper.h"

#include "cu/bf16.h"
#include "cu/gemm/reference.h"
#include "tests/shim/block.h"
#include "tests/shim/hopper/barriers.h"
#include "tests/shim/hopper/shared.h"
#include "tests/test.h"

#include <stdlib.h>

enum { ROWS = 64, DEPTH = 16, WIDEST = 256 };

typedef struct {
    uint32_t commits;
    bool fenced, lent, uncommitted; /* lent: its registers are the tensor cores' */
} Issuer;

typedef struct {
    Meeting meeting;
    Wgmma instruction;
    Issuer issuers[GROUP_THREADS];
    float sums[ROWS][WIDEST];
} Unit;

static Unit units[MOST_CLUSTER][MOST_GROUPS];

static uint32_t my_group(void) { return my_thread() / GROUP_THREADS; }
static Unit *my_unit(void) { return &units[my_block()][my_group()]; }
static Issuer *me(void) { return &my_unit()->issuers[my_thread() % GROUP_THREADS]; }
static Stamp commit_stamp(uint32_t commits) { return (Stamp){tensor_agent(my_block(), my_group()), commits}; }

void wgmma_reset(void) {
    memset(units, 0, sizeof units);
    for (int block = 0; block < MOST_CLUSTER; block++)
        for (int group = 0; group < MOST_GROUPS; group++)
            memset(units[block][group].sums, 0xff, sizeof units[0][0].sums);
}

/* Where value (i, k) of an operand is, before the swizzle. */
static uint32_t operand_address(uint64_t descriptor, bool mn_major, uint32_t i, uint32_t k) {
    uint32_t start = (descriptor & 0x3fff) << 4, block_bytes = (descriptor >> 16 & 0x3fff) << 4;
    uint32_t group_bytes = (descriptor >> 32 & 0x3fff) << 4, row = mn_major ? k : i;
    uint32_t along = mn_major ? i / CHUNK * block_bytes + i % CHUNK * 2 : k * 2;
    return start + row / 8 * group_bytes + row % 8 * ROW_BYTES + along;
}

static void read_operand(const Access *access, uint64_t descriptor, bool mn_major, uint32_t count,
                         float values[DEPTH][WIDEST]) {
    const uint64_t fields = 0x3fff3fff3fff, swizzle_128 = 1ULL << 62;
    CHECK((descriptor & ~fields) == swizzle_128);
    for (uint32_t k = 0; k < DEPTH; k += mn_major ? 1 : VECTOR)
        for (uint32_t i = 0; i < count; i += mn_major ? VECTOR : 1) {
            const uint16_t *cell = shared_read(access, swizzled(operand_address(descriptor, mn_major, i, k)));
            for (uint32_t j = 0; j < VECTOR; j++)
                *(mn_major ? &values[k][i + j] : &values[k + j][i]) = bf16_to_float(cell[j]);
        }
}

static void multiply(Unit *unit) {
    static float a[DEPTH][WIDEST], b[DEPTH][WIDEST];
    const Wgmma *instruction = &unit->instruction;
    CHECK(instruction->width % VECTOR == 0 && instruction->width <= WIDEST);
    Clock common = warpgroup_clock(my_block(), my_group());
    Access access = {my_block(), commit_stamp(me()->commits + 1), &common};
    read_operand(&access, instruction->a, instruction->a_mn_major, ROWS, a);
    read_operand(&access, instruction->b, instruction->b_mn_major, instruction->width, b);
    if (!instruction->accumulate) memset(unit->sums, 0, sizeof unit->sums);
    Product product = {a[0],           axis_strided(ROWS, 1), axis_strided(DEPTH, WIDEST), b,
                       PRECISION_FP32, unit->sums[0],         instruction->width,          WIDEST,
                       WIDEST};
    product_add(&product);
    free(product.depth.offsets), free(product.rows.offsets);
}

void wgmma_fence(void) { me()->fenced = true; }

void wgmma(const Wgmma *instruction, float *registers) {
    Unit *unit = my_unit();
    Issuer *issuer = me();
    if (!issuer->fenced) FAIL("race: a wgmma takes the accumulators without a fence");
    if (!issuer->lent) memset(registers, 0xff, instruction->width / 2 * sizeof *registers);
    issuer->lent = issuer->uncommitted = true;
    if (!unit->meeting.present) unit->instruction = *instruction;
    CHECK(instruction->a == unit->instruction.a && instruction->b == unit->instruction.b);
    if (meet(&unit->meeting, GROUP_THREADS)) multiply(unit);
}

void wgmma_commit(void) {
    me()->commits++;
    me()->uncommitted = false;
}

void wgmma_wait_previous(void) {
    if (me()->commits) clock_learn(my_clock(), commit_stamp(me()->commits - 1));
}

void wgmma_wait_all(float *registers, uint32_t width) {
    Issuer *issuer = me();
    clock_learn(my_clock(), commit_stamp(issuer->commits));
    if (!issuer->lent || issuer->uncommitted) return;
    issuer->lent = issuer->fenced = false;
    uint32_t lane = my_thread() % WARP_LANES, warp = my_thread() % GROUP_THREADS / WARP_LANES;
    const float *first = &my_unit()->sums[16 * warp + lane / 4][2 * (lane % 4)];
    for (uint32_t i = 0; i < width / 2; i++) registers[i] = first[8 * (i / 2 % 2) * WIDEST + 8 * (i / 4) + i % 2];
}
