#include "nn/onnx/writer.h"

#include "base/heap.h"

static const char *keep_name(OnnxWriter *writer, const char *name) {
    char *kept = name ? heap_copy(name) : heap_format("%s/%d", writer->scope, writer->name_count);
    return *APPEND(writer->names, writer->name_count) = kept;
}

static void end_node(OnnxWriter *writer) {
    if (writer->node.size_bytes) proto_write_message(&writer->graph, GRAPH_NODE, &writer->node);
}

const char *writer_node_of(OnnxWriter *writer, const char *type, const char *const *inputs, const char *output) {
    end_node(writer);
    output = keep_name(writer, output);
    for (; *inputs; inputs++) proto_write_text(&writer->node, NODE_INPUT, *inputs);
    proto_write_text(&writer->node, NODE_OUTPUT, output);
    proto_write_text(&writer->node, NODE_NAME, output);
    proto_write_text(&writer->node, NODE_OPERATOR, type);
    return output;
}

const char *writer_node(OnnxWriter *writer, const char *type, ...) {
    enum { MOST_INPUTS = 5 };
    const char *inputs[MOST_INPUTS + 1] = {0};
    va_list arguments;
    va_start(arguments, type);
    for (int i = 0; i < MOST_INPUTS && (!i || inputs[i - 1]); i++) inputs[i] = va_arg(arguments, const char *);
    va_end(arguments);
    return writer_node_of(writer, type, inputs, NULL);
}

static const char *add_tensor(OnnxWriter *writer, const char *name, Element element, Sizes shape, const void *values) {
    ProtoWriter tensor = {0};
    name = keep_name(writer, name);
    for (int axis = 0; axis < shape.rank; axis++) proto_write_integer(&tensor, INITIALIZER_SIZES, shape.sizes[axis]);
    proto_write_integer(&tensor, INITIALIZER_TYPE, element);
    proto_write_text(&tensor, INITIALIZER_NAME, name);
    proto_write_bytes(&tensor, INITIALIZER_RAW, values, (size_t)(sizes_values(&shape) * element_bytes(element)));
    proto_write_message(&writer->graph, GRAPH_INITIALIZER, &tensor);
    return name;
}

const char *writer_floats(OnnxWriter *writer, const char *name, Sizes shape, const float *values) {
    return add_tensor(writer, name, ELEMENT_FLOAT, shape, values);
}

const char *writer_scalar(OnnxWriter *writer, double value) {
    return writer_floats(writer, NULL, (Sizes){0}, &(float){(float)value});
}

const char *writer_list(OnnxWriter *writer, Sizes list) {
    return add_tensor(writer, NULL, ELEMENT_INT64, LIST(list.rank), list.sizes);
}

/* An attribute's type is one less than the number of the field that holds its value. */
static void end_property(OnnxWriter *writer, ProtoWriter *property, const char *name, int field) {
    proto_write_text(property, PROPERTY_NAME, name);
    proto_write_integer(property, PROPERTY_TYPE, field - 1);
    proto_write_message(&writer->node, NODE_ATTRIBUTE, property);
}

void writer_integer(OnnxWriter *writer, const char *name, int64_t value) {
    ProtoWriter property = {0};
    proto_write_integer(&property, PROPERTY_INTEGER, value);
    end_property(writer, &property, name, PROPERTY_INTEGER);
}

void writer_real(OnnxWriter *writer, const char *name, double value) {
    ProtoWriter property = {0};
    proto_write_float(&property, PROPERTY_FLOAT, (float)value);
    end_property(writer, &property, name, PROPERTY_FLOAT);
}

void writer_integers(OnnxWriter *writer, const char *name, Sizes list) {
    ProtoWriter property = {0};
    for (int i = 0; i < list.rank; i++) proto_write_integer(&property, PROPERTY_INTEGERS, list.sizes[i]);
    end_property(writer, &property, name, PROPERTY_INTEGERS);
}

void writer_port(OnnxWriter *writer, int field, const char *name, Sizes shape) {
    ProtoWriter dimension = {0}, sizes = {0}, tensor = {0}, type = {0}, info = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        if (axis) proto_write_integer(&dimension, DIMENSION_SIZE, shape.sizes[axis]);
        else proto_write_text(&dimension, DIMENSION_NAME, "batch");
        proto_write_message(&sizes, SHAPE_DIMENSION, &dimension);
    }
    proto_write_integer(&tensor, TYPE_ELEMENT, ELEMENT_FLOAT);
    proto_write_message(&tensor, TYPE_SHAPE, &sizes);
    proto_write_message(&type, TYPE_TENSOR, &tensor);
    proto_write_text(&info, INFO_NAME, name);
    proto_write_message(&info, INFO_TYPE, &type);
    proto_write_message(&writer->graph, field, &info);
}

void writer_metadata(OnnxWriter *writer, const char *key, const char *text) {
    ProtoWriter entry = {0};
    proto_write_text(&entry, ENTRY_KEY, key);
    proto_write_text(&entry, ENTRY_VALUE, text);
    proto_write_message(&writer->metadata, MODEL_METADATA, &entry);
}

bool writer_save(OnnxWriter *writer, const char *path, Error *error) {
    enum { IR_VERSION = 8 }; /* the first that has our opset */
    ProtoWriter *model = &writer->metadata, opset = {0};
    end_node(writer);
    proto_write_text(&writer->graph, GRAPH_NAME, "ringtrain");
    proto_write_integer(model, MODEL_IR_VERSION, IR_VERSION);
    proto_write_text(model, MODEL_PRODUCER, "ringtrain");
    proto_write_integer(&opset, OPSET_VERSION, WRITTEN_OPSET);
    proto_write_message(model, MODEL_OPSET, &opset);
    proto_write_message(model, MODEL_GRAPH, &writer->graph);
    if (model->size_bytes > INT32_MAX) return fail(error, "%s would pass the 2 GiB that an ONNX file can hold", path);
    return file_write(path, model->bytes, model->size_bytes, error);
}

void writer_free(OnnxWriter *writer) {
    for (int i = 0; i < writer->name_count; i++) free(writer->names[i]);
    free(writer->names);
    free(writer->graph.bytes);
    free(writer->node.bytes);
    free(writer->metadata.bytes);
}
