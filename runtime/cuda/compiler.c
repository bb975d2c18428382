#include "runtime/cuda/compiler.h"

#include "base/heap.h"
#include "base/parallel.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    char *command;
    Cubin cubin; /* without an image if it did not compile */
} Kernel;

/* What has been built for one kind of card. */
typedef struct {
    int architecture, driver_version;
    Nvrtc nvrtc;
    Kernel *kernels;
    int kernel_count, built_count;
} Shelf;

/* Held while compiling. Workers want the same kernels, so the first builds them on all cores and the rest find them. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Shelf *shelves;
static int shelf_count;

static Shelf *shelf_for(int architecture, int driver_version, Error *error) {
    for (int i = 0; i < shelf_count; i++)
        if (shelves[i].architecture == architecture && shelves[i].driver_version == driver_version) return &shelves[i];
    Shelf shelf = {.architecture = architecture, .driver_version = driver_version};
    if (!nvrtc_find(architecture, driver_version, &shelf.nvrtc, error)) return NULL;
    *APPEND(shelves, shelf_count) = shelf;
    return &shelves[shelf_count - 1];
}

/* The place of the launch's kernel on the shelf. A new one is added at the end, not yet built. */
static int place_of(Shelf *shelf, const Launch *launch) {
    char *command = compile_command_write(&shelf->nvrtc, launch, shelf->architecture);
    int place = 0;
    while (place < shelf->kernel_count && strcmp(shelf->kernels[place].command, command) != 0) place++;
    if (place == shelf->kernel_count) APPEND(shelf->kernels, shelf->kernel_count)->command = command;
    else free(command);
    return place;
}

static void build_new_kernel(int index, void *argument) {
    const Shelf *shelf = argument;
    Kernel *kernel = &shelf->kernels[shelf->built_count + index];
    compile_command_run(&shelf->nvrtc, kernel->command, &kernel->cubin);
}

static bool build_on(Shelf *shelf, const LaunchList *launches, Kernel *kernels, Error *error) {
    for (int i = 0; i < launches->count; i++) {
        if (!launches->items[i].source) fatal("%s was planned for the simulator, not a GPU", launches->items[i].entry);
        place_of(shelf, &launches->items[i]);
    }
    parallel_for(shelf->kernel_count - shelf->built_count, build_new_kernel, shelf);
    shelf->built_count = shelf->kernel_count;

    for (int i = 0; i < launches->count; i++) {
        int place = place_of(shelf, &launches->items[i]);
        kernels[i] = shelf->kernels[place];
        if (!kernels[i].cubin.image)
            return fail_run(error, "NVRTC %d.%d could not compile %s\n%s", shelf->nvrtc.major, shelf->nvrtc.minor,
                            kernels[i].command, kernels[i].cubin.log);
    }
    return true;
}

/* A kernel for each launch, borrowed from the shelf, in an array for free(). NULL on failure. */
static Kernel *build(const LaunchList *launches, int architecture, int driver_version, Error *error) {
    Kernel *kernels = NEW(Kernel, launches->count);
    pthread_mutex_lock(&lock);
    Shelf *shelf = shelf_for(architecture, driver_version, error);
    bool built = shelf && build_on(shelf, launches, kernels, error);
    pthread_mutex_unlock(&lock);
    if (built) return kernels;
    free(kernels);
    return NULL;
}

bool compiler_images(const LaunchList *launches, int architecture, int driver_version, const void **images,
                     Error *error) {
    Kernel *kernels = build(launches, architecture, driver_version, error);
    if (!kernels) return false;
    for (int i = 0; i < launches->count; i++) images[i] = kernels[i].cubin.image;
    free(kernels);
    return true;
}

void compiler_forget(void) {
    pthread_mutex_lock(&lock);
    for (Shelf *shelf = shelves; shelf_count > 0; shelf++, shelf_count--) {
        for (int i = 0; i < shelf->kernel_count; i++) {
            free(shelf->kernels[i].command);
            cubin_free(&shelf->kernels[i].cubin);
        }
        free(shelf->kernels);
    }
    free(shelves);
    shelves = NULL;
    pthread_mutex_unlock(&lock);
}

bool compiler_available(int architecture, Error *error) {
    return compiler_images(&(LaunchList){0}, architecture, 0, NULL, error);
}

static char *join_logs(const Kernel *kernels, int count) {
    HeapText log;
    FILE *text = heap_text_open(&log);
    for (int i = 0; i < count; i++) {
        int first = 0;
        while (kernels[first].command != kernels[i].command) first++;
        if (first == i) fprintf(text, "%s\n%s\n", kernels[i].command, kernels[i].cubin.log);
    }
    return heap_text_close(&log);
}

bool compiler_check(const LaunchList *launches, int architecture, char **log, Error *error) {
    Kernel *kernels = build(launches, architecture, 0, error);
    if (log) *log = join_logs(kernels, kernels ? launches->count : 0);
    bool sound = kernels != NULL;
    for (int i = 0; sound && i < launches->count; i++)
        if (strstr(kernels[i].cubin.log, "Performance Loss"))
            sound = fail_run(error, "slow code from %s\n%s", kernels[i].command, kernels[i].cubin.log);
    free(kernels);
    return sound;
}
