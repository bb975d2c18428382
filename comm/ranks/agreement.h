/* What the processes must agree on before they work together, and the files that only the first need have. */
#pragma once

#include "base/error.h"

typedef struct {
    char name[32];   /* such as "--lr" */
    char value[160]; /* a longer one ends in its hash */
} Claim;

Claim claim(const char *name, const char *format, ...) PRINTF_LIKE(2);

/* All give the same names in the same order. If values differ, all fail, naming each of them and its process. */
bool agreement_check(const Claim *claims, int count, Error *error);

/* A file of the first process, as the others can open it: a copy in memory. */
typedef struct {
    const char *path; /* the original's in the first process. In the others, of nothing if there is no original */
    int descriptor;
    char copy_path[32];
} SharedFile;

/* `path` counts only in the first process, but if it is NULL, it must be so in all. Close it after a failure too. */
bool shared_file_open(const char *path, SharedFile *file, Error *error);
void shared_file_close(SharedFile *file); /* also takes a zeroed one */
