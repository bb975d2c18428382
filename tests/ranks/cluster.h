/* Makes the calls of tests/cli/binary.h start the binary through the launcher of the MPI that it was built with.
 * Each skips the test, saying why, where something that it needs is missing. */
#pragma once

#include "tests/cli/binary.h"

/* Ranks on this host, which talk over loopback and shared memory. */
void cluster_of_ranks(int ranks);

/* The same under the other of Open MPI's and MPICH's launchers. */
void cluster_under_wrong_launcher(int ranks);

/* A rank for each letter, on the host that it names: "aba" has two on host-a. Hosts are network namespaces around one
 * bridge, and talk TCP. The folder "disk" is another on each: from here it is "disk-a" and so on. The test itself moves
 * into namespaces of its own first, so that neither links nor processes outlive it. */
void cluster_of_hosts(const char *letters);

/* The hosts "abc" as the nodes of a Slurm of the test's own, which srun, sbatch and scancel then talk to. */
void cluster_under_slurm(void);

/* The same, with ranks that the MPI's own launcher starts under salloc. */
void cluster_in_allocation(int ranks);

/* More words for one rank, in all later runs. */
void cluster_add_flags(int rank, const char *flags);

void cluster_signal(int rank, int signal);
void cluster_set_link(char host, bool up);

/* All that a host has sent so far. */
double cluster_bytes_sent(char host);
