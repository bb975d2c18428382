#include "nn/net.h"

#include "base/heap.h"
#include "cu/checksum.h"
#include "cu/step.h"
#include "runtime/stream.h"
#include "runtime/trace.h"

static Pass pass_plan(const NetSpec *spec, Tier tier, const Split *split, bool training) {
    if (!split) return (Pass){0};
    GraphSpec graph = spec->graph;
    LoaderSpec loader = spec->loader;
    graph.tier = tier;
    graph.training = training;
    graph.probabilities = !training;
    loader.split = split;
    loader.layout = model_input_layout(spec->model, graph.rows, graph.precision);
    if (!training) {
        graph.label_smoothing = 0;
        loader.shuffle = false;
        loader.order = (BatchOrder){0};
        loader.augment = 0;
        loader.mixing = (Mixing){0};
    }

    Pass pass = {.plan = plan_make(spec->parameters, &graph), .loader = loader_create(&loader)};
    pass.op_launches = NEW(Span, (size_t)pass.plan.graph.op_count);
    pass.graphs = NEW(CUgraphExec, (size_t)pass.plan.segment_count);
    return pass;
}

static void pass_free(Pass *pass) {
    if (pass->loader) loader_free(pass->loader);
    plan_free(&pass->plan);
    free(pass->op_launches);
    free(pass->graphs);
}

static Net *net_plan(const NetSpec *spec, Tier tier) {
    Net *net = NEW(Net, 1);
    *net = (Net){.spec = *spec,
                 .train = pass_plan(spec, tier, spec->train, true),
                 .validation = pass_plan(spec, tier, spec->validation, false),
                 .test = pass_plan(spec, tier, spec->test, false)};
    return net;
}

static size_t class_weights_bytes(const NetSpec *spec) { return (size_t)spec->model->outputs * sizeof(float); }
static size_t label_sets_bytes(const NetSpec *spec) {
    return (size_t)spec->label_set_count * (size_t)spec->model->outputs;
}

static void take_memory(Net *net) {
    const NetSpec *spec = &net->spec;
    const ParameterTable *parameters = spec->parameters;
    Arena *arena = &net->arena;
    for (StateArray array = 0; array < ARRAY_COUNT; array++)
        if (array_values(parameters, array))
            net->arrays[array] = arena_take(arena, (size_t)array_values(parameters, array) * sizeof(float));
    if (spec->graph.precision == PRECISION_BF16)
        net->rounded = arena_take(arena, (size_t)parameters->values * sizeof(uint16_t));

    int64_t scoring_bytes = larger((int64_t)net->validation.plan.pool_bytes, (int64_t)net->test.plan.pool_bytes);
    net->pool = arena_take(arena, (size_t)larger((int64_t)net->train.plan.pool_bytes, scoring_bytes));
    if (spec->class_weights) net->class_weights = arena_take(arena, class_weights_bytes(spec));
    if (spec->label_sets) net->label_sets = arena_take(arena, label_sets_bytes(spec));
    net->lasting = arena_take(arena, net->train.plan.lasting_bytes);
    for (StreamKind stream = 0; stream < STREAM_COUNT; stream++)
        net->steps[stream] = arena_take(arena, sizeof(StepState));
    net->metrics = arena_take(arena, sizeof *net->metrics);
    if (spec->train) loader_lay_out(net->train.loader, arena);
    if (spec->validation) loader_lay_out(net->validation.loader, arena);
    if (spec->test) loader_lay_out(net->test.loader, arena);
}

Binding net_binding(const Net *net, const Pass *pass) {
    Binding binding = {
        .graph = &pass->plan.graph,
        .memory = {[MEMORY_POOL] = net->pool, [MEMORY_LASTING] = net->lasting, [MEMORY_ROUNDED] = (char *)net->rounded},
        .tally = &net->metrics->tally,
        .class_weights = pass == &net->train ? net->class_weights : NULL,
        .label_sets = net->label_sets,
        .loader = pass->loader};
    for (StateArray array = 0; array < ARRAY_COUNT; array++)
        binding.memory[MEMORY_STATE + array] = (char *)net->arrays[array];
    return binding;
}

static void lower_pass(const Net *net, const Pass *pass, LaunchList *list) {
    const StepState *steps[STREAM_COUNT] = {net->steps[STREAM_COMPUTE], net->steps[STREAM_COMMUNICATION]};
    plan_lower(&pass->plan, net_binding(net, pass), steps, list, pass->op_launches);
}

static void launch_checksum(const Net *net, LaunchList *list, const Bucket *bucket) {
    bool rounded = net->rounded && !bucket->read_as_fp32;
    const void *values = rounded ? (void *)(net->rounded + bucket->first) : net->arrays[ARRAY_WEIGHTS] + bucket->first;
    int64_t bytes = bucket->count * precision_bytes(rounded ? PRECISION_BF16 : PRECISION_FP32);
    checksum_launch(list,
                    &(ChecksumArgs){values, bytes / (int64_t)sizeof(uint64_t), bucket->first, &net->metrics->checksum});
}

/* All passes go into one list, so that all their kernels compile at once. */
static LaunchList plan_launches(Net *net, Target target, char *scratch) {
    LaunchList list = {.target = target, .scratch = scratch};
    for (StreamKind stream = 0; stream < STREAM_COUNT; stream++)
        set_step_launch(&list, &(SetStepArgs){.to = net->steps[stream]});
    net->set_steps = (Span){0, list.count};
    for (int i = 0; net->spec.train && i < net->spec.parameters->bucket_count; i++)
        launch_checksum(net, &list, &net->spec.parameters->buckets[i]);
    net->checksum = (Span){net->set_steps.end, list.count};
    lower_pass(net, &net->train, &list);
    lower_pass(net, &net->validation, &list);
    lower_pass(net, &net->test, &list);
    return list;
}

/* Takes everything from an arena that is not committed, and returns the size of the scratch, which comes last. */
static size_t measure(Net *net, Target target) {
    take_memory(net);
    LaunchList list = plan_launches(net, target, NULL);
    arena_take(&net->arena, list.scratch_peak_bytes);
    launch_list_free(&list);
    return list.scratch_peak_bytes;
}

size_t net_bytes(Target target, const NetSpec *spec) {
    Net *net = net_plan(spec, target.tier);
    measure(net, target);
    size_t bytes = net->arena.used_bytes;
    net_free(net);
    return bytes;
}

static void pass_start(Net *net, Pass *pass) {
    if (pass->loader) loader_start(pass->loader, net->stream);
    for (int i = 0; i < pass->plan.segment_count; i++) {
        if (pass->plan.segments[i].stream != STREAM_COMPUTE) continue;
        Span ops = pass->plan.segments[i].ops;
        Span launches = {pass->op_launches[ops.first].first, pass->op_launches[ops.end - 1].end};
        pass->graphs[i] = program_capture(net->program, launches);
    }
}

static bool load(Net *net, const Device *device, Error *error) {
    size_t scratch_bytes = measure(net, device->target);
    if (!arena_commit(&net->arena, error)) return false;
    take_memory(net);
    LaunchList list = plan_launches(net, device->target, arena_take(&net->arena, scratch_bytes));
    net->program = program_load(device, &list, error);
    launch_list_free(&list);
    return net->program;
}

Net *net_create(const Device *device, const NetSpec *spec, Error *error) {
    Net *net = net_plan(spec, device->target.tier);
    if (!load(net, device, error)) {
        net_free(net);
        return NULL;
    }
    net->stream = stream_create(false);
    trace_stream(net->stream, "compute");
    if (spec->class_weights)
        stream_upload(net->stream, net->class_weights, spec->class_weights, class_weights_bytes(spec));
    if (spec->label_sets) stream_upload(net->stream, net->label_sets, spec->label_sets, label_sets_bytes(spec));
    pass_start(net, &net->train);
    pass_start(net, &net->validation);
    pass_start(net, &net->test);
    return net;
}

void net_free(Net *net) {
    if (!net) return;
    if (net->stream) stream_wait(net->stream);
    pass_free(&net->train);
    pass_free(&net->validation);
    pass_free(&net->test);
    program_free(net->program);
    if (net->stream) CU(cuStreamDestroy(net->stream));
    arena_release(&net->arena);
    free(net);
}

void net_upload(Net *net, const Snapshot *snapshot) {
    const ParameterTable *parameters = net->spec.parameters;
    for (StateArray array = 0; array < ARRAY_COUNT; array++)
        if (snapshot->arrays[array])
            stream_upload(net->stream, net->arrays[array], snapshot->arrays[array],
                          (size_t)array_values(parameters, array) * sizeof(float));
    if (snapshot->rounded)
        stream_upload(net->stream, net->rounded, snapshot->rounded, (size_t)parameters->values * sizeof(uint16_t));
}

void net_download(const Net *net, Snapshot *snapshot) {
    for (StateArray array = 0; array < ARRAY_COUNT; array++)
        if (snapshot->arrays[array])
            stream_download(net->stream, snapshot->arrays[array], net->arrays[array],
                            (size_t)array_values(net->spec.parameters, array) * sizeof(float));
}

void net_download_result(const Net *net, Snapshot *snapshot) {
    stream_download(net->stream, snapshot->arrays[ARRAY_WEIGHTS], net_result(net),
                    (size_t)net->spec.parameters->values * sizeof(float));
}

void net_set_step(const Net *net, StreamKind kind, const StepState *state, CUstream stream) {
    program_run_with(net->program, net->set_steps.first + (int)kind, &(SetStepArgs){net->steps[kind], *state}, stream);
}

void net_begin(Net *net, const Pass *pass, const StepState *state) {
    net_set_step(net, STREAM_COMPUTE, state, net->stream);
    loader_next(pass->loader, state, net->stream);
}

void net_compute(Net *net, const Pass *pass) {
    const Plan *plan = &pass->plan;
    for (int i = 0; i < plan->segment_count; i++)
        if (plan->graph.ops[plan->segments[i].ops.first].phase != PHASE_UPDATE)
            CU(cuGraphLaunch(pass->graphs[i], net->stream));
}

void net_checksum(Net *net) { program_run(net->program, net->checksum, net->stream); }

void net_read_metrics(Net *net, StepMetrics *pinned) {
    CU(cuMemcpyDtoHAsync(pinned, address_of(net->metrics), sizeof *pinned, net->stream));
    CU(cuMemsetD8Async(address_of(net->metrics), 0, sizeof *net->metrics, net->stream));
}
