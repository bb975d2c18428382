/* How many rows of the wide linear layers to shard (nn/graph/distribute.c).
 *
 * Sharding a row spares each worker most of its update, but its new weights must then be all-gathered. That is free
 * while the backward pass goes on, and afterwards costs far more than it saves:
 *
 *     compute         linear' | conv3' ........................ | conv2' ........ | conv1' ........ |
 *     communication             factors  own rows  their weights  conv3's gradient  conv2's
 *
 * So a layer gets the rest of that pass, less the time that the exchange takes already. That exchange and an all-gather
 * are timed. The pass is taken to run at the cards' peak rate, which leaves a margin for links that are slower beside
 * kernels than alone. No choice made here changes the bits of any weight. */
#include "base/heap.h"
#include "comm/ranks/roster.h"
#include "nn/train/state.h"
#include "runtime/telemetry.h"

#include <math.h>

enum {
    LEAST_VALUES = 1 << 22, /* a smaller update is not worth timing the links for */
    MOST_TIMED_BYTES = 32 << 20,

    /* A stream queues about 1,024 operations. A worker that waits for room in it cannot enqueue the backward pass. */
    MOST_CALLS = 512,
    FRACTIONS = 16, /* a layer is sharded in sixteenths, so that noise in the timing seldom asks for new kernels */
};

static int64_t factored_values(const ParameterTable *table) { return table->trained_values - table->gradient_values; }

/* Time is counted in the flops that the fastest card could do in it. */
typedef struct {
    double exchange_flops, flops_per_byte;
    double most_bytes; /* that take MOST_CALLS to all-gather */
} LinkTimes;

/* Infinite if that of any card is unknown. */
static double fastest_peak(const Trainer *trainer) {
    double peaks[MAX_DEVICES] = {0};
    for (int rank = trainer->replicas.own.first; rank < trainer->replicas.own.end; rank++) {
        double peak = device_peak_flops(&trainer->devices->items[rank], trainer->options.precision);
        peaks[rank] = isnan(peak) ? INFINITY : peak;
    }
    return roster_largest(trainer->devices, peaks);
}

/* The collectives that run beside the backward pass: all but a sharded update's all-gather. Its items are for free().
 */
static Exchange exchange_of(const Graph *graph) {
    Exchange exchange = {0};
    Collective collective;
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        if (op->stream != STREAM_COMMUNICATION || !op_is_collective(op, &collective)) continue;
        if (collective == ALL_GATHER && graph->parameters->buckets[op->bucket].scheme == SCHEME_SHARDED) continue;
        *APPEND(exchange.items, exchange.count) =
            (SizedCollective){collective, tensor_size_bytes(&graph->tensors[op->outputs[0]])};
    }
    return exchange;
}

static bool time_links(const Trainer *trainer, const Graph *graph, double peak, LinkTimes *times, Error *error) {
    const ExchangeOptions *options = &trainer->options.exchange;
    CommunicatorSpec spec = {.transport = options->transport, .overlapped = true, .piece_bytes = options->piece_bytes};
    int64_t bytes =
        smaller(factored_values(graph->parameters) * precision_bytes(graph->spec.precision), MOST_TIMED_BYTES);
    Exchange both[] = {exchange_of(graph), {&(SizedCollective){ALL_GATHER, (size_t)bytes}, .count = 1}};
    bool timed = exchanges_time(trainer->devices, spec, both, COUNT_OF(both), error);
    if (timed)
        *times = (LinkTimes){.exchange_flops = peak * both[0].seconds,
                             .flops_per_byte = peak * both[1].seconds / (double)bytes,
                             .most_bytes = MOST_CALLS / both[1].driver_calls * (double)bytes};
    free(both[0].items);
    return timed;
}

/* What is left of the backward pass after a layer. */
static double flops_after(const Plan *plan, const Summary *summary, const Layer *layer) {
    double flops = 0;
    for (int i = 0; i < plan->graph.op_count; i++) {
        const Op *op = &plan->graph.ops[i];
        if (op->phase == PHASE_BACKWARD) flops = op->layer == layer ? 0 : flops + summary->operations[i].flops;
    }
    return flops;
}

/* Each worker's chunk is whole vectors of rows. */
static int64_t shardable_values(const ParameterSlot *slot, int workers, double share) {
    int64_t rows = slot->rows * (int64_t)(FRACTIONS * fmin(share, 1)) / FRACTIONS;
    return (rows - rows % ((int64_t)VECTOR * workers)) * slot->row_pitch;
}

/* The first layer has the least time, so it chooses first. */
static void share_links(ParameterTable *table, const Plan *plan, LinkTimes times) {
    Summary summary = summary_of(plan);
    double value_bytes = precision_bytes(plan->graph.spec.precision), taken_bytes = 0;
    for (int i = 0; i < table->model->parameter_count; i++) {
        const ParameterSlot *slot = &table->slots[i];
        if (slot->bucket < 0 || !table->buckets[slot->bucket].factored) continue;
        double flops = flops_after(plan, &summary, &table->model->layers[table->model->parameters[i].layer]);
        double bytes = fmin((flops - times.exchange_flops) / times.flops_per_byte, times.most_bytes) - taken_bytes;
        double share = fmax(bytes, 0) / value_bytes / (double)slot_values(slot);
        int64_t sharded = shardable_values(slot, table->workers.count, share);
        table->buckets[slot->bucket].sharded = sharded;
        taken_bytes += value_bytes * (double)sharded;
        if (sharded && share < 1) break; /* what rounding leaves is not worth cutting another layer for */
    }
    summary_free(&summary);
}

/* Goes by the plan of a worker with the mean share of the batch, and nothing sharded yet. */
bool shard_factors(Trainer *trainer, Error *error) {
    ParameterTable *table = &trainer->parameters;
    LinkTimes times = {.flops_per_byte = trainer->options.flops_per_gathered_byte, .most_bytes = INFINITY};
    bool given = times.flops_per_byte > 0;
    if (!table->overlapped || table->workers.span_hosts || !parameters_can_shard(table)) return true;
    if (!given && factored_values(table) < LEAST_VALUES) return true;
    double peak = fastest_peak(trainer);
    if (!given && isinf(peak)) return true;

    GraphSpec spec = {.rows = table->recipe.batch, .precision = trainer->options.precision, .training = true};
    Plan plan = plan_make(table, &spec);
    bool known = given || time_links(trainer, &plan.graph, peak, &times, error);
    if (known) share_links(table, &plan, times);
    plan_free(&plan);
    return known;
}
