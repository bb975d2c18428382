/* Each TEST runs in a process of its own, in an empty folder of its own, with a deadline. It passes by returning. */
#pragma once

#include "base/error.h"

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

void test_register(const char *file, const char *name, void (*run)(void), bool slow);

#define DEFINE_TEST(name, slow)                                                                                        \
    static void name(void);                                                                                            \
    __attribute__((constructor)) static void register_##name(void) { test_register(__FILE__, #name, name, slow); }     \
    static void name(void)

#define TEST(name) DEFINE_TEST(name, false)
#define SLOW_TEST(name) DEFINE_TEST(name, true) /* runs only under --full */

_Noreturn void test_fail(const char *file, int line, const char *format, ...) PRINTF_LIKE(3);
_Noreturn void test_skip(const char *format, ...) PRINTF_LIKE(1);

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s", #condition))
#define CHECK_OK(call, error) ((call) ? (void)0 : FAIL("%s: %s", #call, (error).message))
#define CHECK_EQUAL(got, want) test_equal(__FILE__, __LINE__, #got, (int64_t)(got), (int64_t)(want))
#define CHECK_NEAR(got, want, tolerance) test_near(__FILE__, __LINE__, #got, got, want, tolerance) /* NaN fails */
#define CHECK_CONTAINS(text, part) test_contains(__FILE__, __LINE__, text, part)

void test_equal(const char *file, int line, const char *what, int64_t got, int64_t want);
void test_near(const char *file, int line, const char *what, double got, double want, double tolerance);
void test_contains(const char *file, int line, const char *text, const char *part);

/* The absolute path of the ringtrain binary that was built beside the tests. */
const char *test_binary(void);

/* The folder that the tests were started in, which under make is the root of the source tree. */
const char *test_source(void);

/* The absolute path of `name` under RINGTRAIN_TEST_DATA, valid until the next call. Skips the test without it. */
const char *test_data(const char *name);

void test_write_file(const char *path, const void *bytes, size_t size);

/* How a test's process tells the runner that it was skipped. */

enum { EXIT_SKIPPED = 77 };
