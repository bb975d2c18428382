#include "cli/report/chart.h"

#include "cli/report/page.h"

#include <math.h>

enum { MARGIN = 24, CELL_WIDTH = 58, CELL_HEIGHT = 38, LEAST_WIDTH = 400 };

static void draw_number(FILE *page, int x, int y, const char *style, double value, bool brackets) {
    int decimals = value < 10 ? 2 : value < 100 ? 1 : 0;
    fprintf(page, "<text x=\"%d\" y=\"%d\" style=\"%s\">", x, y, style);
    if (isnan(value)) fputs("-", page);
    else if (brackets) fprintf(page, "(%.3g)", value);
    else fprintf(page, "%.*f", decimals, value);
    fputs("</text>", page);
}

/* `heat` is from 0 to 1, or NaN for grey. */
static void draw_cell(FILE *page, const HeatCell *cell, int x, int y, double heat) {
    fprintf(page, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"%s\" fill-opacity=\"%.2f\"%s/>", x + 1,
            y + 1, CELL_WIDTH - 3, CELL_HEIGHT - 3, isnan(heat) ? "#8a94a0" : "#0072b2",
            isnan(heat) ? 0.12 : 0.08 + 0.92 * heat, cell->framed ? " stroke=\"#d55e00\" stroke-width=\"2\"" : "");
    bool dark = heat > 0.65, aside = !isnan(cell->value + cell->aside);
    int middle = x + CELL_WIDTH / 2;
    draw_number(page, middle, y + (aside ? 17 : 23), dark ? "fill:#fff" : "fill:#1c2430", cell->value, false);
    if (aside)
        draw_number(page, middle, y + 30, dark ? "font-size:10px;fill:#fff" : "font-size:10px", cell->aside, true);
}

void heat_map_draw(const char *title, const HeatCell *cells, int size, double darkest, FILE *page) {
    int width = MARGIN + size * CELL_WIDTH;
    fputs("<figure>", page);
    page_element(page, "figcaption", title);
    fprintf(page, "<svg viewBox=\"0 0 %d %d\" role=\"img\" text-anchor=\"middle\">\n",
            width > LEAST_WIDTH ? width : LEAST_WIDTH, MARGIN + size * CELL_HEIGHT);
    for (int row = 0; row < size; row++) {
        int y = MARGIN + row * CELL_HEIGHT;
        fprintf(page, "<text x=\"%d\" y=\"18\">%d</text><text x=\"12\" y=\"%d\">%d</text>",
                MARGIN + row * CELL_WIDTH + CELL_WIDTH / 2, row, y + 23, row);
        for (int column = 0; column < size; column++) {
            const HeatCell *cell = &cells[row * size + column];
            draw_cell(page, cell, MARGIN + column * CELL_WIDTH, y, row == column ? NAN : cell->value / darkest);
        }
        fputc('\n', page);
    }
    fputs("</svg></figure>\n", page);
}
