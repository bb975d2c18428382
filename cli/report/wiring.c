#include "cli/report/wiring.h"

enum { COMMENT_COLUMN = 26 };

const char *wiring_kind_name(PartKind kind) {
    static const char *const names[] = {"socket", "bridge", "switch", "gpu"};
    return names[kind];
}

int wiring_print_link(Link link, FILE *file) {
    if (link.generation) return fprintf(file, " gen%dx%d", link.generation, link.width);
    return fprintf(file, " %gGB/s", link.rate / 1e9);
}

static void begin_comment(int column, FILE *file) {
    fprintf(file, "%*s#", column < COMMENT_COLUMN ? COMMENT_COLUMN - column : 1, "");
}

static void print_gpu_comment(const Machine *machine, int part, FILE *file) {
    const Gpu *gpu = machine->gpus;
    while (gpu->part != part) gpu++;
    fprintf(file, "  GPU %d, %s at %s", (int)(gpu - machine->gpus), gpu->name, gpu->pci_address);
    if (gpu->best_link.rate <= machine->parts[part].uplink.rate) return;
    fputs(", capable of", file);
    wiring_print_link(gpu->best_link, file);
}

static void print_part(const Machine *machine, int index, int depth, FILE *file) {
    const Part *part = &machine->parts[index];
    int column = fprintf(file, "%*s%s", 2 * depth, "", wiring_kind_name(part->kind));
    if (part->kind == PART_SOCKET && part->numa_node >= 0) {
        begin_comment(column, file);
        fprintf(file, " NUMA node %d", part->numa_node);
    } else if (part->kind == PART_SWITCH || part->kind == PART_GPU) {
        begin_comment(column + wiring_print_link(part->uplink, file), file);
        fprintf(file, " %4.3g GB/s", part->uplink.rate / 1e9);
        if (part->kind == PART_GPU) print_gpu_comment(machine, index, file);
    }
    fputc('\n', file);
    for (int child = index + 1; child < machine->part_count; child++)
        if (machine->parts[child].parent == index) print_part(machine, child, depth + 1, file);
}

static void print_nvlinks(const Machine *machine, FILE *file) {
    for (int a = 0; a < machine->gpu_count; a++) {
        for (int b = a + 1; b < machine->gpu_count; b++) {
            if (machine->nvlinks[a][b].count == 0) continue;
            if (machine->nvswitch) fputs("nvswitch", file);
            else fprintf(file, "nvlink %d %d", a, b);
            wiring_print_link((Link){.rate = machine->nvlinks[a][b].rate}, file);
            fputc('\n', file);
            if (machine->nvswitch) return;
        }
    }
}

void wiring_print_tree(const Machine *machine, FILE *file) {
    int sockets = 0, hosts = machine_hosts(machine);
    for (int part = 0; part < machine->part_count; part++) {
        if (machine->parts[part].kind != PART_SOCKET) continue;
        if (hosts > 1 && (part == 0 || machine->parts[part].host != machine->parts[part - 1].host))
            fputs("host\n", file);
        print_part(machine, part, hosts > 1, file);
        sockets++;
    }
    if (sockets > hosts && machine->parts[0].uplink.rate > 0) {
        fputs("interconnect", file);
        wiring_print_link(machine->parts[0].uplink, file);
        fputc('\n', file);
    }
    if (hosts > 1)
        fprintf(file, "network %gGB/s latency=%gus\n", machine->network_rate / 1e9, machine->network_seconds * 1e6);
    print_nvlinks(machine, file);
}
