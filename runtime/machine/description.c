/* Machine files, as docs/machines.md describes them. A line is a keyword, its values, and then key=value settings.
 * The lines that name a part of the tree hang below the nearest one above them that is indented less. */
#include "base/counting.h"
#include "base/text.h"
#include "runtime/machine/parse.h"

#include <string.h>

enum { VERSION = 1, MAX_NVLINKS = 99 };
static const double DEFAULT_INTERCONNECT_RATE = 12e9;

typedef struct {
    Machine *machine;
    Lines *lines;
    Error *error;
    int last_part, indents[MAX_PARTS];
    int sockets[MAX_PARTS], socket_count; /* parts, by NUMA node */
    int gpu_lines[MAX_GPUS];
    int host, copies; /* the one being described; how many `hosts` asks for */
    PeerReach reach;
    Link interconnect;
    NvLinks nvswitch;
} Parser;

static const char *value(const Parser *parser, int index) { return parser->lines->words[1 + index]; }

static bool read_version(Parser *parser) {
    int version;
    if (!text_to_int(value(parser, 0), 1, INT32_MAX, &version, parser->error)) return false;
    return version == VERSION || fail(parser->error, "version %d needs a newer ringtrain", version);
}

static bool read_peer_access(Parser *parser) {
    return text_to_choice(value(parser, 0), "none|switch|socket|all", &parser->reach, parser->error);
}

static bool read_iommu(Parser *parser) {
    return text_to_choice(value(parser, 0), "unknown|off|passthrough|translating", &parser->machine->iommu,
                          parser->error);
}

static bool read_interconnect(Parser *parser) {
    return word_to_link(value(parser, 0), &parser->interconnect, parser->error);
}

static bool read_launch_cost(Parser *parser) {
    return word_to_duration(value(parser, 0), &parser->machine->launch_seconds, parser->error);
}

static bool read_network(Parser *parser) {
    return word_to_rate(value(parser, 0), &parser->machine->network_rate, parser->error);
}

static bool read_hosts(Parser *parser) {
    return text_to_int(value(parser, 0), 1, MAX_GPUS, &parser->copies, parser->error);
}

static bool host_has_gpu(const Parser *parser) {
    return parser->machine->gpu_count > 0 && machine_hosts(parser->machine) > parser->host;
}

/* The first host needs no line, but may have one. */
static bool read_host(Parser *parser) {
    if (parser->machine->part_count == 0) return true;
    if (!host_has_gpu(parser)) return fail(parser->error, "the host before it has no GPU");
    parser->host++;
    parser->last_part = NO_PART;
    return true;
}

/* The label NV# needs a number of links, which follows from the rate. */
static bool read_nvlinks(Parser *parser, int index, NvLinks *links) {
    if (!word_to_rate(value(parser, index), &links->rate, parser->error)) return false;
    double count = links->rate / NVLINK_RATE;
    links->count = count < 1 ? 1 : count > MAX_NVLINKS ? MAX_NVLINKS : (int)count;
    return true;
}

static bool read_nvswitch(Parser *parser) { return read_nvlinks(parser, 0, &parser->nvswitch); }

static bool read_nvlink(Parser *parser) {
    int ends[2];
    for (int i = 0; i < 2; i++) {
        if (!text_to_int(value(parser, i), 0, MAX_GPUS - 1, &ends[i], parser->error)) return false;
        if (ends[i] >= parser->machine->gpu_count) return fail(parser->error, "no GPU %d above this line", ends[i]);
    }
    if (ends[0] == ends[1]) return fail(parser->error, "it joins GPU %d to itself", ends[0]);
    if (machine_host(parser->machine, ends[0]) != machine_host(parser->machine, ends[1]))
        return fail(parser->error, "GPUs %d and %d are on different hosts", ends[0], ends[1]);
    if (parser->machine->nvlinks[ends[0]][ends[1]].count)
        return fail(parser->error, "GPUs %d and %d are joined already; give one line their whole rate", ends[0],
                    ends[1]);
    NvLinks links;
    if (!read_nvlinks(parser, 2, &links)) return false;
    machine_add_nvlinks(parser->machine, ends[0], ends[1], links);
    return true;
}

static bool find_parent(const Parser *parser, PartKind kind, int *parent) {
    const Part *parts = parser->machine->parts;
    int part = parser->last_part;
    while (part != NO_PART && parser->indents[part] >= parser->lines->indent) part = parts[part].parent;
    *parent = part;
    if (kind == PART_SOCKET) return part == NO_PART || fail(parser->error, "it cannot be indented under another part");
    if (part == NO_PART) return fail(parser->error, "it must be indented under a socket");
    if (parts[part].kind == PART_GPU) return fail(parser->error, "it cannot be indented under a gpu");
    if (kind == PART_BRIDGE && parts[part].kind != PART_SOCKET)
        return fail(parser->error, "it must be directly under a socket");
    return true;
}

static bool add_part(Parser *parser, PartKind kind, Link uplink) {
    Machine *machine = parser->machine;
    int parent;
    if (!find_parent(parser, kind, &parent)) return false;
    if ((kind == PART_GPU ? machine_add_gpu(machine, parent, uplink)
                          : machine_add_part(machine, kind, parent, uplink)) == NO_PART)
        return fail(parser->error, "a machine has at most %d GPUs and %d parts, in %d levels", MAX_GPUS, MAX_PARTS,
                    MAX_DEPTH);
    parser->last_part = machine->part_count - 1;
    parser->indents[parser->last_part] = parser->lines->indent;
    return true;
}

static bool add_linked_part(Parser *parser, PartKind kind) {
    Link uplink;
    return word_to_link(value(parser, 0), &uplink, parser->error) && add_part(parser, kind, uplink);
}

static bool read_socket(Parser *parser) {
    if (!add_part(parser, PART_SOCKET, (Link){0})) return false;
    parser->machine->parts[parser->last_part].numa_node = parser->socket_count;
    parser->machine->parts[parser->last_part].host = parser->host;
    parser->sockets[parser->socket_count++] = parser->last_part;
    return true;
}

static bool read_bridge(Parser *parser) { return add_part(parser, PART_BRIDGE, (Link){0}); }
static bool read_switch(Parser *parser) { return add_linked_part(parser, PART_SWITCH); }

static bool read_gpu(Parser *parser) {
    if (!add_linked_part(parser, PART_GPU)) return false;
    int index = parser->machine->gpu_count - 1;
    Gpu *gpu = &parser->machine->gpus[index];
    if (gpu->best_link.generation) gpu->best_link = pcie_link(gpu->best_link.generation, 16);
    parser->gpu_lines[index] = parser->lines->number;
    return true;
}

typedef struct {
    const char *name, *example;
    int values;
    bool (*read)(Parser *parser);
    const Setting *settings;
} Keyword;

static const Keyword KEYWORDS[] = {
    {"version", "version 1", 1, read_version, NULL},
    {"peer-access", "peer-access switch", 1, read_peer_access, NULL},
    {"iommu", "iommu translating", 1, read_iommu, NULL},
    {"interconnect", "interconnect 6.2GB/s", 1, read_interconnect, NULL},
    {"launch-cost", "launch-cost 3us", 1, read_launch_cost, NULL},
    {"nvlink", "nvlink 0 1 50GB/s", 3, read_nvlink, NULL},
    {"nvswitch", "nvswitch 240GB/s", 1, read_nvswitch, NULL},
    {"network", "network 100Gb/s", 1, read_network, NETWORK_SETTINGS},
    {"hosts", "hosts 4", 1, read_hosts, NULL},
    {"host", "host", 0, read_host, NULL},
    {"socket", "socket", 0, read_socket, SOCKET_SETTINGS},
    {"bridge", "bridge", 0, read_bridge, LINK_SETTINGS},
    {"switch", "switch gen3x16", 1, read_switch, LINK_SETTINGS},
    {"gpu", "gpu gen3x16", 1, read_gpu, GPU_SETTINGS},
};

static bool read_statement(Parser *parser, const Keyword *keyword) {
    const Lines *lines = parser->lines;
    int given = 0;
    while (1 + given < lines->word_count && !strchr(value(parser, given), '=')) given++;
    int setting_count = lines->word_count - 1 - given;
    if (given != keyword->values || (setting_count > 0 && !keyword->settings))
        return fail(parser->error, "write it like '%s'", keyword->example);
    return keyword->read(parser) &&
           settings_apply(keyword->settings, lines->words + 1 + given, setting_count, parser->machine, parser->error);
}

static bool read_line(Parser *parser) {
    Suggestion suggestion = {.typed = parser->lines->words[0]};
    for (const Keyword *keyword = KEYWORDS; keyword < KEYWORDS + COUNT_OF(KEYWORDS); keyword++) {
        if (strcmp(keyword->name, suggestion.typed) == 0)
            return read_statement(parser, keyword) ||
                   fail(parser->error, "%s: %s", keyword->name, parser->error->message);
        suggestion_consider(&suggestion, keyword->name);
    }
    return fail(parser->error, "unknown word '%.40s'%s", suggestion.typed,
                *suggestion.advice ? suggestion.advice : "; expected a machine file or `nvidia-smi topo -m` output");
}

/* host-memory may name a socket further down, so until here it holds a NUMA node instead of a part. */
static bool place_host_memory(Parser *parser) {
    for (int i = 0; i < parser->machine->gpu_count; i++) {
        int *socket = &parser->machine->gpus[i].behaviour.host_socket;
        if (*socket >= parser->socket_count) {
            parser->lines->number = parser->gpu_lines[i];
            return fail(parser->error, "gpu: host-memory: there is no socket %d; they count from 0", *socket);
        }
        if (*socket != NO_PART) *socket = parser->sockets[*socket];
    }
    return true;
}

static bool finish_hosts(Parser *parser) {
    Machine *machine = parser->machine;
    if (!host_has_gpu(parser)) return fail(parser->error, "its last host has no GPU");
    if (parser->host > 0 && parser->copies)
        return fail(parser->error, "describe each host, or one and 'hosts N', not both");
    if (parser->copies && !machine_repeat(machine, parser->copies))
        return fail(parser->error, "all hosts together have at most %d GPUs and %d parts", MAX_GPUS, MAX_PARTS);
    return machine_hosts(machine) == 1 || machine->network_rate > 0 ||
           fail(parser->error, "several hosts need a line such as 'network 100Gb/s'");
}

static bool finish(Parser *parser) {
    Machine *machine = parser->machine;
    parser->lines->number = 0;
    if (machine->gpu_count == 0) return fail(parser->error, "it describes no GPU");
    for (int i = 0; i < parser->socket_count; i++) machine->parts[parser->sockets[i]].uplink = parser->interconnect;
    machine->nvswitch = parser->nvswitch.count > 0;
    for (int a = 0; machine->nvswitch && a < machine->gpu_count; a++) {
        for (int b = 0; b < a; b++) {
            if (machine->nvlinks[a][b].count) return fail(parser->error, "use nvswitch or nvlink, not both");
            if (machine_host(machine, a) == machine_host(machine, b))
                machine_add_nvlinks(machine, a, b, parser->nvswitch);
        }
    }
    if (!place_host_memory(parser) || !finish_hosts(parser)) return false;
    machine_allow_peers(machine, parser->reach);
    return true;
}

bool description_parse(Lines *lines, Machine *machine, Error *error) {
    Parser parser = {.machine = machine,
                     .lines = lines,
                     .error = error,
                     .last_part = NO_PART,
                     .reach = PEERS_ALL,
                     .interconnect = {.rate = DEFAULT_INTERCONNECT_RATE}};
    while (lines_next(lines, '#'))
        if (!read_line(&parser)) return false;
    return finish(&parser);
}
