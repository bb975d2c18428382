/* Opening and closing the simulator, and the table that it fills. state.h is the map of this folder. */
#include "runtime/sim/sim.h"

#include "base/text.h"
#include "runtime/sim/calls.h"
#include "runtime/sim/queue.h"

enum { DEFAULT_CARDS = 2 };

/* For GPUs whose description gives none. Where nothing is stored, nothing needs a limit. */
static const double DEFAULT_MEMORY_BYTES = 0x1p34, UNLIMITED_MEMORY_BYTES = 0x1p40;

Simulator sim = {.lock = PTHREAD_MUTEX_INITIALIZER};

static int openings;

/* A thread may outlive a simulator, and must not bring its context or its clock to the next. */
HostThread *host_thread(void) {
    static _Thread_local HostThread thread;
    static _Thread_local int opening;
    if (opening != openings) thread = (HostThread){0};
    opening = openings;
    return &thread;
}

static double now(void) {
    if (!sim.virtual_time) return wall_seconds();
    pthread_mutex_lock(&sim.lock);
    double seconds = host_now();
    pthread_mutex_unlock(&sim.lock);
    return seconds;
}

static void count_threads(int change) {
    pthread_mutex_lock(&sim.lock);
    host_count_threads(change);
    pthread_mutex_unlock(&sim.lock);
}

static void close_simulator(void) {
    executors_stop();
    queues_discard();
    memory_free_all(NULL);
    graphs_destroy_all();
    handles_free_all();
    free(sim.machine);
    pthread_mutex_destroy(&sim.lock);
    sim = (Simulator){.lock = PTHREAD_MUTEX_INITIALIZER};
}

#define ENTRY(name, suffix, ...) .name = sim_##name,
static const Provider simulator = {
    .driver = {DRIVER_CALLS(ENTRY) IPC_DRIVER_CALLS(ENTRY)},
    .compile = sim_compile,
    .describe = sim_describe,
    .read_telemetry = sim_read_telemetry,
    .pin_on_node = sim_pin_on_node,
    .node_of = sim_node_of,
    .now = now,
    .count_threads = count_threads,
    .close = close_simulator,
};
#undef ENTRY

/* One socket, with each card in a slot of its own. */
static Machine *plain_machine(int cards, Error *error) {
    if (cards < 0 || cards > MAX_GPUS) {
        error_set(error, STATUS_BAD_INPUT, "the simulator has at most %d GPUs, not %d", MAX_GPUS, cards);
        return NULL;
    }
    Machine *machine = machine_create();
    int socket = machine_add_part(machine, PART_SOCKET, NO_PART, (Link){0});
    machine->parts[socket].numa_node = 0;
    for (int i = 0; i < (cards ? cards : DEFAULT_CARDS); i++) machine_add_gpu(machine, socket, pcie_link(3, 16));
    machine_allow_peers(machine, PEERS_ALL);
    return machine;
}

static Machine *machine_for(const SimRequest *request, Error *error) {
    if (!request->machine) return plain_machine(request->cards, error);
    return request->described ? machine_copy(request->described) : machine_read(request->machine, error);
}

/* Leaves `value` alone if the variable is unset or empty. */
static bool read_variable(const char *name, int64_t *value, Error *error) {
    const char *text = getenv(name);
    if (!text || !*text || text_to_integer(text, 0, INT64_MAX, value, error)) return true;
    return fail(error, "%s: %s", name, error->message);
}

bool sim_open(const SimRequest *request, const Provider **opened, Error *error) {
    if (sim.machine) return fail_run(error, "the simulator is open already");
    int64_t seed = 0, failing_call = 0;
    if (!read_variable("RINGTRAIN_SIM_SEED", &seed, error)) return false;
    if (!read_variable("RINGTRAIN_SIM_FAIL_CALL", &failing_call, error)) return false;
    Machine *machine = machine_for(request, error);
    if (!machine) return false;

    openings++;
    sim.machine = machine;
    sim.virtual_time = request->machine != NULL;
    sim.timing_only = sim.virtual_time && request->timing_only;
    sim.seed = request->seed ? request->seed : (uint64_t)seed;
    sim.failing_call = failing_call;
    sim.running_threads = 1;
    host_thread()->is_main = true;
    for (int i = 0; i < machine->gpu_count; i++)
        if (machine->gpus[i].memory_bytes == 0)
            machine->gpus[i].memory_bytes = sim.timing_only ? UNLIMITED_MEMORY_BYTES : DEFAULT_MEMORY_BYTES;
    clock_reset();
    adversary_reset();
    executors_start();
    *opened = &simulator;
    return true;
}
