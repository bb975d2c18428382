// A flag is a word by which one GPU tells another how far it has come. The writer stores it with release semantics and
// the reader loads it with acquire semantics, both at system scope. Whoever has seen the flag then also sees all that
// was written before it. These are plain loads and stores, which work over PCIe, where atomic operations may not.
#pragma once

#include "cu/vector.cuh"

// Cards before Volta have no such instructions, and use a fence beside a volatile access.
INLINE void flag_release(uint32_t *flag, uint32_t value) {
#if __CUDA_ARCH__ >= 700
    asm volatile("st.release.sys.u32 [%0], %1;" ::"l"(flag), "r"(value) : "memory");
#else
#ifdef __CUDA_ARCH__
    __threadfence_system();
#endif
    *(volatile uint32_t *)flag = value;
#endif
}

INLINE uint32_t flag_acquire(const uint32_t *flag) {
    uint32_t value;
#if __CUDA_ARCH__ >= 700
    asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=r"(value) : "l"(flag) : "memory");
#else
    value = *(const volatile uint32_t *)flag;
#ifdef __CUDA_ARCH__
    __threadfence_system();
#endif
#endif
    return value;
}

// Polls are relaxed, because every acquire empties the L1 cache that the SM's other kernels are using.
// The difference keeps the comparison right when the rounds wrap around.
INLINE bool flag_reached(const uint32_t *flag, uint32_t round) {
    return (int32_t)(*(const volatile uint32_t *)flag - round) >= 0;
}

// Waits until the flag has reached `round`. A wait that lasts some milliseconds shows itself in *stall, where the
// host's watchdog times it. Past the deadline the watchdog names the peer and sets *abort, which ends every wait.
INLINE void flag_await(const uint32_t *flag, uint32_t round, volatile uint32_t *stall, const volatile uint32_t *abort) {
    constexpr uint32_t POLLS_PER_REPORT = 1 << 14;
    bool reported = false;
    for (uint32_t polls = 1; !flag_reached(flag, round); polls++) {
        if (polls % POLLS_PER_REPORT != 0) continue;
        *stall = round | 1U << 31;
        reported = true;
        if (*abort) return;
    }
    if (reported) *stall = 0;
    flag_acquire(flag);
}
