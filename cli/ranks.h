/* Under mpirun or srun: what the ranks compare before they start. Each fails in all ranks, naming what differs. */
#pragma once

#include "cli/job.h"

/* The version, the command and its flags. Also refuses a command that does not work across ranks. */
bool ranks_check_invocation(const Invocation *invocation, Error *error);

/* The model and the data, by their contents: their paths may differ from host to host. */
bool ranks_check_job(const Job *job, Error *error);
