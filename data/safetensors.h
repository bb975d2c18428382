/* The safetensors format, which PyTorch reads and writes: the length of a JSON header, the header, then the values. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

typedef enum { STORED_F32, STORED_F16, STORED_BF16, STORED_I64 } StoredType;

enum { MAX_STORED_RANK = 8 };

typedef struct {
    const char *name;
    StoredType type;
    int rank; /* 0 for a single value */
    int64_t sizes[MAX_STORED_RANK];
    const void *data; /* row-major; in a file that was read, not aligned */
} StoredTensor;

typedef struct {
    const char *key, *value;
} Metadata;

/* To write a file, fill the first four fields. */
typedef struct {
    StoredTensor *tensors;
    int tensor_count;
    Metadata *metadata;
    int metadata_count;
    struct SafetensorsSource *source; /* owns all of the above in a file that was read */
} Safetensors;

/* Checks the whole header against the file: types, shapes, offsets, gaps, overlaps and repeated names. */
bool safetensors_read(const char *path, Safetensors *file, Error *error);
void safetensors_free(Safetensors *file);

/* For changing a file that was read, or making one that counts as read from {0}. The first has safetensors_free() free
 * a block, and returns it. The second drops the tensors whose name is NULL, sorts the rest, and refuses repeats. */
void *safetensors_own(Safetensors *file, void *block);
bool safetensors_reindex(Safetensors *file, Error *error);

/* Atomically: `path` is either what it was or the whole new file, even after a crash. */
bool safetensors_write(const char *path, const Safetensors *file, Error *error);

/* In a file that was read, whose tensors are sorted by name. Both are NULL where the file has no such entry. */
const StoredTensor *safetensors_find(const Safetensors *file, const char *name);
const char *safetensors_metadata(const Safetensors *file, const char *key);

int64_t stored_values(const StoredTensor *tensor);

/* Converts all stored_values() of a tensor of any type. */
void stored_to_floats(const StoredTensor *tensor, float *values);
