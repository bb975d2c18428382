/* Installing, and running for long. */
#include "base/file.h"
#include "tests/cli/binary.h"
#include "tests/hard/shell.h"

#include <stdlib.h>
#include <unistd.h>

#define FASHION "/usr/share/datasets/fashion-mnist"

static void check_install(const char *command) {
#ifndef HAVE_ZLIB
    test_skip("zlib is not installed");
#endif
    if (!file_exists(FASHION)) test_skip("Debian's dataset-fashion-mnist is not installed");
    if (shell("git -C \"$SOURCE\" rev-parse HEAD > /dev/null 2>&1") != 0) test_skip("the source is not in git");
    CHECK_EQUAL(shell(command), 0);
}

SLOW_TEST(an_installed_clone_trains_without_its_source) {
    check_install("\"$SOURCE\"/tests/hard/install.sh \"$SOURCE\" clone " FASHION);
}

SLOW_TEST(an_installed_tarball_trains_without_its_source) {
    check_install("\"$SOURCE\"/tests/hard/install.sh \"$SOURCE\" archive " FASHION);
}

static int64_t resident_kib_at(pid_t process, int epoch) {
    char said[32], path[32];
    snprintf(said, sizeof said, "epoch %d/", epoch);
    snprintf(path, sizeof path, "/proc/%d/status", (int)process);
    Error error;
    for (;; usleep(20000)) {
        char *status = file_read(path, 1 << 16, NULL, &error), *line = status ? strstr(status, "VmRSS:") : NULL;
        if (!line) FAIL("the run ended before epoch %d", epoch);
        int64_t kib = strtol(line + strlen("VmRSS:"), NULL, 10);
        free(status);
        if (ringtrain_has_said(said)) return kib;
    }
}

/* Queues may reach their full depth at any time, but a leak grows all the time: of the smallest allocation in each
 * step, by 328 KiB in each of these stretches of 10,500 steps. */
SLOW_TEST(host_memory_is_flat_over_100000_steps) {
    enum { STRETCHES = 10, EPOCHS = 14 };
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    test_skip("sanitizers hold on to freed memory");
#endif
    pid_t process =
        ringtrain_start("train --model softmax --devices sim --batch-size 8 --checkpoint state --epochs 1000");
    int64_t before_kib = resident_kib_at(process, 2);
    int grown = 0;
    for (int stretch = 1; stretch <= STRETCHES; stretch++) {
        int64_t kib = resident_kib_at(process, 2 + stretch * EPOCHS);
        printf("%lld KiB\n", (long long)kib);
        grown += kib > before_kib + 128;
        before_kib = kib;
    }
    CHECK(grown <= 3);
}
