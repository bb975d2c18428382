#include "tests/hard/shell.h"

#include "base/heap.h"
#include "tests/test.h"

#include <libgen.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int shell(const char *command) {
    fflush(NULL);
    pid_t process = fork();
    CHECK(process >= 0);
    if (process == 0) {
        setenv("SOURCE", test_source(), 1);
        setenv("PATH", heap_format("%s:%s", dirname(heap_copy(test_binary())), getenv("PATH")), 1);
        execlp("sh", "sh", "-c", command, NULL);
        _exit(127);
    }
    int status;
    CHECK(waitpid(process, &status, 0) == process);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
