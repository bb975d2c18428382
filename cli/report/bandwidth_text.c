/* The results of `bandwidth`, in the layout of p2pBandwidthLatencyTest. */
#include "cli/report/bandwidth.h"

static void print_connectivity(const Bandwidth *bandwidth) {
    static const char *const words[MAPPING_KINDS] = {"0", "1", "wrong", "hangs", "?"};
    printf("P2P Connectivity Matrix\n   D\\D");
    for (int to = 0; to < bandwidth->count; to++) printf("%7d", to);
    for (int from = 0; from < bandwidth->count; from++) {
        printf("\n%6d", from);
        for (int to = 0; to < bandwidth->count; to++) printf("%7s", words[bandwidth->pairs[from][to].mapping]);
    }
    printf("\n\n");
}

static void print_matrix(const Bandwidth *bandwidth, const PairFigure *matrix, Way way) {
    int aside = matrix->is_rate ? 7 : 0, owed = 0;
    printf("%s\n   D\\D", matrix->headings[way]);
    for (int to = 0; to < bandwidth->count; to++) printf("%*d", to ? 8 + aside : 8, to);
    for (int from = 0; from < bandwidth->count; from++, owed = 0) {
        printf("\n%6d", from);
        for (int to = 0; to < bandwidth->count; to++) {
            Rate cell = matrix->cell(&bandwidth->pairs[from][to], way);
            if (isnan(cell.measured)) printf("%*s", 8 + owed, "-");
            else printf(" %*.2f", 7 + owed, cell.measured);
            owed = aside - (isnan(cell.measured + cell.expected) ? 0 : printf(" (%.3g)", cell.expected));
        }
    }
    printf("\n\n");
}

static void print_table(const char *heading, Table table) {
    if (table.cell_count) {
        puts(heading);
        table_print(&table, stdout);
        putchar('\n');
    }
    table_free(&table);
}

void bandwidth_print_text(const BandwidthReport *report) {
    const Bandwidth *bandwidth = report->bandwidth;
    print_connectivity(bandwidth);
    for (const PairFigure *matrix = bandwidth_matrices; matrix < bandwidth_matrices + MATRICES; matrix++) {
        print_matrix(bandwidth, matrix, WAY_HOST);
        print_matrix(bandwidth, matrix, WAY_PEER);
    }
    print_table("Pinned host memory (GB/s)", bandwidth_host_table(bandwidth));
    print_table("All edges of the ring at once (GB/s)", bandwidth_ring_table(bandwidth));
    printf("Rows send and columns receive. In brackets: what the links should give%s.\n",
           report->machine->guessed_links ? ", which for some is a guess" : "");
    bandwidth_print_answer(report, stdout);
}
