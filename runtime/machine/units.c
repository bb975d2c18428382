/* Quantities in a machine file. Each carries its unit, so that nobody has to guess between GB and GiB, or s and us. */
#include "base/text.h"
#include "runtime/machine/parse.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

typedef struct {
    const char *name;
    double size;
} Unit;

/* The bounds keep every time that the simulator derives finite. */
typedef struct {
    const char *expected;
    double least, most;
    Unit units[10];
} Quantity;

static const Quantity RATE = {"a rate from 1MB/s to 1000TB/s, such as 6.2GB/s",
                              1e6,
                              1e15,
                              {{"MB/s", 1e6}, {"GB/s", 1e9}, {"TB/s", 1e12}, {"Gb/s", 1e9 / 8}}};
static const Quantity FLOPS = {
    "a compute rate from 0.001GFLOP/s up, such as 10TFLOP/s", 1e6, 1e20, {{"GFLOP/s", 1e9}, {"TFLOP/s", 1e12}}};
static const Quantity DURATION = {"a time such as 5us, 20ms or 2s", 0, 1e6, {{"us", 1e-6}, {"ms", 1e-3}, {"s", 1}}};
static const Quantity SIZE = {
    "a size from 1B to 1000TB, such as 500MB or 12GiB",
    1,
    1e15,
    {{"B", 1}, {"KB", 1e3}, {"MB", 1e6}, {"GB", 1e9}, {"TB", 1e12}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}}};

static bool parse_quantity(const char *text, const Quantity *quantity, double *value, Error *error) {
    char digits[32];
    size_t length = strspn(text, "0123456789.");
    snprintf(digits, sizeof digits, "%.*s", (int)length, text);
    for (const Unit *unit = quantity->units; unit->name && length < sizeof digits; unit++) {
        if (strcmp(text + length, unit->name) != 0) continue;
        if (!text_to_real(digits, quantity->least / unit->size, quantity->most / unit->size, value, error)) break;
        *value *= unit->size;
        return true;
    }
    return fail(error, "'%.40s' is not %s", text, quantity->expected);
}

bool word_to_rate(const char *text, double *bytes_per_second, Error *error) {
    return parse_quantity(text, &RATE, bytes_per_second, error);
}

bool word_to_size(const char *text, double *bytes, Error *error) { return parse_quantity(text, &SIZE, bytes, error); }

bool word_to_duration(const char *text, double *seconds, Error *error) {
    return parse_quantity(text, &DURATION, seconds, error);
}

bool word_to_flops(const char *text, double *flops_per_second, Error *error) {
    return parse_quantity(text, &FLOPS, flops_per_second, error);
}

bool word_to_link(const char *text, Link *link, Error *error) {
    for (int generation = 1; generation <= MAX_GENERATION; generation++) {
        for (int width = 1; width <= 16; width *= 2) {
            char name[32];
            snprintf(name, sizeof name, "gen%dx%d", generation, width);
            if (strcasecmp(text, name) != 0) continue;
            *link = pcie_link(generation, width);
            return true;
        }
    }
    *link = (Link){0};
    return word_to_rate(text, &link->rate, error) ||
           fail(error,
                "'%.40s' is not a link: write gen1 to gen%d and x1, x2, x4, x8 or x16, as in gen3x16, or a rate, "
                "as in 6.2GB/s",
                text, MAX_GENERATION);
}
