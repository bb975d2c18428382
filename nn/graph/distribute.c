/* Data parallelism: each worker has the gradient of its own images, and all must end the step with the same weights.
 * The loss is already the mean over the global batch, so the global gradient is the plain sum. There are five schemes:
 *
 *                 as soon as the bucket is complete                  after the backward pass
 *     local                                                          update
 *     all-reduce  all-reduce the gradient                            update, the same on every worker
 *     sharded     reduce-scatter it, update one's own chunk          all-gather the new weights
 *     chief       reduce it to the chief, update there, broadcast
 *     factors     all-gather x and dy                                form the global gradient, update
 *
 * All-reduce is the textbook, and what PyTorch's DDP does. Chief is a parameter server.
 *
 * Sharded is ZeRO-1. Each worker does 1 / N of the update, and the weights travel in the compute precision, so in bf16
 * the second half is half the size. The next forward pass hides it, since it needs the buckets only one by one.
 *
 * A linear layer's weight gradient is a product, dy^T x, and for a wide layer the factors are far smaller than it.
 * VGG16's first has 411 MB of gradient from 3.7 MB of factors at batch 64. So workers exchange the factors, and each
 * multiplies them as if it had run the whole batch. That repeats the whole update on every worker. So where the links
 * have time to spare, some of the layer's rows are sharded: a worker forms and updates only its chunk of them at once,
 * and the new weights are all-gathered beside the rest of the backward pass. A weight's sum is the same whoever forms
 * it. */
#include "base/heap.h"
#include "cu/channels.h"
#include "cu/collective.h"
#include "nn/graph/optimizer.h"
#include "nn/graph/plan.h"
#include "nn/graph/pointwise.h"

static const OpType collective_ops[COLLECTIVE_KINDS] = {
    [ALL_REDUCE_RING] = {"ring all-reduce", .outputs = {"buffer"}},
    [ALL_REDUCE_TWO_SHOT] = {"two-shot all-reduce", .outputs = {"buffer"}},
    [ALL_REDUCE_ONE_SHOT] = {"one-shot all-reduce", .outputs = {"buffer"}},
    [ALL_REDUCE_HOSTS] = {"all-reduce across hosts", .outputs = {"buffer"}},
    [REDUCE_SCATTER] = {"reduce-scatter", .outputs = {"buffer"}},
    [ALL_GATHER] = {"all-gather", .outputs = {"buffer"}},
    [REDUCE_TO_CHIEF] = {"reduce to the chief", .outputs = {"buffer"}},
    [BROADCAST_FROM_CHIEF] = {"broadcast", .outputs = {"buffer"}},
};

bool op_is_collective(const Op *op, Collective *collective) {
    if (op->type->lower) return false;
    *collective = (Collective)(op->type - collective_ops);
    return true;
}

/* What is added after a collective stays on the communication stream, until the caller says otherwise. */
static void add_collective(Graph *graph, Collective collective, TensorId buffer) {
    graph->stream = STREAM_COMMUNICATION;
    graph_append(graph, (Op){.type = &collective_ops[collective], .outputs = {buffer}});
}

/* Synchronised statistics */

bool statistics_are_synchronized(const ParameterTable *table) {
    SyncBatchNorm choice = table->recipe.sync_batchnorm;
    if (table->local || choice == SYNC_BATCHNORM_NO) return false;
    return choice == SYNC_BATCHNORM_YES || table->recipe.batch < FEWEST_IMAGES_FOR_STATISTICS;
}

int32_t graph_joint_rows(const Graph *graph) {
    const ParameterTable *table = graph->parameters;
    return graph->spec.training && statistics_are_synchronized(table) ? table->workers.count * table->recipe.batch : 0;
}

static void lower_share(LaunchList *list, const Binding *binding, const Op *op) {
    share_launch(list, &(ShareArgs){.joint = bound(binding, op->inputs[0]),
                                    .first = bound(binding, op->outputs[0]),
                                    .second = bound(binding, op->outputs[1]),
                                    .step = binding->step,
                                    .channels = (int32_t)binding->graph->tensors[op->inputs[0]].count / 2,
                                    .joint_rows = graph_joint_rows(binding->graph)});
}

static const OpType share_op = {"own share", .inputs = {"joint"}, .outputs = {"sums", "products"},
                                .lower = lower_share};

void graph_sum_whole_batch(Graph *graph, TensorId x, TensorId sums, TensorId products, TensorId partner) {
    if (!graph_joint_rows(graph)) {
        graph_sum_channels(graph, x, sums, products, partner);
        return;
    }
    int64_t channels = graph_shape(graph, x).c;
    TensorId joint = graph_lasting_array(graph, DTYPE_F32, 2 * channels);
    TensorId joint_sums = graph_view(graph, joint, 0, channels),
             joint_products = graph_view(graph, joint, channels, channels);
    graph_sum_channels(graph, x, joint_sums, joint_products, partner);
    graph_append(graph, (Op){.type = &collective_ops[ALL_REDUCE_ONE_SHOT], .outputs = {joint}});
    graph_append(graph, (Op){.type = &share_op, .inputs = {joint}, .outputs = {sums, products}});
}

/* The schemes */

static const Bucket *current_bucket(const Graph *graph) { return &graph->parameters->buckets[graph->bucket]; }
static bool clips(const Graph *graph) { return graph->parameters->recipe.clip_norm > 0; }

/* The bucket's first `count` weights, in the copy that kernels read. */
static TensorId compute_weights(Graph *graph, int64_t count) {
    const Bucket *bucket = current_bucket(graph);
    TensorId array = graph->rounded && !bucket->read_as_fp32 ? graph->rounded : graph->state[ARRAY_WEIGHTS];
    return graph_view(graph, array, bucket->first, count);
}

/* Some values of a bucket. */
typedef struct {
    int64_t first, end;
} Values;

static Values unsharded_values(const Graph *graph) {
    return (Values){current_bucket(graph)->sharded, current_bucket(graph)->count};
}

static Values own_chunk(const Graph *graph) {
    int64_t count = current_bucket(graph)->sharded;
    int rank = graph->spec.rank, workers = graph->parameters->workers.count;
    return (Values){part_start(count, rank, workers), part_start(count, rank + 1, workers)};
}

static void update(Graph *graph, Values values, TensorId clip) {
    add_update(graph, graph->bucket, values.first, values.end, clip);
}

static void gather_weights(Graph *graph) {
    add_collective(graph, ALL_GATHER, compute_weights(graph, current_bucket(graph)->sharded));
}

/* Muon's matrices are in the pool, which only the compute stream may use. */
static bool chief_updates_at_once(const Graph *graph) {
    return !clips(graph) && !graph->parameters->recipe.optimizer.muon;
}

static void update_on_chief(Graph *graph, TensorId clip) {
    graph->stream = graph->parameters->recipe.optimizer.muon ? STREAM_COMPUTE : STREAM_COMMUNICATION;
    if (graph->spec.rank == CHIEF) update(graph, unsharded_values(graph), clip);
    add_collective(graph, BROADCAST_FROM_CHIEF, compute_weights(graph, current_bucket(graph)->count));
}

/* Copies this worker's rows of a factor into their place among all workers'. Rows that a worker lacks stay zero. */
static TensorId join_rows(Graph *graph, TensorId own) {
    Workers workers = graph->parameters->workers;
    Tensor rows = graph->tensors[own];
    rows.shape.n = workers.count * workers.most_rows;
    TensorId all = graph_lasting_array(graph, rows.dtype, shape_values(rows.shape));
    graph->tensors[all].image = rows.image;
    graph->tensors[all].shape = rows.shape;

    TensorId place = graph_view(graph, all, shape_values(rows.shape) / workers.count * graph->spec.rank, rows.count);
    graph_append(graph, (Op){.type = &copy_op, .inputs = {own}, .outputs = {place}});
    return all;
}

static void gather_factors(Graph *graph, Op *product) {
    for (int port = 0; port < 2; port++) product->inputs[port] = join_rows(graph, product->inputs[port]);
    for (int port = 0; port < 2; port++) add_collective(graph, ALL_GATHER, product->inputs[port]);
}

/* Its attribute is the first channel. */
static void lower_channels(LaunchList *list, const Binding *binding, const Op *op) {
    ChannelRange range = {bound(binding, op->inputs[0]), graph_shape(binding->graph, op->inputs[0]).c,
                          *(const int32_t *)op->attributes, op->epilogue.shape.c};
    join_launch(list, &(JoinArgs){.ranges = {range}, .epilogue = bound_epilogue(binding, op)});
}

static const OpType channels_op = {"channels", .inputs = {"dy"}, .lower = lower_channels};

static TensorId take_channels(Graph *graph, TensorId dy, int32_t first, int32_t end) {
    Shape shape = graph_shape(graph, dy);
    shape.c = end - first;
    TensorId part = graph_lasting_array(graph, graph->tensors[dy].dtype, shape_values(shape));
    graph->tensors[part].image = (ImageShape){.c = shape.c, .h = 1, .w = 1};
    graph->tensors[part].shape = shape;
    graph_append(graph, (Op){.type = &channels_op,
                             .inputs = {dy},
                             .attributes = graph_keep(graph, &first, sizeof first),
                             .epilogue.shape = shape,
                             .result = part});
    return part;
}

/* Forms whole rows of the bucket's gradient. Each row comes from all of x and from one channel of dy. */
static void multiply_factors(Graph *graph, Op product, Values rows) {
    int64_t count = current_bucket(graph)->count, pitch = count / graph_shape(graph, product.inputs[1]).c;
    if (rows.first == rows.end) return;
    if (rows.end - rows.first < count) {
        product.inputs[1] =
            take_channels(graph, product.inputs[1], (int32_t)(rows.first / pitch), (int32_t)(rows.end / pitch));
        product.outputs[0] = graph_array(graph, DTYPE_F32, rows.end - rows.first);
    }
    graph->bucket_gradients[graph->bucket] = product.outputs[0];
    graph_append(graph, product);
}

static void update_sharded_rows(Graph *graph, Op product) {
    multiply_factors(graph, product, own_chunk(graph));
    update(graph, own_chunk(graph), 0);
    gather_weights(graph);
}

/* Clipping holds every update back until the norm of all buckets is known. */
static void start_bucket(Graph *graph, Op *product) {
    const Bucket *bucket = current_bucket(graph);
    graph->stream = STREAM_COMPUTE;
    if (graph->parameters->recipe.accumulate > 1) add_accumulation(graph, graph->bucket);
    TensorId gradient = graph->bucket_gradients[graph->bucket];
    switch (bucket->scheme) {
    case SCHEME_LOCAL: /* the sooner a factored bucket is updated, the sooner its factors' memory is free */
        if (bucket->factored && !clips(graph)) update(graph, unsharded_values(graph), 0);
        break;
    case SCHEME_ALL_REDUCE: add_collective(graph, bucket->all_reduce, gradient); break;
    case SCHEME_SHARDED:
        add_collective(graph, REDUCE_SCATTER, gradient);
        update(graph, own_chunk(graph), 0);
        break;
    case SCHEME_CHIEF:
        add_collective(graph, REDUCE_TO_CHIEF, gradient);
        if (chief_updates_at_once(graph)) update_on_chief(graph, 0);
        break;
    case SCHEME_FACTORS:
        gather_factors(graph, product);
        if (bucket->sharded) update_sharded_rows(graph, *product);
        break;
    }
}

static void finish_bucket(Graph *graph, TensorId clip) {
    const Bucket *bucket = current_bucket(graph);
    graph->stream = STREAM_COMPUTE;
    switch (bucket->scheme) {
    case SCHEME_LOCAL:
        if (!bucket->factored || clips(graph)) update(graph, unsharded_values(graph), clip);
        break;
    case SCHEME_ALL_REDUCE:
    case SCHEME_FACTORS: update(graph, unsharded_values(graph), clip); break;
    case SCHEME_CHIEF:
        if (!chief_updates_at_once(graph)) update_on_chief(graph, clip);
        break;
    case SCHEME_SHARDED: break;
    }
}

static bool touches_bucket(const Graph *graph, TensorList tensors) {
    for (int i = 0; i < tensors.count; i++) {
        int parameter = graph->tensors[tensors.ids[i]].parameter;
        if (parameter >= 0 && graph->parameters->slots[parameter].bucket == graph->bucket) return true;
    }
    return false;
}

/* The place from which on nothing reads the bucket's weights or writes its gradient, and `earliest` at the least. */
static int bucket_is_complete_at(const Graph *graph, int earliest) {
    int place = graph->op_count;
    while (place > earliest && !touches_bucket(graph, op_reads(&graph->ops[place - 1])) &&
           !touches_bucket(graph, op_writes(&graph->ops[place - 1])))
        place--;
    return place;
}

/* Overlap is only a matter of order: each bucket's start moves up into the backward pass. The products of gathered
 * factors are taken out of it, and left in `products`. */
static void start_buckets(Graph *graph, Op *products) {
    const ParameterTable *table = graph->parameters;
    int place = 0;
    for (graph->bucket = 0; graph->bucket < table->bucket_count; graph->bucket++) {
        place = table->local || table->overlapped ? bucket_is_complete_at(graph, place) : graph->op_count;
        if (current_bucket(graph)->scheme == SCHEME_FACTORS) {
            int maker = graph_maker(graph, graph->bucket_gradients[graph->bucket]);
            products[graph->bucket] = graph->ops[maker];
            graph_remove(graph, maker);
            place--;
        }
        int first = graph->op_count;
        start_bucket(graph, &products[graph->bucket]);
        graph_move_up(graph, first, place);
        place += graph->op_count - first;
    }
}

/* In the order in which the next forward pass needs them. */
static void gather_sharded_weights(Graph *graph) {
    for (graph->bucket = graph->parameters->bucket_count - 1; graph->bucket >= 0; graph->bucket--)
        if (current_bucket(graph)->scheme == SCHEME_SHARDED) gather_weights(graph);
}

static void multiply_unsharded_rows(Graph *graph, const Op *products) {
    graph->stream = STREAM_COMPUTE;
    for (graph->bucket = 0; graph->bucket < graph->parameters->bucket_count; graph->bucket++)
        if (products[graph->bucket].type) multiply_factors(graph, products[graph->bucket], unsharded_values(graph));
}

/* The norm is taken where the summed gradient is: under SCHEME_CHIEF only on the chief, behind its collectives. */
static TensorId clip_gradients(Graph *graph) {
    bool on_chief = graph->parameters->buckets[0].scheme == SCHEME_CHIEF;
    graph->stream = on_chief ? STREAM_COMMUNICATION : STREAM_COMPUTE;
    return !on_chief || graph->spec.rank == CHIEF ? add_clipping(graph) : 0;
}

void add_exchange_and_update(Graph *graph) {
    int buckets = graph->parameters->bucket_count;
    Op *products = NEW(Op, (size_t)buckets);
    graph->phase = PHASE_UPDATE;
    graph->layer = NULL;

    start_buckets(graph, products);
    gather_sharded_weights(graph);
    multiply_unsharded_rows(graph, products);
    TensorId clip = clips(graph) ? clip_gradients(graph) : 0;
    for (graph->bucket = 0; graph->bucket < buckets; graph->bucket++) finish_bucket(graph, clip);

    graph->bucket = -1;
    graph->stream = STREAM_COMPUTE;
    add_statistics_average(graph);
    free(products);
}
