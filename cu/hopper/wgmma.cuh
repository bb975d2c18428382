// The tensor-core instruction of a whole warpgroup, 64 x WGMMA_N x 16, with both operands in shared memory.
#pragma once

#include "cu/hopper/ptx.cuh"

// Register i of lane l in warp w is row 16w + l/4 + 8(i/2 % 2), column 8(i/4) + 2(l % 4) + i % 2.
typedef float Accumulators[WGMMA_N / 2];

// The instruction names every accumulator, once in its text and once as an operand. Both lists come from this table
// of operand numbers, which starts at 3 because the descriptors and the flag take the first three.
// clang-format off
#define UP_TO_16(X, COMMA) X(3, 4, 5, 6, 7, 8, 9, 10)
#define UP_TO_32(X, COMMA) UP_TO_16(X, COMMA) COMMA() X(11, 12, 13, 14, 15, 16, 17, 18)
#define UP_TO_48(X, COMMA) UP_TO_32(X, COMMA) COMMA() X(19, 20, 21, 22, 23, 24, 25, 26)
#define UP_TO_64(X, COMMA) UP_TO_48(X, COMMA) COMMA() X(27, 28, 29, 30, 31, 32, 33, 34)
#define UP_TO_80(X, COMMA) UP_TO_64(X, COMMA) COMMA() X(35, 36, 37, 38, 39, 40, 41, 42)
#define UP_TO_96(X, COMMA) UP_TO_80(X, COMMA) COMMA() X(43, 44, 45, 46, 47, 48, 49, 50)
#define UP_TO_112(X, COMMA) UP_TO_96(X, COMMA) COMMA() X(51, 52, 53, 54, 55, 56, 57, 58)
#define UP_TO_128(X, COMMA) UP_TO_112(X, COMMA) COMMA() X(59, 60, 61, 62, 63, 64, 65, 66)
#define UP_TO_144(X, COMMA) UP_TO_128(X, COMMA) COMMA() X(67, 68, 69, 70, 71, 72, 73, 74)
#define UP_TO_160(X, COMMA) UP_TO_144(X, COMMA) COMMA() X(75, 76, 77, 78, 79, 80, 81, 82)
#define UP_TO_176(X, COMMA) UP_TO_160(X, COMMA) COMMA() X(83, 84, 85, 86, 87, 88, 89, 90)
#define UP_TO_192(X, COMMA) UP_TO_176(X, COMMA) COMMA() X(91, 92, 93, 94, 95, 96, 97, 98)
#define UP_TO_208(X, COMMA) UP_TO_192(X, COMMA) COMMA() X(99, 100, 101, 102, 103, 104, 105, 106)
#define UP_TO_224(X, COMMA) UP_TO_208(X, COMMA) COMMA() X(107, 108, 109, 110, 111, 112, 113, 114)
#define UP_TO_240(X, COMMA) UP_TO_224(X, COMMA) COMMA() X(115, 116, 117, 118, 119, 120, 121, 122)
#define UP_TO_256(X, COMMA) UP_TO_240(X, COMMA) COMMA() X(123, 124, 125, 126, 127, 128, 129, 130)
#define COMMA_AS_TEXT() ","
#define COMMA_AS_CODE() ,
#define AS_TEXT(a, b, c, e, f, g, h, i) "%" #a ",%" #b ",%" #c ",%" #e ",%" #f ",%" #g ",%" #h ",%" #i
#define AS_CODE(a, b, c, e, f, g, h, i) "+f"(d[a - 3]), "+f"(d[b - 3]), "+f"(d[c - 3]), "+f"(d[e - 3]), \
                                        "+f"(d[f - 3]), "+f"(d[g - 3]), "+f"(d[h - 3]), "+f"(d[i - 3])
#define PASTE(a, b) a##b
#define UP_TO(n) PASTE(UP_TO_, n)
#define QUOTE(x) #x
#define TEXT(x) QUOTE(x)

// d = a * b + (accumulate ? d : 0). The constants A_MN_MAJOR and B_MN_MAJOR say how the operands lie.
INLINE void wgmma(Accumulators &d, uint64_t a, uint64_t b, uint32_t accumulate) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0;"
                 "wgmma.mma_async.sync.aligned.m64n" TEXT(WGMMA_N) "k16.f32.bf16.bf16 "
                 "{" UP_TO(WGMMA_N)(AS_TEXT, COMMA_AS_TEXT) "}, %0, %1, p, 1, 1, "
                 TEXT(A_MN_MAJOR) ", " TEXT(B_MN_MAJOR) "; }"
                 : "+l"(a), "+l"(b), "+r"(accumulate), UP_TO(WGMMA_N)(AS_CODE, COMMA_AS_CODE));
}
// clang-format on

INLINE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
INLINE void wgmma_wait_previous() { asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory"); }

// Naming the accumulators as outputs keeps the compiler from reading them before the wait.
INLINE void wgmma_wait_all(Accumulators &d) {
    asm volatile("wgmma.wait_group.sync.aligned 0;" : UP_TO(WGMMA_N)(AS_CODE, COMMA_AS_CODE)::"memory");
}
