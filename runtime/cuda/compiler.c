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

/* The kernels that have been built for one kind of card. */
typedef struct {
    int architecture, driver_version;
    Nvrtc nvrtc;
    Kernel *kernels;
    int kernel_count, built_count;
} KernelTable;

/* Held while compiling. Workers want the same kernels, so the first builds them on all cores and the rest find them. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static KernelTable *tables;
static int table_count;

static KernelTable *table_for(int architecture, int driver_version, Error *error) {
    for (int i = 0; i < table_count; i++)
        if (tables[i].architecture == architecture && tables[i].driver_version == driver_version) return &tables[i];
    KernelTable table = {.architecture = architecture, .driver_version = driver_version};
    if (!nvrtc_find(architecture, driver_version, &table.nvrtc, error)) return NULL;
    *APPEND(tables, table_count) = table;
    return &tables[table_count - 1];
}

/* The index of the launch's kernel. A new one is added at the end, and is not built yet. */
static int index_of(KernelTable *table, const Launch *launch) {
    char *command = compile_command_write(&table->nvrtc, launch, table->architecture);
    int place = 0;
    while (place < table->kernel_count && strcmp(table->kernels[place].command, command) != 0) place++;
    if (place == table->kernel_count) APPEND(table->kernels, table->kernel_count)->command = command;
    else free(command);
    return place;
}

static void build_new_kernel(int index, void *argument) {
    const KernelTable *table = argument;
    Kernel *kernel = &table->kernels[table->built_count + index];
    compile_command_run(&table->nvrtc, kernel->command, &kernel->cubin);
}

static bool build_kernels(KernelTable *table, const LaunchList *launches, Kernel *kernels, Error *error) {
    for (int i = 0; i < launches->count; i++) {
        if (!launches->items[i].source) fatal("%s was planned for the simulator, not a GPU", launches->items[i].entry);
        index_of(table, &launches->items[i]);
    }
    parallel_for(table->kernel_count - table->built_count, build_new_kernel, table);
    table->built_count = table->kernel_count;

    for (int i = 0; i < launches->count; i++) {
        int place = index_of(table, &launches->items[i]);
        kernels[i] = table->kernels[place];
        if (!kernels[i].cubin.image)
            return fail_run(error, "NVRTC %d.%d could not compile %s\n%s", table->nvrtc.major, table->nvrtc.minor,
                            kernels[i].command, kernels[i].cubin.log);
    }
    return true;
}

/* A kernel for each launch, borrowed from the table, in an array for free(). NULL on failure. */
static Kernel *build(const LaunchList *launches, int architecture, int driver_version, Error *error) {
    Kernel *kernels = NEW(Kernel, launches->count);
    pthread_mutex_lock(&lock);
    KernelTable *table = table_for(architecture, driver_version, error);
    bool built = table && build_kernels(table, launches, kernels, error);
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
    for (KernelTable *table = tables; table_count > 0; table++, table_count--) {
        for (int i = 0; i < table->kernel_count; i++) {
            free(table->kernels[i].command);
            cubin_free(&table->kernels[i].cubin);
        }
        free(table->kernels);
    }
    free(tables);
    tables = NULL;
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
