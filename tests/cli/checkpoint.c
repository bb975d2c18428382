/* However a run is broken off, going on from its checkpoint must end on the bits of an unbroken one. */
#include "tests/cli/binary.h"

#include "base/file.h"
#include "tests/cli/fixtures.h"

#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Five steps an epoch, the last of them short. */
#define RUN                                                                                                            \
    "train --model my.model --data set --batch-size 3 --augment crop,flip --schedule cosine --lr 0.02 --momentum 0.9"
#define SIMULATED RUN " --devices sim"

static void set_up(void) {
    write_csv_set("set", 3, 9);
    write_text("my.model", "input 1x8x8\nconv c out=8 kernel=3 bias=no\nbatchnorm n\nrelu\ndropout p=0.2\n"
                           "linear fc out=classes\n");
}

static bool has_ended(pid_t process) {
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)process, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

static int64_t written_at(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? status.st_mtim.tv_sec * 1000000000LL + status.st_mtim.tv_nsec : 0;
}

/* Signals the run some time after it has written a checkpoint, so that each attempt gets further. */
static const Outcome *break_off(const char *line, int signal_number, int delay_us) {
    int64_t before = written_at("state");
    pid_t process = ringtrain_start("%s --checkpoint state --checkpoint-every 2 --resume", line);
    while (written_at("state") == before && !has_ended(process)) usleep(200);
    usleep((useconds_t)delay_us);
    kill(process, signal_number);
    return ringtrain_wait(process);
}

static void check_same_files(const char *path, const char *other_path) {
    Error error;
    FileMap one, other;
    CHECK_OK(file_map(path, &one, &error) && file_map(other_path, &other, &error), error);
    CHECK(one.size_bytes == other.size_bytes && memcmp(one.bytes, other.bytes, one.size_bytes) == 0);
}

static void check_survives_kills(const char *line, int attempts) {
    ringtrain_ok("%s --save unbroken", line);
    int kills = 0;
    for (int i = 0; i < attempts; i++) {
        const Outcome *outcome = break_off(line, SIGKILL, i * 2749 % 5000);
        if (outcome->status != 0 && outcome->status != 128 + SIGKILL) FAIL("%s", outcome->err);
        kills += outcome->status != 0;
    }
    CHECK(kills > 0);
    CHECK_CONTAINS(ringtrain_ok("%s --checkpoint state --resume --save resumed", line)->err, "resuming state");
    check_same_files("unbroken", "resumed");
}

TEST(sigkill_at_any_moment) {
    set_up();
    check_survives_kills(SIMULATED " --epochs 30", 10);
}

TEST(sigkill_on_a_gpu) {
    skip_without_gpu();
    set_up();
    check_survives_kills(RUN " --devices 0 --split 2 --epochs 100", 2);
}

TEST(a_signal_to_stop_writes_a_checkpoint) {
    set_up();
    const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    signal(SIGHUP, SIG_DFL);
    for (int i = 0; i < 3; i++) {
        pid_t process = ringtrain_start(
            SIMULATED " --steps 1000000000 --checkpoint state%d --checkpoint-every 1000000000 --save weights", i);
        while (!ringtrain_has_said("epoch 1/") && !has_ended(process)) usleep(1000);
        kill(process, signals[i]);
        const Outcome *outcome = ringtrain_wait(process);
        CHECK_EQUAL(outcome->status, STATUS_FAILED);
        CHECK_CONTAINS(outcome->err, "with --resume");
        CHECK(!file_exists("weights"));
        ringtrain_ok("eval --devices sim --data set --weights state%d", i);
    }
}

TEST(a_stopped_run_ends_on_the_same_bits) {
    set_up();
    ringtrain_ok(SIMULATED " --epochs 12 --save unbroken");
    break_off(SIMULATED " --epochs 12", SIGTERM, 0);
    ringtrain_ok(SIMULATED " --epochs 12 --checkpoint state --resume --save resumed");
    check_same_files("unbroken", "resumed");
}

TEST(resuming_on_other_workers_or_after_the_end) {
    set_up();
    CHECK_CONTAINS(ringtrain_ok(SIMULATED " --steps 3 --checkpoint state --resume")->err, "afresh");
    const Json *longer = ringtrain_json(SIMULATED " --steps 8 --workers 3 --batch-size 2 --checkpoint state --resume");
    const Json *again = ringtrain_json(SIMULATED " --steps 8 --workers 3 --batch-size 2 --checkpoint state --resume");
    CHECK_EQUAL(member_number(longer, "steps"), 8);
    CHECK(strcmp(final_checksum(longer), final_checksum(again)) == 0);
    CHECK_NEAR(member_number(again, "test_accuracy"), member_number(longer, "test_accuracy"), 0);
}

TEST(a_checkpoint_is_replaced_only_by_resuming_or_on_request) {
    set_up();
    const char *line = SIMULATED " --steps 2";
    ringtrain_ok("%s --checkpoint state", line);
    CHECK(symlink("state", "alias") == 0);
    ringtrain_refuses("add --resume to go on from it, or --overwrite", "%s --checkpoint alias", line);
    ringtrain_refuses("--save would replace the checkpoint", "%s --save state", line);
    ringtrain_refuses("--report would replace the checkpoint", "%s --report ./state", line);
    ringtrain_ok("%s --checkpoint state --resume", line);
    ringtrain_ok("%s --checkpoint state --overwrite --lr 0.1", line);
}

TEST(two_live_runs_cannot_share_a_checkpoint) {
    set_up();
    FileLock lock;
    CHECK(file_lock("state", &lock) && symlink("state", "alias") == 0);
    ringtrain_refuses("another run is using", SIMULATED " --steps 2 --checkpoint alias --resume");
    file_unlock(&lock);
    ringtrain_ok(SIMULATED " --steps 2 --checkpoint alias --resume");
    CHECK(file_exists("state") && !file_exists(".state.lock"));
}
