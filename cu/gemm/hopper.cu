// Matrix products on Hopper. The kernels are those of cu/hopper/; all that is left to say is that rows are rows.
#include "cu/gemm/gemm.h"
#include "cu/hopper/rows.cuh"

#ifdef ENTRY_gemm
#include "cu/hopper/product.cuh"

extern "C" __global__ void JOB_BOUNDS gemm(const Epilogue epilogue, TENSOR_MAP a, TENSOR_MAP b) {
    prefetch_maps(a, b);
    grid_dependency_wait();
    product<MatrixRows, Consecutive>(epilogue, a, b);
}
#endif

#ifdef ENTRY_gemm_with_tail
#include "cu/hopper/product.cuh"

extern "C" __global__ void JOB_BOUNDS gemm_with_tail(const Epilogue epilogue, TENSOR_MAP a, TENSOR_MAP b,
                                                     TENSOR_MAP tail) {
    prefetch_maps(a, b);
    grid_dependency_wait();
    product<MatrixRows, Consecutive>(epilogue, HeadAndTail<HEAD_K>{a, tail}, b);
}
#endif

#ifdef ENTRY_outer
#include "cu/hopper/outer.cuh"

extern "C" __global__ void OUTER_BOUNDS outer(float *partials, TENSOR_MAP b, TENSOR_MAP a) {
    prefetch_maps(b, a);
    grid_dependency_wait();
    outer_product<MatrixRows>(partials, b, a);
}
#endif
