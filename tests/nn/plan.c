#include "nn/graph/plan.h"

#include "base/counting.h"
#include "base/heap.h"
#include "tests/nn/lab.h"

typedef void PlanCheck(const Plan *plan);

static void check_plans_of(Model *model, PlanCheck *check) {
    Error error;
    CHECK_OK(model_resolve(model, 10, &error), error);
    static const Recipe recipes[] = {
        {.optimizer.momentum = 0.9F},
        {.clip_norm = 1, .decay = DECAY_MATRICES, .optimizer = {.weight_decay = 0.1F, .ema_decay = 0.9F}},
        {.accumulate = 2, .backbone_rate_scale = 0.1F}};
    static const struct {
        int workers, recipe;
        ExchangeOptions exchange;
        bool evaluation, no_fusion;
    } variants[] = {{.workers = 1},
                    {.workers = 1, .no_fusion = true},
                    {.workers = 1, .recipe = 1},
                    {.workers = 1, .recipe = 1, .evaluation = true},
                    {.workers = 4},
                    {.workers = 4, .recipe = 1},
                    {.workers = 4, .recipe = 2},
                    {.workers = 3, .exchange.sync = SYNC_CHIEF},
                    {.workers = 3, .recipe = 1, .exchange.sync = SYNC_CHIEF},
                    {.workers = 2, .exchange = {SYNC_RING, .no_overlap = true}}};
    for (int i = 0; i < COUNT_OF(variants); i++) {
        Workers workers = {variants[i].workers, .most_rows = 6};
        ParameterTable table = parameters_plan(model, &recipes[variants[i].recipe], &variants[i].exchange, workers);
        GraphSpec spec = {.rows = 5,
                          .precision = PRECISION_BF16,
                          .training = !variants[i].evaluation,
                          .no_fusion = variants[i].no_fusion};
        Plan plan = plan_make(&table, &spec);
        check(&plan);
        plan_free(&plan);
        parameters_free(&table);
    }
    model_free(model);
}

static void check_plans(PlanCheck *check) {
    static const char *const names[] = {"softmax", "lenet", "alexnet", "vgg16", "resnet9", "resnet18"};
    const char *const texts[] = {PLAIN_MODEL, RESIDUAL_MODEL, POINTWISE_MODEL};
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

static size_t start_of(const Graph *graph, TensorId id) {
    const Tensor *tensor = &graph->tensors[id];
    return tensor->offset_bytes + (tensor->base == id ? 0 : graph->tensors[tensor->base].offset_bytes);
}

/* By their final addresses. */
static bool overlap(const Graph *graph, TensorId a, TensorId b) {
    return graph->tensors[a].memory == graph->tensors[b].memory &&
           start_of(graph, a) < start_of(graph, b) + tensor_size_bytes(&graph->tensors[b]) &&
           start_of(graph, b) < start_of(graph, a) + tensor_size_bytes(&graph->tensors[a]);
}

/* Plays the plan: a write spoils every other tensor that it overlaps, even one that the same operation reads. */
static void reads_are_intact(const Plan *plan) {
    const Graph *graph = &plan->graph;
    bool *intact = NEW(bool, (size_t)graph->tensor_count);
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        TensorList reads = op_reads(op), writes = op_writes(op);
        for (int i = 0; i < writes.count; i++) {
            TensorId written = graph->tensors[writes.ids[i]].base;
            if (graph->tensors[written].memory != MEMORY_POOL) continue;
            CHECK(start_of(graph, written) + tensor_size_bytes(&graph->tensors[written]) <= plan->pool_bytes);
            for (int id = 1; id < graph->tensor_count; id++)
                if (intact[id] && id != written) intact[id] = !overlap(graph, written, id);
            intact[written] = true;
        }
        for (int i = 0; i < reads.count + writes.count; i++) {
            const Tensor *used = &graph->tensors[i < reads.count ? reads.ids[i] : writes.ids[i - reads.count]];
            CHECK(used->memory != MEMORY_POOL || (intact[used->base] && op->stream == STREAM_COMPUTE));
        }
    }
    free(intact);
}

TEST(no_plan_overwrites_a_tensor_that_is_still_needed) { check_plans(reads_are_intact); }

static bool writes_into(const Graph *graph, const Op *writer, const Op *other) {
    TensorList writes = op_writes(writer), reads = op_reads(other), other_writes = op_writes(other);
    for (int i = 0; i < writes.count; i++)
        for (int j = 0; j < reads.count + other_writes.count; j++)
            if (overlap(graph, writes.ids[i], j < reads.count ? reads.ids[j] : other_writes.ids[j - reads.count]))
                return true;
    return false;
}

/* Plays three steps. Whatever one stream has not waited for may still be running on the other. */
static void streams_never_race(const Plan *plan) {
    const Graph *graph = &plan->graph;
    int count = graph->op_count, done[STREAM_COUNT] = {0}; /* how many operations each knows to be over */
    CHECK(!graph->parameters->local || graph->parameters->recipe.accumulate || plan->segment_count == 1);
    for (int step = 0; step < 3; step++)
        for (int i = 0; i < plan->segment_count; i++) {
            const Segment *segment = &plan->segments[i];
            if (segment->awaits >= 0) {
                const Segment *awaited = &plan->segments[segment->awaits];
                CHECK(awaited->signals && awaited->stream != segment->stream);
                done[segment->stream] =
                    (int)larger(done[segment->stream], (step - (segment->awaits > i)) * count + awaited->ops.end);
            }
            for (int op = segment->ops.first; op < segment->ops.end; op++)
                for (int time = done[segment->stream]; time < step * count + op; time++) {
                    const Op *now = &graph->ops[op], *pending = &graph->ops[time % count];
                    if (pending->stream != now->stream &&
                        (writes_into(graph, now, pending) || writes_into(graph, pending, now)))
                        FAIL("in %s, %s may run beside %s", graph->model->source, now->type->name, pending->type->name);
                }
        }
}

TEST(the_two_streams_never_touch_the_same_memory_at_once) { check_plans(streams_never_race); }

static void slots_lie_in_their_buckets(const Plan *plan) {
    const ParameterTable *table = plan->graph.parameters;
    for (int i = 0; i < table->model->parameter_count; i++) {
        const ParameterSlot *slot = &table->slots[i];
        for (const ParameterSlot *other = table->slots; other < slot; other++)
            CHECK(other->first + slot_values(other) <= slot->first || slot->first + slot_values(slot) <= other->first);
        CHECK((slot->bucket < 0) == (slot->first >= table->trained_values));
        if (slot->bucket < 0) continue;
        const Bucket *bucket = &table->buckets[slot->bucket];
        CHECK(bucket->first <= slot->first && slot->first + slot_values(slot) <= bucket->first + bucket->count);
        CHECK((bucket->first >= table->gradient_values) == bucket->factored);
    }
}

TEST(parameters_lie_apart_and_inside_their_buckets) { check_plans(slots_lie_in_their_buckets); }

static Summary summarize_request(const char *name, SummaryRequest request) {
    Model model;
    Summary summary;
    Error error;
    request.precision = PRECISION_BF16, request.recipe.optimizer.momentum = 0.9F;
    CHECK_OK(strchr(name, '\n') ? model_parse("test", name, &model, &error) : model_load(name, &model, &error), error);
    CHECK_OK(model_resolve(&model, 1000, &error), error);
    CHECK_OK(summary_make(&model, &request, &summary, &error), error);
    model_free(&model);
    return summary;
}

static Summary summarize(const char *name, int32_t batch, int workers) {
    return summarize_request(name, (SummaryRequest){.recipe.batch = batch, .workers = workers});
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
    CHECK_EQUAL(count_named(&summary, "conv dx+relu dx+unpool+sums"), 4);
    CHECK_EQUAL(count_named(&summary, "conv dx+relu dx+sums"), 8);
    CHECK_EQUAL(count_named(&summary, "linear dw"), 0);
    CHECK_EQUAL(count_named(&summary, "linear dw+update"), 3);
    CHECK_NEAR(summary.flops, 5.93e12, 0.02e12);
    CHECK(summary.memory.total_bytes < 2.7 * (1 << 30));
    summary_free(&summary);
}

TEST(a_residual_block_needs_no_pass_for_its_add_or_relu) {
    Summary summary = summarize("resnet50", 8, 1);
    CHECK_EQUAL(count_named(&summary, "conv+sums"), 53);
    CHECK_EQUAL(count_named(&summary, "batchnorm+add+relu"), 12);
    CHECK_EQUAL(count_named(&summary, "batchnorm+add affine+relu"), 4);
    CHECK_EQUAL(count_named(&summary, "conv dx+add+relu dx+sums"), 15);
    CHECK_EQUAL(count_named(&summary, "add") + count_named(&summary, "relu") + count_named(&summary, "relu dx"), 0);
    summary_free(&summary);
}

TEST(large_bottlenecks_normalise_in_their_last_convolution) {
    Summary summary = summarize("resnet50", 256, 1);
    CHECK_EQUAL(count_named(&summary, "conv+affine+add+relu"), 11);
    CHECK_EQUAL(count_named(&summary, "conv+affine+add affine+relu"), 2);
    CHECK(summary.memory.total_bytes < 7.8 * (1 << 30));
    summary_free(&summary);
}

TEST(a_stems_result_is_made_again_for_the_backward_pass) {
    Summary summary = summarize("resnet18", 256, 1);
    CHECK_EQUAL(count_named(&summary, "affine+relu"), 1);
    summary_free(&summary);
}

TEST(batchnorm_before_a_maximum_has_no_pass_of_its_own) {
    Summary summary = summarize("resnet9", 8, 1);
    CHECK_EQUAL(count_named(&summary, "maxpool dx+add affine"), 3);
    CHECK_EQUAL(count_named(&summary, "batchnorm dx"), 5);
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

TEST(an_activation_after_batchnorm_stores_nothing_for_its_gradient) {
    Summary summary = summarize(POINTWISE_MODEL, 8, 1);
    CHECK_EQUAL(count_named(&summary, "[affine+silu] globalpool"), 1);
    CHECK_EQUAL(count_named(&summary, "mul+add+silu dx+sums"), 1);
    CHECK_EQUAL(count_named(&summary, "conv+bias+store+gelu"), 1);
    summary_free(&summary);
}

TEST(clipping_stores_the_gradient_that_an_update_would_have_fused) {
    Summary summary =
        summarize_request("vgg16", (SummaryRequest){.recipe = {.batch = 64, .clip_norm = 1}, .workers = 1});
    CHECK_EQUAL(count_named(&summary, "linear dw"), 3);
    CHECK_EQUAL(count_named(&summary, "linear dw+update"), 0);
    summary_free(&summary);
}

TEST(a_frozen_backbone_has_no_gradient_to_compute_store_or_send) {
    Summary summary = summarize_request(
        "resnet50",
        (SummaryRequest){.recipe = {.batch = 64, .freeze = "backbone"}, .workers = 4, .exchange.sync = SYNC_RING});
    int64_t head = 2049 * 1000, sent = 0;
    for (int i = 0; i < summary.bucket_count; i++) sent += summary.buckets[i].values;
    CHECK(sent >= head && sent < head + 64);
    CHECK(summary.memory.gradients_bytes < 4 * (size_t)head + 2048 &&
          summary.memory.optimizer_bytes == 4 * (size_t)sent);
    for (int i = 0; i < summary.operation_count; i++)
        CHECK(strcmp(summary.operations[i].pass, "backward") != 0 || !strcmp(summary.operations[i].layer, "fc"));
    CHECK_EQUAL(count_named(&summary, "conv+affine+add+relu"), 16);
    summary_free(&summary);
}

static int factored_buckets(int32_t batch, int workers, Sync sync) {
    Summary summary =
        summarize_request("vgg16", (SummaryRequest){.recipe.batch = batch, .workers = workers, .exchange.sync = sync});
    int count = 0;
    for (int i = 0; i < summary.bucket_count; i++) count += summary.buckets[i].factored;
    summary_free(&summary);
    return count;
}

TEST(factors_are_sent_where_they_are_smaller_than_the_gradient) {
    CHECK_EQUAL(factored_buckets(64, 8, SYNC_AUTO), 3);
    CHECK_EQUAL(factored_buckets(384, 8, SYNC_AUTO), 1);
    CHECK_EQUAL(factored_buckets(64, 8, SYNC_RING), 0);
    CHECK_EQUAL(factored_buckets(512, 1, SYNC_RING), 3);
}

TEST(ddp_sends_buckets_of_25_mib) {
    Summary summary =
        summarize_request("resnet50", (SummaryRequest){.recipe.batch = 8, .workers = 4, .exchange.sync = SYNC_DDP});
    CHECK_EQUAL(count_named(&summary, "ring all-reduce"), summary.bucket_count);
    CHECK(summary.bucket_count <= 6);
    for (int i = 0; i < summary.bucket_count; i++) CHECK(summary.buckets[i].values * sizeof(float) <= 25 << 20);
    summary_free(&summary);
}

TEST(an_inverted_residual_block_stores_no_normalized_tensor) {
    Summary summary = summarize(MOBILE_MODEL, 8, 1);
    CHECK_EQUAL(count_named(&summary, "[affine+silu] depthwise+sums"), 1);
    CHECK_EQUAL(count_named(&summary, "[affine+silu+mul] conv+bias"), 1);
    CHECK_EQUAL(count_named(&summary, "[affine+silu] [batchnorm dx] depthwise dx dw+silu dx+sums"), 1);
    summary_free(&summary);
}

TEST(a_dense_block_moves_no_data_to_join_or_slice_it) {
    Summary summary = summarize(DENSE_MODEL, 8, 1);
    for (int i = 0; i < summary.operation_count; i++) CHECK(!strstr(summary.operations[i].name, "concat"));
    CHECK_EQUAL(count_named(&summary, "conv dx+relu dx+sums+mul+add"), 3);
    summary_free(&summary);
}
