/* How many rows of the wide linear layers to shard (nn/graph/distribute.c).
 *
 * Sharding a row spares each worker most of its update, but its new weights must then be all-gathered. That is free
 * while the backward pass goes on, and afterwards costs far more than it saves:
 *
 *     compute         linear' | conv3' ........................ | conv2' ........ | conv1' ........ |
 *     communication             factors  own rows  their weights  conv3's gradient  conv2's
 *
 * So a layer gets the bytes that the links deliver during the rest of that pass, less those that other buckets need.
 * The links are timed. The pass is taken to run at the cards' peak rate, which leaves a margin for links that are
 * slower beside kernels than alone. No choice made here changes the bits of any weight. */
#include "comm/ranks/roster.h"
#include "nn/train/state.h"
#include "runtime/telemetry.h"

#include <math.h>

enum {
    LEAST_VALUES = 1 << 22, /* a smaller update is not worth timing the links for */
    MOST_TIMED_BYTES = 32 << 20,
    FRACTIONS = 16, /* a layer is sharded in sixteenths, so that noise in the timing seldom asks for new kernels */
};

static int64_t factored_values(const ParameterTable *table) { return table->trained_values - table->gradient_values; }

/* The bytes that are all-gathered while the fastest card does one flop. 0 if that is not known. */
static bool measure_links(const Trainer *trainer, double *gathered_per_flop, Error *error) {
    const DeviceSet *devices = trainer->devices;
    const TrainOptions *options = &trainer->options;
    double peaks[MAX_DEVICES] = {0}, rate = 0;
    for (int rank = trainer->replicas.own.first; rank < trainer->replicas.own.end; rank++) {
        double peak = device_peak_flops(&devices->items[rank], options->precision);
        peaks[rank] = isnan(peak) ? INFINITY : peak;
    }
    double fastest = roster_largest(devices, peaks);
    CommunicatorSpec spec = {
        .transport = options->exchange.transport, .overlapped = true, .piece_bytes = options->exchange.piece_bytes};
    int64_t bytes = factored_values(&trainer->parameters) * precision_bytes(options->precision);
    bool timed =
        isinf(fastest) || all_gather_rate(devices, spec, (size_t)smaller(bytes, MOST_TIMED_BYTES), &rate, error);
    *gathered_per_flop = rate / fastest;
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

/* Of the collectives that start during the backward pass. An all-reduce counts as two all-gathers. */
static double exchanged_bytes(const Graph *graph) {
    double bytes = 0;
    Collective collective;
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        if (!op_is_collective(op, &collective)) continue;
        if (collective == ALL_GATHER && graph->parameters->buckets[op->bucket].scheme == SCHEME_SHARDED) continue;
        int halves = collective == ALL_GATHER || collective == REDUCE_SCATTER ? 1 : 2;
        bytes += halves * (double)tensor_size_bytes(&graph->tensors[op->outputs[0]]);
    }
    return bytes;
}

/* Each worker's chunk is whole vectors of rows. */
static int64_t shardable_values(const ParameterSlot *slot, int workers, double share) {
    double fractions = floor(FRACTIONS * fmin(fmax(share, 0), 1));
    int64_t rows = slot->rows * (int64_t)fractions / FRACTIONS;
    return (rows - rows % ((int64_t)VECTOR * workers)) * slot->row_pitch;
}

/* Plans for a worker with the mean share of the batch. The first layer has the least time, so it chooses first. */
static void share_links(ParameterTable *table, Precision precision, double gathered_per_flop) {
    Plan plan = plan_make(table, &(GraphSpec){.rows = table->recipe.batch, .precision = precision, .training = true});
    Summary summary = summary_of(&plan);
    double taken_bytes = exchanged_bytes(&plan.graph), value_bytes = precision_bytes(precision);
    for (int i = 0; i < table->model->parameter_count; i++) {
        const ParameterSlot *slot = &table->slots[i];
        if (slot->bucket < 0 || !table->buckets[slot->bucket].factored) continue;
        double flops = flops_after(&plan, &summary, &table->model->layers[table->model->parameters[i].layer]);
        double share = (flops * gathered_per_flop - taken_bytes) / value_bytes / (double)slot_values(slot);
        int64_t sharded = shardable_values(slot, table->workers.count, share);
        table->buckets[slot->bucket].sharded = sharded;
        taken_bytes += (double)sharded * value_bytes;
        if (sharded && share < 1) break; /* what rounding leaves is not worth cutting another layer for */
    }
    summary_free(&summary);
    plan_free(&plan);
}

bool shard_factors(Trainer *trainer, Error *error) {
    ParameterTable *table = &trainer->parameters;
    if (!table->overlapped || !parameters_can_shard(table)) return true;
    double gathered_per_flop = trainer->options.gathered_per_flop;
    if (gathered_per_flop == 0 && factored_values(table) >= LEAST_VALUES &&
        !measure_links(trainer, &gathered_per_flop, error))
        return false;
    if (gathered_per_flop > 0) share_links(table, trainer->options.precision, gathered_per_flop);
    return true;
}
