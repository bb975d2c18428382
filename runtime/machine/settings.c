#include "runtime/machine/parse.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

static Part *part(Machine *machine) { return &machine->parts[machine->part_count - 1]; }
static Gpu *gpu(Machine *machine) { return &machine->gpus[machine->gpu_count - 1]; }
static Behaviour *behaviour(Machine *machine) { return &gpu(machine)->behaviour; }

static bool set_link_rate(const char *text, Machine *machine, Error *error) {
    return word_to_rate(text, &part(machine)->uplink.rate, error);
}

static bool set_socket_memory_rate(const char *text, Machine *machine, Error *error) {
    return word_to_rate(text, &part(machine)->memory_rate, error);
}

static bool set_name(const char *text, Machine *machine, Error *error) {
    size_t room = sizeof gpu(machine)->name;
    if (!*text || strlen(text) >= room) return fail(error, "a name has 1 to %zu characters", room - 1);
    snprintf(gpu(machine)->name, room, "%s", text);
    return true;
}

static bool set_memory(const char *text, Machine *machine, Error *error) {
    return word_to_size(text, &gpu(machine)->memory_bytes, error);
}

static bool set_best_link(const char *text, Machine *machine, Error *error) {
    return word_to_link(text, &gpu(machine)->best_link, error);
}

static bool set_compute(const char *text, Machine *machine, Error *error) {
    return word_to_flops(text, &behaviour(machine)->flops, error);
}

static bool set_memory_rate(const char *text, Machine *machine, Error *error) {
    return word_to_rate(text, &behaviour(machine)->memory_rate, error);
}

static bool set_speed(const char *text, Machine *machine, Error *error) {
    return text_to_real(text, 0.001, 1000, &behaviour(machine)->speed, error);
}

static bool set_busy_copy(const char *text, Machine *machine, Error *error) {
    return text_to_real(text, 0.001, 1, &behaviour(machine)->busy_copy, error);
}

static bool set_throttle(const char *text, Machine *machine, Error *error) {
    return text_to_real(text, 0.001, 1, &behaviour(machine)->throttle, error);
}

static bool set_throttle_after(const char *text, Machine *machine, Error *error) {
    return word_to_duration(text, &behaviour(machine)->throttle_after_seconds, error);
}

static bool set_peer_rate(const char *text, Machine *machine, Error *error) {
    return word_to_rate(text, &behaviour(machine)->peer_rate, error);
}

static bool set_fault(const char *text, Machine *machine, Error *error) {
    return text_to_choice(text, "none|corrupt|zeros|hang", &behaviour(machine)->fault, error);
}

static bool set_fault_after(const char *text, Machine *machine, Error *error) {
    return word_to_size(text, &behaviour(machine)->fault_after_bytes, error) ||
           word_to_duration(text, &behaviour(machine)->fault_after_seconds, error) ||
           fail(error, "'%.40s' is neither a size such as 500MB nor a time such as 2s", text);
}

static bool set_host_memory(const char *text, Machine *machine, Error *error) {
    return text_to_int(text, 0, MAX_PARTS - 1, &behaviour(machine)->host_socket, error);
}

static bool set_idle_generation(const char *text, Machine *machine, Error *error) {
    return text_to_int(text, 1, MAX_GENERATION, &behaviour(machine)->idle_generation, error);
}

static bool set_network_latency(const char *text, Machine *machine, Error *error) {
    return word_to_duration(text, &machine->network_seconds, error);
}

const Setting NETWORK_SETTINGS[] = {{"latency", set_network_latency}, {NULL, NULL}};
const Setting SOCKET_SETTINGS[] = {{"memory-rate", set_socket_memory_rate}, {NULL, NULL}};
const Setting LINK_SETTINGS[] = {{"rate", set_link_rate}, {NULL, NULL}};
const Setting GPU_SETTINGS[] = {
    {"name", set_name},
    {"memory", set_memory},
    {"compute", set_compute},
    {"memory-rate", set_memory_rate},
    {"speed", set_speed},
    {"throttle", set_throttle},
    {"throttle-after", set_throttle_after},
    {"rate", set_link_rate},
    {"best-link", set_best_link},
    {"idle-generation", set_idle_generation},
    {"host-memory", set_host_memory},
    {"busy-copy", set_busy_copy},
    {"peer-rate", set_peer_rate},
    {"fault", set_fault},
    {"fault-after", set_fault_after},
    {NULL, NULL},
};

static bool apply_one(const Setting *table, const char *key, const char *text, Machine *machine, Error *error) {
    Suggestion suggestion = {.typed = key};
    for (const Setting *setting = table; setting->key; setting++) {
        if (strcmp(setting->key, key) == 0)
            return setting->apply(text, machine, error) || fail(error, "%s: %s", key, error->message);
        suggestion_consider(&suggestion, setting->key);
    }
    return fail(error, "unknown setting '%.40s'%s", key, suggestion.advice);
}

bool settings_apply(const Setting *table, char *const *words, int count, Machine *machine, Error *error) {
    for (int i = 0; i < count; i++) {
        char *text = words[i];
        const char *key = strsep(&text, "=");
        if (!text) return fail(error, "'%.40s' is not key=value", key);
        for (int earlier = 0; earlier < i; earlier++)
            if (strcmp(words[earlier], key) == 0) return fail(error, "%s is set twice", key);
        if (!apply_one(table, key, text, machine, error)) return false;
    }
    return true;
}
