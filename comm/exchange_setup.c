/* All that the exchange does before step one: a scheme for each bucket, their memory and kernels, and the group. */
#include "comm/exchange_worker.h"

#include "base/heap.h"
#include "base/phrase.h"
#include "cu/step.h"
#include "runtime/stream.h"

#include <stdio.h>
#include <string.h>

struct Exchange {
    const DeviceSet *devices;
    Span own;
    ExchangeWorker workers[MAX_DEVICES];
    Communicator *group; /* NULL in a local exchange */
    char description[160];
};

static Task new_task(const ExchangeLayout *layout, const DeviceSet *devices, const Replica *replica, int index) {
    const Bucket *bucket = &layout->buckets[index];
    Task task = {.scheme = scheme_for(layout, devices, bucket),
                 .bucket = *bucket,
                 .update = update_from(replica->update, bucket->first)};
    if (bucket->inputs) task.factors = replica->factors[index];
    else task.gradient = replica->gradient + bucket->first;
    return task;
}

static void plan_tasks(ExchangeWorker *worker, Planner planner) {
    bool updates_aside = false;
    planner.aside_step = worker->aside_step = arena_take(planner.arena, sizeof(StepState));
    for (Task *task = worker->tasks; task < worker->tasks + worker->task_count; task++) {
        task->scheme->plan(task, &planner);
        updates_aside |= task->aside.end > task->aside.first;
    }
    worker->set_aside_step.first = planner.launches->count;
    if (updates_aside) set_step_launch(planner.launches, &(SetStepArgs){.to = worker->aside_step});
    worker->set_aside_step.end = planner.launches->count;
}

static bool load_worker(ExchangeWorker *worker, const Device *device, Planner planner, Error *error) {
    LaunchList launches = {.target = device->target};
    planner.arena = &worker->arena;
    planner.launches = &launches;
    plan_tasks(worker, planner);
    launch_list_free(&launches);
    arena_take(&worker->arena, launches.scratch_peak_bytes);
    if (!arena_commit(&worker->arena, error)) return false;

    launches.scratch = arena_take(&worker->arena, launches.scratch_peak_bytes);
    plan_tasks(worker, planner);
    worker->program = program_load(device, &launches, error);
    launch_list_free(&launches);
    for (int i = 0; i < worker->task_count; i++) worker->tasks[i].program = worker->program;
    return worker->program != NULL;
}

static bool create_workers(Exchange *exchange, const ExchangeLayout *layout, const Replica *replicas,
                           CommunicatorSpec *traffic, Error *error) {
    int count = exchange->devices->count;
    for (int rank = exchange->own.first; rank < exchange->own.end; rank++) {
        ExchangeWorker *worker = &exchange->workers[rank];
        *worker = (ExchangeWorker){.tasks = NEW(Task, layout->bucket_count),
                                   .task_count = layout->bucket_count,
                                   .no_overlap = layout->options.no_overlap,
                                   .compute = replicas[rank].compute};
        for (int i = 0; i < worker->task_count; i++)
            worker->tasks[i] = new_task(layout, exchange->devices, &replicas[rank], i);

        const Device *device = &exchange->devices->items[rank];
        device_enter(device);
        Planner planner = {.layout = layout, .rank = rank, .workers = count, .spec = traffic};
        if (!load_worker(worker, device, planner, error)) return false;
    }
    return true;
}

static bool join_workers(Exchange *exchange, const CommunicatorSpec *spec, Error *error) {
    exchange->group = communicator_create(exchange->devices, spec, error);
    for (int rank = exchange->own.first; exchange->group && rank < exchange->own.end; rank++) {
        ExchangeWorker *worker = &exchange->workers[rank];
        worker->member = communicator_rank(exchange->group, rank);
        device_enter(&exchange->devices->items[rank]);
        for (Task *task = worker->tasks; task < worker->tasks + worker->task_count; task++)
            task->computed = event_create(), task->done = event_create();
        worker->proxy = rank_proxy(worker->member);
    }
    return exchange->group != NULL;
}

static void describe(Exchange *exchange) {
    const ExchangeWorker *worker = &exchange->workers[exchange->own.first];
    for (const Task *task = worker->tasks; task < worker->tasks + worker->task_count; task++)
        if (!strstr(exchange->description, task->scheme->name))
            PHRASE_ADD(exchange->description, " + ", "%s", task->scheme->name);
    if (!exchange->group) return;
    PHRASE_ADD(exchange->description, " ", "%s", communicator_route(exchange->group));
    if (worker->no_overlap) PHRASE_ADD(exchange->description, ", ", "without overlap");
}

Exchange *exchange_create(const DeviceSet *devices, const ExchangeLayout *layout, const Replica *replicas,
                          Error *error) {
    Exchange *exchange = NEW(Exchange, 1);
    exchange->devices = devices;
    exchange->own = devices_own(devices);
    CommunicatorSpec traffic = {.transport = layout->options.transport, .piece_bytes = layout->options.piece_bytes};
    bool local = exchange_is_local(&layout->options, devices->count);
    if (!create_workers(exchange, layout, replicas, &traffic, error) ||
        (!local && !join_workers(exchange, &traffic, error))) {
        exchange_free(exchange);
        return NULL;
    }
    describe(exchange);
    return exchange;
}

static void free_worker(ExchangeWorker *worker) {
    stream_wait(worker->compute);
    for (int i = 0; worker->member && i < worker->task_count; i++) {
        CU(cuEventDestroy(worker->tasks[i].computed));
        CU(cuEventDestroy(worker->tasks[i].done));
    }
    program_free(worker->program);
    arena_release(&worker->arena);
    free(worker->tasks);
}

void exchange_free(Exchange *exchange) {
    if (!exchange) return;
    communicator_free(exchange->group);
    for (int rank = exchange->own.first; rank < exchange->own.end && exchange->workers[rank].tasks; rank++) {
        device_enter(&exchange->devices->items[rank]);
        free_worker(&exchange->workers[rank]);
    }
    free(exchange);
}

ExchangeWorker *exchange_worker(Exchange *exchange, int rank) { return &exchange->workers[rank]; }
const char *exchange_description(const Exchange *exchange) { return exchange->description; }

size_t exchange_device_bytes(const Exchange *exchange) {
    return exchange->workers[exchange->own.first].arena.capacity_bytes +
           (exchange->group ? communicator_device_bytes(exchange->group) : 0);
}
