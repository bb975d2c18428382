/* run-tests [--full] [--list] [WORD...] [-WORD...]: runs the tests whose file or name has one of the words and none of
 * the -words, one on each core. */
#include "tests/test.h"

#include "base/heap.h"
#include "runtime/probe.h"

#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DEADLINE_SECONDS = 240, FULL_DEADLINE_SECONDS = 1800 };

typedef struct {
    char *name;
    void (*run)(void);
    bool slow;
    pid_t process;
    char *folder;
    FILE *output;
} Test;

static Test *tests;
static char source[PATH_MAX];
static int test_count, running, passed, failed, skipped;

void test_register(const char *file, const char *name, void (*run)(void), bool slow) {
    const char *stem = file + strlen("tests/");
    char *full_name = heap_format("%.*s: %s", (int)(strlen(stem) - strlen(".c")), stem, name);
    *APPEND(tests, test_count) = (Test){.name = full_name, .run = run, .slow = slow};
}

const char *test_source(void) { return source; }

static void start(Test *test, unsigned deadline_seconds) {
    const char *temporary = getenv("TMPDIR");
    test->folder = heap_format("%s/ringtrain-test-XXXXXX", temporary ? temporary : "/tmp");
    test->output = tmpfile();
    fflush(stdout);
    if (!test->output || !mkdtemp(test->folder) || (test->process = fork()) < 0) fatal("cannot start %s", test->name);
    running++;
    if (test->process) return;

    dup2(fileno(test->output), STDOUT_FILENO);
    dup2(fileno(test->output), STDERR_FILENO);
    CHECK(chdir(test->folder) == 0);
    alarm(deadline_seconds);
    test->run();
    exit(EXIT_SUCCESS);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void report(const Test *test, int status, const struct rusage *usage) {
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    if (code == EXIT_SUCCESS) {
        passed++;
        double seconds = (double)(usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) +
                         1e-6 * (double)(usage->ru_utime.tv_usec + usage->ru_stime.tv_usec);
        printf("ok    %s (%.1f s of CPU)\n", test->name, seconds);
        return;
    }
    skipped += code == EXIT_SKIPPED;
    failed += code != EXIT_SKIPPED;
    printf(code == EXIT_SKIPPED ? "skip  %s: " : "FAIL  %s\n", test->name);
    rewind(test->output);
    for (int byte; (byte = getc(test->output)) != EOF;) putchar(byte);
    if (WIFSIGNALED(status)) puts(WTERMSIG(status) == SIGALRM ? "past its deadline" : strsignal(WTERMSIG(status)));
}

static void finish_one(void) {
    int status;
    struct rusage usage;
    pid_t process = wait4(-1, &status, 0, &usage);
    for (Test *test = tests; test < tests + test_count; test++) {
        if (test->process != process) continue;
        report(test, status, &usage);
        fclose(test->output);
        nftw(test->folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
        test->process = 0;
        running--;
    }
}

static bool chosen(const Test *test, char **words) {
    bool asked = false, named = false;
    for (; *words; words++) {
        bool excludes = **words == '-', matches = strstr(test->name, *words + excludes) != NULL;
        if (excludes && matches) return false;
        asked |= !excludes, named |= matches;
    }
    return named || !asked;
}

static bool take_flag(char ***words, const char *flag) {
    bool given = **words && strcmp(**words, flag) == 0;
    *words += given;
    return given;
}

int main(int argc, char **argv) {
    probe_child_if_asked(argv);
    char **words = argv + (argc > 0);
    bool full = take_flag(&words, "--full"), list = take_flag(&words, "--list");
    setvbuf(stdout, NULL, _IOLBF, 0); /* so that a run that is cut short has said how far it came */
    if (!getcwd(source, sizeof source)) fatal("the current folder is gone");
    const char *data = getenv("RINGTRAIN_TEST_DATA");
    char absolute[PATH_MAX];
    if (data && realpath(data, absolute)) setenv("RINGTRAIN_TEST_DATA", absolute, 1);

    for (Test *test = tests; test < tests + test_count; test++) {
        if ((test->slow && !full) || !chosen(test, words)) continue;
        if (running == sysconf(_SC_NPROCESSORS_ONLN)) finish_one();
        if (list) puts(test->name);
        else start(test, full ? FULL_DEADLINE_SECONDS : DEADLINE_SECONDS);
    }
    if (list) return EXIT_SUCCESS;
    while (running) finish_one();
    printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped);
    return failed || passed + skipped == 0;
}
