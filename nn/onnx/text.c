/* From drafted layers to a model's text and its tensors. */
#include "nn/onnx/import.h"

#include "base/counting.h"
#include "base/heap.h"
#include "base/text.h"
#include "cu/pointwise.h"

#include <ctype.h>
#include <string.h>

enum { MAX_NAME = 54 };

/* Keeping only what the output needs */

#define FUNCTION_CHOICE(name, ...) "|" #name

static bool works_token_by_token(const Import *import, const Draft *layer) {
    for (int i = 0; i < layer->input_count; i++)
        if (draft_pixels(&import->layers[layer->inputs[i]]) != draft_pixels(layer)) return false;
    return text_is_among(layer->type,
                         "tokenlinear|layernorm|layerscale|dropout|add|mul|relu" POINTWISE_FUNCTIONS(FUNCTION_CHOICE));
}

/* What each layer's readers need of it: NOTHING, ALL, or just what the `tokens` layer of that number takes. A ViT's
 * head reads only the class token, so after the last attention the others need not be computed. */
enum { NOTHING = 0, ALL = -1 };

static int *find_needs(const Import *import, int last) {
    int *needs = NEW(int, (size_t)last + 1);
    needs[last] = ALL;
    for (int i = last; i > 0; i--) {
        const Draft *layer = &import->layers[i];
        if (needs[i] == NOTHING) continue;
        if (!works_token_by_token(import, layer)) needs[i] = ALL;
        int passed_on = strcmp(layer->type, "tokens") ? needs[i] : i;
        for (int j = 0; j < layer->input_count; j++) {
            int *need = &needs[layer->inputs[j]];
            *need = *need == NOTHING || *need == passed_on ? passed_on : ALL;
        }
    }
    needs[0] = ALL;
    return needs;
}

static void keep_needed(Import *import, int last) {
    int *needs = find_needs(import, last), *places = NEW(int, (size_t)last + 1), count = 0;
    Draft *kept = NULL;
    *APPEND(kept, count) = import->layers[0];
    for (int i = 1; i <= last; i++) {
        Draft layer = import->layers[i];
        bool taken_earlier = !strcmp(layer.type, "tokens") && needs[layer.inputs[0]] == i;
        if (taken_earlier) places[i] = places[layer.inputs[0]];
        if (taken_earlier || needs[i] == NOTHING) continue;
        for (int j = 0; j < layer.input_count; j++) {
            int from = layer.inputs[j];
            layer.inputs[j] = places[from];
            if (needs[i] == ALL || needs[from] != ALL) continue;
            *APPEND(kept, count) = import->layers[needs[i]];
            kept[count - 1].inputs[0] = places[from];
            layer.inputs[j] = count - 1;
        }
        *APPEND(kept, count) = layer;
        places[i] = count - 1;
    }
    free(import->layers);
    import->layers = kept;
    import->layer_count = count;
    free(places);
    free(needs);
}

/* Writing */

static bool is_taken(const Import *import, int count, const char *name) {
    for (int i = 0; i < count; i++)
        if (import->layers[i].name && !strcmp(import->layers[i].name, name)) return true;
    return false;
}

/* Keeps the end of a name that is too long, and numbers those that are missing or taken. */
static void choose_name(Import *import, int index) {
    Draft *layer = &import->layers[index];
    const char *wish = layer->name && *layer->name ? layer->name : NULL;
    char name[MAX_NAME + 16];
    if (wish) snprintf(name, sizeof name, "%s", wish + larger(0, (int64_t)strlen(wish) - MAX_NAME));
    else snprintf(name, sizeof name, "%s%d", layer->type, index);
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("_.-", *at)) *at = '_';
    size_t length = strlen(name);
    for (int number = index; is_taken(import, index, name); number++) snprintf(name + length, 16, "-%d", number);
    layer->name = onnx_keep(&import->file, heap_copy(name));
}

/* The layer that has one output for each class, so that training on other classes can replace it. */
static int find_head(const Import *import, int last) {
    while (last && !import->layers[last].tensor_count && import->layers[last].input_count == 1 &&
           strcmp(import->layers[last].type, "attention") != 0)
        last = import->layers[last].inputs[0];
    const Draft *layer = &import->layers[last];
    return layer->multiplies && !layer->fixed && !strstr(layer->keys, "groups") ? last : -1;
}

static void write_layer(const Import *import, const Draft *layer, int previous, bool head, FILE *text) {
    fprintf(text, "%s %s", layer->type, layer->name);
    if (layer->inputs[0] != previous) fprintf(text, " from=%s", import->layers[layer->inputs[0]].name);
    for (int i = 1; i < layer->input_count; i++)
        fprintf(text, "%s%s", i == 1 ? " with=" : ",", import->layers[layer->inputs[i]].name);
    if (head) fputs(" out=classes", text);
    else if (layer->multiplies) fprintf(text, " out=%d", layer->shape.c);
    fprintf(text, "%s%s%s\n", layer->keys, layer->multiplies && layer->tensor_count == 1 ? " bias=no" : "",
            layer->fixed ? " rate=0" : "");
}

static void add_tensors(Safetensors *contents, const Draft *layer) {
    for (const DraftTensor *tensor = layer->tensors; tensor < layer->tensors + layer->tensor_count; tensor++) {
        StoredTensor *stored = APPEND(contents->tensors, contents->tensor_count);
        *stored = (StoredTensor){.name = safetensors_own(contents, heap_format("%s%s", layer->name, tensor->suffix)),
                                 .rank = tensor->shape.rank,
                                 .data = tensor->values};
        memcpy(stored->sizes, tensor->shape.sizes, sizeof stored->sizes);
    }
}

void import_write_model(Import *import, int last) {
    keep_needed(import, last);
    HeapText text;
    FILE *out = heap_text_open(&text);
    ImageShape input = import->layers[0].shape;
    fprintf(out, "# Imported from ONNX.\ninput %dx%dx%d\n", input.c, input.h, input.w);
    bool backbone = !strcmp(import->file.values[import->file.output].name, "features");
    int head = backbone ? -1 : find_head(import, import->layer_count - 1);
    for (int i = 1; i < import->layer_count; i++) {
        choose_name(import, i);
        write_layer(import, &import->layers[i], i - 1, i == head, out);
        add_tensors(&import->result->contents, &import->layers[i]);
    }
    if (backbone) fprintf(out, "linear %s out=classes\n", is_taken(import, import->layer_count, "head") ? "" : "head");
    else if (head < 0)
        weights_file_remark(import->result,
                            "no last layer can be replaced, so its %d outputs count as classes. A backbone gets a "
                            "classifier if its output is named 'features'",
                            import->layers[import->layer_count - 1].shape.c);
    import->result->model_text = safetensors_own(&import->result->contents, heap_text_close(&text));
}
