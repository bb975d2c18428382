// Kernels that follow one another leave the card idle for a microsecond or two in between. From Hopper on, the runtime
// shortens that by letting a kernel start before the one ahead of it has quite ended.
//
// So every kernel begins with grid_dependency_wait(), and touches no memory before it. That rules out __ldg() and
// __restrict__, which would let the compiler move a load there.
#pragma once

// Returns when the kernel ahead has ended, and all that it wrote can be read.
static __device__ __forceinline__ void grid_dependency_wait() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
