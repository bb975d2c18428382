/* Weights of any origin: ours, PyTorch's state_dict, a hub's folder (nn/hub) or an ONNX graph (nn/onnx). All become a
 * WeightsFile, so nothing after this knows which it was. */
#pragma once

#include "nn/weights_file.h"

/* Whether the path is a folder or an ONNX file. Those hold a model and its weights, and so serve as either. */
bool import_holds_model(const char *path);

/* Like weights_file_open(). `size` is for an ONNX graph that leaves its height and width free, and may be zero. */
bool import_open(const char *path, Extent size, WeightsFile *file, Error *error);

/* Makes the file's tensors suit a resolved model, where the difference is only a wrapper's prefix such as "model.", or
 * a position table for another image size. */
bool import_adapt(WeightsFile *file, const Model *model, Error *error);

/* How many of the model's parameters the file is for: all, or those before the last layer if it has nothing of that. */
int import_parameters_held(const WeightsFile *file, const Model *model);
