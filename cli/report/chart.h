/* Line charts as inline SVG. The vertical axis starts at zero, so that the heights of lines compare. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

typedef struct {
    double x, y, error; /* the bar reaches `error` up and down */
} Point;

typedef struct {
    char name[32];
    bool guide; /* a dashed grey line without markers, such as the ideal */
    Point *points;
    int point_count;
} Series;

typedef struct {
    const char *title, *x_label;
    bool whole_x; /* ticks only at whole numbers */
    Series *series;
    int series_count;
} Chart;

/* Valid until the next series is added. */
Series *chart_add_series(Chart *chart, const char *name);

/* A point without a finite y is left out. */
void series_add(Series *series, Point point);

/* Writes a figure into a page, unless the chart has no points, and releases the series. */
void chart_finish(Chart *chart, FILE *page);

/* A square matrix as inline SVG, darker where its values are larger. */

typedef struct {
    double value, aside; /* the second stands below the first, in brackets. NaN: none */
    bool framed;
} HeatCell;

/* `cells` is [size][size]. The diagonal stays grey, and `darkest` ends the scale of the others. */
void heat_map_draw(const char *title, const HeatCell *cells, int size, double darkest, FILE *page);
