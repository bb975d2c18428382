#include "measure/doctor/check.h"

#include "base/heap.h"

#include <math.h>

static void add_sentence(Finding *finding, const char *format, va_list arguments) {
    char *sentence = heap_vformat(format, arguments), *before = finding->message;
    finding->message = heap_format("%s%s%s", before ? before : "", before && *before ? " " : "", sentence);
    free(before);
    free(sentence);
}

void found(Finding *finding, int gpu, const char *format, ...) {
    if (finding->verdict == VERDICT_UNKNOWN) *finding->message = '\0';
    finding->verdict = VERDICT_FOUND;
    if (gpu != NO_GPU) finding->gpus[gpu] = true;
    va_list arguments;
    va_start(arguments, format);
    add_sentence(finding, format, arguments);
    va_end(arguments);
}

void unknown(Finding *finding, const char *format, ...) {
    if (finding->verdict != VERDICT_CLEAR) return;
    finding->verdict = VERDICT_UNKNOWN;
    va_list arguments;
    va_start(arguments, format);
    add_sentence(finding, format, arguments);
    va_end(arguments);
}

bool untimed(const Checkup *checkup, Finding *finding) {
    if (checkup->bandwidth->host_too_slow) unknown(finding, "The host was too slow to keep the links busy.");
    return checkup->bandwidth->host_too_slow;
}

bool untrained(const Checkup *checkup, Finding *finding) {
    if (!checkup->trained) unknown(finding, "Training did not run: %s.", checkup->obstacle.message);
    return !checkup->trained;
}

Machine *machine_with(const Checkup *checkup, Finding *finding) {
    if (!finding->with) finding->with = machine_copy(checkup->machine);
    return finding->with;
}

Machine *machine_without(const Checkup *checkup, Finding *finding) {
    if (!finding->without) finding->without = machine_copy(checkup->machine);
    return finding->without;
}

double fastest_pass_ms(const Checkup *checkup) {
    double ms = INFINITY;
    for (int i = 0; i < checkup->gpu_count; i++) ms = fmin(ms, checkup->pass_ms[checkup->gpus[i]]);
    return ms;
}

const HostLink *host_link_of(const Checkup *checkup, int gpu) {
    const HostLink *link = checkup->bandwidth->hosts;
    while (gpu_of(checkup, link->device) != gpu) link++;
    return link;
}

const Pair *ring_pair(const Checkup *checkup, const RingEdge *edge) {
    bool within_card = gpu_of(checkup, edge->from) == gpu_of(checkup, edge->to);
    return within_card ? NULL : &checkup->bandwidth->pairs[edge->from][edge->to];
}

bool rides_nvlink(const Checkup *checkup, int gpu) {
    const Bandwidth *bandwidth = checkup->bandwidth;
    for (const RingEdge *edge = bandwidth->ring; edge < bandwidth->ring + bandwidth->ring_count; edge++) {
        int from = gpu_of(checkup, edge->from), to = gpu_of(checkup, edge->to);
        if (from == to || (from != gpu && to != gpu)) continue;
        if (!checkup->machine->nvlinks[from][to].count || !checkup->machine->peer_access[from][to]) return false;
    }
    return checkup->gpu_count > 1;
}

static bool has_only_bad_pairs(const Checkup *checkup, int device, PairJudge *judge) {
    for (int other = 0; other < checkup->devices.count; other++)
        if (judge(checkup, device, other) == PAIR_GOOD || judge(checkup, other, device) == PAIR_GOOD) return false;
    return true;
}

void blame_pair(const Checkup *checkup, Finding *finding, int from, int to, PairJudge *judge) {
    bool sender = has_only_bad_pairs(checkup, from, judge), receiver = has_only_bad_pairs(checkup, to, judge);
    finding->gpus[gpu_of(checkup, from)] |= sender || !receiver;
    finding->gpus[gpu_of(checkup, to)] |= receiver || !sender;
}
