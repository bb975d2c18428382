/* A whole training step on the real kernels, against the CPU references. The cases of each family cannot show whether
 * the kernels fit together: their scratch, their padding, and the epilogues that fusion really makes. */
#include "base/heap.h"
#include "cu/random.h"
#include "cu/reference.h"
#include "nn/graph/plan.h"
#include "nn/snapshot.h"
#include "tests/cu/harness.h"
#include "tests/nn/lab.h"
#include "tests/shim/shim.h"

enum { ROWS = 6, SAMPLES = 5, MEMORY_BYTES = 16 << 20 };

/* The input operation has no loader here, so its outputs are written before the step. */
static void fill_input(const Binding *binding) {
    const Graph *graph = binding->graph;
    const Tensor *images = &graph->tensors[graph->ops[0].result];
    for (int64_t i = 0; i < images->count; i++) {
        float value = i % images->shape.c < images->image.c ? 2 * random_uniform(random_draw(1, (uint64_t)i)) - 1 : 0;
        reference_store(bound(binding, graph->ops[0].result), graph->spec.precision, i, 1, &value);
    }
    for (int32_t row = 0; row < ROWS; row++) ((int32_t *)bound(binding, graph->labels))[row] = row % LAB_CLASSES;
}

/* Returns the weights after one step, for host_release(). The pool and the scratch start as NaN. */
static float *weights_after_step(const Plan *plan, const Snapshot *start, Target target) {
    StepState state = {.seed = 3, .samples = SAMPLES, .global_samples = SAMPLES, .learning_rate = 1};
    Tally tally = {0};
    Binding binding = {.graph = &plan->graph, .tally = &tally};
    for (Memory memory = 0; memory < MEMORY_COUNT; memory++)
        binding.memory[memory] = memset(host_allocate(MEMORY_BYTES), memory == MEMORY_POOL ? POISON : 0, MEMORY_BYTES);
    size_t values = (size_t)start->parameters->values;
    memcpy(binding.memory[MEMORY_STATE + ARRAY_WEIGHTS], start->arrays[ARRAY_WEIGHTS], values * sizeof(float));
    memcpy(binding.memory[MEMORY_ROUNDED], start->rounded, values * sizeof *start->rounded);
    fill_input(&binding);

    LaunchList list = {.target = target, .scratch = memset(host_allocate(MEMORY_BYTES), POISON, MEMORY_BYTES)};
    Span *spans = NEW(Span, (size_t)plan->graph.op_count);
    plan_lower(plan, binding, (const StepState *[]){&state, &state}, &list, spans);
    CHECK(list.scratch_peak_bytes <= MEMORY_BYTES && plan->pool_bytes <= MEMORY_BYTES);
    if (target.tier != TIER_CPU) shim_run(&list);
    for (int i = 0; target.tier == TIER_CPU && i < list.count; i++) list.items[i].reference(list.items[i].args);

    free(spans);
    host_release(list.scratch);
    launch_list_free(&list);
    for (Memory memory = 0; memory < MEMORY_COUNT; memory++)
        if (memory != MEMORY_STATE + ARRAY_WEIGHTS) host_release(binding.memory[memory]);
    return (float *)binding.memory[MEMORY_STATE + ARRAY_WEIGHTS];
}

static void check_step(const char *text, Precision precision, Target target, double share) {
    shim_require();
    const Model *model = &lab_open(text)->model;
    ParameterTable table = parameters_plan(model, &(Recipe){0}, &(ExchangeOptions){0}, (Workers){1, .most_rows = ROWS});
    Plan plan = plan_make(&table, &(GraphSpec){.rows = ROWS, .precision = precision, .training = true});
    Snapshot start = snapshot_create(&table, false);
    snapshot_draw(&start, 5, 0);
    snapshot_round(&start);
    float *want = weights_after_step(&plan, &start, (Target){.tier = TIER_CPU, .sm_count = 1});
    float *got = weights_after_step(&plan, &start, target);
    int wrong = 0;
    for (int i = 0; i < model->parameter_count; i++) {
        double error = 0, change = 0;
        for (int64_t at = table.slots[i].first; at < table.slots[i].first + slot_values(&table.slots[i]); at++) {
            error = hypot(error, got[at] - want[at]);
            change = hypot(change, want[at] - start.arrays[ARRAY_WEIGHTS][at]);
        }
        if (error <= share * change) continue;
        fprintf(stderr, "%s is off by %g, and moved by %g\n", model->parameters[i].name, error, change);
        wrong++;
    }
    CHECK_EQUAL(wrong, 0);
    host_release((char *)got);
    host_release((char *)want);
    snapshot_free(&start);
    plan_free(&plan);
    parameters_free(&table);
}

static const Target PORTABLE = {.tier = TIER_PORTABLE, .sm_count = 132};

SLOW_TEST(a_plain_step_in_shim) { check_step(PLAIN_MODEL, PRECISION_FP32, PORTABLE, 1e-3); }
SLOW_TEST(a_step_with_batchnorm_in_shim) { check_step(RESIDUAL_MODEL, PRECISION_FP32, PORTABLE, 1e-3); }
SLOW_TEST(a_step_with_every_pointwise_layer_in_shim) { check_step(POINTWISE_MODEL, PRECISION_FP32, PORTABLE, 1e-3); }
