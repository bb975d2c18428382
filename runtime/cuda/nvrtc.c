#include "runtime/cuda/nvrtc.h"

#include "base/counting.h"
#include "base/file.h"
#include "base/heap.h"
#include "runtime/provider.h"

#include <dlfcn.h>
#include <glob.h>
#include <string.h>

enum { FIRST_ARCHITECTURE = 50 };

#define WHEELS "/lib/python3*/*-packages/nvidia/*/lib"

/* Where toolkits, conda and pip put it, below the folder that a variable names, or below the root. */
static const struct {
    const char *variable, *folders;
} places[] = {
    {"CUDA_HOME", "/lib*"},           {"CUDA_PATH", "/lib*"},      {"VIRTUAL_ENV", WHEELS},
    {"CONDA_PREFIX", "/lib"},         {"CONDA_PREFIX", WHEELS},    {"HOME", "/.local" WHEELS},
    {NULL, "/usr/local/cuda*/lib64"}, {NULL, "/opt/cuda/lib64"},   {NULL, "/usr/local" WHEELS},
    {NULL, "/opt/conda/lib"},         {NULL, "/opt/conda" WHEELS},
};

#define SYMBOL(name, ...) {#name, offsetof(Nvrtc, name)},
static const Symbol symbols[] = {NVRTC_CALLS(SYMBOL){0}};

typedef struct {
    int architecture, driver_version;
    Nvrtc *nvrtc;
    Error refusal; /* of the first library that was found and did not serve */
} Search;

/* The GPUs of Jetson boards and other systems on a chip. Their cubins run on no other card. */
static bool is_integrated(int architecture) {
    static const int integrated[] = {53, 62, 72, 87, 88, 101, 110};
    for (int i = 0; i < COUNT_OF(integrated); i++)
        if (architecture == integrated[i]) return true;
    return false;
}

int nvrtc_target(const Nvrtc *nvrtc, int architecture) {
    int best = 0;
    for (int i = 0; i < nvrtc->architecture_count; i++) {
        int known = nvrtc->architectures[i];
        if (known != architecture && is_integrated(known)) continue;
        if (known / 10 == architecture / 10 && known <= architecture && known > best) best = known;
    }
    return best;
}

bool nvrtc_serves(const Nvrtc *nvrtc, int architecture, int driver_version, Error *error) {
    if (nvrtc->major < 12) return fail(error, "is older than 12");
    if (!nvrtc_target(nvrtc, architecture)) return fail(error, "does not compile for sm_%d", architecture);
    if (driver_version && nvrtc->major > driver_version / 1000)
        return fail(error, "is too new for this driver, which stops at CUDA %d", driver_version / 1000);
    return true;
}

/* NVRTC opens its other half by bare name, which finds it in an unusual folder only if it is loaded already. */
static bool load_builtins(void *library, const Nvrtc *nvrtc, Error *error) {
    Dl_info place;
    const char *path = dladdr(dlsym(library, "nvrtcVersion"), &place) ? place.dli_fname : "";
    const char *slash = strrchr(path, '/');
    int folder_length = slash ? (int)(slash + 1 - path) : 0;
    char *beside = heap_format("%.*slibnvrtc-builtins.so.%d.%d", folder_length, path, nvrtc->major, nvrtc->minor);
    const char *name = beside + folder_length;
    bool loaded = dlopen(beside, RTLD_LAZY) || dlopen(name, RTLD_LAZY) || fail(error, "lacks its %s", name);
    free(beside);
    return loaded;
}

/* `library` is NULL for the one that is linked in. */
static bool try_functions(Search *search, void *library, const char *place) {
    Nvrtc *nvrtc = search->nvrtc;
    Error why;
    nvrtc->nvrtcVersion(&nvrtc->major, &nvrtc->minor);
    nvrtc->nvrtcGetNumSupportedArchs(&nvrtc->architecture_count);
    if (nvrtc->architecture_count > MAX_ARCHITECTURES) nvrtc->architecture_count = 0;
    else nvrtc->nvrtcGetSupportedArchs(nvrtc->architectures);
    if (nvrtc_serves(nvrtc, search->architecture, search->driver_version, &why) &&
        (!library || load_builtins(library, nvrtc, &why)))
        return true;
    if (!*search->refusal.message)
        error_set(&search->refusal, STATUS_BAD_INPUT, "NVRTC %d.%d (%s) %s", nvrtc->major, nvrtc->minor, place,
                  why.message);
    return false;
}

#ifdef STATIC_NVRTC
#define PROTOTYPE(name, ...) nvrtcResult name(__VA_ARGS__);
#define ADDRESS(name, ...) .name = name,
NVRTC_CALLS(PROTOTYPE)

static bool try_linked(Search *search) {
    *search->nvrtc = (Nvrtc){NVRTC_CALLS(ADDRESS)};
    return try_functions(search, NULL, "built in");
}
#else
static bool try_linked(Search *search) {
    (void)search;
    return false;
}
#endif

static bool try_library(Search *search, const char *path) {
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    *search->nvrtc = (Nvrtc){0};
    return library && !symbols_bind(library, symbols, search->nvrtc) && try_functions(search, library, path);
}

static bool try_folders(Search *search, const char *root, const char *folders) {
    char *pattern = heap_format("%s%s/libnvrtc.so.1[23]", root, folders);
    glob_t found = {0};
    bool served = false;
    if (glob(pattern, 0, NULL, &found) == 0)
        for (size_t i = found.gl_pathc; !served && i > 0; i--) served = try_library(search, found.gl_pathv[i - 1]);
    globfree(&found);
    free(pattern);
    return served;
}

static bool try_everywhere(Search *search) {
    if (try_linked(search) || try_library(search, "libnvrtc.so.13") || try_library(search, "libnvrtc.so.12"))
        return true;
    for (int i = 0; i < COUNT_OF(places); i++) {
        const char *root = places[i].variable ? getenv(places[i].variable) : "";
        if (root && try_folders(search, root, places[i].folders)) return true;
    }
    return false;
}

bool nvrtc_find(int architecture, int driver_version, Nvrtc *nvrtc, Error *error) {
    if (architecture < FIRST_ARCHITECTURE)
        return fail(error, "the GPU (sm_%d) is too old: the kernels need sm_%d", architecture, FIRST_ARCHITECTURE);
    Search search = {.architecture = architecture, .driver_version = driver_version, .nvrtc = nvrtc};
    const char *refusal = search.refusal.message, *named = getenv("RINGTRAIN_NVRTC");
    if (named && *named) {
        if (file_is_folder(named) ? try_folders(&search, named, "") : try_library(&search, named)) return true;
        return fail(error, "RINGTRAIN_NVRTC=%s: %s", named,
                    *refusal ? refusal : "this is neither NVRTC nor a folder with libnvrtc.so.12 or .13");
    }
    if (try_everywhere(&search)) return true;
    return fail(error,
                "%s. Install NVRTC 12.9, as with `pip install nvidia-cuda-nvrtc-cu12`, or set RINGTRAIN_NVRTC to the "
                "folder that has it",
                *refusal ? refusal : "the kernel compiler NVRTC (libnvrtc.so.12 or .13) was not found");
}
