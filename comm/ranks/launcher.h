/* What mpirun or srun has left in the environment. MPI cannot be asked instead: under another library's launcher, each
 * process is told that it is alone, and would happily train a copy of its own. */
#pragma once

#include <stdbool.h>

typedef struct {
    const char *variable; /* that tells of it. NULL: this process is alone */
    int least_processes;
} Launcher;

Launcher launcher_find(void);

/* Whether this process has been bound to so few of its host's cores that its threads will starve. */
bool launcher_starves_threads(void);
