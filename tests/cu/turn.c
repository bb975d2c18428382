/* A kernel that does not wait for its turn races with the one ahead, but only on some cards and only now and then.
 * So the rules of cu/dependency.cuh are checked on the sources. */
#include "runtime/embedded.h"
#include "tests/test.h"

static const char *past_blanks(const char *text) { return text + strspn(text, " \n"); }

static bool starts_with(const char *text, const char *start) { return strncmp(text, start, strlen(start)) == 0; }

static int check_kernels(const EmbeddedFile *file, const char *opening) {
    int kernels = 0;
    for (const char *at = file->text; (at = strstr(at, opening)); at++, kernels++) {
        const char *statement = past_blanks(strchr(at, '{') + 1);
        if (starts_with(statement, "prefetch_maps(")) statement = past_blanks(strchr(statement, ';') + 1);
        if (!starts_with(statement, "grid_dependency_wait();"))
            FAIL("%s: no grid_dependency_wait() in%.100s", file->path, at);
    }
    return kernels;
}

TEST(every_kernel_awaits_its_turn) {
    int kernels = 0;
    for (const EmbeddedFile *file = embedded_files; file->path; file++) {
        kernels += check_kernels(file, "\nextern \"C\" __global__") + check_kernels(file, "\nSLIM_KERNEL");
        bool hoists = strstr(file->text, "__ldg") || strstr(file->text, "__restrict__");
        if (hoists && strcmp(file->path, "cu/dependency.cuh") != 0) FAIL("%s may load before its turn", file->path);
    }
    CHECK(kernels > 30);
}
