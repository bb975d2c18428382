#include "cli/flags/job_flags.h"

#include "base/text.h"

#include <string.h>

static bool parse_channel(const Option *option, const char *text, void *field, Error *error) {
    ChannelValues *values = field;
    if (values->count == NORMALIZED_CHANNELS) return fail(error, "it takes at most %d numbers", NORMALIZED_CHANNELS);
    return parse_float(option, text, &values->items[values->count++], error);
}

static bool parse_channels(const Option *option, const char *text, void *field, Error *error) {
    *(ChannelValues *)field = (ChannelValues){0};
    return parse_each(option, text, field, parse_channel, error);
}

static bool parse_augment(const Option *option, const char *text, void *field, Error *error) {
    (void)option;
    return augment_parse(text, field, error);
}

static bool parse_optimizer(const Option *option, const char *text, void *field, Error *error) {
    unsigned index;
    if (!text_to_choice(text, option->value, &index, error)) return false;
    Optimizer *optimizer = field;
    optimizer->adamw = index == 1;
    optimizer->muon = index == 2;
    return true;
}

static bool parse_image_size(const Option *option, const char *text, void *field, Error *error) {
    const Attribute sides = {option->name, ATTRIBUTE_EXTENT, .least = 1, .most = 1 << 14};
    AttributeValue value;
    if (!attribute_parse(&sides, text, &value, error)) return false;
    *(Extent *)field = (Extent){(int32_t)value.first, (int32_t)value.second};
    return true;
}

static const Option model_table[] = {
    {"model", "NAME|FILE",
     "A built-in model, a model file, or an ONNX file or a hub's folder with its weights. Default: the one that the "
     "weights were saved with, else lenet",
     FIELD(JobFlags, model)},
    {"image-size", "N|HxW",
     "The height and width of the input, in place of the model's own. It is saved with the weights",
     CUSTOM(JobFlags, image_size, parse_image_size)},
    {0},
};
const OptionGroup model_options = {"Model and data", model_table};

static const Option data_table[] = {
    {"data", "PATH|digits|synthetic",
     "A folder of images, in class folders or with a table of labels; IDX, CIFAR, .npz or CSV files; digits that "
     "ringtrain draws itself; or noise, for timing",
     FIELD(JobFlags, data), .initial = "digits"},
    {"labels", "FILE|none",
     "A CSV or JSON Lines table of file names and labels, or none to go by the folders. Default: the table beside the "
     "images, if there is one",
     FIELD(JobFlags, labels)},
    {"label-column", "NAME[,NAME...]",
     "The table's column of labels, by title or number; or a column of 0 and 1 for each class",
     FIELD(JobFlags, label_columns)},
    {"multi-label", NULL, "An image may have any number of classes. Default: as the weights were trained",
     FIELD(JobFlags, multi_label)},
    {"skip-bad-images", NULL, "Leave out and count the images that do not decode, instead of stopping",
     FIELD(JobFlags, skip_bad_images)},
    {"stream", NULL, "Decode images batch by batch, even if all would fit in memory", FIELD(JobFlags, stream)},
    {"cache", "auto|host",
     "Keep decoded images on the GPUs and then in host memory, as far as either has room; or only on the host",
     FIELD(JobFlags, route.cache), .initial = "auto"},
    {"decode", "auto|gpu|cpu", "Who decodes baseline JPEGs. The pixels are the same", FIELD(JobFlags, route.decode),
     .initial = "auto"},
    {0},
};
const OptionGroup data_options = {"Model and data", data_table};

#define RECIPE_TITLE "Recipe (a model's own defaults replace those below)"

static const Option pass_table[] = {
    {"batch-size", "N", "Images for each worker in a step", FIELD(JobFlags, recipe.batch), RANGE(1, 1 << 20),
     .initial = "64"},
    {"precision", "auto|bf16|fp32", "Of activations and matrix products; auto is bf16 where there are tensor cores",
     FIELD(JobFlags, precision), .initial = "auto"},
    {"mean", "X[,X...]",
     "Subtracted from pixels / 255, for all channels or for each. Default: that of the weights, else of the training "
     "set",
     CUSTOM(JobFlags, mean, parse_channels), RANGE(-1000, 1000)},
    {"std", "X[,X...]", "Divides them after that. Default: likewise", CUSTOM(JobFlags, std, parse_channels),
     RANGE(1e-6, 1000)},
    {"fit", "crop|pad|stretch",
     "For an image of another shape than the input: cut its edges off, add black bars, or distort it. Default: that of "
     "the weights, else crop",
     FIELD(JobFlags, fit.mode)},
    {"crop-share", "X",
     "How much of a scaled photo's side the crop keeps. Default: likewise, else 0.875 from 128 pixels on",
     FIELD(JobFlags, fit.crop_share), RANGE(0.5, 1)},
    {"interpolation", "bilinear|bicubic", "Of scaling. Default: likewise, else bilinear",
     FIELD(JobFlags, fit.interpolation)},
    {"crop-rounding", "even|down",
     "Of a crop that would start at half a pixel: as torchvision, or as transformers. Default: likewise, else even",
     FIELD(JobFlags, fit.crop_rounding)},
    {"tta", NULL,
     "Score an image by the mean logits of six views: as it is, and moved a pixel each way, each also mirrored",
     FIELD(JobFlags, recipe.tta)},
    {0},
};
const OptionGroup pass_options = {RECIPE_TITLE, pass_table};

static const Option recipe_table[] = {
    {"epochs", "N", "Passes over the training set", FIELD(JobFlags, recipe.epochs), RANGE(1, 1e6), .initial = "1"},
    {"steps", "N", "Train for this many steps instead", FIELD(JobFlags, recipe.steps), RANGE(1, 1e9)},
    {"seed", "N", "Of the first weights, shuffling, augmentation and dropout", FIELD(JobFlags, recipe.seed),
     .initial = "1"},
    {"optimizer", "sgd|adamw|muon",
     "With PyTorch's formulas. muon is for hidden layers' matrices, and leaves the rest to SGD",
     CUSTOM(JobFlags, recipe.optimizer, parse_optimizer), .initial = "sgd"},
    {"lr", "X", "The learning rate. It is not scaled with the number of workers", FIELD(JobFlags, recipe.learning_rate),
     .initial = "0.01"},
    {"momentum", "X", "Of SGD", FIELD(JobFlags, recipe.optimizer.momentum), RANGE(0, 1), .initial = "0"},
    {"nesterov", NULL, "Use Nesterov's form of momentum", FIELD(JobFlags, recipe.optimizer.nesterov)},
    {"muon-momentum", "X", "Of Muon, in Nesterov's form", FIELD(JobFlags, recipe.muon.momentum), RANGE(0, 1),
     .initial = "0.95"},
    {"muon-rounds", "N", "Of the iteration that makes Muon's step orthogonal", FIELD(JobFlags, recipe.muon.rounds),
     RANGE(1, 20), .initial = "5"},
    {"muon-rescale", NULL, "Before each step of Muon, bring a matrix of N rows to the norm sqrt(N)",
     FIELD(JobFlags, recipe.muon.rescale)},
    {"weight-decay", "X", "Of the parameters that --decay names", FIELD(JobFlags, recipe.optimizer.weight_decay),
     .initial = "0"},
    {"decay", "all|matrices", "What decays: every trained parameter, or all but biases, scales and embeddings",
     FIELD(JobFlags, recipe.decay), .initial = "all"},
    {"freeze", "none|backbone|batchnorm|PATTERN[,...]",
     "Do not train these: all but the last layer, every BatchNorm, or the layers and parameters with names such as "
     "layer1 or '*.bias'",
     FIELD(JobFlags, recipe.freeze)},
    {"backbone-lr-scale", "X", "Multiplies the learning rate of all but the last layer",
     FIELD(JobFlags, recipe.backbone_rate_scale), RANGE(1e-9, 1000), .initial = "1"},
    {"clip-grad", "X", "Scale the whole gradient down to this norm where it is larger; 0 never does",
     FIELD(JobFlags, recipe.clip_norm), RANGE(0, 1e9), .initial = "0"},
    {"accumulate", "N", "Add up the gradients of this many batches for each step", FIELD(JobFlags, recipe.accumulate),
     RANGE(1, 4096), .initial = "1"},
    {"ema", "DECAY",
     "Evaluate and save a moving average of the weights, which keeps this share of itself each step; 0 keeps none",
     FIELD(JobFlags, recipe.optimizer.ema_decay), RANGE(0, 0.9999999), .initial = "0"},
    {"label-smoothing", "X", "The share of each target that is spread over all classes",
     FIELD(JobFlags, recipe.label_smoothing), RANGE(0, 1), .initial = "0"},
    {"schedule", "constant|cosine|step|linear",
     "Cosine and linear fall to 0 at the end; step divides by 10 after each third", FIELD(JobFlags, recipe.schedule),
     .initial = "constant"},
    {"warmup-epochs", "X", "Raise the learning rate linearly for this long first",
     FIELD(JobFlags, recipe.warmup_epochs), RANGE(0, 1e6), .initial = "0"},
    {"augment", "none|NAME,...",
     "Random changes to training images: any of resized-crop, crop, flip, vflip, alt-flip, rotate, shift, color and "
     "erase",
     CUSTOM(JobFlags, recipe.augment, parse_augment), .initial = "none"},
    {"mixup", "ALPHA", "Blend pairs of images and their labels, by a share from Beta(ALPHA, ALPHA)",
     FIELD(JobFlags, recipe.mixing.mixup), RANGE(0, 1000), .initial = "0"},
    {"cutmix", "ALPHA", "Likewise, by pasting a box from one into the other", FIELD(JobFlags, recipe.mixing.cutmix),
     RANGE(0, 1000), .initial = "0"},
    {"sync-batchnorm", "auto|yes|no",
     "Take BatchNorm's statistics over all workers' images. auto does where a worker has fewer than 16",
     FIELD(JobFlags, recipe.sync_batchnorm), .initial = "auto"},
    {"eval-once", NULL, "Score only the final weights, not each epoch's", FIELD(JobFlags, recipe.eval_once)},
    {"no-shuffle", NULL, "Take the samples in the order of the files", FIELD(JobFlags, recipe.no_shuffle)},
    {"no-fusion", NULL, "Run each layer by itself, to see what fusing them gains", FIELD(JobFlags, no_fusion)},
    {0},
};
const OptionGroup recipe_options = {RECIPE_TITLE, recipe_table};

static const Option *find_default(const char *key, Error *error) {
    const Option *const tables[] = {pass_table, recipe_table, NULL};
    Suggestion suggestion = {.typed = key};
    for (const Option *const *table = tables; *table; table++) {
        for (const Option *option = *table; option->name; option++) {
            if (strcmp(option->name, key) == 0) return option;
            suggestion_consider(&suggestion, option->name);
        }
    }
    error_set(error, STATUS_BAD_INPUT, "'%s' is not a flag that a model can set%s", key,
              *suggestion.advice ? suggestion.advice : "; those are under Recipe in 'ringtrain train --help'");
    return NULL;
}

/* A default that the command line overrides is still read, so that a model is either right or wrong. */
static bool apply_default(JobFlags *flags, const Invocation *invocation, const ModelDefault *entry, Error *error) {
    const Option *option = find_default(entry->key, error);
    if (!option) return false;
    if (option->value && !entry->value) return fail(error, "%s needs a value: %s", entry->key, option->value);
    JobFlags unused = {0};
    char *target = (char *)(invocation_given(invocation, entry->key) ? &unused : flags);
    return option->parse(option, entry->value, target + option->offset, error) ||
           fail(error, "%s: %s", entry->key, error->message);
}

static bool check_channels(const char *name, const ChannelValues *values, const Model *model, Error *error) {
    if (values->count <= 1 || values->count == model->input.c) return true;
    return fail(error, "--%s has %d numbers, but the input of %s has %d channel%s", name, values->count, model->source,
                model->input.c, plural(model->input.c));
}

static bool settle_optimizer(Recipe *recipe, const Invocation *invocation, Error *error) {
    Optimizer *optimizer = &recipe->optimizer;
    if (optimizer->adamw) {
        if (invocation_given(invocation, "momentum") || invocation_given(invocation, "nesterov"))
            warning("--momentum and --nesterov belong to SGD; AdamW's betas are 0.9 and 0.999");
        if (invocation_given(invocation, "optimizer") && !invocation_given(invocation, "lr"))
            warning("the default learning rate, %g, may not suit AdamW; try --lr 0.001", recipe->learning_rate);
        optimizer->momentum = 0;
    } else if (optimizer->nesterov && optimizer->momentum == 0 && invocation_given(invocation, "nesterov")) {
        return fail(error, "--nesterov needs a --momentum above 0");
    }
    optimizer->nesterov &= optimizer->momentum > 0;
    return true;
}

bool job_flags_complete(JobFlags *flags, const Invocation *invocation, const Model *model, Error *error) {
    for (const ModelDefault *entry = model->defaults; entry < model->defaults + model->default_count; entry++)
        if (!apply_default(flags, invocation, entry, error))
            return fail(error, "%s:%d: %s", model->source, entry->line, error->message);
    if (invocation_given(invocation, "epochs") && !invocation_given(invocation, "steps")) flags->recipe.steps = 0;
    return check_channels("mean", &flags->mean, model, error) && check_channels("std", &flags->std, model, error) &&
           settle_optimizer(&flags->recipe, invocation, error);
}
