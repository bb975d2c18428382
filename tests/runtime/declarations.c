/* Holds our declarations against NVIDIA's own headers, where they are installed, by having the C compiler compare them.
 * It looks in $CUDA_HOME and /usr/local/cuda. */
#include "base/file.h"
#include "base/heap.h"
#include "runtime/cuda/nvml.h"
#include "runtime/cuda/nvrtc.h"
#include "runtime/embedded.h"
#include "tests/test.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

EMBED(driver_header, "runtime/driver.h");
EMBED(nvrtc_header, "runtime/cuda/nvrtc.h");
EMBED(nvml_header, "runtime/cuda/nvml.h");

static FILE *out;

static void begin(const char *header, const char *prelude) {
    const char *roots[] = {getenv("CUDA_HOME"), "/usr/local/cuda"};
    char path[1024];
    for (int i = 0; i < 2 && !out; i++) {
        snprintf(path, sizeof path, "%s/include/%s", roots[i] ? roots[i] : roots[1], header);
        if (file_exists(path)) out = fopen("check.c", "w");
    }
    if (!out) test_skip("%s is not installed", header);
    fprintf(out, "%s\n#include <stddef.h>\n#include \"%s\"\n", prelude, path);
}

static void same_number(const char *theirs, size_t ours) {
    fprintf(out, "_Static_assert((%s) == %zu, \"%s\");\n", theirs, ours, theirs);
}
#define SAME(expression) same_number(#expression, expression)

/* Every "NAME = value" of our header whose name starts with `prefix`. */
static void same_constants(const char *header, const char *prefix) {
    int count = 0;
    for (const char *name = header; (name = strstr(name, prefix)); name++) {
        int length = (int)strcspn(name, " \n");
        if (name[-1] != ' ' || strncmp(name + length, " = ", 3) != 0) continue;
        fprintf(out, "_Static_assert(%.*s == %ld, \"%.*s\");\n", length, name, strtol(name + length + 3, NULL, 0),
                length, name);
        count++;
    }
    CHECK(count > 0);
}

static void same_function(const char *result, const char *symbol, const char *parameters) {
    fprintf(out, "%s (*our_%s)(%s) = %s;\n", result, symbol, parameters, symbol);
}

static void compile(void) {
    char *command[] = {"cc", "-fsyntax-only", "-Werror", "-Wno-deprecated-declarations", "check.c", NULL};
    pid_t compiler;
    int status;
    CHECK(fclose(out) == 0);
    if (posix_spawnp(&compiler, *command, NULL, NULL, command, environ) != 0) test_skip("cc is not installed");
    CHECK(waitpid(compiler, &status, 0) == compiler && status == 0);
}

/* The internal view declares each symbol under its own name, old versions included. */
TEST(driver_matches_cuda_h) {
    begin("cuda.h", "#define __CUDA_API_VERSION_INTERNAL");
#define DRIVER_FUNCTION(name, suffix, ...) same_function("CUresult", #name suffix, #__VA_ARGS__);
    DRIVER_CALLS(DRIVER_FUNCTION)
    OPTIONAL_DRIVER_CALLS(DRIVER_FUNCTION)
    same_constants(driver_header, "CU");
    SAME(sizeof(CUresult));
    SAME(sizeof(CUdevice));
    SAME(sizeof(CUdeviceptr));
    SAME(sizeof(CUtensorMap));
    fprintf(out, "_Static_assert(_Alignof(CUtensorMap) <= %zu, \"alignment\");\n", _Alignof(CUtensorMap));
    SAME(sizeof(CUlaunchAttribute));
    SAME(offsetof(CUlaunchAttribute, value.programmaticStreamSerializationAllowed));
    SAME(sizeof(CUlaunchConfig));
    SAME(offsetof(CUlaunchConfig, sharedMemBytes));
    SAME(offsetof(CUlaunchConfig, hStream));
    SAME(offsetof(CUlaunchConfig, numAttrs));
    SAME(sizeof(CUdevResource));
    SAME(offsetof(CUdevResource, sm.smCount));
    compile();
}

TEST(nvrtc_matches_nvrtc_h) {
    begin("nvrtc.h", "");
#define NVRTC_FUNCTION(name, ...) same_function("nvrtcResult", #name, #__VA_ARGS__);
    NVRTC_CALLS(NVRTC_FUNCTION)
    same_constants(nvrtc_header, "NVRTC_");
    compile();
}

TEST(nvml_matches_nvml_h) {
    begin("nvml.h", "");
#define NVML_FUNCTION(name, ...) same_function("nvmlReturn_t", #name, #__VA_ARGS__);
    NVML_CALLS(NVML_FUNCTION)
    same_constants(nvml_header, "NVML_");
    SAME(sizeof(nvmlPciInfo_t));
    SAME(offsetof(nvmlPciInfo_t, domain));
    SAME(offsetof(nvmlPciInfo_t, device));
    same_number("nvmlClocksThrottleReasonSwPowerCap", THROTTLE_POWER_CAP);
    same_number("nvmlClocksThrottleReasonHwSlowdown", THROTTLE_HARDWARE);
    same_number("nvmlClocksThrottleReasonSwThermalSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown",
                THROTTLE_THERMAL);
    same_number("nvmlClocksThrottleReasonHwPowerBrakeSlowdown", THROTTLE_POWER_BRAKE);
    compile();
}
