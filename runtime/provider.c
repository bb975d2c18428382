#include "runtime/provider.h"

#include "runtime/device.h"

#include <dlfcn.h>
#include <string.h>

const Provider *provider;

static _Thread_local int64_t calls;

int64_t driver_calls(void) { return calls; }

const char *driver_error_name(const Driver *driver, CUresult result) {
    const char *name = NULL;
    return driver->cuGetErrorName(result, &name) == CUDA_SUCCESS && name ? name : "an unknown error";
}

void driver_check(CUresult result, const char *call, const char *file, int line) {
    calls++;
    if (result == CUDA_SUCCESS) return;
    const Device *device = device_current();
    const char *name = driver_error_name(&provider->driver, result);
    int call_length = (int)strcspn(call, "(");
    if (!device) fatal("%s:%d: %.*s failed with %s (%d)", file, line, call_length, call, name, result);
    fatal("%s:%d: %.*s failed with %s (%d) on worker %d (%s at %s)", file, line, call_length, call, name, result,
          device->index, device->name, device->pci_address);
}

const char *symbols_bind(void *library, const Symbol *symbols, void *table) {
    const char *missing = NULL;
    for (const Symbol *symbol = symbols; symbol->name; symbol++) {
        void *function = dlsym(library, symbol->name);
        memcpy((char *)table + symbol->offset, (const void *)&function, sizeof function);
        if (!function && !missing) missing = symbol->name;
    }
    return missing;
}
