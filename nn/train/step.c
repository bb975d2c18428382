/* The training step. The plan has decided everything, so a step only enqueues the plan's segments in order, each on its
 * stream. The backward pass runs on one stream while the finished buckets travel on the other, and events join the two.
 * Nothing here waits for the GPU, except net_begin() for images that are streamed.
 *
 * Where no collective needs the host, step_graph.c captures the same segments once, and a step is a single launch. */
#include "nn/train/worker.h"

#include "runtime/stream.h"

static const Plan *plan_of(const Worker *worker) { return &worker->net->train.plan; }

static void observe(const Worker *worker, LapKind kind, int index) {
    if (worker->observer) worker->observer->lap(worker->observer->context, kind, index);
}

/* The communication stream */

/* What is enqueued there goes through the rank's proxy. Within one process that is a plain call. */
typedef struct {
    Worker *worker;
    int segment;
    bool first; /* of its step */
    StepState state;
} Request;

_Static_assert(sizeof(Request) <= MAX_REQUEST_BYTES, "the proxy copies a request");

static void communicate(const void *argument) {
    const Request *request = argument;
    Worker *worker = request->worker;
    Net *net = worker->net;
    const Segment *segment = &plan_of(worker)->segments[request->segment];
    int64_t calls_before = driver_calls();
    CUstream stream = rank_stream(worker->rank);

    /* Updates on this stream may outlast the step, so they have a StepState of their own. */
    if (request->first) net_set_step(net, STREAM_COMMUNICATION, &request->state, stream);
    if (segment->awaits >= 0) CU(cuStreamWaitEvent(stream, worker->segments[segment->awaits].done, 0));
    for (int i = segment->ops.first; i < segment->ops.end; i++) {
        const Op *op = &plan_of(worker)->graph.ops[i];
        Collective collective;
        if (op_is_collective(op, &collective)) collective_run(worker->rank, collective, collective_buffer(net, op));
        else program_run(net->program, net->train.op_launches[i], stream);
    }
    if (segment->signals) CU(cuEventRecord(worker->segments[request->segment].done, stream));
    if (rank_proxy(worker->rank)) worker->proxy_calls += driver_calls() - calls_before;
}

/* The compute stream */

/* A wait binds to the event's latest record, so the proxy must have made that one first. */
static void await_communication(Worker *worker, int segment) {
    proxy_await(rank_proxy(worker->rank), worker->segments[segment].ticket);
    CU(cuStreamWaitEvent(worker->net->stream, worker->segments[segment].done, 0));
    observe(worker, LAP_AWAIT, 0);
}

/* For the same reason, the next segment must have made its last wait for the event before that is recorded again. */
static void signal_communication(Worker *worker, int segment) {
    proxy_await(rank_proxy(worker->rank), worker->segments[segment + 1].ticket);
    CU(cuEventRecord(worker->segments[segment].done, worker->net->stream));
}

static void compute(Worker *worker, int index) {
    Net *net = worker->net;
    const Segment *segment = &plan_of(worker)->segments[index];
    if (segment->awaits >= 0) await_communication(worker, segment->awaits);
    const Op *first = &plan_of(worker)->graph.ops[segment->ops.first];
    Collective collective;
    if (op_is_collective(first, &collective)) {
        collective_run(rank_in_line(worker->rank), collective, collective_buffer(net, first));
        observe(worker, LAP_AWAIT, segment->ops.first);
    } else if (worker->observer && worker->observer->by_operation) {
        for (int op = segment->ops.first; op < segment->ops.end; op++) {
            program_run(net->program, net->train.op_launches[op], net->stream);
            observe(worker, LAP_COMPUTE, op);
        }
    } else {
        CU(cuGraphLaunch(net->train.graphs[index], net->stream));
        observe(worker, LAP_COMPUTE, segment->ops.first);
    }
    if (segment->signals) signal_communication(worker, index);
}

/* The step */

static void run_micro_batch(Worker *worker, const StepState *state, bool last) {
    const Plan *plan = plan_of(worker);
    Request request = {worker, .first = true, .state = *state};
    net_begin(worker->net, &worker->net->train, state);
    if (step_graphs_launch(worker, state, last)) return;
    observe(worker, LAP_BEGIN, 0);
    for (int i = 0; i < plan->segment_count; i++) {
        const Segment *segment = &plan->segments[i];
        if (segment->last_micro_batch && !last) continue;
        if (segment->stream == STREAM_COMPUTE) {
            compute(worker, i);
            continue;
        }
        request.segment = i;
        worker->segments[i].ticket = proxy_submit(rank_proxy(worker->rank), communicate, &request, sizeof request);
        request.first = false;
        observe(worker, LAP_SUBMIT, segment->ops.first);
    }
}

/* With --accumulate the global batch is several micro-batches, one after another, and a worker has its shard of each.
 */
static StepState micro_batch_state(const Worker *worker, StepState state, int32_t micro_batch) {
    const Schedule *schedule = worker->progress->schedule;
    state.micro_batch = micro_batch;
    state.first_position += micro_batch * (schedule->global_batch / schedule->recipe.accumulate);
    state.samples = (int32_t)larger(smaller(state.global_samples - state.first_position, worker->shard.rows), 0);
    return state;
}

int32_t worker_step(Worker *worker, const StepState *state) {
    const ParameterTable *table = plan_of(worker)->graph.parameters;
    int32_t micro_batches = worker->progress->schedule->recipe.accumulate, images = 0;
    for (int32_t i = 0; i < micro_batches; i++) images += micro_batch_state(worker, *state, i).samples;
    for (int32_t i = 0; i < micro_batches; i++) {
        StepState own = micro_batch_state(worker, *state, i);
        if (table->local && images) own.global_samples = images; /* its gradient is the mean over its own images */
        run_micro_batch(worker, &own, i == micro_batches - 1);
    }
    if (!table->overlapped) worker_settle(worker);
    return images;
}

/* Between steps */

static int last_communication(const Plan *plan) {
    int segment = plan->segment_count - 1;
    while (plan->segments[segment].stream != STREAM_COMMUNICATION) segment--;
    return segment;
}

void worker_settle(Worker *worker) {
    step_graphs_settle(worker);
    if (worker->rank) await_communication(worker, last_communication(plan_of(worker)));
}

static void spread_state(const void *argument) {
    Worker *worker = ((const Request *)argument)->worker;
    const Net *net = worker->net;
    const ParameterTable *table = net->spec.parameters;
    for (const Bucket *bucket = table->buckets; bucket < table->buckets + table->bucket_count; bucket++) {
        Collective collective;
        int64_t values = bucket_spread_values(bucket, &collective);
        bool weights_travel = !net->rounded || bucket->read_as_fp32;
        for (StateArray array = weights_travel ? ARRAY_VELOCITY : ARRAY_WEIGHTS; array < ARRAY_COUNT; array++)
            if (net->arrays[array])
                collective_run(worker->rank, collective, buffer_of_floats(net->arrays[array] + bucket->first, values));
    }
    stream_wait(rank_stream(worker->rank));
}

/* This is rare, so the host simply waits for each stream in turn. */
void worker_gather_state(Worker *worker) {
    stream_wait(worker->net->stream);
    if (!worker->rank) return;
    Proxy *proxy = rank_proxy(worker->rank);
    proxy_await(proxy, proxy_submit(proxy, spread_state, &(Request){.worker = worker}, sizeof(Request)));
}
