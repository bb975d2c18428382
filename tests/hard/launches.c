#include "tests/hard/launches.h"

#include "base/heap.h"
#include "cu/random.h"
#include "runtime/arena.h"
#include "tests/test.h"

enum { MOST_ROWS = 1 << 20, MOST_THREADS = 1024, MOST_GRID_YZ = 65535, MOST_BOX_SIDE = 256 };

/* Of the tier's smallest card. */
static const uint32_t MOST_SHARED_KIB[] = {[TIER_PORTABLE] = 48, [TIER_MMA] = 99, [TIER_HOPPER] = 227};

PlanCase plan_case_draw(const Model *model, uint64_t key) {
    static const int sm_counts[] = {1, 3, 8, 16, 28, 82, 132, 192};
    uint64_t draw = random_draw(key, 0);
    int64_t most_rows = smaller(plan_most_rows(model), MOST_ROWS);
    int64_t usual_rows = 1 + (int64_t)(random_draw(key, 1) % (2U << random_draw(key, 2) % 12));
    int32_t rows = (int32_t)(draw >> 5 & 3 ? smaller(usual_rows, most_rows) : most_rows);
    return (PlanCase){.target = {(Tier)(draw & 3), .sm_count = sm_counts[draw >> 2 & 7]},
                      .spec = {.rows = rows,
                               .tier = (Tier)(draw & 3),
                               .precision = draw >> 7 & 3 ? PRECISION_BF16 : PRECISION_FP32,
                               .training = draw >> 9 & 3,
                               .no_fusion = !(draw >> 11 & 3),
                               .fuse_small = true},
                      .workers = 1 + (int)(draw >> 13 & 3)};
}

static bool within(uint64_t value, uint64_t most) { return value >= 1 && value <= most; }

/* As cuTensorMapEncodeTiled and cuTensorMapEncodeIm2col document them. */
static bool view_is_legal(const TensorView *view) {
    for (int i = 0; i < view->rank; i++) {
        if (!within(view->sizes[i], 1ULL << 32) || (!view->im2col && !within(view->box[i], MOST_BOX_SIDE)))
            return false;
        if (i > 0 && (view->stride_bytes[i - 1] % 16 || view->stride_bytes[i - 1] >> 40)) return false;
    }
    for (int i = 0; view->im2col && i < 2; i++)
        if (view->lower[i] != (int8_t)view->lower[i] || view->upper[i] != (int8_t)view->upper[i]) return false;
    return (uintptr_t)view->data % 16 == 0 &&
           (!view->im2col || (within(view->stride, 8) && within(view->box[1], 1024)));
}

static const char *broken_limit(const Launch *launch, Tier tier) {
    if (!within(launch->grid[0], INT32_MAX) || !within(launch->grid[1], MOST_GRID_YZ) ||
        !within(launch->grid[2], MOST_GRID_YZ))
        return "grid";
    if (!within(launch->threads, MOST_THREADS)) return "threads";
    if (launch->shared_bytes > MOST_SHARED_KIB[tier] << 10) return "shared memory";
    for (int i = 0; i < launch->view_count; i++)
        if (!view_is_legal(&launch->views[i])) return "tensor map";
    for (int i = 0; i < launch->define_count; i++)
        if (launch->defines[i].value < -MOST_BOX_SIDE) return launch->defines[i].name; /* it has overflowed */
    return NULL;
}

LaunchList checked_launches(const Model *model, const PlanCase *planned) {
    ParameterTable parameters = parameters_plan(model, &(Recipe){0}, &(ExchangeOptions){0},
                                                (Workers){planned->workers, .most_rows = planned->spec.rows});
    Plan plan = plan_make(&parameters, &planned->spec);
    char *nowhere = arena_take(&(Arena){0}, 0);
    const StepState *steps[STREAM_COUNT] = {(StepState *)nowhere, (StepState *)nowhere};
    Binding binding = {0};
    for (Memory memory = 0; memory < MEMORY_COUNT; memory++) binding.memory[memory] = nowhere;
    LaunchList list = {.target = planned->target};
    Span *spans = NEW(Span, (size_t)plan.graph.op_count);
    plan_lower(&plan, binding, steps, &list, spans);
    free(spans);
    for (const Launch *launch = list.items; launch < list.items + list.count; launch++) {
        const char *limit = broken_limit(launch, list.target.tier);
        if (limit)
            FAIL("%s of %s passes the limit on its %s, with %d rows on %d SMs, in:\n%s", launch->entry, launch->source,
                 limit, planned->spec.rows, list.target.sm_count, model->text);
    }
    plan_free(&plan);
    parameters_free(&parameters);
    return list;
}
