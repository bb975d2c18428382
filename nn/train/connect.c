/* From the workers' plans to a communicator: what it must expect, and where each rank's buffers lie. */
#include "nn/train/worker.h"

Buffer collective_buffer(const Net *net, const Op *op) {
    Binding binding = net_binding(net, &net->train);
    const Tensor *tensor = &binding.graph->tensors[op->outputs[0]];
    return buffer_of(bound(&binding, op->outputs[0]), tensor->count, dtype_bytes(tensor->dtype));
}

int64_t bucket_spread_values(const Bucket *bucket, Collective *collective) {
    *collective = bucket->scheme == SCHEME_CHIEF ? BROADCAST_FROM_CHIEF : ALL_GATHER;
    return bucket->scheme == SCHEME_CHIEF ? bucket->count : bucket->sharded;
}

static void expect_collectives(const Net *net, CommunicatorSpec *spec) {
    const Graph *graph = &net->train.plan.graph;
    const ParameterTable *table = graph->parameters;
    Collective collective;
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        if (!op_is_collective(op, &collective)) continue;
        size_t bytes = buffer_bytes(collective_buffer(net, op));
        if (op->stream == STREAM_COMMUNICATION) communicator_expect(spec, collective, bytes);
        else if (bytes > spec->in_line_bytes) spec->in_line_bytes = bytes;
    }
    for (const Bucket *bucket = table->buckets; bucket < table->buckets + table->bucket_count; bucket++) {
        int64_t values = bucket_spread_values(bucket, &collective);
        communicator_expect(spec, collective, (size_t)values * sizeof(float));
    }
}

/* NULL after the last. `next` is where the search goes on. */
static const Op *next_collective(const Net *net, int *next) {
    const Graph *graph = &net->train.plan.graph;
    Collective collective;
    while (*next < graph->op_count && !op_is_collective(&graph->ops[*next], &collective)) ++*next;
    return *next < graph->op_count ? &graph->ops[(*next)++] : NULL;
}

/* Plans may differ in their kernels and addresses, but all have the same collectives in the same order. */
static void register_buffers(Communicator *communicator, Net *const *nets, Span own) {
    int next[MAX_DEVICES] = {0};
    for (;;) {
        void *data[MAX_DEVICES] = {0};
        Buffer buffer = {0};
        for (int rank = own.first; rank < own.end; rank++) {
            const Op *op = next_collective(nets[rank], &next[rank]);
            if (!op) return;
            buffer = collective_buffer(nets[rank], op);
            data[rank] = buffer.data;
        }
        communicator_register(communicator, data, buffer_bytes(buffer));
    }
}

Communicator *connect_nets(const DeviceSet *devices, Net *const *nets, const ExchangeOptions *options, Error *error) {
    Span own = devices_own(devices);
    CUstream streams[MAX_DEVICES] = {0};
    for (int rank = own.first; rank < own.end; rank++) streams[rank] = nets[rank]->stream;
    CommunicatorSpec spec = {.transport = options->transport,
                             .overlapped = true,
                             .piece_bytes = options->piece_bytes,
                             .in_line_streams = streams};
    expect_collectives(nets[own.first], &spec);
    Communicator *communicator = communicator_create(devices, &spec, error);
    if (communicator) register_buffers(communicator, nets, own);
    return communicator;
}
