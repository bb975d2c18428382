/* transformers' config.json gives a model's sizes, from which its text is written here, with timm's tensor names.
 * preprocessor_config.json says how images were prepared. The defaults of missing keys are that library's. */
#include "nn/hub/config.h"

#include "base/file.h"
#include "base/heap.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

enum { MAX_SIDE = 1 << 14, MAX_WIDTH = 1 << 16, MAX_STAGES = 8, MAX_DEPTH = 200 };

typedef enum { FAMILY_RESNET, FAMILY_VIT, FAMILY_DINOV2 } Family;

static const char RESNET_BLOCKS[] =
    "defaults steps=200 batch-size=64 lr=0.01 momentum=0.9 weight-decay=1e-4 schedule=constant\n"
    "\n"
    "block conv_bn conv bn out kernel=1 stride=1\n"
    "  conv {conv} out={out} kernel={kernel} stride={stride} pad={kernel // 2} bias=no init=kaiming\n"
    "  batchnorm {bn}\n"
    "end\n"
    "\n"
    "block unit out stride\n"
    "  if bottleneck\n"
    "    conv_bn conv=conv1 bn=bn1 out={out // 4} stride={stride_first ? stride : 1}\n"
    "    relu\n"
    "    conv_bn conv=conv2 bn=bn2 out={out // 4} kernel=3 stride={stride_first ? 1 : stride}\n"
    "    relu\n"
    "    conv_bn conv=conv3 bn=bn3 out={out}\n"
    "  else\n"
    "    conv_bn conv=conv1 bn=bn1 out={out} kernel=3 stride={stride}\n"
    "    relu\n"
    "    conv_bn conv=conv2 bn=bn2 out={out} kernel=3\n"
    "  end\n"
    "  if stride > 1 || out != channels\n"
    "    conv_bn conv=downsample.0 bn=downsample.1 from=in out={out} stride={stride}\n"
    "    add with=bn{2 + bottleneck}\n"
    "  else\n"
    "    add with=in\n"
    "  end\n"
    "  relu\n"
    "  let channels={out}\n"
    "end\n"
    "\n"
    "block stage out count stride\n"
    "  repeat count as i\n"
    "    unit {i} out={out} stride={i == 0 ? stride : 1}\n"
    "  end\n"
    "end\n"
    "\n"
    "conv_bn conv=conv1 bn=bn1 out={channels} kernel=7 stride=2\n"
    "relu\n"
    "maxpool stem kernel=3 stride=2 pad=1\n";

static const char VIT_BLOCKS[] =
    "defaults steps=200 batch-size=64 optimizer=adamw lr=0.0001 weight-decay=0.05 schedule=constant\n"
    "\n"
    "# Where the head reads only the class token, the others are left out after the last attention.\n"
    "block encoder last\n"
    "  layernorm norm1 eps={eps}\n"
    "  tokenlinear attn.qkv out={3 * width} bias={qkv_bias} init=transformer\n"
    "  attention attn heads={heads}\n"
    "  if last\n"
    "    tokens skip from=in\n"
    "    tokens from=attn\n"
    "  end\n"
    "  tokenlinear attn.proj out={width} init=transformer\n"
    "  if layer_scale\n"
    "    layerscale ls1.gamma\n"
    "  end\n"
    "  if last\n"
    "    add attended with=skip\n"
    "  else\n"
    "    add attended with=in\n"
    "  end\n"
    "  layernorm norm2 eps={eps}\n"
    "  tokenlinear mlp.fc1 out={hidden} init=transformer\n"
    "  gelu\n"
    "  tokenlinear mlp.fc2 out={width} init=transformer\n"
    "  if layer_scale\n"
    "    layerscale ls2.gamma\n"
    "  end\n"
    "  add with=attended\n"
    "end\n"
    "\n"
    "patches patch_embed.proj out={width} kernel={patch}\n"
    "classtoken cls_token\n"
    "position pos_embed\n"
    "repeat depth as i\n"
    "  encoder blocks.{i} last={i == depth - 1 && !joins_mean}\n"
    "end\n"
    "layernorm norm eps={eps}\n"
    "if joins_mean\n"
    "  tokens first=1 count=0\n"
    "  globalpool mean\n"
    "  tokens from=norm\n"
    "  concat with=mean\n"
    "end\n"
    "linear head out=classes init=transformer\n";

static FILE *open_text(HeapText *text, ImageShape input) {
    FILE *out = heap_text_open(text);
    fprintf(out, "# From a hub's config.json. The default length is a timing run: give --epochs to train.\n");
    fprintf(out, "input %dx%dx%d\n", input.c, input.h, input.w);
    return out;
}

static char *resnet_text(Config *config, ImageShape input) {
    double widths[MAX_STAGES] = {256, 512, 1024, 2048}, depths[MAX_STAGES] = {3, 4, 6, 3};
    int listed = config_list(config, "depths", 1, MAX_DEPTH, depths, MAX_STAGES), stages = listed ? listed : 4;
    listed = config_list(config, "hidden_sizes", 1, MAX_WIDTH, widths, MAX_STAGES);
    if ((listed ? listed : 4) != stages) config_refuse(config, "depths and hidden_sizes differ in length");
    config_choice(config, "hidden_act", "relu");
    HeapText text;
    FILE *out = open_text(&text, input);
    fprintf(out, "let channels=%d", config_integer(config, "embedding_size", 1, MAX_WIDTH, 64));
    fprintf(out, " bottleneck=%d", !config_choice(config, "layer_type", "bottleneck|basic"));
    fprintf(out, " stride_first=%d\n%s", config_flag(config, "downsample_in_bottleneck", false), RESNET_BLOCKS);
    bool halves_first = config_flag(config, "downsample_in_first_stage", false);
    for (int i = 0; i < stages; i++)
        fprintf(out, "stage layer%d out=%g count=%g stride=%d\n", i + 1, widths[i], depths[i],
                i || halves_first ? 2 : 1);
    fputs("globalpool\nlinear fc out=classes\n", out);
    return heap_text_close(&text);
}

char *hub_vit_text(ImageShape input, const VitSizes *sizes) {
    HeapText text;
    FILE *out = open_text(&text, input);
    fprintf(out, "let patch=%d width=%d depth=%d heads=%d hidden=%d eps=%.9g\n", sizes->patch, sizes->width,
            sizes->depth, sizes->heads, sizes->hidden, sizes->epsilon);
    fprintf(out, "let qkv_bias=%s layer_scale=%d joins_mean=%d\n%s", sizes->qkv_bias ? "yes" : "no", sizes->layer_scale,
            sizes->joins_mean, VIT_BLOCKS);
    return heap_text_close(&text);
}

static char *vit_text(Config *config, ImageShape input, bool dinov2) {
    VitSizes sizes = {.patch = config_integer(config, "patch_size", 1, 255, dinov2 ? 14 : 16),
                      .width = config_integer(config, "hidden_size", 1, MAX_WIDTH, 768),
                      .depth = config_integer(config, "num_hidden_layers", 1, MAX_DEPTH, 12),
                      .heads = config_integer(config, "num_attention_heads", 1, MAX_WIDTH, 12),
                      .epsilon = config_real(config, "layer_norm_eps", 0, 1, dinov2 ? 1e-6 : 1e-12),
                      .qkv_bias = config_flag(config, "qkv_bias", true),
                      .layer_scale = dinov2,
                      .joins_mean = dinov2};
    sizes.hidden = dinov2 ? (int)(sizes.width * config_real(config, "mlp_ratio", 0, 64, 4))
                          : config_integer(config, "intermediate_size", 1, 4 * MAX_WIDTH, 3072);
    config_choice(config, "hidden_act", "gelu");
    if (config_flag(config, "use_swiglu_ffn", false)) config_refuse(config, "use_swiglu_ffn cannot be read");
    return hub_vit_text(input, &sizes);
}

/* A size is a number, a pair, {"height", "width"} or {"shortest_edge"}. The last sets only `h`. */
static Extent read_size(Config *config, const char *key, Extent usual, bool number_is_shortest) {
    const Json *outer = config->object, *size = config_find(config, key);
    if (!size) return usual;
    if (size->type != JSON_OBJECT) {
        double sides[2] = {1, 1};
        bool pair = config_list(config, key, 1, MAX_SIDE, sides, 2) == 2;
        return (Extent){(int32_t)sides[0], pair ? (int32_t)sides[1] : number_is_shortest ? 0 : (int32_t)sides[0]};
    }
    config->object = size;
    Extent extent = {config_integer(config, "shortest_edge", 1, MAX_SIDE, 0), 0};
    if (!extent.h)
        extent =
            (Extent){config_integer(config, "height", 1, MAX_SIDE, 0), config_integer(config, "width", 1, MAX_SIDE, 0)};
    if (!extent.h || (!extent.w && config_find(config, "height")) || config_find(config, "longest_edge")) {
        config_refuse(config, "%s must give a shortest_edge, or a height and a width", key);
        extent = usual;
    }
    config->object = outer;
    return extent;
}

/* ConvNextImageProcessor, which ResNets use, crops below a size of 384 and stretches from there on. */
static Extent read_convnext_fit(Config *config, Fit *fit) {
    int32_t side = read_size(config, "size", (Extent){384, 0}, true).h;
    fit->mode = side < 384 ? FIT_CROP : FIT_STRETCH;
    fit->crop_share = side < 384 ? config_real(config, "crop_pct", 0.5, 1, 0.875) : 1;
    return (Extent){side, side};
}

/* BitImageProcessor, which DINOv2 uses, scales the shorter side and crops. ViTImageProcessor stretches. */
static Extent read_plain_fit(Config *config, bool bit, Fit *fit) {
    Extent scaled = read_size(config, "size", (Extent){224, bit ? 0 : 224}, bit), input = scaled;
    if (config_flag(config, "do_center_crop", bit)) input = read_size(config, "crop_size", (Extent){224, 224}, false);
    fit->mode = scaled.w ? FIT_STRETCH : FIT_CROP;
    fit->crop_share =
        floor(1e9 * input.h / scaled.h) / 1e9; /* so that the size that follows from it rounds down to this */
    if (input.w && input.h <= scaled.h && 2 * input.h >= scaled.h &&
        input.w * scaled.h == input.h * (scaled.w ? scaled.w : scaled.h))
        return input;
    config_refuse(config,
                  "size and crop_size must have one aspect ratio, and the crop must keep from half to all of a side");
    return (Extent){1, 1};
}

static void read_normalization(Config *config, int channels, WeightsFile *file) {
    Normalization *normalization = &file->normalization;
    bool wanted = config_flag(config, "do_normalize", true);
    for (int c = 0; c < NORMALIZED_CHANNELS; c++) normalization->std[c] = 1;
    if (wanted) {
        config_channels(config, "image_mean", channels, -1000, normalization->mean);
        config_channels(config, "image_std", channels, 1e-6, normalization->std);
    }
    file->has_normalization = !wanted || (config_find(config, "image_mean") && config_find(config, "image_std"));
    double white = 255;
    if (config_flag(config, "do_rescale", true)) white *= config_real(config, "rescale_factor", 1e-6, 1, 1.0 / 255);
    for (int c = 0; c < NORMALIZED_CHANNELS; c++) {
        normalization->mean[c] = (float)(normalization->mean[c] / white);
        normalization->std[c] = (float)(normalization->std[c] / white);
    }
}

static void read_processor(Config *config, Family family, ImageShape *input, WeightsFile *file) {
    enum { BILINEAR = 2, BICUBIC = 3 }; /* Pillow's numbers */
    const Json *type = config_find(config, "image_processor_type");
    if (!type) type = config_find(config, "feature_extractor_type");
    const char *const usual[] = {[FAMILY_RESNET] = "ConvNext", [FAMILY_VIT] = "ViT", [FAMILY_DINOV2] = "Bit"};
    const char *name = type && type->text ? type->text : usual[family];
    bool convnext = !strncmp(name, "ConvNext", 8), bit = !strncmp(name, "Bit", 3), vit = !strncmp(name, "ViT", 3);
    if (!convnext && !bit && !vit)
        config_refuse(config, "%.60s is not known; those of ConvNext, ViT and Bit are", name);

    file->has_fit = true;
    file->fit.crop_rounding = CROP_DOWN;
    Extent size = convnext ? read_convnext_fit(config, &file->fit) : read_plain_fit(config, bit, &file->fit);
    if (config_flag(config, "do_resize", true)) *input = (ImageShape){input->c, size.h, size.w};
    else file->fit = (Fit){.crop_share = 1};
    int filter = config_integer(config, "resample", BILINEAR, BICUBIC, vit ? BILINEAR : BICUBIC);
    file->fit.interpolation = filter == BICUBIC ? INTERPOLATE_BICUBIC : INTERPOLATE_BILINEAR;
    read_normalization(config, input->c, file);
}

static void read_preprocessor(Config *config, Family family, ImageShape *input, WeightsFile *file) {
    char *path = heap_format("%s/preprocessor_config.json", file->path);
    if (file_exists(path) && !config->failed) {
        Config processor;
        config->failed = !config_open(file->path, "preprocessor_config.json", &processor, config->error);
        if (!config->failed) read_processor(&processor, family, input, file);
        config->failed |= processor.failed;
        config_close(&processor);
    }
    free(path);
}

void hub_read_transformers(Config *config, WeightsFile *file) {
    const Json *type = config_find(config, "model_type");
    unsigned family = FAMILY_RESNET;
    Error ignored;
    if (!type || !type->text) config_refuse(config, "it has neither timm's architecture nor transformers' model_type");
    else if (!text_to_choice(type->text, "resnet|vit|dinov2", &family, &ignored))
        config_refuse(config,
                      "the architecture '%.100s' is not known. These of transformers are: resnet, vit and dinov2. For "
                      "another, export it with torch.onnx.export and give that file",
                      type->text);
    Extent size = read_size(config, "image_size", (Extent){224, 224}, false);
    ImageShape input = {config_integer(config, "num_channels", 1, NORMALIZED_CHANNELS, 3), size.h, size.w};
    read_preprocessor(config, (Family)family, &input, file);
    config_class_names(config, "id2label", file);
    char *text =
        family == FAMILY_RESNET ? resnet_text(config, input) : vit_text(config, input, family == FAMILY_DINOV2);
    file->model_text = safetensors_own(&file->contents, text);
}
