#include "nn/import.h"

#include "base/counting.h"
#include "base/file.h"
#include "base/heap.h"
#include "nn/hub/hub.h"
#include "nn/onnx/onnx.h"

#include <math.h>
#include <string.h>

bool import_holds_model(const char *path) { return file_is_folder(path) || onnx_is_named(path); }

bool import_open(const char *path, Extent size, WeightsFile *file, Error *error) {
    *file = (WeightsFile){.path = path};
    bool good = file_is_folder(path) ? hub_open(file, error)
                : onnx_is_named(path)
                    ? onnx_import(file, size, error)
                    : weights_file_open(path, file, error) && (file->ours || hub_rename_tensors(file, error));
    if (!good) weights_file_close(file);
    return good;
}

/* Wrappers */

static int count_behind(const Safetensors *contents, const Model *model, const char *prefix, int length) {
    int count = 0;
    for (int i = 0; i < model->parameter_count; i++) {
        char *name = heap_format("%.*s%s", length, prefix, model->parameters[i].name);
        count += safetensors_find(contents, name) != NULL;
        free(name);
    }
    return count;
}

/* torch.compile puts this before the names of whatever it compiled, which may be single blocks. */
static void drop_compiled_marks(Safetensors *contents) {
    static const char mark[] = "_orig_mod.";
    for (StoredTensor *tensor = contents->tensors; tensor < contents->tensors + contents->tensor_count; tensor++) {
        if (!strstr(tensor->name, mark)) continue;
        char *name = safetensors_own(contents, heap_copy(tensor->name));
        for (char *at = name; (at = strstr(at, mark));) memmove(at, at + strlen(mark), strlen(at) - strlen(mark) + 1);
        tensor->name = name;
    }
}

/* A wrapper's prefix is one that most of the model's parameters stand behind. Each tensor whose name ends in that of
 * the first parameter suggests one. */
static bool drop_prefix(Safetensors *contents, const Model *model, Error *error) {
    enum { MOST_TRIES = 256 };
    const char *first = model->parameters[0].name, *found = NULL;
    int found_length = 0, tries = 0;
    for (int i = 0; i < contents->tensor_count && tries < MOST_TRIES; i++) {
        const char *name = contents->tensors[i].name;
        int length = (int)strlen(name) - (int)strlen(first);
        if (length < 1 || name[length - 1] != '.' || strcmp(name + length, first) != 0) continue;
        tries++;
        if (2 * count_behind(contents, model, name, length) <= model->parameter_count) continue;
        if (found)
            return fail(error, "it holds the model twice, behind '%.*s' and '%.*s'; save only the one to use",
                        found_length, found, length, name);
        found = name;
        found_length = length;
    }
    for (int i = 0; found && i < contents->tensor_count; i++)
        if (!strncmp(contents->tensors[i].name, found, (size_t)found_length)) contents->tensors[i].name += found_length;
    return safetensors_reindex(contents, error);
}

static bool unwrap(Safetensors *contents, const Model *model, Error *error) {
    if (count_behind(contents, model, "", 0) == model->parameter_count) return true;
    drop_compiled_marks(contents);
    return safetensors_reindex(contents, error) &&
           (safetensors_find(contents, model->parameters[0].name) || drop_prefix(contents, model, error));
}

/* Position tables */

/* Keys' cubic, at a distance `x` from its centre. */
static double cubic(double a, double x) {
    x = fabs(x);
    return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : x < 2 ? ((x - 5) * x + 8) * x * a - 4 * a : 0;
}

/* The weight of each of `size` inputs in one of `scaled` outputs, as PyTorch's bicubic interpolate() has them. With
 * antialiasing, which timm asks for, the curve widens to shrink, and what falls outside is left out. Without, as in
 * transformers, the curve is sharper and the edge is repeated. */
static void cubic_weights(int size, int scaled, int output, bool antialias, double *weights) {
    double ratio = (double)size / scaled, centre = (output + 0.5) * ratio - 0.5, total = 0;
    memset(weights, 0, (size_t)size * sizeof *weights);
    for (int i = -2; i < size + 2; i++) {
        double weight = !antialias           ? cubic(-0.75, i - centre)
                        : i >= 0 && i < size ? cubic(-0.5, (i - centre) / fmax(ratio, 1))
                                             : 0;
        weights[larger(0, smaller(i, size - 1))] += weight;
        total += weight;
    }
    for (int i = 0; i < size; i++) weights[i] /= total;
}

/* From [outer][size][inner] to [outer][scaled][inner], which starts as zeros. */
static void resample_axis(const float *in, int64_t outer, int size, int scaled, int64_t inner, bool antialias,
                          float *out) {
    double *weights = NEW(double, (size_t)size);
    for (int output = 0; output < scaled; output++) {
        cubic_weights(size, scaled, output, antialias, weights);
        for (int input = 0; input < size; input++)
            for (int64_t row = 0; weights[input] != 0 && row < outer; row++)
                for (int64_t i = 0; i < inner; i++)
                    out[(row * scaled + output) * inner + i] +=
                        (float)weights[input] * in[(row * size + input) * inner + i];
    }
    free(weights);
}

/* The rows before the patches', such as a class token's, stay as they are. */
static void resample_table(WeightsFile *file, StoredTensor *table, Extent old, Extent new) {
    int64_t width = table->sizes[2], kept = table->sizes[1] - (int64_t)old.h * old.w;
    float *before = NEW(float, (size_t)stored_values(table)), *between = NEW(float, (size_t)(old.h * width * new.w));
    stored_to_floats(table, before);
    table->sizes[1] = kept + (int64_t) new.h *new.w;
    float *after = safetensors_own(&file->contents, NEW(float, (size_t)stored_values(table)));
    memcpy(after, before, (size_t)(kept * width) * sizeof *after);
    resample_axis(before + kept * width, old.h, old.w, new.w, width, !file->from_transformers, between);
    resample_axis(between, 1, old.h, new.h, new.w *width, !file->from_transformers, after + kept * width);
    table->type = STORED_F32;
    table->data = after;
    free(between);
    free(before);
}

/* The patches that a layer's position table is for. */
static Extent grid_of(const Model *model, const Parameter *table) {
    const Layer *layer = &model->layers[table->layer];
    do layer = &model->layers[layer->inputs[0]];
    while (!strcmp(layer_type_name(layer), "classtoken"));
    return (Extent){layer->shape.h, layer->shape.w};
}

/* The file's own model tells, if it has one with this table. Published tables are square. */
static Extent stored_grid(const WeightsFile *file, const Parameter *table, int64_t patches) {
    int32_t side = (int32_t)lround(sqrt((double)patches));
    Extent grid = {side, side};
    Model own;
    Error ignored;
    if (!file->model_text || !model_parse(file->path, file->model_text, &own, &ignored)) return grid;
    for (int i = model_resolve(&own, 0, &ignored) ? own.parameter_count : 0; i--;) {
        if (strcmp(own.parameters[i].name, table->name) != 0) continue;
        Extent its = grid_of(&own, &own.parameters[i]);
        if ((int64_t)its.h * its.w == patches) grid = its;
    }
    model_free(&own);
    return grid;
}

static void adapt_table(WeightsFile *file, const Model *model, const Parameter *parameter) {
    const StoredTensor *table = safetensors_find(&file->contents, parameter->name);
    if (!table || table->rank != 3 || table->sizes[0] != 1 || table->sizes[2] != parameter->sizes[2]) return;
    Extent new = grid_of(model, parameter);
    int64_t patches = table->sizes[1] - (parameter->sizes[1] - (int64_t) new.h *new.w);
    if (patches < 1) return;
    Extent old = stored_grid(file, parameter, patches);
    if ((int64_t)old.h * old.w != patches || (old.h == new.h &&old.w == new.w)) return;
    resample_table(file, &file->contents.tensors[table - file->contents.tensors], old, new);
    weights_file_remark(file, "the position table is resampled from %dx%d to %dx%d patches", old.h, old.w, new.h,
                        new.w);
}

bool import_adapt(WeightsFile *file, const Model *model, Error *error) {
    if (!unwrap(&file->contents, model, error)) return fail(error, "%s: %s", file->path, error->message);
    for (const Parameter *parameter = model->parameters; parameter < model->parameters + model->parameter_count;
         parameter++)
        if (!strcmp(layer_type_name(&model->layers[parameter->layer]), "position")) adapt_table(file, model, parameter);
    return true;
}

int import_parameters_held(const WeightsFile *file, const Model *model) {
    const Layer *last = &model->layers[model->layer_count - 1];
    for (int i = last->first_parameter; i < model->parameter_count; i++)
        if (weights_file_find(file, model->parameters[i].name, "")) return model->parameter_count;
    return last->first_parameter ? last->first_parameter : model->parameter_count;
}
