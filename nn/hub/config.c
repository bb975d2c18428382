#include "nn/hub/config.h"

#include "base/file.h"
#include "base/heap.h"
#include "base/text.h"
#include "data/dataset.h"

#include <float.h>
#include <string.h>

enum { MAX_CONFIG_BYTES = 1 << 25 };

bool config_open(const char *folder, const char *name, Config *config, Error *error) {
    *config = (Config){.path = heap_format("%s/%s", folder, name), .object = &config->root, .error = error};
    size_t size_bytes;
    char *text = file_read(config->path, MAX_CONFIG_BYTES, &size_bytes, error);
    if (!text) return false;
    size_t mark = strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3;
    bool good = json_parse(text + mark, size_bytes - mark, &config->root, error);
    free(text);
    if (!good) config->root = (Json){0};
    return good || fail(error, "%s: %s", config->path, error->message);
}

void config_close(Config *config) {
    json_free(&config->root);
    free(config->path);
}

void config_refuse(Config *config, const char *format, ...) {
    if (config->failed) return;
    va_list arguments;
    va_start(arguments, format);
    char *cause = heap_vformat(format, arguments);
    va_end(arguments);
    error_set(config->error, STATUS_BAD_INPUT, "%s: %s", config->path, cause);
    free(cause);
    config->failed = true;
}

const Json *config_find(const Config *config, const char *key) {
    const Json *value = json_member(config->object, key);
    return value && value->type != JSON_NULL ? value : NULL;
}

static bool is_within(const Json *value, double least, double most) {
    return value->type == JSON_NUMBER && value->number >= least && value->number <= most;
}

double config_real(Config *config, const char *key, double least, double most, double usual) {
    const Json *value = config_find(config, key);
    if (value && is_within(value, least, most)) return value->number;
    if (value) config_refuse(config, "%s must be a number from %g to %g", key, least, most);
    return usual;
}

int config_integer(Config *config, const char *key, int least, int most, int usual) {
    double value = config_real(config, key, least, most, usual);
    if (value != (int)value) config_refuse(config, "%s must be a whole number", key);
    return (int)value;
}

bool config_flag(Config *config, const char *key, bool usual) {
    const Json *value = config_find(config, key);
    if (value && value->type != JSON_BOOL) config_refuse(config, "%s must be true or false", key);
    return value ? value->number != 0 : usual;
}

int config_choice(Config *config, const char *key, const char *choices) {
    const Json *value = config_find(config, key);
    unsigned index = 0;
    Error ignored;
    if (value && !(value->type == JSON_STRING && text_to_choice(value->text, choices, &index, &ignored)))
        config_refuse(config, "%s is '%.60s', and only %s can be read", key, value->text ? value->text : "", choices);
    return (int)index;
}

int config_list(Config *config, const char *key, double least, double most, double *values, int room) {
    const Json *list = config_find(config, key);
    if (!list) return 0;
    const Json *items = list->type == JSON_ARRAY ? list->items : list;
    int count = list->type == JSON_ARRAY ? list->count : 1;
    bool good = count >= 1 && count <= room;
    for (int i = 0; good && i < count; i++) good = is_within(&items[i], least, most);
    for (int i = 0; good && i < count; i++) values[i] = items[i].number;
    if (!good) config_refuse(config, "%s must hold 1 to %d numbers from %g to %g", key, room, least, most);
    return good ? count : 0;
}

void config_channels(Config *config, const char *key, int channels, double least, float *values) {
    double listed[NORMALIZED_CHANNELS];
    int count = config_list(config, key, least, 1000, listed, NORMALIZED_CHANNELS);
    if (count > 1 && count != channels)
        config_refuse(config, "%s has %d numbers, but the model has %d input channels", key, count, channels);
    for (int c = 0; count && c < NORMALIZED_CHANNELS; c++) values[c] = (float)listed[c < count ? c : 0];
}

void config_class_names(Config *config, const char *key, WeightsFile *file) {
    const Json *names = config_find(config, key);
    if (!names) return;
    bool good = (names->type == JSON_ARRAY || names->type == JSON_OBJECT) && names->count <= MAX_CLASSES;
    if (good && names->count) {
        file->class_count = names->count;
        file->class_names = NEW(char *, (size_t)names->count);
    }
    for (int i = 0; good && i < names->count; i++) {
        const Json *name = &names->items[i];
        int index = i;
        Error ignored;
        good = name->type == JSON_STRING &&
               (!name->key || text_to_int(name->key, 0, names->count - 1, &index, &ignored)) &&
               !file->class_names[index];
        if (good) file->class_names[index] = heap_copy(name->text);
    }
    if (!good) config_refuse(config, "%s must give one name to each class from 0 on", key);
}
