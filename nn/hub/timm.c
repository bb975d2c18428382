/* timm's config.json names an architecture, which is built in under the same name, and how its images were prepared:
 *
 *     {"architecture": "resnet34", "pretrained_cfg": {"input_size": [3, 224, 224], "crop_pct": 0.95, "mean": ...}}
 */
#include "nn/hub/config.h"

#include "base/counting.h"
#include "base/heap.h"
#include "base/text.h"
#include "nn/blocks.h"

#include <string.h>

/* Those of the built-in models that are the same as timm's of that name. */
static const char ARCHITECTURES[] =
    "resnet18|resnet34|resnet50|resnet101|resnext50_32x4d|densenet121|mobilenetv3_small_100|mobilenetv3_large_100|"
    "efficientnet_b0|convnext_tiny|vit_small_patch16_224|vit_base_patch16_224";

/* timm's other plain ViTs differ from those only in their sizes. */
static bool find_vit(const char *name, VitSizes *sizes) {
    static const struct {
        const char *name;
        int width, depth, heads;
    } families[] = {{"tiny", 192, 12, 3}, {"small", 384, 12, 6}, {"base", 768, 12, 12}, {"large", 1024, 24, 16}};
    static const struct {
        int patch;
        const char *ending;
    } kinds[] = {{8, "224"}, {16, "224"}, {16, "384"}, {32, "224"}, {32, "384"}, {14, "dinov2"}};
    for (int i = 0; i < COUNT_OF(families) * COUNT_OF(kinds); i++) {
        int family = i / COUNT_OF(kinds), kind = i % COUNT_OF(kinds), width = families[family].width;
        char known[64];
        snprintf(known, sizeof known, "vit_%s_patch%d_%s", families[family].name, kinds[kind].patch,
                 kinds[kind].ending);
        *sizes = (VitSizes){.patch = kinds[kind].patch,
                            .width = width,
                            .depth = families[family].depth,
                            .heads = families[family].heads,
                            .hidden = 4 * width,
                            .epsilon = 1e-6,
                            .qkv_bias = true,
                            .layer_scale = !strcmp(kinds[kind].ending, "dinov2")};
        if (!strcmp(name, known)) return true;
    }
    return false;
}

static char *model_text(Config *config, const char *name, ImageShape input) {
    VitSizes sizes;
    Model model;
    Error ignored;
    if (text_is_among(name, ARCHITECTURES) && model_load(name, &model, &ignored)) {
        char *text = text_with_input(model.text, input);
        model_free(&model);
        return text;
    }
    if (find_vit(name, &sizes)) return hub_vit_text(input, &sizes);
    char *known = heap_copy(ARCHITECTURES);
    for (char *at = known; (at = strchr(at, '|'));) *at = ' ';
    config_refuse(config,
                  "the architecture '%.100s' is not known. These of timm are: %s, and its other plain ViTs. For "
                  "another, export it with torch.onnx.export and give that file",
                  name, known);
    free(known);
    return NULL;
}

/* Those that change no result in evaluation, or only what the tensors' shapes and `input_size` tell as well. */
static const char HARMLESS_ARGUMENTS[] =
    "num_classes|in_chans|img_size|dynamic_img_size|strict_img_size|global_pool|drop_rate|drop_path_rate";

/* Anything else that was passed to the constructor may change the layers without changing a tensor's shape. */
static void check_arguments(Config *config, bool transformer) {
    const Json *root = config->object, *arguments = config_find(config, "model_args");
    const char *pool = transformer ? "token" : "avg";
    config_choice(config, "global_pool", pool);
    if (!arguments || arguments->type != JSON_OBJECT) return;
    for (int i = 0; i < arguments->count; i++)
        if (!text_is_among(arguments->items[i].key, HARMLESS_ARGUMENTS))
            config_refuse(config, "model_args changes %.60s; export this model with torch.onnx.export instead",
                          arguments->items[i].key);
    config->object = arguments;
    config_choice(config, "global_pool", pool);
    config->object = root;
}

static ImageShape read_input(Config *config) {
    double sizes[3] = {3, 224, 224};
    int count = config_list(config, "input_size", 1, 1 << 14, sizes, 3);
    if (count && count != 3) config_refuse(config, "input_size must be channels, height and width");
    return (ImageShape){(int32_t)sizes[0], (int32_t)sizes[1], (int32_t)sizes[2]};
}

void hub_read_timm(Config *config, WeightsFile *file) {
    const Json *architecture = config_find(config, "architecture");
    const char *name = architecture->type == JSON_STRING ? architecture->text : "";
    config_class_names(config, "label_names", file);

    /* Old folders have these keys at the top. */
    const Json *root = config->object, *preparation = config_find(config, "pretrained_cfg");
    if (preparation) config->object = preparation;
    ImageShape input = read_input(config);
    file->model_text = safetensors_own(&file->contents, model_text(config, name, input));
    file->has_fit = true;
    file->fit = (Fit){.mode = config_choice(config, "crop_mode", "center|squash") ? FIT_STRETCH : FIT_CROP,
                      .interpolation = config_choice(config, "interpolation", "bicubic|bilinear") ? INTERPOLATE_BILINEAR
                                                                                                  : INTERPOLATE_BICUBIC,
                      .crop_share = config_real(config, "crop_pct", 0.5, 1, 0.875)};
    file->has_normalization = config_find(config, "mean") && config_find(config, "std");
    config_channels(config, "mean", input.c, -1000, file->normalization.mean);
    config_channels(config, "std", input.c, 1e-6, file->normalization.std);
    config->object = root;
    check_arguments(config, !strncmp(name, "vit_", 4));
}
