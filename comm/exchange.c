/* One step of the exchange. Each worker has two streams that matter here: the backward pass runs on one while the
 * finished buckets travel on the other. Two waits join them, one in each direction. */
#include "comm/exchange_worker.h"

#include "base/counting.h"
#include "cu/step.h"

static bool is_empty(Span span) { return span.first == span.end; }

/* What runs on the rank's stream is a request: on one machine, a plain call. comm/collectives.h says why. */
typedef struct {
    ExchangeWorker *worker;
    Task *task;
    StepState state;
} Request;

static Ticket send(void (*run)(const void *request), Request request) {
    return proxy_submit(request.worker->proxy, run, &request, sizeof request);
}

static void run_start(const void *argument) {
    const Request *request = argument;
    Task *task = request->task;
    Rank *member = request->worker->member;
    CU(cuStreamWaitEvent(rank_stream(member), task->computed, 0));
    task->scheme->start(task, member);
    if (!task->scheme->finish) CU(cuEventRecord(task->done, rank_stream(member)));
}

static void start(ExchangeWorker *worker, Task *task) {
    if (!task->scheme->start) return;
    CU(cuEventRecord(task->computed, worker->compute));
    task->ticket = send(run_start, (Request){.worker = worker, .task = task});
    task->in_flight = !task->scheme->finish;
}

static void run_finish(const void *argument) {
    const Request *request = argument;
    request->task->scheme->finish(request->task, request->worker->member);
    CU(cuEventRecord(request->task->done, rank_stream(request->worker->member)));
}

static void finish(ExchangeWorker *worker, Task *task) {
    if (!task->scheme->finish) return;
    task->ticket = send(run_finish, (Request){.worker = worker, .task = task});
    task->in_flight = true;
}

void exchange_await(ExchangeWorker *worker, int bucket) {
    Task *task = &worker->tasks[bucket];
    if (!task->in_flight) return;
    proxy_await(worker->proxy, task->ticket);
    CU(cuStreamWaitEvent(worker->compute, task->done, 0));
    task->in_flight = false;
}

static void await_all(ExchangeWorker *worker) {
    for (int bucket = 0; bucket < worker->task_count; bucket++) exchange_await(worker, bucket);
}

static void run_begin(const void *argument) {
    const Request *request = argument;
    const ExchangeWorker *worker = request->worker;
    SetStepArgs args = {.to = worker->aside_step, .value = request->state};
    program_run_with(worker->program, worker->set_aside_step.first, &args, rank_stream(worker->member));
}

void exchange_begin(ExchangeWorker *worker, const StepState *state) {
    if (!is_empty(worker->set_aside_step)) send(run_begin, (Request){.worker = worker, .state = *state});
}

void exchange_submit(ExchangeWorker *worker, int bucket) {
    Task *task = &worker->tasks[bucket];
    program_run(worker->program, task->at_submit, worker->compute);
    if (!worker->no_overlap) start(worker, task);
}

void exchange_finish(ExchangeWorker *worker) {
    int count = worker->task_count;
    if (worker->no_overlap)
        for (int bucket = 0; bucket < count; bucket++) start(worker, &worker->tasks[bucket]);
    for (int bucket = count - 1; bucket >= 0; bucket--) finish(worker, &worker->tasks[bucket]);
    if (worker->no_overlap) await_all(worker);

    for (int bucket = 0; bucket < count; bucket++) {
        if (is_empty(worker->tasks[bucket].at_finish)) continue;
        exchange_await(worker, bucket);
        program_run(worker->program, worker->tasks[bucket].at_finish, worker->compute);
    }
}

static void run_spread(const void *argument) {
    const Request *request = argument;
    Task *task = request->task;
    Rank *member = request->worker->member;
    const Update *update = &task->update;
    int64_t count = task->bucket.count;
    Buffer arrays[] = {buffer_of_floats(update->weights, count), buffer_of_floats(update->velocity, count),
                       buffer_of_floats(update->variance, count),
                       buffer_of(update->rounded, count, sizeof *update->rounded)};
    CU(cuStreamWaitEvent(rank_stream(member), task->computed, 0));
    for (int i = 0; i < COUNT_OF(arrays); i++)
        if (arrays[i].data && arrays[i].data != task_compute_weights(task).data)
            collective_run(member, task->scheme->spread, arrays[i]);
    CU(cuEventRecord(task->done, rank_stream(member)));
}

static void spread_state(ExchangeWorker *worker, Task *task) {
    proxy_await(worker->proxy, task->ticket); /* it may not have waited for the last record of `computed` yet */
    CU(cuEventRecord(task->computed, worker->compute));
    task->ticket = send(run_spread, (Request){.worker = worker, .task = task});
    task->in_flight = true;
}

void exchange_gather_state(ExchangeWorker *worker) {
    for (Task *task = worker->tasks; task < worker->tasks + worker->task_count; task++)
        if (task->scheme->spread) spread_state(worker, task);
    await_all(worker);
}
