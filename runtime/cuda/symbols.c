#include "runtime/cuda/symbols.h"

#include <dlfcn.h>
#include <string.h>

const char *symbols_bind(void *library, const Symbol *symbols, void *table) {
    const char *missing = NULL;
    for (const Symbol *symbol = symbols; symbol->name; symbol++) {
        void *function = dlsym(library, symbol->name);
        memcpy((char *)table + symbol->offset, (const void *)&function, sizeof function);
        if (!function && !missing) missing = symbol->name;
    }
    return missing;
}
