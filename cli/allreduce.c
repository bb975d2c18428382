/* ringtrain allreduce: the collectives on their own, with the flags, columns and units of nccl-tests. */
#include "cli/commands.h"

#include "cli/flags/groups.h"
#include "cli/report/banner.h"
#include "cli/report/table.h"
#include "comm/communicator.h"
#include "comm/ranks/roster.h"
#include "comm/ranks/world.h"
#include "comm/ring_order.h"
#include "measure/allreduce.h"
#include "nn/parameters.h"

#include <math.h>

#define MAX_BYTES (8.0 * (1 << 30))
enum { DEFAULT_MIN_BYTES = 8, DEFAULT_MAX_BYTES = 8 << 20, MAX_REPEATS = 1000000, MAX_SIZES = 10000, WORD_BYTES = 4 };

typedef enum { ALGORITHM_AUTO, ALGORITHM_RING, ALGORITHM_ONE_HOP, ALGORITHM_TWO_SHOT } Algorithm;

static const char *const algorithm_names[] = {"training's choice among", "ring of", "one hop of", "two shots of"};

static const char *const type_names[] = {"float", "bfloat16"};

typedef struct {
    DeviceRequest devices;
    ExchangeOptions exchange;
    Output output;
    int64_t min_bytes, max_bytes, step_bytes, piece_bytes;
    int factor, iterations, warmups, check;
    const char *operation;
    Precision type;
    Algorithm algorithm;
    bool explain, compare_mpi;
} Settings;

static const Option sweep_table[] = {
    {"minbytes", "SIZE", "The smallest size, such as 32K. Default: 8", CUSTOM(Settings, min_bytes, parse_bytes),
     RANGE(sizeof(float), MAX_BYTES), .letter = 'b'},
    {"maxbytes", "SIZE", "The largest size. Default: 8M, or the smallest if that is more",
     CUSTOM(Settings, max_bytes, parse_bytes), RANGE(sizeof(float), MAX_BYTES), .letter = 'e'},
    {"stepfactor", "N", "Multiply the size by this each time", FIELD(Settings, factor), RANGE(2, 1 << 20),
     .initial = "2", .letter = 'f'},
    {"stepbytes", "SIZE", "Add this to the size each time, and do not multiply it",
     CUSTOM(Settings, step_bytes, parse_bytes), RANGE(sizeof(float), MAX_BYTES), .letter = 'i'},
    {"ngpus", "N", "The same as --workers", FIELD(Settings, devices.workers), RANGE(1, MAX_DEVICES), .letter = 'g'},
    {"iters", "N", "Timed all-reduces of each size", FIELD(Settings, iterations), RANGE(1, MAX_REPEATS),
     .initial = "20", .letter = 'n'},
    {"warmup_iters", "N", "Untimed ones before them", FIELD(Settings, warmups), RANGE(0, MAX_REPEATS), .initial = "5",
     .letter = 'w'},
    {"datatype", "float|bfloat16", "What is summed. Training always sums its gradients as float", FIELD(Settings, type),
     .initial = "float", .letter = 'd'},
    {"op", "sum", "The only operation", CUSTOM(Settings, operation, parse_word), .initial = "sum", .letter = 'o'},
    {"check", "0|1", "Whether to check every element on every worker", FIELD(Settings, check), RANGE(0, 1),
     .initial = "1", .letter = 'c'},
    {"algorithm", "auto|ring|one-hop|two-shot",
     "As --sync auto chooses; the textbook ring; one-shot, for small sizes; or a reduce-scatter and an all-gather that "
     "the GPUs order themselves",
     FIELD(Settings, algorithm), .initial = "auto"},
    {"piece-bytes", "SIZE", "The most that one copy moves. Default: as in training",
     CUSTOM(Settings, piece_bytes, parse_bytes), RANGE(1 << 10, 1 << 28)},
    {"compare-mpi", NULL, "Under mpirun, also time MPI_Allreduce on host memory, which needs no copies from the GPUs",
     FIELD(Settings, compare_mpi)},
    {"explain", NULL, "Time nothing: print which chunk goes where at each step of the ring", FIELD(Settings, explain)},
    {0},
};
static const OptionGroup sweep_options = {"All-reduce", sweep_table};

static const OptionUse options[] = {
    {.group = &sweep_options},
    USE(device_options, Settings, devices, .without = "kernels"),
    USE(exchange_options, Settings, exchange, .without = "sync|no-overlap"),
    USE(output_options, Settings, output),
    {0},
};

static void explain_step(Table *table, const int *order, int workers, int step) {
    bool collecting = step < workers - 1;
    for (int position = 0; position < workers; position++) {
        table_number(table, step);
        table_text(table, "%s", collecting ? "reduce-scatter" : "all-gather");
        table_number(table, order[position]);
        table_number(table, order[(position + 1) % workers]);
        table_number(table, order[ring_chunk_to_send(position, step, workers)]);
        if (collecting) table_text(table, "adds it: a sum of %d of %d", step + 2, workers);
        else table_text(table, "keeps it");
    }
}

static void explain(const DeviceSet *devices, const Output *output) {
    static const Column columns[] = {{"step", "step", 0},
                                     {"phase", "phase", TEXT},
                                     {"from", "worker", 0},
                                     {"to", "sends to", 0},
                                     {"chunk", "chunk", 0},
                                     {"action", "which then", TEXT},
                                     {0}};
    int order[MAX_DEVICES];
    ring_order_devices(devices, order);
    Table table = {.columns = columns};
    for (int step = 0; step < 2 * (devices->count - 1); step++) explain_step(&table, order, devices->count, step);
    table_report(&table, output);
    table_free(&table);
}

typedef struct {
    Table table;
    int64_t wrong;
    double mean_busbw, raw_rate; /* GB/s. The second is NAN with one worker, and beyond one machine */
} Sweep;

/* Returns the bus bandwidth: the rate on each edge of a ring that takes this long, comparable with the hardware's. */
static double add_row(Table *table, const Settings *settings, int workers, int64_t count, BenchmarkResult result) {
    double bytes = (double)count * precision_bytes(settings->type),
           algbw = workers > 1 ? bytes / result.seconds / 1e9 : NAN;
    double busbw = algbw * 2 * (workers - 1) / workers;
    table_number(table, bytes);
    table_number(table, (double)count);
    table_text(table, "%s", type_names[settings->type]);
    table_number(table, 1e6 * result.seconds);
    table_number(table, algbw);
    table_number(table, busbw);
    table_number(table, settings->check ? (double)result.wrong : NAN);
    if (!settings->compare_mpi) return busbw;
    table_number(table, 1e6 * result.mpi_seconds);
    table_number(table, result.mpi_seconds / result.seconds);
    return busbw;
}

static Collective collective_for(Algorithm algorithm, const DeviceSet *devices, int64_t bytes) {
    if (algorithm == ALGORITHM_AUTO) return all_reduce_for(devices->count, devices_span_hosts(devices), (size_t)bytes);
    if (algorithm == ALGORITHM_TWO_SHOT) return ALL_REDUCE_TWO_SHOT;
    return algorithm == ALGORITHM_RING ? ALL_REDUCE_RING : ALL_REDUCE_ONE_SHOT;
}

static int64_t next_size(const Settings *settings, int64_t bytes) {
    return settings->step_bytes ? bytes + settings->step_bytes : bytes * settings->factor;
}

/* The ring is always there, for the raw copy rate. */
static CommunicatorSpec spec_for(const DeviceSet *devices, const Settings *settings) {
    CommunicatorSpec spec = {.transport = settings->exchange.transport,
                             .ordering =
                                 settings->algorithm == ALGORITHM_TWO_SHOT ? ORDERED_BY_GPU : ORDERED_BY_FASTEST,
                             .precision = settings->type,
                             .piece_bytes = (size_t)settings->piece_bytes};
    if (!devices_span_hosts(devices)) communicator_expect(&spec, ALL_REDUCE_RING, (size_t)settings->max_bytes);
    for (int64_t bytes = settings->min_bytes; bytes <= settings->max_bytes; bytes = next_size(settings, bytes))
        communicator_expect(&spec, collective_for(settings->algorithm, devices, bytes), (size_t)bytes);
    return spec;
}

static bool measure(Communicator *communicator, const Settings *settings, Sweep *sweep, Error *error) {
    BenchmarkPlan plan = {.warmups = settings->warmups,
                          .iterations = settings->iterations,
                          .check = settings->check,
                          .against_mpi = settings->compare_mpi};
    int rows = 0;
    for (int64_t bytes = settings->min_bytes; bytes <= settings->max_bytes; bytes = next_size(settings, bytes)) {
        int64_t count = bytes / WORD_BYTES * (WORD_BYTES / precision_bytes(settings->type));
        plan.all_reduce = collective_for(settings->algorithm, communicator->devices, bytes);
        BenchmarkResult result;
        if (!benchmark_all_reduce(communicator, &plan, count, &result, error)) return false;
        double busbw = add_row(&sweep->table, settings, communicator->devices->count, count, result);
        sweep->mean_busbw += (busbw - sweep->mean_busbw) / ++rows;
        sweep->wrong += result.wrong;
    }
    double rate = NAN;
    if (communicator->devices->count > 1 && !communicator->hosts && world_size() == 1 &&
        !benchmark_raw_rate(communicator, (size_t)settings->max_bytes, &rate, error))
        return false;
    sweep->raw_rate = rate / 1e9;
    return true;
}

static void print_json(const Sweep *sweep, const Communicator *communicator) {
    JsonWriter json = {.file = stdout};
    json_open_object(&json, NULL);
    json_integer(&json, "workers", communicator->devices->count);
    json_bool(&json, "simulated", communicator->devices->simulated);
    table_write_json(&sweep->table, &json, "rows");
    json_number(&json, "mean_busbw", sweep->mean_busbw);
    json_number(&json, "raw_copy_rate", sweep->raw_rate);
    json_close(&json);
}

static void print_text(const Sweep *sweep, const Communicator *communicator, Algorithm algorithm) {
    const char *label = banner_label(communicator->devices);
    const char *route = communicator_route(communicator);
    if (communicator->devices->count > 1)
        printf("# %s %d workers, %s\n", algorithm_names[algorithm], communicator->devices->count, route);
    table_print(&sweep->table, stdout);
    if (communicator->devices->count == 1) return;
    if (!isnan(sweep->raw_rate))
        printf("# Raw copy rate        : %.4g GB/s on each edge, with all busy%s\n", sweep->raw_rate, label);
    printf("# Avg bus bandwidth    : %.4g GB/s%s\n", sweep->mean_busbw, label);
}

static void print_sweep(const Sweep *sweep, const Communicator *communicator, const Settings *settings) {
    if (settings->output.json) print_json(sweep, communicator);
    else if (settings->output.csv) table_print_csv(&sweep->table, stdout);
    else print_text(sweep, communicator, settings->algorithm);
}

static bool sweep_sizes(const DeviceSet *devices, const Settings *settings, Error *error) {
    Column columns[] = {{"size", "size (B)", 0},
                        {"count", "count", 0},
                        {"type", "type", TEXT},
                        {"time_us", "time (us)", 2},
                        {"algbw", "algbw (GB/s)", 2},
                        {"busbw", "busbw (GB/s)", 2},
                        {"wrong", "#wrong", 0},
                        {"mpi_time_us", "MPI (us)", 2},
                        {"speed_against_mpi", "ours / MPI's speed", 2},
                        {0}};
    enum { MPI_COLUMN = 7 };
    if (!settings->compare_mpi) columns[MPI_COLUMN] = (Column){0};
    CommunicatorSpec spec = spec_for(devices, settings);
    Communicator *communicator = communicator_create(devices, &spec, error);
    Sweep sweep = {.table = {.columns = columns, .prefix = "# "}};
    bool done = communicator && measure(communicator, settings, &sweep, error);
    if (done && world_is_first()) print_sweep(&sweep, communicator, settings);
    table_free(&sweep.table);
    communicator_free(communicator);
    if (done && sweep.wrong) return fail_run(error, "%lld elements were wrong", (long long)sweep.wrong);
    return done;
}

static bool complete_settings(Settings *settings, Error *error) {
    if (!settings->max_bytes) settings->max_bytes = larger(settings->min_bytes, DEFAULT_MAX_BYTES);
    if (!settings->min_bytes) settings->min_bytes = smaller(settings->max_bytes, DEFAULT_MIN_BYTES);
    if (settings->min_bytes > settings->max_bytes)
        return fail(error, "--minbytes (%lld) is more than --maxbytes (%lld)", (long long)settings->min_bytes,
                    (long long)settings->max_bytes);
    if (settings->step_bytes && (settings->max_bytes - settings->min_bytes) / settings->step_bytes >= MAX_SIZES)
        return fail(error, "--stepbytes %lld gives more than %d sizes", (long long)settings->step_bytes, MAX_SIZES);
    if (settings->compare_mpi && settings->type != PRECISION_FP32)
        return fail(error, "--compare-mpi needs --datatype float, since MPI cannot add bfloat16");
    if (settings->compare_mpi && world_size() == 1)
        return fail(error, "--compare-mpi needs several ranks: start a build with MPI=1 under mpirun or srun");
    if (settings->compare_mpi && settings->max_bytes / (int64_t)sizeof(float) > INT32_MAX)
        return fail(error, "--compare-mpi takes sizes below 8G, as MPI_Allreduce does");
    if (settings->explain && settings->algorithm == ALGORITHM_TWO_SHOT)
        return fail(error, "--explain shows the steps of the ring; --algorithm two-shot has only two");
    if (settings->explain && settings->algorithm == ALGORITHM_ONE_HOP)
        return fail(error, "--explain shows the steps of the ring; --algorithm one-hop has only one");
    return true;
}

static bool run(Invocation *invocation, Error *error) {
    Settings *settings = invocation->settings;
    DeviceSet devices;
    settings->devices.no_peers = settings->exchange.transport == TRANSPORT_HOST;
    if (!complete_settings(settings, error) || !roster_open(&settings->devices, &devices, error)) return false;
    if (world_is_first()) banner_print_devices(&devices, stderr);
    if (settings->explain && world_is_first()) explain(&devices, &settings->output);
    bool done = settings->explain || sweep_sizes(&devices, settings, error);
    devices_close(&devices);
    return done;
}

static const Example examples[] = {
    {"allreduce -b 8 -e 1M -f 4", "Time and check a range of sizes"},
    {"allreduce -b 32K -e 32K --algorithm one-hop", "The all-reduce for small messages"},
    {"allreduce --explain --devices sim --workers 3", "Follow the chunks around a ring of three"},
    {0},
};

const Command allreduce_command = {
    .name = "allreduce",
    .summary = "Time and check the all-reduce",
    .description = "Sums an array over all workers, in place, for a range of sizes. algbw is the size over the time, "
                   "and busbw is algbw x 2(N-1)/N: the rate on each edge of the ring. Beside it stands the rate of "
                   "bare copies on all edges at once. A wrong element makes the exit status 1.",
    .examples = examples,
    .options = options,
    .settings_bytes = sizeof(Settings),
    .across_ranks = true,
    .run = run,
};
