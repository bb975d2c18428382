/* ONNX in and out (docs/onnx.md). */
#pragma once

#include "nn/snapshot.h"
#include "nn/weights_file.h"

/* By its ending. */
bool onnx_is_named(const char *path);

/* Translates the file at `file->path` into a model's text and its named tensors, after which nothing else knows that it
 * was ONNX. `size` is for a graph whose height and width are free, and may be zero. `file` needs closing even after a
 * failure. */
bool onnx_import(WeightsFile *file, Extent size, Error *error);

typedef struct {
    const Snapshot *snapshot;
    int last_layer; /* of the model; or an earlier one, whose output is then called `features` */
    Normalization normalization;
    const Metadata *metadata;
    int metadata_count;
} OnnxExport;

/* Writes the file atomically. Its graph takes `images`, N x C x H x W from 0 to 1, and gives `logits`. */
bool onnx_export(const OnnxExport *request, const char *path, Error *error);
bool onnx_exports(const char *layer_type);
