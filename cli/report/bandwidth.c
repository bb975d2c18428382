#include "cli/report/bandwidth.h"

#include "cli/report/banner.h"

static Rate one_way(const Pair *pair, Way way) { return in_gigabytes(pair->one_way[way]); }
static Rate two_way(const Pair *pair, Way way) { return in_gigabytes(pair->two_way[way]); }
static Rate latency(const Pair *pair, Way way) { return (Rate){1e6 * pair->latency_seconds[way], NAN}; }

const PairFigure bandwidth_matrices[MATRICES] = {
    {"unidirectional",
     "GB/s one way",
     {"Unidirectional P2P=Enabled Bandwidth (P2P Writes) Matrix (GB/s)",
      "Unidirectional P2P=Disabled Bandwidth Matrix (GB/s)"},
     true,
     one_way},
    {"bidirectional",
     "GB/s both ways",
     {"Bidirectional P2P=Enabled Bandwidth Matrix (GB/s)", "Bidirectional P2P=Disabled Bandwidth Matrix (GB/s)"},
     true,
     two_way},
    {"latency_us",
     "Latency in microseconds",
     {"P2P=Enabled Latency (P2P Writes) Matrix (us)", "P2P=Disabled Latency Matrix (us)"},
     false,
     latency},
};

static void add_rate(Table *table, Rate rate) {
    table_number(table, rate.measured);
    table_number(table, rate.expected);
}

Table bandwidth_host_table(const Bandwidth *bandwidth) {
    static const Column columns[] = {{"device", "device", 0},
                                     {"numa_node", "NUMA node", 0},
                                     {"memory", "memory", TEXT},
                                     {"upload", "upload", 2},
                                     {"upload_expected", "expected", 2},
                                     {"download", "download", 2},
                                     {"download_expected", "expected", 2},
                                     {"upload_together", "all upload", 2},
                                     {"upload_together_expected", "expected", 2},
                                     {"link_generation", "gen", 0},
                                     {"link_width", "lanes", 0},
                                     {0}};
    Table table = {.columns = columns};
    for (const HostLink *link = bandwidth->hosts; link < bandwidth->hosts + bandwidth->host_count; link++) {
        table_number(&table, link->device);
        table_number(&table, number_from(link->node, 0));
        table_text(&table, link->own ? "own" : "other");
        add_rate(&table, in_gigabytes(link->upload));
        add_rate(&table, in_gigabytes(link->download));
        add_rate(&table, in_gigabytes(link->crowded));
        table_number(&table, number_from(link->generation, 1));
        table_number(&table, number_from(link->width, 1));
    }
    return table;
}

Table bandwidth_ring_table(const Bandwidth *bandwidth) {
    static const Column columns[] = {{"from", "from", 0},
                                     {"to", "to", 0},
                                     {"mapping", "mapping", TEXT},
                                     {"peer", "mapped where possible", 2},
                                     {"peer_expected", "expected", 2},
                                     {"host", "through the host", 2},
                                     {"host_expected", "expected", 2},
                                     {0}};
    Table table = {.columns = columns};
    for (const RingEdge *edge = bandwidth->ring; edge < bandwidth->ring + bandwidth->ring_count; edge++) {
        table_number(&table, edge->from);
        table_number(&table, edge->to);
        table_text(&table, "%s", mapping_name(bandwidth->pairs[edge->from][edge->to].mapping));
        for (Way way = 0; way < WAYS; way++) add_rate(&table, in_gigabytes(edge->rates[way]));
    }
    return table;
}

static void print_failed_mappings(const Bandwidth *bandwidth, FILE *file) {
    for (int to = 0; to < bandwidth->count; to++) {
        for (Mapping fault = MAPPING_CORRUPTS; fault < MAPPING_KINDS; fault++) {
            int senders = 0;
            for (int from = 0; from < bandwidth->count; from++) senders += bandwidth->pairs[from][to].mapping == fault;
            if (senders)
                fprintf(file, "Peer access into device %d, from %d of the others: %s. Do not use it.\n", to, senders,
                        mapping_name(fault));
        }
    }
    if (bandwidth->stuck) fputs("A copy never ended, so the figures after it are missing.\n", file);
}

typedef struct {
    Rate rate;
    char name[64];
} Shortfall;

static bool is_worse(Rate rate, const Shortfall *worst) {
    return rate.measured / rate.expected < worst->rate.measured / worst->rate.expected;
}

/* Of each device's own uploads, and of the faster way between each two. */
static Shortfall worst_link(const Bandwidth *bandwidth) {
    Shortfall worst = {{INFINITY, 1}, ""};
    for (const HostLink *link = bandwidth->hosts; link < bandwidth->hosts + bandwidth->host_count; link++) {
        if (!link->own || !is_worse(link->upload, &worst)) continue;
        worst.rate = link->upload;
        snprintf(worst.name, sizeof worst.name, "the host to device %d", link->device);
    }
    for (int from = 0; from < bandwidth->count; from++) {
        for (int to = 0; to < bandwidth->count; to++) {
            Rate faster = pair_faster_way(&bandwidth->pairs[from][to]);
            if (!is_worse(faster, &worst)) continue;
            worst.rate = faster;
            snprintf(worst.name, sizeof worst.name, "device %d to %d", from, to);
        }
    }
    return worst;
}

void bandwidth_print_answer(const BandwidthReport *report, FILE *file) {
    print_failed_mappings(report->bandwidth, file);
    if (report->bandwidth->host_too_slow) fputs("The host could not keep the links busy: try a larger --size.\n", file);
    Shortfall worst = worst_link(report->bandwidth);
    double share = worst.rate.measured / worst.rate.expected;
    fprintf(file, "The weakest link, from %s, carries %.2f GB/s%s: %.0f%% of the %.3g expected.%s\n", worst.name,
            worst.rate.measured / 1e9, banner_label(report->devices), 100 * share, worst.rate.expected / 1e9,
            rate_is_slow(worst.rate) ? " 'ringtrain doctor' looks for the cause." : "");
}
