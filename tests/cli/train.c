#include "tests/cli/binary.h"

#include "base/file.h"
#include "tests/cli/fixtures.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define QUICK "train --devices sim --model softmax --batch-size 16 --steps 6"

static const char *last_line(const char *text) {
    const char *line = text + strlen(text) - 1;
    while (line > text && line[-1] != '\n') line--;
    return line;
}

static void check_replicas_agree(const Json *result, int workers) {
    const Json *checksums = member_array(result, "replica_checksums");
    CHECK_EQUAL(member_number(result, "workers"), workers);
    CHECK_EQUAL(checksums->count, workers);
    for (int i = 1; i < workers; i++) CHECK(strcmp(checksums->items[i].text, checksums->items[0].text) == 0);
}

TEST(results_go_to_stdout_and_progress_to_stderr) {
    const Outcome *outcome = ringtrain_ok(QUICK " --workers 3");
    CHECK_CONTAINS(outcome->err, "3 simulated GPUs");
    CHECK_CONTAINS(outcome->err, "fp32");
    CHECK_CONTAINS(outcome->err, "16 per worker, 48 global");
    CHECK_CONTAINS(outcome->err, "epoch 1/1  loss ");
    CHECK(!strpbrk(outcome->err, "\r\033") && !strstr(outcome->out, "epoch"));
    CHECK_CONTAINS(outcome->out, "test accuracy: ");
    CHECK(strncmp(last_line(outcome->out), "total images/sec: ", 18) == 0);
    CHECK(strtod(last_line(outcome->out) + 18, NULL) > 0);
}

TEST(lenet_learns_digits) {
    const Json *result = ringtrain_json("train --devices sim --batch-size 16 --steps 250");
    CHECK(member_number(result, "test_accuracy") > 0.8 && member_number(result, "test_accuracy") <= 1);
    CHECK(member_number(result, "final_loss") < 1);
    CHECK(member_number(result, "images_per_second") > 0 && member_number(result, "seconds") > 0);
    CHECK(member_number(result, "peak_device_bytes") > 61706 * 4);
    CHECK_CONTAINS(member_text(result, "device"), "simulated");
    CHECK_CONTAINS(member_text(result, "precision"), "fp32");
    check_replicas_agree(result, 2);
}

TEST(the_seed_alone_decides_the_bits) {
    const char *first = final_checksum(ringtrain_json(QUICK " --no-eval"));
    CHECK(strcmp(first, final_checksum(ringtrain_json(QUICK " --no-eval"))) == 0);
    CHECK(strcmp(first, final_checksum(ringtrain_json(QUICK " --no-eval --seed 2"))) != 0);
}

TEST(either_length_overrides_the_models) {
    write_csv_set("set", 2, 5);
    write_text("my.model", "input 1x8x8\ndefaults steps=7 batch-size=2 lr=0.01\nlinear fc out=classes\n");
    const char *line = "train --devices sim --workers 1 --model my.model --data set";
    CHECK_EQUAL(member_number(ringtrain_json("%s", line), "steps"), 7);
    CHECK_EQUAL(member_number(ringtrain_json("%s --steps 3", line), "steps"), 3);
    CHECK_EQUAL(member_number(ringtrain_json("%s --epochs 2 --batch-size 4", line), "steps"), 6);
}

TEST(a_diverging_run_fails_and_saves_nothing) {
    const Outcome *outcome = ringtrain("train --devices sim --batch-size 4 --steps 40 --lr 1e30 --save weights");
    CHECK_EQUAL(outcome->status, STATUS_FAILED);
    CHECK_CONTAINS(outcome->err, "--lr");
    CHECK(!*outcome->out && !file_exists("weights"));
}

TEST(profile_has_a_row_for_each_operation) {
    const Json *rows =
        member_array(ringtrain_json("train --devices sim --batch-size 4 --steps 2 --no-eval --profile"), "profile");
    double percent = 0;
    for (int i = 0; i < rows->count; i++) percent += member_number(&rows->items[i], "percent");
    CHECK(rows->count >= 12);
    CHECK_NEAR(percent, 100, 1e-6);
}

TEST(a_terminal_gets_a_live_line) {
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    if (terminal < 0 || grantpt(terminal) != 0 || unlockpt(terminal) != 0) test_skip("no pseudo-terminals");
    CHECK(symlink(ptsname(terminal), "stderr") == 0);
    setenv("TERM", "xterm", 1);
    ringtrain_start("train --devices sim --model softmax --steps 1000000000"); /* it ends with the test */
    CHECK(open("stderr", O_WRONLY | O_NOCTTY) >= 0);
    static char seen[1 << 16];
    for (ssize_t length = 0, count; !strstr(seen, "\033[K\r"); length += count)
        CHECK((count = read(terminal, seen + length, sizeof seen - 1 - (size_t)length)) > 0);
    CHECK_CONTAINS(seen, " images/s  ETA ");
}

static void check_mnist(const char *flags, int workers, double least_accuracy) {
    const Json *result = ringtrain_json("train --data '%s' %s", test_data("mnist"), flags);
    double accuracy = member_number(result, "test_accuracy");
    if (!(accuracy >= least_accuracy)) FAIL("%s: accuracy %g", flags, accuracy);
    check_replicas_agree(result, workers);
}

SLOW_TEST(mnist_on_the_simulator) {
    check_mnist("--devices sim --model softmax", 2, 0.915);
    check_mnist("--devices sim --model lenet", 2, 0.984);
}

TEST(mnist_on_a_gpu) {
    skip_without_gpu();
    check_mnist("--devices 0 --model softmax", 1, 0.915);
    check_mnist("--devices 0 --model lenet", 1, 0.984);
    check_mnist("--devices 0 --split 4 --batch-size 32 --sync ring --transport peer", 4, 0.984);
}

TEST(the_banner_warns_when_the_simulator_is_given_the_work_of_a_real_gpu) {
    write_text("wide.model", "input 256x16x16\nconv out=256 kernel=15 pad=7\nglobalpool\nlinear out=classes\n");
    pid_t process =
        ringtrain_start("train --devices sim --workers 1 --model wide.model --data synthetic --batch-size 8");
    while (!ringtrain_has_said("\n\n")) usleep(10000);
    kill(process, SIGKILL);
    CHECK_CONTAINS(ringtrain_wait(process)->err, "slow       the CPU computes 120 GFLOP");
    CHECK(!strstr(ringtrain_ok("train --devices sim --steps 1 --no-eval")->err, "slow "));
}
