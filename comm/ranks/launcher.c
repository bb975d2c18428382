#include "comm/ranks/launcher.h"

#include "base/counting.h"
#include "base/parallel.h"
#include "base/text.h"

#include <stdlib.h>
#include <unistd.h>

typedef struct {
    const char *variable;
    bool is_rank; /* counted from 0; otherwise it is the number of ranks */
} Sign;

/* The first that is set decides. Inside a Slurm job, mpirun uses srun to start its own helpers, so Slurm's is late. */
static const Sign SIGNS[] = {
    {"OMPI_COMM_WORLD_SIZE", false}, {"PMI_SIZE", false}, {"MV2_COMM_WORLD_SIZE", false},
    {"SLURM_STEP_NUM_TASKS", false}, {"PMIX_RANK", true}, {"PMI_RANK", true},
};

Launcher launcher_find(void) {
    for (const Sign *sign = SIGNS; sign < SIGNS + COUNT_OF(SIGNS); sign++) {
        const char *text = getenv(sign->variable);
        int number;
        Error ignored;
        if (!text || !text_to_int(text, 0, INT32_MAX - 1, &number, &ignored)) continue;
        if (!sign->is_rank && number <= 1) break;
        return (Launcher){sign->variable, number + sign->is_rank};
    }
    return (Launcher){NULL, 1};
}

bool launcher_starves_threads(void) {
    enum { THREADS_OF_ONE_CORE = 2 };
    return parallel_cores() <= THREADS_OF_ONE_CORE && parallel_cores() < sysconf(_SC_NPROCESSORS_ONLN);
}
