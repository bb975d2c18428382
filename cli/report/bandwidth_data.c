/* The results of `bandwidth`, as JSON and as CSV. */
#include "cli/report/bandwidth.h"

static const char *const WAY_KEYS[WAYS] = {"peer", "host"};
static const char *const EXPECTED_KEYS[WAYS] = {"peer_expected", "host_expected"};

static void write_matrix(JsonWriter *json, const Bandwidth *bandwidth, const PairFigure *matrix, Way way,
                         bool expected) {
    json_open_array(json, (expected ? EXPECTED_KEYS : WAY_KEYS)[way]);
    for (int from = 0; from < bandwidth->count; from++) {
        json_open_array(json, NULL);
        for (int to = 0; to < bandwidth->count; to++) {
            Rate cell = matrix->cell(&bandwidth->pairs[from][to], way);
            json_number(json, NULL, expected ? cell.expected : cell.measured);
        }
        json_close(json);
    }
    json_close(json);
}

static void write_connectivity(JsonWriter *json, const Bandwidth *bandwidth) {
    json_open_array(json, "connectivity");
    for (int from = 0; from < bandwidth->count; from++) {
        json_open_array(json, NULL);
        for (int to = 0; to < bandwidth->count; to++)
            json_string(json, NULL, mapping_name(bandwidth->pairs[from][to].mapping));
        json_close(json);
    }
    json_close(json);
}

static void write_table(JsonWriter *json, const char *key, Table table) {
    table_write_json(&table, json, key);
    table_free(&table);
}

void bandwidth_print_json(const BandwidthReport *report) {
    JsonWriter json = {.file = stdout};
    json_open_object(&json, NULL);
    json_bool(&json, "simulated", report->devices->simulated);
    json_bool(&json, "complete", !report->bandwidth->stuck);
    json_open_array(&json, "gpus");
    for (int i = 0; i < report->devices->count; i++) json_integer(&json, NULL, report->devices->items[i].card);
    json_close(&json);
    write_connectivity(&json, report->bandwidth);
    for (const PairFigure *matrix = bandwidth_matrices; matrix < bandwidth_matrices + MATRICES; matrix++) {
        json_open_object(&json, matrix->key);
        for (Way way = 0; way < WAYS; way++) {
            write_matrix(&json, report->bandwidth, matrix, way, false);
            if (matrix->is_rate) write_matrix(&json, report->bandwidth, matrix, way, true);
        }
        json_close(&json);
    }
    write_table(&json, "host_links", bandwidth_host_table(report->bandwidth));
    write_table(&json, "ring", bandwidth_ring_table(report->bandwidth));
    json_close(&json);
}

/* Negative numbers leave their cells empty. */
static void add_figure(Table *table, const char *figure, Way way, int from, int to, int node, Rate rate) {
    table_text(table, "%s", figure);
    table_text(table, "%s", WAY_KEYS[way]);
    table_number(table, number_from(from, 0));
    table_number(table, number_from(to, 0));
    table_number(table, number_from(node, 0));
    table_number(table, rate.measured);
    table_number(table, rate.expected);
}

/* One figure a row. */
void bandwidth_print_csv(const Bandwidth *bandwidth) {
    static const Column columns[] = {
        {"figure", NULL, TEXT}, {"way", NULL, TEXT},   {"from", NULL, 0},     {"to", NULL, 0},
        {"numa_node", NULL, 0}, {"measured", NULL, 0}, {"expected", NULL, 0}, {0}};
    Table table = {.columns = columns};
    int count = bandwidth->count;
    for (Way way = 0; way < WAYS; way++) {
        for (const PairFigure *matrix = bandwidth_matrices; matrix < bandwidth_matrices + MATRICES; matrix++)
            for (int i = 0; i < count * count; i++)
                add_figure(&table, matrix->key, way, i / count, i % count, -1,
                           matrix->cell(&bandwidth->pairs[i / count][i % count], way));
        for (const RingEdge *edge = bandwidth->ring; edge < bandwidth->ring + bandwidth->ring_count; edge++)
            add_figure(&table, "ring", way, edge->from, edge->to, -1, in_gigabytes(edge->rates[way]));
    }
    for (const HostLink *link = bandwidth->hosts; link < bandwidth->hosts + bandwidth->host_count; link++) {
        add_figure(&table, "upload", WAY_HOST, -1, link->device, link->node, in_gigabytes(link->upload));
        add_figure(&table, "download", WAY_HOST, link->device, -1, link->node, in_gigabytes(link->download));
        if (link->own)
            add_figure(&table, "upload_together", WAY_HOST, -1, link->device, link->node, in_gigabytes(link->crowded));
    }
    table_print_csv(&table, stdout);
    table_free(&table);
}
