#include "nn/hub/hub.h"

#include "base/file.h"
#include "base/heap.h"
#include "nn/hub/config.h"

#include <string.h>

static bool holds(const char *folder, const char *name) {
    char *path = heap_format("%s/%s", folder, name);
    bool found = file_exists(path);
    free(path);
    return found;
}

bool hub_holds(const char *path) {
    if (strcmp(basename(path), "model.safetensors") != 0) return false;
    char *config = heap_format("%.*sconfig.json", (int)(basename(path) - path), path);
    bool found = file_exists(config);
    free(config);
    return found;
}

static bool check_files(const char *folder, Error *error) {
    if (!holds(folder, "config.json"))
        return fail(error, "%s is a folder without config.json; name a weights file, or a folder as a hub ships it",
                    folder);
    if (holds(folder, "model.safetensors")) return true;
    if (holds(folder, "model.safetensors.index.json"))
        return fail(error, "%s has its weights in shards; save the model again with a larger max_shard_size", folder);
    if (holds(folder, "pytorch_model.bin"))
        return fail(error,
                    "%s has pytorch_model.bin, which is a pickle, and no model.safetensors; download that file, or "
                    "convert with safetensors.torch.save_file()",
                    folder);
    return fail(error, "%s has no model.safetensors", folder);
}

static bool read_config(WeightsFile *file, Error *error) {
    Config config;
    bool good = config_open(file->path, "config.json", &config, error);
    if (good && config_find(&config, "architecture")) hub_read_timm(&config, file);
    else if (good) hub_read_transformers(&config, file);
    good &= !config.failed;
    config_close(&config);
    return good;
}

bool hub_open(WeightsFile *file, Error *error) {
    if (!check_files(file->path, error)) return false;
    char *path = heap_format("%s/model.safetensors", file->path);
    bool good = safetensors_read(path, &file->contents, error);
    free(path);
    return good && read_config(file, error) && hub_rename_tensors(file, error);
}
