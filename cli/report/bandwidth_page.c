/* The results of `bandwidth`, as a page with the tree and heat maps. */
#include "cli/report/bandwidth.h"

#include "base/heap.h"
#include "cli/report/banner.h"
#include "cli/report/chart.h"
#include "cli/report/page.h"
#include "cli/report/wiring.h"

#include <math.h>

/* Both ways share one scale, so that they compare. The diagonal, a copy within one memory, would dwarf the rest. */
static double largest_between(const Bandwidth *bandwidth, const PairFigure *matrix) {
    double largest = NAN;
    for (int from = 0; from < bandwidth->count; from++)
        for (int to = 0; to < bandwidth->count; to++)
            for (Way way = 0; way < WAYS && from != to; way++)
                largest = fmax(largest, matrix->cell(&bandwidth->pairs[from][to], way).measured);
    return largest;
}

static void draw_matrix(const Bandwidth *bandwidth, const PairFigure *matrix, Way way, FILE *page) {
    int count = bandwidth->count;
    HeatCell *cells = NEW(HeatCell, count * count);
    for (int i = 0; i < count * count; i++) {
        Rate rate = matrix->cell(&bandwidth->pairs[i / count][i % count], way);
        cells[i] = (HeatCell){rate.measured, rate.expected, rate_is_slow(rate)};
    }
    char *title = heap_format("%s, %s", matrix->title, way == WAY_PEER ? "mapped" : "through the host");
    heat_map_draw(title, cells, count, largest_between(bandwidth, matrix), page);
    free(title);
    free(cells);
}

static void draw_table(const char *heading, Table table, FILE *page) {
    if (table.cell_count) page_table(page, heading, &table);
    table_free(&table);
}

void bandwidth_report_draw(const BandwidthReport *report, const bool *marked_gpus, FILE *page) {
    const Bandwidth *bandwidth = report->bandwidth;
    int ring[MAX_DEVICES];
    for (int i = 0; i < bandwidth->ring_count; i++) ring[i] = report->devices->items[bandwidth->ring[i].from].card;
    tree_draw(report->machine, ring, bandwidth->ring_count, marked_gpus, page);
    for (const PairFigure *matrix = bandwidth_matrices; matrix < bandwidth_matrices + MATRICES; matrix++) {
        if (isnan(largest_between(bandwidth, matrix))) continue;
        draw_matrix(bandwidth, matrix, WAY_HOST, page);
        draw_matrix(bandwidth, matrix, WAY_PEER, page);
    }
    if (bandwidth->count > 1)
        fprintf(page,
                "<p>Rows send and columns receive. In brackets: what the links should give. A frame marks "
                "less than %.0f%% of that.</p>\n",
                100 * SLOW_SHARE);
    draw_table("Pinned host memory, in GB/s", bandwidth_host_table(bandwidth), page);
    draw_table("All edges of the ring at once, in GB/s", bandwidth_ring_table(bandwidth), page);
}

bool bandwidth_report_write_page(const BandwidthReport *report, const char *path, Error *error) {
    FileWriter page;
    if (!page_begin(path, &page, error, "Bandwidth%s", banner_label(report->devices))) return false;
    HeapText listing;
    bandwidth_print_answer(report, heap_text_open(&listing));
    page_answer(page.stream, &listing);
    bandwidth_report_draw(report, NULL, page.stream);
    banner_print_devices(report->devices, heap_text_open(&listing));
    page_listing(page.stream, "Setup", &listing);
    return page_commit(&page, error);
}
