/* One JSON file of a hub's folder, for timm.c and transformers.c. The getters remember the first mistake and go on with
 * the default, so that a reader is a plain list of keys and checks `failed` once. */
#pragma once

#include "base/json.h"
#include "nn/weights_file.h"

typedef struct {
    char *path;
    Json root;
    const Json *object; /* where keys are looked up; at first the root */
    Error *error;
    bool failed;
} Config;

/* It needs closing even after a failure. */
bool config_open(const char *folder, const char *name, Config *config, Error *error);
void config_close(Config *config);

void config_refuse(Config *config, const char *format, ...) PRINTF_LIKE(2);

/* A key that is missing or null has the default. */
const Json *config_find(const Config *config, const char *key);
int config_integer(Config *config, const char *key, int least, int most, int usual);
double config_real(Config *config, const char *key, double least, double most, double usual);
bool config_flag(Config *config, const char *key, bool usual);

/* The place of the key's value in a list such as "center|squash". The first is the default. */
int config_choice(Config *config, const char *key, const char *choices);

/* A list of 1 to `room` numbers, or one number. Returns how many, or 0 for the default. */
int config_list(Config *config, const char *key, double least, double most, double *values, int room);

/* One number, or one for each channel. */
void config_channels(Config *config, const char *key, int channels, double least, float *values);

/* A list of names, or an object from "0", "1" and so on to names. */
void config_class_names(Config *config, const char *key, WeightsFile *file);

/* Each reads its library's config.json, and sets all that `file` says about the model. */
void hub_read_timm(Config *config, WeightsFile *file);
void hub_read_transformers(Config *config, WeightsFile *file);

/* A vision transformer with timm's tensor names. */
typedef struct {
    int patch, width, depth, heads, hidden;
    double epsilon;
    bool qkv_bias, layer_scale;
    bool joins_mean; /* the classifier reads the mean of the patches beside the class token */
} VitSizes;

char *hub_vit_text(ImageShape input, const VitSizes *sizes);
