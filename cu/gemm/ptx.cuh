// The instructions of Ampere and later that C++ cannot spell, each behind a name.
#pragma once

#include "cu/vector.cuh"

// The block's dynamic shared memory, in units of 16 bytes.
INLINE uint4 *dynamic_shared() {
    extern __shared__ __align__(128) uint4 dynamic_memory[];
    return dynamic_memory;
}

INLINE uint32_t shared_offset(const void *pointer) { return (uint32_t)__cvta_generic_to_shared(pointer); }

// Starts a copy of 16 or 8 bytes into shared memory that passes through no register. Unless `real`, it writes zeros
// and `from` may point anywhere. Cards before Ampere copy at once instead, through registers.
template <int BYTES> INLINE void copy_async(void *to_shared, const void *from, bool real) {
#if __CUDA_ARCH__ < 800
    if (BYTES == 16) *(uint4 *)to_shared = real ? *(const uint4 *)from : uint4{};
    else *(uint2 *)to_shared = real ? *(const uint2 *)from : uint2{};
#else
    uint32_t to = shared_offset(to_shared), read_bytes = real ? BYTES : 0;
    if (BYTES == 16)
        asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(read_bytes));
    else asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], 8, %2;" ::"r"(to), "l"(from), "r"(read_bytes));
#endif
}

// Closes a group of this thread's copies.
INLINE void copies_commit() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all of this thread's groups but the latest PENDING. Other threads see the result after a barrier.
template <int PENDING> INLINE void copies_wait() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

// Four 8x8 blocks of bf16, spread over a warp: of each, lane l holds columns 2 (l % 4) and the next of row l / 4.
struct Fragment {
    uint32_t blocks[4];
};

// Lane l names row l % 8 of block l / 8. TRANSPOSE turns each block on the way.
template <bool TRANSPOSE> INLINE Fragment load_fragment(const uint4 *shared_row) {
    Fragment fragment;
    uint32_t *to = fragment.blocks;
    if (TRANSPOSE)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(shared_offset(shared_row))
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(shared_offset(shared_row))
                     : "memory");
    return fragment;
}

// sums[16][8] += a[16][16] * b[8][16] over the second index, k, by a whole warp on its tensor core.
//
//     a's blocks  0 2     b's blocks  0 1   half 0        Lane l holds columns 2 (l % 4) and the next of
//                 1 3                 2 3   half 1        row l / 4 in sums[0..1], and of row l / 4 + 8 in sums[2..3].
INLINE void multiply_add(float (&sums)[4], const Fragment &a, const Fragment &b, int half) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(a.blocks[0]), "r"(a.blocks[1]), "r"(a.blocks[2]), "r"(a.blocks[3]), "r"(b.blocks[2 * half]),
                   "r"(b.blocks[2 * half + 1]));
}
