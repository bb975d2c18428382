/* The usual 2x2 maximum is a stage of the epilogue, so the tensor before it need never be stored. Any other window
 * takes the general kernel. */
#include "cu/pool.h"
#include "nn/layers/pool.h"

static bool resolve(Model *model, Layer *layer, Error *error) {
    if (layer->kernel * layer->kernel > MAX_POOL_PLACES)
        return fail(error, "kernel=%d is too large: a maximum takes at most %d values", layer->kernel, MAX_POOL_PLACES);
    return pool_resolve(model, layer, error);
}

static bool is_stage(const Layer *layer) {
    return layer->kernel == 2 && layer->stride == 2 && !layer->pad && layer->input.h % 2 == 0 &&
           layer->input.w % 2 == 0;
}

static TensorId forward(Graph *graph, Node *node) {
    size_t values = (size_t)shape_values(graph_stored_shape(graph, node->layer->shape));
    bool stage = is_stage(node->layer);
    node->kept[POOL_CHOICES] = graph_bytes(graph, stage ? values / VECTOR * sizeof(uint16_t) : values);
    if (!stage) return pool_forward(graph, node);
    return graph_map(graph, node->x, STAGE_POOL, (Stage){.writes = {node->kept[POOL_CHOICES]}});
}

static void backward(Graph *graph, const Node *node) {
    if (!is_stage(node->layer)) {
        pool_backward(graph, node);
        return;
    }
    TensorId dx = graph_map(graph, node->dy, STAGE_UNPOOL, (Stage){.reads = node->kept[POOL_CHOICES]});
    graph_add_gradient(graph, node->x, dx);
}

const LayerType maxpool_layer = {.name = "maxpool",
                                 .required_keys = "kernel",
                                 .optional_keys = "stride|pad",
                                 .resolve = resolve,
                                 .forward = forward,
                                 .backward = backward};
