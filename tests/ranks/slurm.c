/* Jobs under a real Slurm. */
#include "base/file.h"
#include "base/heap.h"
#include "comm/ranks/library.h"
#include "tests/cli/fixtures.h"
#include "tests/hard/shell.h"
#include "tests/ranks/cluster.h"

#include <stdlib.h>

#define TRAIN "train --devices sim --workers 1 --batch-size 4 --steps 6 --no-eval "

SLOW_TEST(srun_starts_one_job) {
    cluster_under_slurm();
    const Json *result = ringtrain_json(TRAIN "--save disk/weights");
    CHECK_EQUAL(member_array(result, "replica_checksums")->count, 3);
    CHECK(file_exists("disk-a/weights") && !file_exists("disk-b/weights"));
}

/* Open MPI gives up by itself, before ringtrain can. */
SLOW_TEST(srun_without_a_plugin_trains_nothing) {
    cluster_under_slurm();
    setenv("SLURM_MPI_TYPE", "none", 1);
    const Outcome *outcome = ringtrain(TRAIN);
    CHECK(outcome->status != STATUS_DONE && !*outcome->out);
    CHECK(strstr(outcome->err, "srun with the right --mpi") || strstr(outcome->err, "SLURM's PMI support"));
}

/* mpirun starts its helpers with srun, so the ranks inherit a count of tasks that is not theirs. */
SLOW_TEST(mpirun_works_inside_an_allocation) {
    cluster_in_allocation(6);
    CHECK_EQUAL(member_array(ringtrain_json(TRAIN), "replica_checksums")->count, 6);
}

static void await_output(int job, const char *text) {
    char *command = heap_format("timeout 100 sh -c 'until grep -qs \"%s\" slurm-%d.out; do sleep 0.1; done' || "
                                "! cat slurm-%d.out",
                                text, job, job);
    CHECK_EQUAL(shell(command), 0);
    free(command);
}

/* The script is the one in the docs. Flags behind its own make the run endless, and small enough to simulate. */
static void submit_documented_script(void) {
    cluster_under_slurm();
    if (!strstr(library_name(), "Open MPI")) test_skip("the script is for an MPI with PMIx");
    write_photos("photos", 3, 2);
    for (int rank = 0; rank < 3; rank++)
        cluster_add_flags(rank, "--devices sim --model lenet --batch-size 1 --no-eval --steps 1000000000");
    CHECK_EQUAL(shell("sed -n '/^#!/,/^```/p' \"$SOURCE/docs/cluster.md\" | sed '$d' >job && ln -s rank ringtrain && "
                      "PATH=$PWD:$PATH sbatch --quiet job"),
                0);
    await_output(1, "loss");
}

static void check_stops_and_resumes(void) {
    await_output(1, "stopped after step");
    CHECK_EQUAL(shell("PATH=$PWD:$PATH sbatch --quiet job"), 0);
    await_output(2, "resuming run.ckpt after step");
    CHECK_EQUAL(shell("step=$(sed -n 's/.*stopped after step \\([0-9,]*[0-9]\\).*/\\1/p' slurm-1.out) && "
                      "grep -qw \"resuming run.ckpt after step $step\" slurm-2.out"),
                0);
}

SLOW_TEST(a_batch_job_stops_before_its_time_limit_and_resumes) {
    submit_documented_script();
    CHECK_EQUAL(shell("scontrol update JobId=1 TimeLimit=2"), 0);
    check_stops_and_resumes();
}

SLOW_TEST(a_cancelled_batch_job_resumes) {
    submit_documented_script();
    CHECK_EQUAL(shell("scancel 1"), 0);
    check_stops_and_resumes();
}
