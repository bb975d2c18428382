/* A launch becomes a small C++ file: its constants, builtins.cuh, its source and an entry point. That is compiled into
 * a shared library in the test's folder, beside a copy of the embedded sources, and run by block.c. */
#include "tests/shim/shim.h"

#include "base/counting.h"
#include "base/file.h"
#include "base/heap.h"
#include "runtime/embedded.h"
#include "tests/shim/hopper/hopper.h"
#include "tests/test.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

/* A sanitizer's library must come from the compiler that built the tests. */
#ifdef __clang__
#define COMPILER "clang++"
#define SANITIZED(name, gcc_macro) __has_feature(name)
#else
#define COMPILER "g++"
#define SANITIZED(name, gcc_macro) gcc_macro
#endif

#if SANITIZED(address_sanitizer, __SANITIZE_ADDRESS__)
#define CHECKS "-g1", "-fsanitize=address,alignment,bounds"
#else
#define CHECKS "-fsanitize=alignment"
#endif

EMBED(shim_block, "tests/shim/block.h");
EMBED(shim_builtins, "tests/shim/builtins.cuh");
EMBED(shim_ptx, "tests/shim/ptx.cuh");
EMBED(shim_instructions, "tests/shim/hopper/instructions.h");
EMBED(shim_hopper_ptx, "tests/shim/hopper/ptx.cuh");
EMBED(shim_wgmma, "tests/shim/hopper/wgmma.cuh");
EMBED(shim_from_registers, "tests/shim/hopper/from_registers.cuh");

static bool succeeds(char *const *command) {
    pid_t child = 0;
    int status = 0;
    if (posix_spawnp(&child, command[0], NULL, NULL, command, environ) != 0) return false;
    return waitpid(child, &status, 0) == child && status == 0;
}

static void write_source(const char *path, const char *text) {
    Error error;
    char *folder = heap_format("shim/%.*s", (int)(strrchr(path, '/') - path), path);
    char *file = heap_format("shim/%s", path);
    CHECK_OK(file_make_folders(folder, &error), error);
    test_write_file(file, text, strlen(text));
    free(file);
    free(folder);
}

void shim_require(void) {
#ifndef __x86_64__
    test_skip("the shim's fibers need an x86-64 processor");
#elif SANITIZED(thread_sanitizer, __SANITIZE_THREAD__)
    test_skip("ThreadSanitizer cannot follow the shim's fibers");
#endif
    if (file_is_folder("shim")) return;
    if (!succeeds((char *[]){COMPILER, "-std=c++17", "-fsyntax-only", "-xc++", "/dev/null", NULL}))
        test_skip("the shim needs " COMPILER);
    for (const EmbeddedFile *file = embedded_files; file->path; file++) write_source(file->path, file->text);
    write_source("tests/shim/block.h", shim_block);
    write_source("tests/shim/builtins.cuh", shim_builtins);
    write_source("cu/gemm/ptx.cuh", shim_ptx);
    write_source("tests/shim/hopper/instructions.h", shim_instructions);
    write_source("cu/hopper/ptx.cuh", shim_hopper_ptx);
    write_source("cu/hopper/wgmma.cuh", shim_wgmma);
    write_source("cu/hopper/from_registers.cuh", shim_from_registers);
}

static char *program_text(const Launch *launch) {
    char *text = NULL;
    size_t size_bytes = 0;
    FILE *stream = open_memstream(&text, &size_bytes);
    CHECK(stream);
    fprintf(stream, "#include \"tests/shim/builtins.cuh\"\n#define ENTRY_%s 1\n", launch->entry);
    for (const Define *define = launch->defines; define < launch->defines + launch->define_count; define++)
        fprintf(stream, "#define %s %" PRId32 "\n", define->name, define->value);
    fprintf(stream, "#include \"%s\"\n", launch->source);
    fprintf(stream, "#pragma GCC visibility push(default)\n");
    fprintf(stream, "extern \"C\" void shim_entry(const World *w, const void *a) { start_thread(%s, w, a); }\n",
            launch->entry);
    CHECK(fclose(stream) == 0);
    return text;
}

/* The path of the launch's library, for free(). The name comes from the text, so each is compiled once. */
static char *compile(const Launch *launch) {
    char *text = program_text(launch);
    uint64_t hash = hash_add(HASH_START, text, strlen(text));
    char *source = heap_format("shim/%" PRIx64 ".cpp", hash), *library = heap_format("shim/%" PRIx64 ".so", hash);
    if (!file_exists(library)) {
        test_write_file(source, text, strlen(text));
        if (!succeeds((char *[]){COMPILER, "-std=c++17", "-O1", "-w", "-fno-strict-aliasing", "-fno-exceptions",
                                 "-fvisibility=hidden", CHECKS, "-fsanitize-undefined-trap-on-error", "-Ishim", "-fPIC",
                                 "-shared", "-nostdlib", source, "-o", library, NULL}))
            FAIL("%s of %s does not compile for the host:\n%s", launch->entry, launch->source, text);
    }
    free(source);
    free(text);
    return library;
}

void shim_run(const LaunchList *list) {
    shim_require();
    for (const Launch *launch = list->items; launch < list->items + list->count; launch++) {
        char *path = compile(launch);
        void *library = dlopen(path, RTLD_NOW);
        if (!library) FAIL("%s", dlerror());
        Kernel *kernel = (Kernel *)dlsym(library, "shim_entry");
        Grid grid = {
            {launch->grid[0], launch->grid[1], launch->grid[2]}, launch->threads, launch->shared_bytes, .cluster = 1};
        if (launch->view_count) hopper_run(kernel, launch, grid);
        else grid_run(kernel, launch->args, grid);
        dlclose(library);
        free(path);
    }
}
