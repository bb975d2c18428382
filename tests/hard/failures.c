/* When the driver, a GPU or the disk fails, the real binary either recovers or ends with a message, and what it leaves
 * on the disk is whole. */
#include "base/file.h"
#include "base/heap.h"
#include "tests/cli/binary.h"
#include "tests/cli/fixtures.h"
#include "tests/nn/lab.h"

#include <dirent.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define RUN "train --model net.model --data set --batch-size 4 --checkpoint out/state --resume --save out/weights "
#define SHORT_RUN RUN "--devices sim --workers 2 --steps 3 --checkpoint-every 2 "

static void prepare(void) {
    Error error;
    write_csv_set("set", 3, 4);
    write_text("net.model", "input 1x8x8\ndefaults momentum=0.9\nconv out=4 kernel=3\nbatchnorm\nrelu\n"
                            "linear out=300\nrelu\nlinear out=classes\n");
    CHECK_OK(file_make_folders("out", &error), error);
}

/* Hidden ones too. */
static int files_in(const char *folder) {
    DIR *stream = opendir(folder);
    CHECK(stream);
    int count = -2;
    while (readdir(stream)) count++;
    closedir(stream);
    return count;
}

static int status_of(pid_t process) {
    int status;
    CHECK(waitpid(process, &status, 0) == process);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* Returns whether the run ended. If so, a second one must finish its work. */
static bool fail_call(int call, const char *flags) {
    char number[16];
    snprintf(number, sizeof number, "%d", call);
    remove("out/state"), remove("out/weights");
    setenv("RINGTRAIN_SIM_FAIL_CALL", number, 1);
    int status = status_of(ringtrain_start(SHORT_RUN "%s", flags));
    unsetenv("RINGTRAIN_SIM_FAIL_CALL");
    if (status != STATUS_DONE && (status != STATUS_FAILED || !ringtrain_has_said("ringtrain: ")))
        FAIL("with call %d failing, the status is %d, or there is no message", call, status);

    CHECK_EQUAL(files_in("out"), file_exists("out/state") + file_exists("out/weights"));
    if (status != STATUS_DONE && file_exists("out/state") && !file_exists("out/weights"))
        CHECK_EQUAL(status_of(ringtrain_start(SHORT_RUN "%s", flags)), STATUS_DONE);
    if (status == STATUS_DONE || file_exists("out/weights")) check_weights_same("out/weights", "right");
    return status != STATUS_DONE;
}

/* The calls are over where a long row of runs has ended well. */
static void fail_calls(int stride, const char *flags) {
    enum { LONGEST_RECOVERY = 100 };
    prepare();
    setenv("RINGTRAIN_DEADLINE", "60", 1);
    ringtrain_ok(SHORT_RUN "%s", flags);
    CHECK(rename("out/weights", "right") == 0);
    int last_fatal = 0;
    for (int call = 1; call <= last_fatal + LONGEST_RECOVERY; call += stride)
        if (fail_call(call, flags)) last_fatal = call;
    CHECK(last_fatal > 200);
}

TEST(a_sample_of_driver_calls_fail_in_turn) { fail_calls(29, ""); }
SLOW_TEST(every_driver_call_fails_in_turn) { fail_calls(1, ""); }
SLOW_TEST(every_driver_call_fails_in_turn_streamed_and_through_the_host) {
    fail_calls(1, "--sync ring --transport host --stream");
}

static const Outcome *expect_failure(const Outcome *outcome, const char *cause) {
    CHECK_CONTAINS(outcome->err, cause);
    CHECK_EQUAL(outcome->status, STATUS_FAILED);
    return outcome;
}

TEST(a_hung_copy_ends_the_run_which_resumes_elsewhere) {
    prepare();
    write_text("machine", "socket\n  gpu gen3x16\n  gpu gen3x16 fault=hang fault-after=20MB\n");
    setenv("RINGTRAIN_DEADLINE", "3", 1);
    const Outcome *outcome =
        ringtrain(RUN "--machine machine --sync ring --transport peer --steps 10000 --checkpoint-every 20");
    CHECK_CONTAINS(expect_failure(outcome, "hung")->err, "worker 1");
    unsetenv("RINGTRAIN_DEADLINE");
    CHECK(member_number(ringtrain_json(RUN "--devices sim --steps 1"), "steps") >= 20);
}

TEST(a_loss_that_overflows_leaves_the_last_good_checkpoint) {
    prepare();
    expect_failure(ringtrain(RUN "--devices sim --steps 1000 --checkpoint-every 1 --lr 100 --weight-decay 1"),
                   "no longer finite");
    CHECK_EQUAL(files_in("out"), 1);
    int64_t count;
    float *values = read_tensor("out/state", "linear1.weight", &count);
    for (int64_t i = 0; i < count; i++) CHECK(isfinite(values[i]));
    free(values);
}

TEST(a_full_disk_loses_no_earlier_file) {
    prepare();
    ringtrain_ok(SHORT_RUN);
    CHECK(link("out/state", "state") == 0 && link("out/weights", "weights") == 0);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 16, 1 << 16}) == 0);
    expect_failure(ringtrain(SHORT_RUN "--steps 5"), "out/state");
    expect_failure(ringtrain("train --model net.model --data set --devices sim --steps 1 --save out/weights"),
                   "out/weights");
    CHECK_EQUAL(files_in("out"), 2);
    check_weights_same("out/state", "state");
    check_weights_same("out/weights", "weights");
    ringtrain_ok("eval --weights out/state --data set --devices sim");
}
