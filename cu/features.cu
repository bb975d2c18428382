// One block for each row of the batch.
#include "cu/dependency.cuh"
#include "cu/features.h"

extern "C" __global__ void features(const FeaturesArgs args) {
    grid_dependency_wait();
    features_copy(&args, blockIdx.x, threadIdx.x, blockDim.x);
}
