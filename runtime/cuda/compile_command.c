#include "runtime/cuda/compiler.h"

#include "base/counting.h"
#include "base/heap.h"
#include "runtime/embedded.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { MAX_OPTIONS = MAX_DEFINES + 16, MOST_CACHE_BYTES = 256 << 20 };

static struct {
    const char **paths, **texts;
    int count;
    uint64_t hash;
} sources;

static void gather_sources(void) {
    int files = 0;
    while (embedded_files[files].path) files++;
    sources.paths = NEW(const char *, files);
    sources.texts = NEW(const char *, files);
    sources.hash = HASH_START;
    for (const EmbeddedFile *file = embedded_files; file->path; file++) {
        if (strncmp(file->path, "cu/", strlen("cu/")) != 0) continue;
        sources.paths[sources.count] = file->path;
        sources.texts[sources.count++] = file->text;
        sources.hash = hash_add(sources.hash, file->path, strlen(file->path) + 1);
        sources.hash = hash_add(sources.hash, file->text, strlen(file->text) + 1);
    }
}

char *compile_command_write(const Nvrtc *nvrtc, const Launch *launch, int architecture) {
    HeapText command;
    FILE *text = heap_text_open(&command);
    int target = nvrtc_target(nvrtc, architecture);
    fprintf(text, "%s -std=c++17 -default-device -Xptxas=-v", launch->source);
    fprintf(text, " -arch=sm_%d%s", target, target == 90 ? "a" : ""); /* only sm_90a has wgmma */
    if (nvrtc->major > 12 || nvrtc->minor >= 9) /* its own cache would open the driver, and drop the log */
        fputs(" --no-cache", text);
    fprintf(text, " -DENTRY_%s=1", launch->entry);
    for (int i = 0; i < launch->define_count; i++)
        fprintf(text, " -D%s=%" PRId32, launch->defines[i].name, launch->defines[i].value);
    return heap_text_close(&command);
}

static char *take_log(const Nvrtc *nvrtc, nvrtcProgram program) {
    size_t bytes = 0;
    nvrtc->nvrtcGetProgramLogSize(program, &bytes);
    char *log = NEW(char, bytes + 1);
    nvrtc->nvrtcGetProgramLog(program, log);
    return log;
}

static bool take_image(const Nvrtc *nvrtc, nvrtcProgram program, Cubin *cubin) {
    if (nvrtc->nvrtcGetCUBINSize(program, &cubin->image_bytes) != NVRTC_SUCCESS || !cubin->image_bytes) return false;
    cubin->image = NEW(char, cubin->image_bytes);
    if (nvrtc->nvrtcGetCUBIN(program, cubin->image) != NVRTC_SUCCESS) fatal("NVRTC did not hand over its cubin");
    return true;
}

static bool compile(const Nvrtc *nvrtc, const char *command, Cubin *cubin) {
    char *words = heap_copy(command), *rest = words;
    char *main_source = heap_format("#include \"%s\"\n", strsep(&rest, " "));
    const char *options[MAX_OPTIONS];
    int option_count = 0;
    while (rest && option_count < MAX_OPTIONS) options[option_count++] = strsep(&rest, " ");

    nvrtcProgram program;
    if (nvrtc->nvrtcCreateProgram(&program, main_source, "main.cu", sources.count, sources.texts, sources.paths))
        fatal("NVRTC could not start on %s", command);
    bool compiled = nvrtc->nvrtcCompileProgram(program, option_count, options) == NVRTC_SUCCESS &&
                    take_image(nvrtc, program, cubin);
    cubin->log = take_log(nvrtc, program);
    nvrtc->nvrtcDestroyProgram(&program);
    free(main_source);
    free(words);
    return compiled;
}

static void trim_cache(void) { cache_trim(MOST_CACHE_BYTES); }

bool compile_command_run(const Nvrtc *nvrtc, const char *command, Cubin *cubin) {
    static pthread_once_t gathered = PTHREAD_ONCE_INIT, trimmed = PTHREAD_ONCE_INIT;
    pthread_once(&gathered, gather_sources);
    char *key =
        heap_format("NVRTC %d.%d, sources %016" PRIx64 ", %s", nvrtc->major, nvrtc->minor, sources.hash, command);
    bool built = cache_load(key, cubin);
    if (!built) {
        pthread_once(&trimmed, trim_cache);
        built = compile(nvrtc, command, cubin);
        if (built) cache_store(key, cubin);
    }
    free(key);
    return built;
}
