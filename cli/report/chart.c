#include "cli/report/chart.h"

#include "base/counting.h"
#include "base/heap.h"
#include "cli/report/figure.h"
#include "cli/report/page.h"

#include <math.h>
#include <string.h>

/* The picture, and the plot's edges in it. The legend lies above TOP. */
enum { WIDTH = 500, HEIGHT = 320, LEFT = 68, RIGHT = 480, TOP = 34, BOTTOM = 276, LETTER_WIDTH = 7, MOST_MARKERS = 40 };

/* Okabe and Ito's, which the colour-blind can tell apart. */
static const char *const colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                      "#e69f00", "#56b4e9", "#000000", "#8c6d31"};

/* Runs from first * tick to last * tick. */
typedef struct {
    double tick;
    long first, last;
    int from_pixel, to_pixel;
} Axis;

Series *chart_add_series(Chart *chart, const char *name) {
    Series *series = APPEND(chart->series, chart->series_count);
    snprintf(series->name, sizeof series->name, "%s", name);
    return series;
}

void series_add(Series *series, Point point) {
    if (isfinite(point.y)) *APPEND(series->points, series->point_count) = point;
}

/* Ticks are 1, 2 or 5 times a power of ten apart. */
static Axis fit_axis(double low, double high, bool whole, int from_pixel, int to_pixel) {
    double rough = high > low ? (high - low) / (whole ? 9 : 6) : 1, power = pow(10, floor(log10(rough)));
    double tick = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
    if (whole) tick = fmax(tick, 1);
    long first = lround(floor(low / tick)), last = lround(ceil(high / tick));
    return (Axis){tick, first, last > first ? last : first + 1, from_pixel, to_pixel};
}

static double pixel(const Axis *axis, double value) {
    double share = (value / axis->tick - (double)axis->first) / (double)(axis->last - axis->first);
    return axis->from_pixel + share * (axis->to_pixel - axis->from_pixel);
}

static void print_label(FILE *page, double x, double y, const char *anchor, const char *text) {
    char *tag = heap_format("text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\"", x, y, anchor);
    page_element(page, tag, text);
    free(tag);
}

static Figure tick_text(double value) {
    if (value >= 1000) return grouped(llround(value));
    Figure figure;
    snprintf(figure.text, sizeof figure.text, "%g", value);
    return figure;
}

static void print_axes(FILE *page, const Chart *chart, const Axis *x, const Axis *y) {
    for (long i = y->first; i <= y->last; i++) {
        double value = (double)i * y->tick, at = pixel(y, value);
        fprintf(page, "<path d=\"M%d %.1fH%d\" stroke=\"%s\"/>", LEFT, at, RIGHT, i ? "#e3e7ec" : "#8a94a0");
        print_label(page, LEFT - 8, at + 4, "end", tick_text(value).text);
    }
    for (long i = x->first; i <= x->last; i++)
        print_label(page, pixel(x, (double)i * x->tick), BOTTOM + 18, "middle", tick_text((double)i * x->tick).text);
    print_label(page, (LEFT + RIGHT) / 2.0, BOTTOM + 38, "middle", chart->x_label);
}

static void print_series(FILE *page, const Series *series, const Axis *x, const Axis *y) {
    const Point *end = series->points + series->point_count;
    fputs("<polyline fill=\"none\" points=\"", page);
    for (const Point *point = series->points; point < end; point++)
        fprintf(page, "%.1f,%.1f ", pixel(x, point->x), pixel(y, point->y));
    fputs("\"/>\n", page);
    if (series->guide || series->point_count > MOST_MARKERS) return;
    for (const Point *point = series->points; point < end; point++) {
        double at = pixel(x, point->x), top = pixel(y, point->y + point->error);
        fprintf(page, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"2\"/>", at, pixel(y, point->y));
        if (point->error > 0)
            fprintf(page, "<path stroke-width=\"1\" d=\"M%.1f %.1fh8m-4 0V%.1fm-4 0h8\"/>", at - 4, top,
                    pixel(y, fmax(point->y - point->error, 0)));
    }
}

static void print_all_series(FILE *page, const Chart *chart, const Axis *x, const Axis *y) {
    int legend_x = chart->series_count > 4 ? 0 : LEFT;
    for (int i = 0; i < chart->series_count; i++) {
        const Series *series = &chart->series[i];
        const char *colour = series->guide ? "#8a94a0" : colours[i % COUNT_OF(colours)];
        fprintf(page, "<g stroke=\"%s\" fill=\"%s\" stroke-width=\"1.8\"%s>", colour, colour,
                series->guide ? " stroke-dasharray=\"5 4\"" : "");
        print_series(page, series, x, y);
        if (*series->name) fprintf(page, "<path d=\"M%d 12h12\"/>", legend_x);
        fputs("</g>", page);
        print_label(page, legend_x + 15, 16, "start", series->name);
        legend_x += 26 + LETTER_WIDTH * (int)strlen(series->name);
    }
}

void chart_finish(Chart *chart, FILE *page) {
    double left = INFINITY, right = -INFINITY, top = 0;
    for (const Series *series = chart->series; series < chart->series + chart->series_count; series++) {
        for (int i = 0; i < series->point_count; i++) {
            Point point = series->points[i];
            left = fmin(left, point.x), right = fmax(right, point.x), top = fmax(top, point.y + point.error);
        }
    }
    if (left <= right) {
        Axis x = fit_axis(left, right, chart->whole_x, LEFT, RIGHT), y = fit_axis(0, top, false, BOTTOM, TOP);
        fputs("<figure>", page);
        page_element(page, "figcaption", chart->title);
        fprintf(page, "<svg viewBox=\"0 0 %d %d\" role=\"img\">\n", WIDTH, HEIGHT);
        print_axes(page, chart, &x, &y);
        print_all_series(page, chart, &x, &y);
        fputs("</svg></figure>\n", page);
    }
    for (int i = 0; i < chart->series_count; i++) free(chart->series[i].points);
    free(chart->series);
}
