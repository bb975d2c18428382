/* Each line is drawn blindly, and kept if the model is still valid with it. */
#include "tests/hard/random_model.h"

#include "base/counting.h"
#include "base/heap.h"
#include "base/text.h"
#include "cu/conv/conv.h"
#include "cu/random.h"
#include "nn/model.h"

#include <math.h>
#include <string.h>

typedef struct {
    ModelRange range;
    uint64_t key, draws;
    char *text;
    int layers;
} Draft;

static int below(Draft *draft, int count) { return (int)(random_draw(draft->key, draft->draws++) % (uint64_t)count); }

/* Small ones as often as large ones. */
static int size_up_to(Draft *draft, int most) { return (int)pow(most + 1, below(draft, 1000) / 1000.0); }

/* Half of them are powers of two, at which the fastest kernels take over. */
static int draw_channels(Draft *draft) {
    int channels = size_up_to(draft, draft->range.most_channels);
    return below(draft, 2) ? channels : 1 << (int)log2(channels);
}

static char *draw_window(Draft *draft, bool pool) {
    if (below(draft, 2)) return heap_copy(pool ? "kernel=2" : "kernel=3 pad=1");
    int kernel = size_up_to(draft, draft->range.most_window);
    int stride = below(draft, 2) ? 1 : size_up_to(draft, draft->range.most_window);
    int pad = below(draft, pool ? kernel / 2 + 1 : kernel + 1);
    if (below(draft, 2)) return heap_format("kernel=%d stride=%d pad=%d", kernel, stride, pad);
    int width = size_up_to(draft, draft->range.most_window), stride_w = size_up_to(draft, 3);
    return heap_format("kernel=%dx%d stride=%dx%d pad=%dx%d %s", kernel, width, stride, stride_w, pad, width / 2,
                       pool              ? "ceil=yes"
                       : below(draft, 2) ? "dilation=2x3"
                                         : "");
}

static char *draw_keys(Draft *draft, const char *type, const Model *so_far) {
    bool pool = strstr(type, "pool"), conv = !strcmp(type, "conv");
    if (text_is_among(type, "add|mul|concat"))
        return heap_format("with=%s", so_far->layers[below(draft, draft->layers + 1)].name);
    if (text_is_among(type, "dropout|droppath")) return heap_format("p=0.%d", below(draft, 5));
    if (!strcmp(type, "layerscale")) return heap_copy("value=0.7");
    if (!strcmp(type, "layernorm")) return heap_copy("eps=0.1"); /* or one over a tiny deviation magnifies rounding */
    if (!strcmp(type, "groupnorm")) return heap_format("groups=%d eps=0.1", size_up_to(draft, 4));
    if (!strcmp(type, "tokens")) return heap_format("first=%d count=%d", below(draft, 3), below(draft, 3));
    if (!strcmp(type, "patches")) return heap_format("out=%d kernel=%d", draw_channels(draft), size_up_to(draft, 4));
    if (!conv && strcmp(type, "linear") != 0) return pool && *type != 'g' ? draw_window(draft, true) : heap_format(" ");

    int out = below(draft, 3) ? draw_channels(draft) : so_far->layers[draft->layers].shape.c;
    char *window = conv ? draw_window(draft, false) : NULL;
    int groups = below(draft, 2) ? 1 : common_divisor(out, so_far->layers[draft->layers].shape.c);
    const char *bias = below(draft, 3) ? "yes" : "no";
    char *keys = conv ? heap_format("out=%d bias=%s %s groups=%d", out, bias, window, groups)
                      : heap_format("out=%d bias=%s", out, bias);
    free(window);
    return keys;
}

/* Attention comes with the layer that makes its queries, keys and values. */
static char *draw_lines(Draft *draft, const char *type, const Model *so_far) {
    if (!strcmp(type, "attention")) {
        int heads = size_up_to(draft, 3), size = VECTOR * size_up_to(draft, 8);
        return heap_format("tokenlinear n%d out=%d\nattention n%d heads=%d\n", draft->layers, 3 * heads * size,
                           draft->layers + 1, heads);
    }
    char *keys = draw_keys(draft, type, so_far), *line = heap_format("%s n%d %s\n", type, draft->layers, keys);
    free(keys);
    return line;
}

static char *with_head(const char *text) { return heap_format("%slinear head out=classes\n", text); }

static bool try_model(const char *text, Model *model) {
    Error ignored;
    char *whole = with_head(text);
    bool valid = model_parse("random", whole, model, &ignored) && model_resolve(model, 10, &ignored);
    free(whole);
    return valid;
}

/* Takes `lines`. */
static void add_if_valid(Draft *draft, Model *so_far, char *lines) {
    char *longer = heap_format("%s%s", draft->text, lines);
    free(lines);
    Model model;
    bool valid = try_model(longer, &model);
    model_free(valid ? so_far : &model);
    free(valid ? draft->text : longer);
    if (valid) *so_far = model, draft->text = longer, draft->layers = model.layer_count - 1;
}

static void draw_layer(Draft *draft, Model *so_far) {
    static const char *const types[] = {
        "conv",      "conv",       "conv",     "conv",    "relu",     "relu",       "relu",      "add",
        "add",       "add",        "maxpool",  "maxpool", "avgpool",  "dropout",    "linear",    "batchnorm",
        "batchnorm", "globalpool", "mul",      "concat",  "silu",     "gelu",       "hardswish", "layernorm",
        "groupnorm", "layerscale", "droppath", "patches", "position", "classtoken", "tokens",    "attention"};
    const char *type = types[below(draft, COUNT_OF(types))];
    bool flattens = !strcmp(type, "linear") || !strcmp(type, "globalpool");
    ImageShape last = so_far->layers[draft->layers].shape;
    if (!strcmp(type, "attention") && last.h * last.w > 300) return; /* too slow to simulate */
    if ((flattens && 2 * draft->layers < draft->range.layers) || (*type == 'b' && !draft->range.batchnorm)) return;

    add_if_valid(draft, so_far, draw_lines(draft, type, so_far));
}

/* The pieces that today's convolutional networks are made of, in which most of the graph's rewrites apply. */
static void draw_backbone_layer(Draft *draft, Model *so_far) {
    static const char *const functions[] = {"relu", "relu", "silu", "hardswish", "sigmoid"};
    static const int widths[] = {8, 8, 8, 16, 12};
    const char *function = functions[below(draft, COUNT_OF(functions))], *last = so_far->layers[draft->layers].name;
    const char *earlier = so_far->layers[draft->layers - below(draft, (int)smaller(draft->layers + 1, 6))].name;
    int n = draft->layers, channels = so_far->layers[n].shape.c, width = widths[below(draft, COUNT_OF(widths))];
    char *choices[] = {
        heap_format("batchnorm n%d\n", n),
        heap_format("batchnorm n%d\n%s n%d\n", n, function, n + 1),
        heap_format("batchnorm n%d\n%s n%d\nconv n%d out=%d kernel=1\n", n, function, n + 1, n + 2, width),
        heap_format("conv n%d from=%s out=%d kernel=1\n", n, earlier, width),
        heap_format("conv n%d out=%d kernel=3 pad=1 groups=%d\n", n, channels, channels),
        heap_format("globalpool n%d\nsigmoid n%d\nmul n%d with=%s\n", n, n + 1, n + 2, last),
        heap_format("concat n%d with=%s\n", n, earlier),
        heap_format("concat n%d from=%s with=%s\n", n, earlier, last),
        heap_format("add n%d with=%s\n", n, earlier),
        heap_format("conv n%d out=%d kernel=1 bias=no\nbatchnorm n%d\n", n, 2 * width, n + 1),
        heap_format("conv n%d out=8 kernel=1\nbatchnorm n%d\nconv n%d out=%d kernel=1 bias=no\nbatchnorm n%d\n"
                    "add n%d with=%s\n",
                    n, n + 1, n + 2, channels, n + 3, n + 4, last),
        heap_format("conv n%d out=%d kernel=1 stride=2\nconv n%d from=%s out=%d kernel=%s stride=2\nadd n%d with=n%d\n",
                    n, width, n + 1, last, width, below(draft, 2) ? "1" : "3 pad=1", n + 2, n),
        heap_format("maxpool n%d kernel=%s\n", n, below(draft, 2) ? "2" : "3 stride=1 pad=1"),
    };
    int chosen = below(draft, COUNT_OF(choices));
    for (int i = 0; i < COUNT_OF(choices); i++)
        if (i == chosen && channels <= draft->range.most_channels) add_if_valid(draft, so_far, choices[i]);
        else free(choices[i]);
    if (channels > draft->range.most_channels) add_if_valid(draft, so_far, heap_format("conv n%d out=8 kernel=1\n", n));
}

static char *draw_input(Draft *draft) {
    int most = draft->range.most_side, height = 1 + below(draft, most);
    int channels = below(draft, 2) ? 3 : draw_channels(draft);
    return heap_format("input %dx%dx%d\n", channels, height, below(draft, 2) ? height : size_up_to(draft, most));
}

static char *complete(Draft *draft, Model *so_far, void (*draw)(Draft *, Model *)) {
    while (draft->layers < draft->range.layers) draw(draft, so_far);
    char *whole = with_head(draft->text);
    model_free(so_far);
    free(draft->text);
    return whole;
}

char *random_model(ModelRange range, uint64_t key) {
    Draft draft = {.range = range, .key = key};
    Model so_far;
    while (!try_model(draft.text = draw_input(&draft), &so_far)) {
        model_free(&so_far);
        free(draft.text);
    }
    return complete(&draft, &so_far, draw_layer);
}

char *random_backbone(uint64_t key) {
    Draft draft = {{.layers = 14, .most_channels = 40},
                   key,
                   .text = heap_copy("input 3x8x8\nconv n0 out=8 kernel=1\n"),
                   .layers = 1};
    Model so_far;
    try_model(draft.text, &so_far);
    return complete(&draft, &so_far, draw_backbone_layer);
}
