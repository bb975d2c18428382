/* An ONNX file as nodes and constants, checked against the limits in docs/limits.md but not yet understood. */
#pragma once

#include "base/error.h"
#include "base/file.h"
#include "nn/onnx/view.h"

/* Field numbers of onnx.proto. */
enum { MODEL_IR_VERSION = 1, MODEL_PRODUCER = 2, MODEL_GRAPH = 7, MODEL_OPSET = 8, MODEL_METADATA = 14 };
enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2, ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum { GRAPH_NODE = 1, GRAPH_NAME = 2, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_NAME = 3, NODE_OPERATOR = 4, NODE_ATTRIBUTE = 5, NODE_DOMAIN = 7 };
enum { PROPERTY_NAME = 1, PROPERTY_FLOAT, PROPERTY_INTEGER, PROPERTY_TEXT, PROPERTY_TENSOR };
enum { PROPERTY_FLOATS = 7, PROPERTY_INTEGERS = 8, PROPERTY_TYPE = 20 };
enum { INITIALIZER_SIZES = 1, INITIALIZER_TYPE = 2, INITIALIZER_FLOATS = 4, INITIALIZER_INT32S = 5 };
enum { INITIALIZER_INT64S = 7, INITIALIZER_NAME, INITIALIZER_RAW, INITIALIZER_DOUBLES, INITIALIZER_EXTERNAL = 13 };
enum { INFO_NAME = 1, INFO_TYPE = 2, TYPE_TENSOR = 1, TYPE_ELEMENT = 1, TYPE_SHAPE = 2 };
enum { SHAPE_DIMENSION = 1, DIMENSION_SIZE = 1, DIMENSION_NAME = 2 };

typedef enum {
    ELEMENT_FLOAT = 1,
    ELEMENT_UINT8 = 2,
    ELEMENT_INT8 = 3,
    ELEMENT_INT32 = 6,
    ELEMENT_INT64 = 7,
    ELEMENT_BOOL = 9,
    ELEMENT_FLOAT16 = 10,
    ELEMENT_DOUBLE = 11,
    ELEMENT_BFLOAT16 = 16,
} Element;

/* 0 for a type that cannot be read. */
int element_bytes(int64_t element);
bool element_is_real(Element element);

typedef struct {
    const char *name; /* of the initializer that it is or was computed from, or NULL */
    Element element;
    Sizes shape;
    const uint8_t *bytes; /* row-major, not aligned */
} Constant;

double constant_at(const Constant *constant, int64_t index);

/* Rounded towards zero, and clamped to 2^62 either way, so that sums of two do not overflow. */
int64_t constant_integer(const Constant *constant, int64_t index);

/* An attribute of a node. Numbers, lists of them and tensors are all constants. */
typedef struct {
    const char *name, *text;
    Constant value; /* without bytes if it is something else */
} Property;

/* Values are numbered. An optional input that is left out is -1. */
typedef struct {
    const char *type, *name; /* the type starts with its domain, unless that is ONNX's own */
    int *inputs, *outputs;
    Property *properties;
    int input_count, output_count, property_count;
} OnnxNode;

typedef struct {
    const char *name;
    Constant initializer; /* without bytes for the input and for what nodes make */
} OnnxValue;

typedef struct {
    const char *key, *text;
} OnnxEntry;

typedef struct {
    const char *name;
    FileMap map;
} OnnxData;

typedef struct {
    int64_t opset;
    OnnxNode *nodes;
    OnnxValue *values;
    OnnxEntry *metadata;
    int node_count, value_count, metadata_count;
    int input, output;
    Sizes input_shape; /* with 0 for a free size */
    int64_t stored_bytes;

    /* What onnx_close() releases. */
    OnnxData *files;
    void **blocks;
    int file_count, block_count;
} OnnxFile;

/* The file needs closing even after a failure. */
bool onnx_open(const char *path, OnnxFile *file, Error *error);
void onnx_close(OnnxFile *file);

/* Has onnx_close() free the block, and returns it. */
void *onnx_keep(OnnxFile *file, void *block);
