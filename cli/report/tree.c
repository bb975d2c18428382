/* The GPUs stand side by side in the bottom row, and every other part is centred above those below it. */
#include "cli/report/wiring.h"

#include "base/heap.h"
#include "cli/report/page.h"

#include <math.h>

enum { COLUMN = 120, ROW = 72, BOX_WIDTH = 92, BOX_HEIGHT = 28, TOP = 24, DEEPEST_ARC = 90, LEAST_WIDTH = 960 };

typedef struct {
    const Machine *machine;
    FILE *page;
    double x[MAX_PARTS];
    int y[MAX_PARTS];
    int columns, bottom;
} Drawing;

static void place(Drawing *drawing, int part, int y) {
    const Machine *machine = drawing->machine;
    int first = drawing->columns;
    for (int child = part + 1; child < machine->part_count; child++)
        if (machine->parts[child].parent == part) place(drawing, child, y + ROW);
    if (drawing->columns == first) drawing->columns++;
    drawing->x[part] = COLUMN * (first + drawing->columns) / 2.0;
    drawing->y[part] = y;
    if (y > drawing->bottom) drawing->bottom = y;
}

static void lay_out(Drawing *drawing) {
    const Machine *machine = drawing->machine;
    for (int part = 0; part < machine->part_count; part++)
        if (machine->parts[part].kind == PART_SOCKET) place(drawing, part, TOP);
    for (int gpu = 0; gpu < machine->gpu_count; gpu++) drawing->y[machine->gpus[gpu].part] = drawing->bottom;
}

static void draw_uplink(const Drawing *drawing, int part) {
    const Part *own = &drawing->machine->parts[part];
    int above = own->parent == NO_PART ? 0 : own->parent; /* sockets are joined to the first */
    double x = drawing->x[part];
    int y = drawing->y[part], fork = own->parent == NO_PART ? y : drawing->y[above] + BOX_HEIGHT / 2 + 12;
    fprintf(drawing->page, "<path d=\"M%.0f %dV%dH%.0fV%d\" fill=\"none\" stroke=\"#8a94a0\"/>", x, y, fork,
            drawing->x[above], drawing->y[above]);
    if (own->parent == NO_PART || own->uplink.rate == 0) return;
    fprintf(drawing->page, "<text x=\"%.0f\" y=\"%d\" text-anchor=\"start\">", x + 2, y - BOX_HEIGHT / 2 - 10);
    wiring_print_link(own->uplink, drawing->page);
    fputs("</text>\n", drawing->page);
}

static void draw_box(const Drawing *drawing, int part, const char *fill, const char *label, const char *tip) {
    double x = drawing->x[part];
    int y = drawing->y[part];
    fputs("<g>", drawing->page);
    if (tip) page_element(drawing->page, "title", tip);
    fprintf(drawing->page,
            "<rect x=\"%.0f\" y=\"%d\" width=\"%d\" height=\"%d\" rx=\"5\" fill=\"%s\" stroke=\"#8a94a0\"/>"
            "<text x=\"%.0f\" y=\"%d\">%s</text></g>\n",
            x - BOX_WIDTH / 2.0, y - BOX_HEIGHT / 2, BOX_WIDTH, BOX_HEIGHT, fill, x, y + 4, label);
}

static void draw_boxes(const Drawing *drawing, const bool *marked) {
    const Machine *machine = drawing->machine;
    for (int part = 0; part < machine->part_count; part++)
        if (machine->parts[part].kind != PART_GPU)
            draw_box(drawing, part, "#f4f6f8", wiring_kind_name(machine->parts[part].kind), NULL);
    for (int i = 0; i < machine->gpu_count; i++) {
        const Gpu *gpu = &machine->gpus[i];
        char *label = heap_format("GPU %d", i), *tip = heap_format("%s at %s", gpu->name, gpu->pci_address);
        draw_box(drawing, gpu->part, marked && marked[i] ? "#f7c5a0" : "#d6e8f3", label, tip);
        free(label);
        free(tip);
    }
}

/* An arc from one GPU to the next. Longer ones hang lower, and one that leads back lies outside the one forth. */
static void draw_ring_edge(const Drawing *drawing, int from, int to) {
    const Machine *machine = drawing->machine;
    double start = drawing->x[machine->gpus[from].part], end = drawing->x[machine->gpus[to].part];
    double inset = end > start ? 14 : 0, top = drawing->bottom + BOX_HEIGHT / 2.0;
    double depth = fmin(18 * sqrt(fabs(end - start) / COLUMN) + (end > start ? 0 : 26), DEEPEST_ARC);
    double low = top + depth / 0.75; /* a cubic curve reaches three quarters of the way to its handles */
    start += inset, end -= inset;
    fprintf(drawing->page,
            "<path d=\"M%.0f %.0fC%.0f %.0f %.0f %.0f %.0f %.0fm-4 8l4 -8l4 8\" fill=\"none\" stroke=\"#0072b2\" "
            "stroke-width=\"1.8\"/><text x=\"%.0f\" y=\"%.0f\" stroke=\"#fff\" stroke-width=\"6\" "
            "paint-order=\"stroke\">%s</text>\n",
            start, top, start, low, end, low, end, top, (start + end) / 2, top + depth + 4,
            machine_label(machine, from, to).text);
}

void tree_draw(const Machine *machine, const int *ring, int ring_count, const bool *marked, FILE *page) {
    Drawing drawing = {.machine = machine, .page = page};
    lay_out(&drawing);
    bool has_ring = false;
    for (int i = 1; i < ring_count; i++) has_ring |= ring[i] != ring[0];
    int width = drawing.columns * COLUMN + 20;
    fputs("<figure class=\"wide\">", page);
    page_element(page, "figcaption", has_ring ? "The PCIe tree, and the ring" : "The PCIe tree");
    fprintf(page, "<svg viewBox=\"0 0 %d %d\" role=\"img\" text-anchor=\"middle\">\n",
            width > LEAST_WIDTH ? width : LEAST_WIDTH, drawing.bottom + BOX_HEIGHT + (has_ring ? DEEPEST_ARC : 0));
    for (int part = 1; part < machine->part_count; part++) draw_uplink(&drawing, part);
    for (int i = 0; i < ring_count; i++)
        if (ring[i] != ring[(i + 1) % ring_count]) draw_ring_edge(&drawing, ring[i], ring[(i + 1) % ring_count]);
    draw_boxes(&drawing, marked);
    fputs("</svg></figure>\n", page);
}
