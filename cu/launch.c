#include "cu/launch.h"

#include "base/heap.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { SCRATCH_ALIGNMENT = 1024 };

Launch *launch_kernel(LaunchList *list, const char *source, const char *entry, const void *args, size_t args_bytes) {
    assert(args_bytes <= MAX_ARGS_BYTES);
    Launch *launch = APPEND(list->items, list->count);
    *launch = (Launch){.source = source, .entry = entry, .grid = {1, 1, 1}, .threads = 1, .args_bytes = args_bytes};
    memcpy(launch->args, args, args_bytes);
    return launch;
}

Launch *launch_reference(LaunchList *list, const char *name, void (*reference)(const void *), const void *args,
                         size_t args_bytes) {
    Launch *launch = launch_kernel(list, NULL, name, args, args_bytes);
    launch->reference = reference;
    return launch;
}

void launch_define(Launch *launch, const Define *defines) {
    for (; defines->name; defines++) {
        assert(launch->define_count < MAX_DEFINES);
        launch->defines[launch->define_count++] = *defines;
    }
}

void *launch_scratch(LaunchList *list, size_t bytes) {
    /* A plan that only measures still needs addresses that are not NULL, which means "absent" in arguments. */
    uintptr_t base = list->scratch ? (uintptr_t)list->scratch : SCRATCH_ALIGNMENT;
    uintptr_t start = base + list->scratch_used_bytes;
    list->scratch_used_bytes += (size_t)round_up((int64_t)bytes, SCRATCH_ALIGNMENT);
    if (list->scratch_used_bytes > list->scratch_peak_bytes) list->scratch_peak_bytes = list->scratch_used_bytes;
    return (void *)start;
}

void launch_end_operation(LaunchList *list) { list->scratch_used_bytes = 0; }

void launch_list_free(LaunchList *list) {
    free(list->items);
    list->items = NULL;
    list->count = 0;
}

const char *tier_name(Tier tier) {
    static const char *const names[] = {"cpu", "portable", "mma", "hopper"};
    return names[tier];
}
