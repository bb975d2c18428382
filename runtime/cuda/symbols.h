/* Filling a table of function pointers from a shared library. */
#pragma once

#include <stddef.h>

typedef struct {
    const char *name;
    size_t offset; /* of its pointer in the table */
} Symbol;

/* Sets every pointer, to NULL where the library lacks the symbol. Returns the first such name, or NULL.
 * `symbols` ends with an entry without a name. */
const char *symbols_bind(void *library, const Symbol *symbols, void *table);
