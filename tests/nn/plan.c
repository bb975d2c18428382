#include "nn/plan/plan.h"

#include "base/counting.h"
#include "base/heap.h"
#include "tests/nn/lab.h"

typedef void PlanCheck(const Plan *plan);

static void check_plans_of(Model *model, PlanCheck *check) {
    Error error;
    CHECK_OK(model_resolve(model, 10, &error), error);
    for (int variant = 0; variant < 8; variant++) {
        Storage storage = storage_plan(model, &(ExchangeOptions){0}, variant & 1 ? 4 : 1, 6);
        GraphSpec spec = {.rows = 5,
                          .factor_rows = 6,
                          .precision = PRECISION_BF16,
                          .training = variant & 2,
                          .no_fusion = variant & 4};
        Plan plan = plan_make(model, &storage, &spec);
        check(&plan);
        plan_free(&plan);
        storage_free(&storage);
    }
    model_free(model);
}

static void check_plans(PlanCheck *check) {
    static const char *const names[] = {"softmax", "lenet", "alexnet", "vgg16", "resnet9", "resnet18", "resnet50"};
    const char *const texts[] = {PLAIN_MODEL, RESIDUAL_MODEL};
    Model model;
    Error error;
    for (int i = 0; i < COUNT_OF(names); i++) {
        CHECK_OK(model_load(names[i], &model, &error), error);
        check_plans_of(&model, check);
    }
    for (int i = 0; i < COUNT_OF(texts); i++) {
        CHECK_OK(model_parse("test", texts[i], &model, &error), error);
        check_plans_of(&model, check);
    }
}

static bool overlap(const Tensor *a, const Tensor *b) {
    return a->home == b->home && a->offset_bytes < b->offset_bytes + b->bytes &&
           b->offset_bytes < a->offset_bytes + a->bytes;
}

/* Plays the plan: a write spoils every tensor that it overlaps, even one that the same operation reads. */
static void reads_are_intact(const Plan *plan) {
    const Graph *graph = &plan->graph;
    bool *intact = NEW(bool, (size_t)graph->tensor_count);
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        TensorList reads = op_reads(op), writes = op_writes(op);
        for (int i = 0; i < writes.count; i++) {
            const Tensor *written = &graph->tensors[writes.ids[i]];
            CHECK(written->home != HOME_POOL || written->offset_bytes + written->bytes <= plan->pool_bytes);
            for (int id = 1; id < graph->tensor_count; id++) intact[id] &= !overlap(written, &graph->tensors[id]);
        }
        for (int i = 0; i < reads.count; i++) {
            Home home = graph->tensors[reads.ids[i]].home;
            CHECK(intact[reads.ids[i]] || home == HOME_WEIGHTS || home == HOME_ROUNDED);
        }
        for (int i = 0; i < writes.count; i++) {
            for (int j = 0; j < i; j++) CHECK(!overlap(&graph->tensors[writes.ids[i]], &graph->tensors[writes.ids[j]]));
            intact[writes.ids[i]] = true;
        }
    }
    for (int i = 0; graph->spec.training && i < graph->storage->bucket_count; i++)
        CHECK(!graph->storage->buckets[i].inputs || (intact[graph->factors[i].x] && intact[graph->factors[i].dy]));
    free(intact);
}

TEST(no_plan_overwrites_a_tensor_that_is_still_needed) { check_plans(reads_are_intact); }

static void check_held(const Graph *graph, TensorList tensors, const bool *held) {
    for (int i = 0; i < tensors.count; i++) {
        int bucket = graph->tensors[tensors.ids[i]].bucket;
        CHECK(bucket < 0 || held[bucket]);
    }
}

static void buckets_are_held_while_used(const Plan *plan) {
    const Graph *graph = &plan->graph;
    bool *held = NEW(bool, (size_t)graph->storage->bucket_count);
    int next_op = 0, submitted = 0;
    for (const Stretch *stretch = plan->stretches; stretch < plan->stretches + plan->stretch_count; stretch++) {
        for (int i = stretch->awaited.first; i < stretch->awaited.end; i++) held[plan->await_order[i]] = true;
        CHECK_EQUAL(stretch->ops.first, next_op);
        for (; next_op < stretch->ops.end; next_op++) {
            check_held(graph, op_reads(&graph->ops[next_op]), held);
            check_held(graph, op_writes(&graph->ops[next_op]), held);
        }
        for (int bucket = stretch->submitted.first; bucket < stretch->submitted.end; bucket++) {
            CHECK(bucket == submitted++ && held[bucket]);
            held[bucket] = false;
        }
    }
    CHECK(next_op == graph->op_count && submitted == graph->storage->bucket_count);
    CHECK(graph->storage->overlapped || plan->stretch_count == 1);
    free(held);
}

TEST(a_bucket_is_used_only_between_its_await_and_its_submit) { check_plans(buckets_are_held_while_used); }

static void slots_lie_in_their_buckets(const Plan *plan) {
    const Storage *storage = plan->graph.storage;
    for (int i = 0; i < plan->graph.model->parameter_count; i++) {
        const ParameterSlot *slot = &storage->slots[i];
        for (const ParameterSlot *other = storage->slots; other < slot; other++)
            CHECK((other->bucket < 0) != (slot->bucket < 0) || other->first + slot_values(other) <= slot->first ||
                  slot->first + slot_values(slot) <= other->first);
        if (slot->bucket < 0) continue;
        const Bucket *bucket = &storage->buckets[slot->bucket];
        CHECK(bucket->first <= slot->first && slot->first + slot_values(slot) <= bucket->first + bucket->count);
        CHECK((bucket->first >= storage->gradient_values) == (bucket->inputs != 0));
    }
}

TEST(parameters_lie_apart_and_inside_their_buckets) { check_plans(slots_lie_in_their_buckets); }

static Summary summarize(const char *name, int32_t batch, int workers) {
    Model model;
    Summary summary;
    Error error;
    SummaryRequest request = {
        .batch = batch, .workers = workers, .precision = PRECISION_BF16, .optimizer.momentum = 0.9F};
    CHECK_OK(model_load(name, &model, &error), error);
    CHECK_OK(model_resolve(&model, 1000, &error), error);
    CHECK_OK(summary_make(&model, &request, &summary, &error), error);
    model_free(&model);
    return summary;
}

static int count_named(const Summary *summary, const char *name) {
    int count = 0;
    for (int i = 0; i < summary->operation_count; i++) count += !strcmp(summary->operations[i].name, name);
    return count;
}

TEST(vgg16_is_fused_and_fits_its_memory_budget) {
    Summary summary = summarize("vgg16", 64, 1);
    CHECK_EQUAL(count_named(&summary, "conv+bias+pool+relu"), 5);
    CHECK_EQUAL(count_named(&summary, "conv+bias+relu"), 8);
    CHECK_EQUAL(count_named(&summary, "conv dx+gate+unpool+sums"), 4);
    CHECK_EQUAL(count_named(&summary, "conv dx+gate+sums"), 8);
    CHECK_EQUAL(count_named(&summary, "linear dw"), 0);
    CHECK_NEAR(summary.flops, 5.92e12, 0.02e12);
    CHECK(summary.memory.total_bytes < 2.7 * (1 << 30));
    summary_free(&summary);
}

TEST(a_residual_block_needs_no_pass_for_its_add_or_relu) {
    Summary summary = summarize("resnet50", 8, 1);
    CHECK_EQUAL(count_named(&summary, "conv+sums"), 53);
    CHECK_EQUAL(count_named(&summary, "batchnorm+add+relu"), 16);
    CHECK_EQUAL(count_named(&summary, "conv dx+add+gate+sums"), 15);
    CHECK_EQUAL(count_named(&summary, "add") + count_named(&summary, "relu") + count_named(&summary, "gate"), 0);
    summary_free(&summary);
}

TEST(gradients_stay_pooled_until_batchnorm_reads_them) {
    Summary summary = summarize("resnet9", 8, 1);
    CHECK_EQUAL(count_named(&summary, "batchnorm+pool+relu"), 3);
    CHECK_EQUAL(count_named(&summary, "batchnorm+relu+add"), 2);
    for (int i = 0; i < summary.operation_count; i++) CHECK(!strstr(summary.operations[i].name, "unpool"));
    summary_free(&summary);
}

TEST(the_last_buckets_of_several_workers_are_small) {
    Summary summary = summarize("resnet50", 64, 8);
    int last = summary.bucket_count - 1;
    CHECK(last > 4 && last < 16 && summary.buckets[last].read_as_fp32);
    CHECK(summary.buckets[last - 1].values * sizeof(float) <= 512 << 10);
    summary_free(&summary);
}

TEST(softmax_reads_its_input_without_padding) {
    Summary summary = summarize("softmax", 100, 1);
    CHECK_CONTAINS(summary.operations[1].shape, "784x1x1 -> ");
    summary_free(&summary);
}
