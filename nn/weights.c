#include "nn/weights.h"

#include "base/heap.h"
#include "base/text.h"
#include "data/steps.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const char *const SUFFIXES[ARRAY_COUNT] = {"", ":velocity", ":variance", ":average"};

static const char BEST[] = ":best";

/* PyTorch's BatchNorm has this buffer, and load_state_dict() asks for it, though nothing here depends on it. */
static const char COUNTER[] = ".num_batches_tracked";

typedef struct {
    char text[MAX_STORED_RANK * 21];
} SizesText;

static SizesText sizes_text(int rank, const int64_t *sizes) {
    if (rank == 0) return (SizesText){"a single value"};
    SizesText shape = {""};
    for (int i = 0; i < rank; i++) PHRASE_ADD(shape.text, "x", "%lld", (long long)sizes[i]);
    return shape;
}

static bool check_tensor(const StoredTensor *tensor, const Parameter *parameter, Error *error) {
    if (tensor->rank != parameter->rank ||
        memcmp(tensor->sizes, parameter->sizes, (size_t)tensor->rank * sizeof *tensor->sizes) != 0)
        return fail(error, "%s is %s there, but %s in the model", tensor->name,
                    sizes_text(tensor->rank, tensor->sizes).text, sizes_text(parameter->rank, parameter->sizes).text);
    return tensor->type != STORED_I64 || fail(error, "%s holds integers", tensor->name);
}

static bool load_tensor(const StoredTensor *tensor, Snapshot *snapshot, StateArray array, int parameter, Error *error) {
    if (!check_tensor(tensor, &snapshot->model->parameters[parameter], error)) return false;
    int64_t count = stored_values(tensor);
    float *values = NEW(float, (size_t)count);
    stored_to_floats(tensor, values);
    snapshot_set(snapshot, array, parameter, values);
    bool finite = true;
    for (int64_t i = 0; i < count; i++) finite &= isfinite(values[i]) != 0;
    free(values);
    return finite || fail(error, "%s holds a value that is not finite", tensor->name);
}

static bool load_parameter(const WeightsFile *file, Snapshot *snapshot, int index, bool best, Error *error) {
    const Parameter *parameter = &snapshot->model->parameters[index];
    for (StateArray array = 0; array < ARRAY_COUNT; array++) {
        if (!snapshot_holds(snapshot, array, index)) continue;
        const char *suffix = best ? BEST : SUFFIXES[array];
        const StoredTensor *tensor = weights_file_find(file, parameter->name, suffix);
        if (!tensor)
            return fail(error, "it has no tensor %s%s, but names such as %.100s", parameter->name, suffix,
                        file->contents.tensors[0].name);
        if (!load_tensor(tensor, snapshot, array, index, error)) return false;
    }
    return true;
}

/* The first tensor that is no part of the model, or NULL. */
static const char *find_stranger(const WeightsFile *weights, const Model *model) {
    const Safetensors *file = &weights->contents;
    bool *belongs = NEW(bool, (size_t)file->tensor_count);
    for (int i = 0; i < model->parameter_count; i++)
        for (StateArray array = 0; array < ARRAY_COUNT; array++) {
            const StoredTensor *tensor = weights_file_find(weights, model->parameters[i].name, SUFFIXES[array]);
            if (tensor) belongs[tensor - file->tensors] = true;
        }
    const char *stranger = NULL;
    for (int i = 0; i < file->tensor_count && !stranger; i++) {
        const char *name = file->tensors[i].name, *ending = strrchr(name, '.');
        if (!belongs[i] && !(ending && !strcmp(ending, COUNTER)) && !strstr(name, BEST)) stranger = name;
    }
    free(belongs);
    return stranger;
}

static bool load(const WeightsFile *file, Snapshot *snapshot, int parameters, Error *error) {
    for (int i = 0; i < parameters; i++)
        if (!load_parameter(file, snapshot, i, false, error)) return false;
    const char *stranger = find_stranger(file, snapshot->model);
    return !stranger || fail(error, "the model has no parameter %.100s", stranger);
}

bool weights_load(const WeightsFile *file, Snapshot *snapshot, int parameters, Error *error) {
    const char *source = snapshot->model->source;
    if (load(file, snapshot, parameters, error)) return true;
    if (!strcmp(source, file->path)) return fail(error, "%s is damaged: %s", source, error->message);
    return fail(error, "%s does not fit %s: %s", file->path, source, error->message);
}

static bool is_backbone(const WeightsFile *file, const Model *model, int head) {
    for (int i = head; i < model->parameter_count; i++)
        if (weights_file_find(file, model->parameters[i].name, "")) return false;
    return head > 0;
}

static bool differs_at_most_in_rows(const StoredTensor *tensor, const Parameter *parameter) {
    return tensor && tensor->type != STORED_I64 && tensor->rank == parameter->rank &&
           !memcmp(tensor->sizes + 1, parameter->sizes + 1, (size_t)(parameter->rank - 1) * sizeof(int64_t));
}

/* Without names, only the count can tell. */
static bool same_classes(ClassNames from, ClassNames to) {
    bool same = from.count == to.count;
    for (int i = 0; same && i < to.count; i++) same = !strcmp(from.names[i], to.names[i]);
    return same || !from.count;
}

/* Puts the file's row for each class that it knows over the drawn one. */
static void carry_rows(const WeightsFile *file, const int32_t *rows, int classes, Snapshot *snapshot, int index) {
    const Parameter *parameter = &snapshot->model->parameters[index];
    const StoredTensor *tensor = weights_file_find(file, parameter->name, "");
    if (!differs_at_most_in_rows(tensor, parameter)) return;
    int64_t width = parameter_values(parameter) / parameter->sizes[0];
    float *stored = NEW(float, (size_t)stored_values(tensor)),
          *values = NEW(float, (size_t)parameter_values(parameter));
    stored_to_floats(tensor, stored);
    snapshot_get(snapshot, ARRAY_WEIGHTS, index, values);
    for (int i = 0; i < classes; i++)
        if (rows[i] >= 0 && rows[i] < tensor->sizes[0])
            memcpy(values + i * width, stored + rows[i] * width, (size_t)width * sizeof(float));
    snapshot_set(snapshot, ARRAY_WEIGHTS, index, values);
    free(values);
    free(stored);
}

static int carry_classes(const WeightsFile *file, ClassNames from, ClassNames to, Snapshot *snapshot, int head) {
    const Model *model = snapshot->model;
    if (model->parameters[head].sizes[0] != model->outputs) return 0;
    int32_t *rows = classes_places(to.names, to.count, from.names, from.count);
    for (int i = head; i < model->parameter_count; i++) carry_rows(file, rows, to.count, snapshot, i);
    int kept = 0;
    for (int i = 0; i < to.count; i++) kept += rows[i] >= 0;
    free(rows);
    return kept;
}

bool weights_load_for(const WeightsFile *file, ClassNames from, ClassNames to, uint64_t seed, Snapshot *snapshot,
                      Renewal *renewal, Error *error) {
    const Model *model = snapshot->model;
    int head = model->parameter_count - 1;
    while (head > 0 && model->parameters[head].role != PARAMETER_MATRIX) head--;
    const Parameter *matrix = &model->parameters[head];
    const StoredTensor *stored = weights_file_find(file, matrix->name, "");
    bool other_classes =
        differs_at_most_in_rows(stored, matrix) && (stored->sizes[0] != matrix->sizes[0] || !same_classes(from, to));
    *renewal = (Renewal){0};
    if (!other_classes && !is_backbone(file, model, head))
        return weights_load(file, snapshot, model->parameter_count, error);

    if (!weights_load(file, snapshot, head, error)) return false;
    snapshot_draw(snapshot, seed, head);
    renewal->layer = model->layers[matrix->layer].name;
    if (other_classes && from.count) renewal->kept_classes = carry_classes(file, from, to, snapshot, head);
    return true;
}

bool weights_load_best(const WeightsFile *file, Snapshot *snapshot, Error *error) {
    for (int i = 0; i < snapshot->model->parameter_count; i++)
        if (!load_parameter(file, snapshot, i, true, error))
            return fail(error, "%s is damaged: %s", file->path, error->message);
    return true;
}

static void draft_parameter(Safetensors *file, const Snapshot *snapshot, StateArray array, int index,
                            const char *suffix) {
    const Parameter *parameter = &snapshot->model->parameters[index];
    float *values = NEW(float, (size_t)parameter_values(parameter));
    snapshot_get(snapshot, array, index, values);
    StoredTensor *tensor = APPEND(file->tensors, file->tensor_count);
    *tensor = (StoredTensor){.name = heap_format("%s%s", parameter->name, suffix),
                             .type = STORED_F32,
                             .rank = parameter->rank,
                             .data = values};
    memcpy(tensor->sizes, parameter->sizes, sizeof parameter->sizes);
}

static void draft_counter(Safetensors *file, const Layer *layer, int64_t steps) {
    int64_t *value = NEW(int64_t, 1);
    *value = steps;
    *APPEND(file->tensors, file->tensor_count) =
        (StoredTensor){.name = heap_format("%s%s", layer->name, COUNTER), .type = STORED_I64, .data = value};
}

void weights_draft(Safetensors *draft, const Snapshot *snapshot, int64_t steps) {
    const Model *model = snapshot->model;
    for (int i = 0; i < model->parameter_count; i++) {
        const Parameter *parameter = &model->parameters[i];
        const Layer *layer = &model->layers[parameter->layer];
        for (StateArray array = 0; array < ARRAY_COUNT; array++)
            if (snapshot_holds(snapshot, array, i)) draft_parameter(draft, snapshot, array, i, SUFFIXES[array]);
        if (parameter->role == PARAMETER_STATISTIC && i == layer->first_parameter + layer->parameter_count - 1)
            draft_counter(draft, layer, steps);
    }
}

void weights_draft_best(Safetensors *draft, const Snapshot *snapshot) {
    for (int i = 0; i < snapshot->model->parameter_count; i++) draft_parameter(draft, snapshot, ARRAY_WEIGHTS, i, BEST);
}

bool weights_write(Safetensors *draft, const char *path, Error *error) {
    bool written = safetensors_write(path, draft, error);
    for (int i = 0; i < draft->tensor_count; i++) {
        free((char *)draft->tensors[i].name);
        free((void *)draft->tensors[i].data);
    }
    for (int i = 0; i < draft->metadata_count; i++) free((char *)draft->metadata[i].value);
    free(draft->tensors);
    free(draft->metadata);
    *draft = (Safetensors){0};
    return written;
}
