/* Builds an ONNX graph node by node. Attributes are added to the node that was added last:
 *
 *     const char *y = writer_node(writer, "Softmax", x, NULL);
 *     writer_integer(writer, "axis", -1);
 */
#pragma once

#include "nn/onnx/file.h"
#include "nn/onnx/protobuf.h"

enum { WRITTEN_OPSET = 17 };

/* It starts as {0}. */
typedef struct {
    ProtoWriter graph, node, metadata;
    const char *scope; /* values are named after it, and numbered */
    char **names;
    int name_count;
} OnnxWriter;

/* All return the name of the new value. A node's inputs end with NULL. */
const char *writer_node(OnnxWriter *writer, const char *type, ...) __attribute__((sentinel));
const char *writer_node_of(OnnxWriter *writer, const char *type, const char *const *inputs, const char *output);
const char *writer_floats(OnnxWriter *writer, const char *name, Sizes shape,
                          const float *values); /* `name` may be NULL */
const char *writer_scalar(OnnxWriter *writer, double value);
const char *writer_list(OnnxWriter *writer, Sizes list);

void writer_integer(OnnxWriter *writer, const char *name, int64_t value);
void writer_real(OnnxWriter *writer, const char *name, double value);
void writer_integers(OnnxWriter *writer, const char *name, Sizes list);

/* `field` is GRAPH_INPUT or GRAPH_OUTPUT. The first size is left free. */
void writer_port(OnnxWriter *writer, int field, const char *name, Sizes shape);
void writer_metadata(OnnxWriter *writer, const char *key, const char *text);

bool writer_save(OnnxWriter *writer, const char *path, Error *error);
void writer_free(OnnxWriter *writer);

#define LIST(...) ((Sizes){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
