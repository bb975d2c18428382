/* Times and checks an all-reduce on its own, without a model. */
#pragma once

#include "comm/collectives.h"

typedef struct {
    Collective all_reduce;
    int warmups, iterations;
    bool check;
    bool against_mpi; /* take turns with MPI_Allreduce a few times, and give the medians */
} BenchmarkPlan;

typedef struct {
    double seconds;     /* of one all-reduce, on the slowest worker */
    int64_t wrong;      /* elements, over all workers. 0 if they were not checked */
    double mpi_seconds; /* on host memory, among the processes. So MPI is spared all copies from and to the GPUs */
} BenchmarkResult;

/* From the main thread. The communicator must expect `count` items, of its precision. */
bool benchmark_all_reduce(Communicator *communicator, const BenchmarkPlan *plan, int64_t count, BenchmarkResult *result,
                          Error *error);

/* The rate of the ring's slowest edge while all copy at once, in bytes per second: what no ring can beat.
 * It copies for about as long as an all-reduce of `bytes` takes. */
bool benchmark_raw_rate(const Communicator *communicator, size_t bytes, double *rate, Error *error);
