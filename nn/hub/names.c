/* transformers' tensor names become timm's by rewriting, one rule after another:
 *
 *     resnet.encoder.stages.0.layers.2.layer.1.convolution.weight   ->   layer1.2.conv2.weight
 */
#include "nn/hub/hub.h"

#include "base/heap.h"

#include <ctype.h>
#include <string.h>

/* A rule matches whole parts of a name. '#' stands for a number, and '+' in the result for that number plus 1. A result
 * of NULL drops the tensor. */
typedef struct {
    const char *pattern, *result;
} Rule;

static const Rule RESNET_RULES[] = {
    {"resnet.", ""},
    {"embedder.embedder.convolution.", "conv1."},
    {"embedder.embedder.normalization.", "bn1."},
    {"encoder.stages.#.layers.", "layer+."},
    {"layer.#.convolution.", "conv+."},
    {"layer.#.normalization.", "bn+."},
    {"shortcut.convolution.", "downsample.0."},
    {"shortcut.normalization.", "downsample.1."},
    {"classifier.1.", "fc."},
    {0},
};

static const Rule VIT_RULES[] = {
    {"vit.", ""},
    {"dinov2.", ""},
    {"pooler.", NULL},
    {"embeddings.mask_token", NULL},
    {"embeddings.cls_token", "cls_token"},
    {"embeddings.position_embeddings", "pos_embed"},
    {"embeddings.patch_embeddings.projection.", "patch_embed.proj."},
    {"encoder.layer.", "blocks."},
    {"attention.attention.", "attn."},
    {"attention.output.dense.", "attn.proj."},
    {"intermediate.dense.", "mlp.fc1."},
    {"output.dense.", "mlp.fc2."},
    {"layernorm_before.", "norm1."},
    {"layernorm_after.", "norm2."},
    {"layer_scale#.lambda1", "ls#.gamma"},
    {"layernorm.", "norm."},
    {"classifier.", "head."},
    {0},
};

/* What follows the match, or NULL. */
static const char *match(const char *text, const char *pattern, int *number) {
    for (; *pattern; pattern++) {
        if (*pattern != '#' && *text++ != *pattern) return NULL;
        if (*pattern != '#') continue;
        if (!isdigit((unsigned char)*text)) return NULL;
        for (*number = 0; isdigit((unsigned char)*text) && *number < 100000; text++)
            *number = *number * 10 + *text - '0';
    }
    return text;
}

/* Takes `name` over, and returns the new one. */
static char *rewrite(char *name, const Rule *rule) {
    int number = 0;
    const char *part = name, *rest;
    while (!(rest = match(part, rule->pattern, &number))) {
        part = strchr(part, '.');
        if (!part++) return name;
    }
    char *result = NULL;
    if (rule->result) {
        HeapText text;
        FILE *out = heap_text_open(&text);
        fwrite(name, 1, (size_t)(part - name), out);
        for (const char *at = rule->result; *at; at++)
            if (*at == '#' || *at == '+') fprintf(out, "%d", number + (*at == '+'));
            else fputc(*at, out);
        fputs(rest, out);
        result = heap_text_close(&text);
    }
    free(name);
    return result;
}

static bool rename_all(Safetensors *contents, const Rule *rules, Error *error) {
    for (StoredTensor *tensor = contents->tensors; tensor < contents->tensors + contents->tensor_count; tensor++) {
        char *name = heap_copy(tensor->name);
        for (const Rule *rule = rules; name && rule->pattern; rule++) name = rewrite(name, rule);
        tensor->name = safetensors_own(contents, name);
    }
    return safetensors_reindex(contents, error);
}

static StoredTensor *find_sibling(Safetensors *contents, const char *query, const char *part, const char *sibling) {
    char *name = heap_format("%.*s%s%s", (int)(part - query), query, sibling, part + strlen("attn.query"));
    const StoredTensor *found = safetensors_find(contents, name);
    free(name);
    return found ? &contents->tensors[found - contents->tensors] : NULL;
}

/* The joined tensor takes the place of the query. It keeps that name for now, so that the file stays sorted. */
static bool join_attention(Safetensors *contents, StoredTensor *query, const char *part, Error *error) {
    const StoredTensor *thirds[] = {query, find_sibling(contents, query->name, part, "attn.key"),
                                    find_sibling(contents, query->name, part, "attn.value")};
    for (int i = 1; i < 3; i++)
        if (!thirds[i] || !query->rank || thirds[i]->rank != query->rank ||
            memcmp(thirds[i]->sizes, query->sizes, sizeof query->sizes) != 0)
            return fail(error, "%.200s has no key and value of the same shape", query->name);
    size_t values = (size_t)stored_values(query);
    float *joined = safetensors_own(contents, NEW(float, 3 * values));
    for (int i = 0; i < 3; i++) stored_to_floats(thirds[i], joined + i * values);
    query->type = STORED_F32;
    query->sizes[0] *= 3;
    query->data = joined;
    return true;
}

static bool join_all_attention(Safetensors *contents, Error *error) {
    static const Rule rules[] = {{"attn.query.", "attn.qkv."}, {"attn.key.", NULL}, {"attn.value.", NULL}, {0}};
    for (StoredTensor *tensor = contents->tensors; tensor < contents->tensors + contents->tensor_count; tensor++) {
        const char *part = strstr(tensor->name, "attn.query.");
        if (part && !join_attention(contents, tensor, part, error)) return false;
    }
    return rename_all(contents, rules, error);
}

static bool has_name_with(const Safetensors *contents, const char *part) {
    for (int i = 0; i < contents->tensor_count; i++)
        if (strstr(contents->tensors[i].name, part)) return true;
    return false;
}

bool hub_rename_tensors(WeightsFile *file, Error *error) {
    Safetensors *contents = &file->contents;
    bool good = true;
    if (has_name_with(contents, "embedder.embedder.convolution.")) good = rename_all(contents, RESNET_RULES, error);
    else if (has_name_with(contents, "embeddings.patch_embeddings.projection.")) {
        file->from_transformers = true;
        good = rename_all(contents, VIT_RULES, error) && join_all_attention(contents, error);
    }
    return good || fail(error, "%s: %s", file->path, error->message);
}
