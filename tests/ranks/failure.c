/* A rank is lost in the middle of a run, and the run is resumed. Only rank 0's host has the checkpoint. */
#include "base/file.h"
#include "base/text.h"
#include "data/safetensors.h"
#include "tests/ranks/cluster.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define TRAIN "train --devices sim --model softmax --workers 1 --batch-size 8 --no-eval --momentum 0.9 "
#define CHECKPOINTED TRAIN "--checkpoint disk/state --checkpoint-every 10 --resume "

/* It could never end by itself, and has a constant learning rate, so that the resumed run may be shorter. */
static pid_t start_endless_run(const char *deadline_seconds) {
    setenv("RINGTRAIN_RANK_DEADLINE", deadline_seconds, 1);
    cluster_of_hosts("abc");
    pid_t job = ringtrain_start(CHECKPOINTED "--steps 1000000000");
    while (!file_exists("disk-a/state")) {
        CHECK(!ringtrain_has_said("ringtrain: "));
        usleep(5000);
    }
    return job;
}

static void check_ends_with(pid_t job, const char *message) {
    const Outcome *outcome = ringtrain_wait(job);
    CHECK(outcome->status != STATUS_DONE);
    CHECK_CONTAINS(outcome->err, message);
}

static int checkpoint_step(const char *path) {
    Safetensors file;
    Error error;
    int step = 0;
    CHECK_OK(safetensors_read(path, &file, &error), error);
    CHECK_OK(text_to_int(safetensors_metadata(&file, "checkpoint.step"), 1, INT32_MAX, &step, &error), error);
    safetensors_free(&file);
    return step;
}

static void check_resumes_to_the_same_bits(void) {
    unsetenv("RINGTRAIN_RANK_DEADLINE");
    CHECK(!file_exists("disk-b/state"));
    int steps = checkpoint_step("disk-a/state") + 15;
    const Json *resumed = ringtrain_json(CHECKPOINTED "--steps %d", steps);
    CHECK(ringtrain_has_said("resuming disk/state after step"));
    CHECK_CONTAINS(final_checksum(resumed), final_checksum(ringtrain_json(TRAIN "--steps %d", steps)));
}

/* The launcher sees this one first, and Open MPI's names the rank. MPICH's names its host. */
TEST(a_killed_rank_ends_the_job) {
    pid_t job = start_endless_run("8");
    cluster_signal(1, SIGKILL);
    check_ends_with(job, "rank 1");
    check_resumes_to_the_same_bits();
}

TEST(a_stopped_rank_ends_the_job) {
    pid_t job = start_endless_run("3");
    cluster_signal(2, SIGSTOP);
    check_ends_with(job, "rank 2 (host-c) is dead, stopped or cut off");
    check_resumes_to_the_same_bits();
}

/* Open MPI's mpirun must find the host gone before the deadline, or it waits for it: see docs/cluster.md. */
TEST(a_cut_off_rank_ends_the_job) {
    pid_t job = start_endless_run("8");
    cluster_set_link('b', false);
    check_ends_with(job, "rank 1 (host-b) has been silent");
    cluster_set_link('b', true);
    check_resumes_to_the_same_bits();
}

TEST(a_signal_to_one_rank_stops_all_at_a_checkpoint) {
    pid_t job = start_endless_run("8");
    cluster_signal(2, SIGTERM);
    check_ends_with(job, "stopped after step");
}
