/* What a running test can call. */
#include "tests/test.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static _Noreturn void leave(int status, const char *format, va_list arguments) {
    vprintf(format, arguments);
    putchar('\n');
    fflush(stdout);
    _exit(status);
}

void test_fail(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    printf("%s:%d: ", file, line);
    leave(EXIT_FAILURE, format, arguments);
}

void test_skip(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    leave(EXIT_SKIPPED, format, arguments);
}

void test_equal(const char *file, int line, const char *what, int64_t got, int64_t want) {
    if (got != want) test_fail(file, line, "%s is %" PRId64 ", not %" PRId64, what, got, want);
}

void test_near(const char *file, int line, const char *what, double got, double want, double tolerance) {
    if (!(fabs(got - want) <= tolerance))
        test_fail(file, line, "%s is %.9g, not %.9g +- %g", what, got, want, tolerance);
}

void test_contains(const char *file, int line, const char *text, const char *part) {
    if (!text || !strstr(text, part)) test_fail(file, line, "no \"%s\" in:\n%s", part, text ? text : "(null)");
}

const char *test_binary(void) {
    static char path[PATH_MAX + sizeof "ringtrain"];
    CHECK(realpath("/proc/self/exe", path));
    memcpy(strrchr(path, '/') + 1, "ringtrain", sizeof "ringtrain");
    return path;
}

const char *test_data(const char *name) {
    static char path[PATH_MAX];
    const char *folder = getenv("RINGTRAIN_TEST_DATA");
    if (!folder) test_skip("RINGTRAIN_TEST_DATA is not set");
    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (access(path, R_OK) != 0) test_skip("RINGTRAIN_TEST_DATA has no %s", name);
    return path;
}

void test_write_file(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    CHECK(file && fwrite(bytes, 1, size, file) == size);
    CHECK(fclose(file) == 0);
}
