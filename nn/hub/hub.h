/* Weights as other libraries publish them: a hub's folder, and their tensor names. */
#pragma once

#include "nn/weights_file.h"

/* Reads a folder of config.json, model.safetensors and perhaps preprocessor_config.json, as timm or transformers writes
 * it. Fills in `file`, which has its path. It needs closing even after a failure. */
bool hub_open(WeightsFile *file, Error *error);

/* Whether the path is the model.safetensors of such a folder. */
bool hub_holds(const char *path);

/* Gives transformers' tensors of a ResNet, ViT or DINOv2 timm's names, and joins each query, key and value into one.
 * Leaves other files as they are. */
bool hub_rename_tensors(WeightsFile *file, Error *error);
