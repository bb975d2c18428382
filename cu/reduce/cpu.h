/* The twins of the collectives' kernels. */
#pragma once

void reduce_twin(const void *args);  /* ReduceArgs */
void sum_all_twin(const void *args); /* SumAllArgs */
