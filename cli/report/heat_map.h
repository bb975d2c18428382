/* A square matrix as inline SVG, darker where its values are larger. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

typedef struct {
    double value, aside; /* the second stands below the first, in brackets. NaN: none */
    bool framed;
} HeatCell;

/* `cells` is [size][size]. The diagonal stays grey, and `darkest` ends the scale of the others. */
void heat_map_draw(const char *title, const HeatCell *cells, int size, double darkest, FILE *page);
