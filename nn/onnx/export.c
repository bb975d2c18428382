/* Each type of layer is written as a few nodes of opset 17, as it computes in evaluation. ONNX wants channels first for
 * a convolution and last for a product, so a layer asks for its input in the layout that it needs, and the Transpose is
 * written only where the layout changes. */
#include "nn/onnx/onnx.h"

#include "base/counting.h"
#include "base/heap.h"
#include "base/text.h"
#include "nn/onnx/writer.h"

#include <math.h>
#include <string.h>

typedef enum {
    AS_IMAGES, /* batch x channels x height x width */
    AS_TOKENS, /* batch x pixels x channels */
    AS_ROWS,   /* batch x values, channels first */
    LAYOUT_COUNT,
    AS_INPUT = LAYOUT_COUNT, /* whichever its input has */
} Layout;

/* A layer's result. */
typedef struct {
    Layout own;
    const char *names[LAYOUT_COUNT];
} Written;

typedef struct {
    OnnxWriter *writer;
    const Snapshot *snapshot;
    Written *written;
    const Layer *layer;
    Layout layout; /* of the layer's inputs and its result */
} Export;

static const char *reshape(OnnxWriter *writer, const char *x, Sizes shape) {
    return writer_node(writer, "Reshape", x, writer_list(writer, shape), NULL);
}

static const char *transpose(OnnxWriter *writer, const char *x, Sizes order) {
    const char *y = writer_node(writer, "Transpose", x, NULL);
    writer_integers(writer, "perm", order);
    return y;
}

static const char *slice(OnnxWriter *writer, const char *x, int axis, int64_t first, int64_t count) {
    const char *starts = writer_list(writer, LIST(first)), *ends = writer_list(writer, LIST(first + count));
    return writer_node(writer, "Slice", x, starts, ends, writer_list(writer, LIST(axis)), NULL);
}

static const char *with_scalar(OnnxWriter *writer, const char *type, const char *x, double number) {
    return writer_node(writer, type, x, writer_scalar(writer, number), NULL);
}

/* A size of 0 keeps the batch. */
static const char *result_of(const Export *export, int layer, Layout layout) {
    Written *written = &export->written[layer];
    if (written->names[layout]) return written->names[layout];
    ImageShape shape = export->snapshot->model->layers[layer].shape;
    int64_t pixels = (int64_t)shape.h * shape.w;
    const char *x = written->names[written->own];
    if (written->own == AS_TOKENS && pixels > 1) x = transpose(export->writer, x, LIST(0, 2, 1));
    if (layout == AS_IMAGES) x = reshape(export->writer, x, LIST(0, shape.c, shape.h, shape.w));
    else if (layout == AS_ROWS) x = reshape(export->writer, x, LIST(0, shape.c * pixels));
    else x = transpose(export->writer, reshape(export->writer, x, LIST(0, shape.c, pixels)), LIST(0, 2, 1));
    return written->names[layout] = x;
}

/* Parameters */

static const Parameter *parameter_of(const Export *export, int number) {
    return &export->snapshot->model->parameters[export->layer->first_parameter + number];
}

static float *values_of(const Export *export, int number) {
    const Parameter *parameter = parameter_of(export, number);
    float *values = NEW(float, (size_t)parameter_values(parameter));
    snapshot_get(export->snapshot, ARRAY_WEIGHTS, export->layer->first_parameter + number, values);
    return values;
}

static const char *shaped_parameter(const Export *export, int number, Sizes shape) {
    float *values = values_of(export, number);
    const char *name = writer_floats(export->writer, parameter_of(export, number)->name, shape, values);
    free(values);
    return name;
}

/* NULL if the layer has no such parameter, which also ends a node's inputs. */
static const char *parameter(const Export *export, int number) {
    if (number >= export->layer->parameter_count) return NULL;
    Sizes shape = {.rank = parameter_of(export, number)->rank};
    memcpy(shape.sizes, parameter_of(export, number)->sizes, (size_t)shape.rank * sizeof *shape.sizes);
    return shaped_parameter(export, number, shape);
}

static const char *channel_parameter(const Export *export, int number) {
    int32_t channels = export->layer->shape.c;
    return shaped_parameter(export, number, export->layout == AS_IMAGES ? LIST(channels, 1, 1) : LIST(channels));
}

/* Layers */

static bool is(const Export *export, const char *types) { return text_is_among(layer_type_name(export->layer), types); }

static void write_extent(const Export *export, const char *name, const char *key) {
    Extent extent = layer_extent(export->layer, key);
    writer_integers(export->writer, name,
                    strcmp(name, "pads") ? LIST(extent.h, extent.w) : LIST(extent.h, extent.w, extent.h, extent.w));
}

static const char *write_conv(const Export *export, const char *x) {
    const char *weight = parameter(export, 0),
               *y = writer_node(export->writer, "Conv", x, weight, parameter(export, 1), NULL);
    if (is(export, "patches")) {
        writer_integers(export->writer, "strides",
                        LIST(parameter_of(export, 0)->sizes[2], parameter_of(export, 0)->sizes[3]));
        return y;
    }
    write_extent(export, "strides", "stride");
    write_extent(export, "pads", "pad");
    write_extent(export, "dilations", "dilation");
    writer_integer(export->writer, "group", layer_integer(export->layer, "groups"));
    return y;
}

static const char *write_linear(const Export *export, const char *x) {
    const char *weight = parameter(export, 0),
               *y = writer_node(export->writer, "Gemm", x, weight, parameter(export, 1), NULL);
    writer_integer(export->writer, "transB", 1);
    return y;
}

static const char *write_token_linear(const Export *export, const char *x) {
    const char *y =
        writer_node(export->writer, "MatMul", x, transpose(export->writer, parameter(export, 0), LIST(1, 0)), NULL);
    return export->layer->parameter_count > 1 ? writer_node(export->writer, "Add", y, parameter(export, 1), NULL) : y;
}

/* Opset 17 keeps a last window that starts in the padding, where we drop it. So ceil_mode is set only where it counts.
 */
static const char *write_pool(const Export *export, const char *x) {
    const Layer *layer = export->layer;
    Extent kernel = layer_extent(layer, "kernel"), stride = layer_extent(layer, "stride"),
           pad = layer_extent(layer, "pad");
    const char *y = writer_node(export->writer, is(export, "maxpool") ? "MaxPool" : "AveragePool", x, NULL);
    write_extent(export, "kernel_shape", "kernel");
    write_extent(export, "strides", "stride");
    write_extent(export, "pads", "pad");
    writer_integer(export->writer, "ceil_mode",
                   (layer->shape.h - 1) * stride.h + kernel.h > layer->input.h + 2 * pad.h ||
                       (layer->shape.w - 1) * stride.w + kernel.w > layer->input.w + 2 * pad.w);
    if (is(export, "avgpool")) writer_integer(export->writer, "count_include_pad", layer_integer(layer, "count_pad"));
    return y;
}

static const char *write_global_pool(const Export *export, const char *x) {
    return writer_node(export->writer, "GlobalAveragePool", x, NULL);
}

static const char *write_norm(const Export *export, const char *x) {
    const char *inputs[6] = {x};
    for (int i = 0; i < 4; i++) inputs[i + 1] = parameter(export, i);
    const char *y = writer_node_of(export->writer,
                                   is(export, "batchnorm") ? "BatchNormalization" : "LayerNormalization", inputs, NULL);
    writer_real(export->writer, "epsilon", layer_real(export->layer, "eps"));
    if (is(export, "batchnorm")) writer_real(export->writer, "momentum", 1 - layer_real(export->layer, "momentum"));
    return y;
}

static const char *write_groupnorm(const Export *export, const char *x) {
    OnnxWriter *writer = export->writer;
    ImageShape shape = export->layer->shape;
    int32_t groups = layer_integer(export->layer, "groups");
    float *values = NEW(float, (size_t)groups);
    const char *zeros = writer_floats(writer, NULL, LIST(groups), values);
    for (int i = 0; i < groups; i++) values[i] = 1;
    const char *ones = writer_floats(writer, NULL, LIST(groups), values);
    free(values);
    x = writer_node(writer, "InstanceNormalization", reshape(writer, x, LIST(0, groups, -1)), ones, zeros, NULL);
    writer_real(writer, "epsilon", layer_real(export->layer, "eps"));
    x = reshape(writer, x, LIST(0, shape.c, shape.h, shape.w));
    x = writer_node(writer, "Mul", x, channel_parameter(export, 0), NULL);
    return writer_node(writer, "Add", x, channel_parameter(export, 1), NULL);
}

static const char *write_layer_scale(const Export *export, const char *x) {
    return writer_node(export->writer, "Mul", x, channel_parameter(export, 0), NULL);
}

static const char *write_position(const Export *export, const char *x) {
    return writer_node(export->writer, "Add", x, parameter(export, 0), NULL);
}

static const char *write_class_token(const Export *export, const char *x) {
    OnnxWriter *writer = export->writer;
    const char *batch = writer_node(writer, "Shape", x, NULL);
    writer_integer(writer, "end", 1);
    const char *shape = writer_node(writer, "Concat", batch, writer_list(writer, LIST(1, 1)), NULL);
    writer_integer(writer, "axis", 0);
    const char *y =
        writer_node(writer, "Concat", writer_node(writer, "Expand", parameter(export, 0), shape, NULL), x, NULL);
    writer_integer(writer, "axis", 1);
    return y;
}

static const char *write_tokens(const Export *export, const char *x) {
    ImageShape shape = export->layer->shape;
    return slice(export->writer, x, 1, layer_integer(export->layer, "first"), (int64_t)shape.h * shape.w);
}

static const char *write_attention(const Export *export, const char *x) {
    OnnxWriter *writer = export->writer;
    int32_t width = export->layer->shape.c, heads = layer_integer(export->layer, "heads"), size = width / heads;
    const char *thirds[3];
    for (int i = 0; i < 3; i++) {
        const char *split = reshape(writer, slice(writer, x, 2, i * width, width), LIST(0, 0, heads, size));
        thirds[i] = transpose(writer, split, i == 1 ? LIST(0, 2, 3, 1) : LIST(0, 2, 1, 3));
    }
    const char *scores =
        with_scalar(writer, "Mul", writer_node(writer, "MatMul", thirds[0], thirds[1], NULL), 1 / sqrt(size));
    const char *y = writer_node(writer, "MatMul", writer_node(writer, "Softmax", scores, NULL), thirds[2], NULL);
    return reshape(writer, transpose(writer, y, LIST(0, 2, 1, 3)), LIST(0, 0, width));
}

static const char *write_join(const Export *export, const char *x) {
    const char *inputs[MAX_LAYER_INPUTS + 1] = {x};
    for (int i = 1; i < export->layer->input_count; i++)
        inputs[i] = result_of(export, export->layer->inputs[i], export->layout);
    const char *y = writer_node_of(export->writer,
                                   is(export, "add")   ? "Add"
                                   : is(export, "mul") ? "Mul"
                                                       : "Concat",
                                   inputs, NULL);
    if (is(export, "concat")) writer_integer(export->writer, "axis", export->layout == AS_TOKENS ? 2 : 1);
    return y;
}

static const char *write_nothing(const Export *export, const char *x) {
    (void)export;
    return x;
}

static const char *write_relu6(const Export *export, const char *x) {
    const char *least = writer_scalar(export->writer, 0);
    return writer_node(export->writer, "Clip", x, least, writer_scalar(export->writer, 6), NULL);
}

static const char *write_hardsigmoid(const Export *export, const char *x) {
    const char *y = writer_node(export->writer, "HardSigmoid", x, NULL);
    writer_real(export->writer, "alpha", 1.0 / 6);
    return y;
}

static const char *write_silu(const Export *export, const char *x) {
    return writer_node(export->writer, "Mul", x, writer_node(export->writer, "Sigmoid", x, NULL), NULL);
}

static const char *write_gelu(const Export *export, const char *x) {
    OnnxWriter *writer = export->writer;
    const char *twice_cdf =
        with_scalar(writer, "Add", writer_node(writer, "Erf", with_scalar(writer, "Div", x, M_SQRT2), NULL), 1);
    return with_scalar(writer, "Mul", writer_node(writer, "Mul", x, twice_cdf, NULL), 0.5);
}

/* A layer is either one operator with no attributes, or has a function. */
static const struct {
    const char *types;
    Layout layout;
    const char *(*write)(const Export *export, const char *x);
    const char *operator_type;
} exporters[] = {
    {"conv|patches", AS_IMAGES, .write = write_conv},
    {"linear", AS_ROWS, .write = write_linear},
    {"tokenlinear", AS_TOKENS, .write = write_token_linear},
    {"maxpool|avgpool", AS_IMAGES, .write = write_pool},
    {"globalpool", AS_IMAGES, .write = write_global_pool},
    {"batchnorm", AS_IMAGES, .write = write_norm},
    {"layernorm", AS_TOKENS, .write = write_norm},
    {"groupnorm", AS_IMAGES, .write = write_groupnorm},
    {"layerscale", AS_INPUT, .write = write_layer_scale},
    {"position", AS_TOKENS, .write = write_position},
    {"classtoken", AS_TOKENS, .write = write_class_token},
    {"tokens", AS_TOKENS, .write = write_tokens},
    {"attention", AS_TOKENS, .write = write_attention},
    {"add|mul|concat", AS_INPUT, .write = write_join},
    {"dropout|droppath", AS_INPUT, .write = write_nothing},
    {"relu", AS_INPUT, .operator_type = "Relu"},
    {"sigmoid", AS_INPUT, .operator_type = "Sigmoid"},
    {"hardswish", AS_INPUT, .operator_type = "HardSwish"},
    {"relu6", AS_INPUT, .write = write_relu6},
    {"hardsigmoid", AS_INPUT, .write = write_hardsigmoid},
    {"silu", AS_INPUT, .write = write_silu},
    {"gelu", AS_INPUT, .write = write_gelu},
};

static int find_exporter(const char *type) {
    for (int i = 0; i < COUNT_OF(exporters); i++)
        if (text_is_among(type, exporters[i].types)) return i;
    return -1;
}

bool onnx_exports(const char *layer_type) { return find_exporter(layer_type) >= 0; }

static bool write_layer(Export *export, int index, Error *error) {
    const Layer *layer = export->layer = &export->snapshot->model->layers[index];
    int found = find_exporter(layer_type_name(layer));
    if (found < 0) return fail(error, "a %s layer cannot be written as ONNX", layer_type_name(layer));
    LayerLabel label = layer_label(layer);
    export->writer->scope = label.text;
    export->layout = exporters[found].layout;
    if (export->layout == AS_INPUT) {
        export->layout = export->written[layer->inputs[0]].own;
        if (export->layout == AS_ROWS && layer->shape.h * layer->shape.w > 1) export->layout = AS_IMAGES;
    }
    const char *x = result_of(export, layer->inputs[0], export->layout);
    export->written[index].own = export->layout;
    export->written[index].names[export->layout] =
        exporters[found].write ? exporters[found].write(export, x)
                               : writer_node(export->writer, exporters[found].operator_type, x, NULL);
    export->writer->scope = "output";
    return true;
}

static const char *write_input(OnnxWriter *writer, ImageShape shape, const Normalization *normalization) {
    writer->scope = "input";
    writer_port(writer, GRAPH_INPUT, "images", LIST(0, shape.c, shape.h, shape.w));
    Sizes each = LIST(shape.c <= NORMALIZED_CHANNELS ? shape.c : 1, 1, 1);
    const char *centred =
        writer_node(writer, "Sub", "images", writer_floats(writer, NULL, each, normalization->mean), NULL);
    return writer_node(writer, "Div", centred, writer_floats(writer, NULL, each, normalization->std), NULL);
}

bool onnx_export(const OnnxExport *request, const char *path, Error *error) {
    const Model *model = request->snapshot->model;
    OnnxWriter writer = {0};
    Export export = {&writer, request->snapshot, .written = NEW(Written, (size_t)model->layer_count)};
    export.written[0].names[AS_IMAGES] = write_input(&writer, model->input, &request->normalization);
    bool good = true;
    for (int i = 1; good && i <= request->last_layer; i++) good = write_layer(&export, i, error);
    if (good) {
        const char *output = request->last_layer == model->layer_count - 1 ? "logits" : "features";
        const char *const rows[] = {result_of(&export, request->last_layer, AS_ROWS), NULL};
        writer_node_of(&writer, "Identity", rows, output);
        writer_port(&writer, GRAPH_OUTPUT, output, LIST(0, image_values(model->layers[request->last_layer].shape)));
        for (int i = 0; i < request->metadata_count; i++)
            writer_metadata(&writer, request->metadata[i].key, request->metadata[i].value);
        good = writer_save(&writer, path, error);
    }
    writer_free(&writer);
    free(export.written);
    return good;
}
