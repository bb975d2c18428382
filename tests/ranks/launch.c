/* What is refused before any work starts. */
#include "base/counting.h"
#include "comm/ranks/library.h"
#include "tests/ranks/cluster.h"

#include <stdlib.h>

TEST(a_build_without_mpi_refuses_several_ranks) {
    if (library_name()) test_skip("built with MPI=1");
    static const char *const variables[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", "PMIX_RANK"};
    for (int i = 0; i < COUNT_OF(variables); i++) {
        setenv(variables[i], "3", 1);
        ringtrain_refuses("built without MPI", "train --devices sim --steps 1");
        ringtrain_refuses(variables[i], "allreduce --devices sim");
        unsetenv(variables[i]);
    }
}

TEST(one_task_of_a_launcher_runs_alone) {
    setenv("SLURM_STEP_NUM_TASKS", "1", 1);
    CHECK_EQUAL(member_number(ringtrain_json("allreduce --devices sim -e 8"), "workers"), 2);
    ringtrain_refuses("needs several ranks", "allreduce --devices sim --compare-mpi");
}

TEST(the_wrong_launcher_is_refused) {
    cluster_under_wrong_launcher(2);
    ringtrain_refuses("sees only 1, so each would work alone", "train --devices sim --steps 1");
}

TEST(ranks_name_what_differs) {
    cluster_of_ranks(2);
    cluster_add_flags(1, "--lr 0.2 --no-eval");
    ringtrain_refuses("--lr: 0.2 on MPI rank 1", "train --devices sim --lr 0.1");
    CHECK(ringtrain_has_said("--no-eval: given on MPI rank 1"));

    cluster_add_flags(1, "--model softmax");
    ringtrain_refuses("the model: ", "train --devices sim");

    write_text("pair.model", "input 1x1x2\nlinear fc out=classes\n");
    write_text("a.csv", "0,1,2\n1,3,4\n0,5,6\n1,7,8\n");
    write_text("b.csv", "0,1,2\n1,3,4\n0,5,6\n1,7,9\n");
    cluster_add_flags(1, "--data b.csv");
    ringtrain_refuses("the data: ", "train --devices sim --model pair.model --data a.csv");
}

TEST(a_mistake_is_told_once_and_with_its_rank) {
    cluster_of_ranks(3);
    const Outcome *shared = ringtrain("train --batch-sise 3");
    const char *first = strstr(shared->err, "did you mean");
    CHECK(shared->status == STATUS_BAD_INPUT && first && !strstr(first + 1, "did you mean"));
    ringtrain_refuses("runs in one process", "show");

    cluster_add_flags(2, "--data missing");
    ringtrain_refuses("ringtrain: MPI rank 2 (", "train --devices sim");
}
