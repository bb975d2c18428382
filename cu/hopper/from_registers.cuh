// wgmma with its left operand in registers, 64 x 16 to 64 wide x 16, for products whose operand is another's result.
// Accumulators and the operand are laid out as for mma.sync, sixteen rows to a warp.
#pragma once

#include "cu/hopper/ptx.cuh"

// Four 8 x 8 blocks; lane l gives the address of row l % 8 of block l / 8.
INLINE void load_blocks(uint32_t (&blocks)[4], uint32_t from) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(blocks[0]), "=r"(blocks[1]), "=r"(blocks[2]), "=r"(blocks[3])
                 : "r"(from)
                 : "memory");
}

// Keeps the compiler from moving a use of these registers past this place.
template <uint32_t COUNT> INLINE void pin(float (&d)[COUNT][4]) {
#pragma unroll
    for (uint32_t i = 0; i < 4 * COUNT; i++) asm volatile("" : "+f"(d[i / 4][i % 4])::"memory");
}

// Opens a group of wgmmas that use these registers, and wgmma_end() closes it.
template <uint32_t COUNT, uint32_t STEPS> INLINE void wgmma_begin(float (&d)[COUNT][4], uint32_t (&a)[STEPS][4]) {
    pin(d);
#pragma unroll
    for (uint32_t i = 0; i < 4 * STEPS; i++) asm volatile("" : "+r"(a[i / 4][i % 4])::"memory");
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

INLINE void wgmma_end() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits for all groups, after which `d` may be read.
template <uint32_t COUNT> INLINE void wgmma_wait(float (&d)[COUNT][4]) {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    pin(d);
}

// The instruction names every accumulator, and the other operands' numbers follow theirs.
// clang-format off
#define FOUR(j) "+f"(d[j][0]), "+f"(d[j][1]), "+f"(d[j][2]), "+f"(d[j][3])
#define TEXT_16 "%0,%1,%2,%3,%4,%5,%6,%7"
#define TEXT_32 TEXT_16 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define TEXT_48 TEXT_32 ",%16,%17,%18,%19,%20,%21,%22,%23"
#define TEXT_64 TEXT_48 ",%24,%25,%26,%27,%28,%29,%30,%31"
#define CODE_16 FOUR(0), FOUR(1)
#define CODE_32 CODE_16, FOUR(2), FOUR(3)
#define CODE_48 CODE_32, FOUR(4), FOUR(5)
#define CODE_64 CODE_48, FOUR(6), FOUR(7)
#define WGMMA(width, a_and_b, flag, major)                                                                  \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, " flag ", 0;"                                              \
                 "wgmma.mma_async.sync.aligned.m64n" #width "k16.f32.bf16.bf16 "                            \
                 "{" TEXT_##width "}, " a_and_b ", p, 1, 1, " major "; }"                                   \
                 : CODE_##width                                                                             \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(accumulate), "n"((int)MN_MAJOR))

// d = a * b + (accumulate ? d : 0), where b is a descriptor.
template <bool MN_MAJOR, uint32_t COUNT>
INLINE void wgmma_from_registers(float (&d)[COUNT][4], const uint32_t (&a)[4], uint64_t b, uint32_t accumulate) {
    if constexpr (COUNT == 2) WGMMA(16, "{%8,%9,%10,%11}, %12", "%13", "%14");
    if constexpr (COUNT == 4) WGMMA(32, "{%16,%17,%18,%19}, %20", "%21", "%22");
    if constexpr (COUNT == 6) WGMMA(48, "{%24,%25,%26,%27}, %28", "%29", "%30");
    if constexpr (COUNT == 8) WGMMA(64, "{%32,%33,%34,%35}, %36", "%37", "%38");
}
// clang-format on
