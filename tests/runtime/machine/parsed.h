/* For the tests of both parsers. */
#pragma once

#include "base/heap.h"
#include "runtime/machine/route.h"
#include "tests/test.h"

static inline Machine *parsed(const char *text) {
    Error error;
    Machine *machine = machine_parse(text, "m", &error);
    CHECK_OK(machine, error);
    return machine;
}

static inline void check_refused(const char *text, const char *message) {
    Error error;
    if (machine_parse(text, "m", &error)) FAIL("accepted:\n%s", text);
    CHECK_EQUAL(error.status, STATUS_BAD_INPUT);
    CHECK_CONTAINS(error.message, message);
}

/* `want` is the GPU's labels, parted by single spaces. */
static inline void check_row(const Machine *machine, int gpu, const char *want) {
    char row[MAX_GPUS * sizeof(Label)] = "", *end = row;
    for (int other = 0; other < machine->gpu_count; other++)
        end = stpcpy(stpcpy(end, other ? " " : ""), machine_label(machine, gpu, other).text);
    if (strcmp(row, want) != 0) FAIL("GPU %d has the labels '%s', not '%s'", gpu, row, want);
}

/* Each cut of a text, and each text with one byte changed, is either parsed or refused with its name. */
static inline void check_survives_damage(const char *text) {
    static const char replacements[] = "\0\n 9=X";
    char *copy = heap_copy(text);
    for (size_t i = 0; text[i]; copy[i] = text[i], i++) {
        for (size_t j = 0; j < sizeof replacements - 1; j++) {
            Error error;
            copy[i] = replacements[j];
            Machine *machine = machine_parse(copy, "damaged", &error);
            if (machine) CHECK(machine->gpu_count > 0);
            else CHECK_CONTAINS(error.message, "damaged:");
            free(machine);
        }
    }
    free(copy);
}
