#include "cli/flags/learning.h"

#include "base/heap.h"
#include "base/text.h"

#include <string.h>

/* Not parse_text(), which stands for a path. The numbers are read once the classes are known. */
static bool parse_later(const Option *option, const char *text, void *field, Error *error) {
    (void)option, (void)error;
    *(const char **)field = text;
    return true;
}

static const Option learning_table[] = {
    {"keep", "last|best",
     "End on the last weights, or on those of the epoch with the best balanced accuracy on the validation split. "
     "Default: best with --patience, or in fine-tuning on a set with val and test splits; else last",
     FIELD(LearningFlags, keep)},
    {"patience", "N", "End after this many epochs without a better one", FIELD(LearningFlags, patience), RANGE(1, 1e6)},
    {"class-weights", "balanced|X,X...",
     "Weigh each class in the loss: by how rare it is, or by these numbers in the order of the classes",
     CUSTOM(LearningFlags, class_weights, parse_later)},
    {"drop-last", NULL, "Drop each epoch's last batch if it is short", FIELD(LearningFlags, drop_last)},
    {"no-drop-last", NULL, "Keep it even if it is tiny, which fine-tuning does not",
     FIELD(LearningFlags, no_drop_last)},
    {0},
};
const OptionGroup learning_options = {"Validation, classes and batches", learning_table};

bool learning_needs_validation(const LearningFlags *flags) { return flags->keep == KEEP_BEST || flags->patience; }

/* scikit-learn's "balanced". For a multi-label set, PyTorch's pos_weight: the images without a class over those with
 * it. */
static void balance_classes(const Dataset *dataset, float *weights) {
    int64_t *counts = dataset_class_counts(dataset), present = 0;
    double images = dataset->train.stored;
    for (int i = 0; i < dataset->class_count; i++) present += counts[i] > 0;
    for (int i = 0; i < dataset->class_count; i++) {
        double count = (double)counts[i];
        if (count == 0 || count == images) continue;
        weights[i] = (float)(dataset->label_sets ? (images - count) / count : images / ((double)present * count));
    }
    free(counts);
}

static bool read_class_weights(const char *text, const Dataset *dataset, float *weights, Error *error) {
    char *copy = heap_copy(text);
    int count = 0;
    double sum = 0, weight = 0;
    bool good = true;
    for (char *rest = copy; good && rest; count++) {
        good = text_to_real(strsep(&rest, ","), 0, 1e6, &weight, error);
        sum += weight;
        if (count < dataset->class_count) weights[count] = (float)weight;
    }
    free(copy);
    if (!good) return fail(error, "--class-weights takes 'balanced' or a number for each class: %s", error->message);
    if (count != dataset->class_count)
        return fail(error, "--class-weights has %d numbers, but there are %d classes, from '%s' to '%s'", count,
                    dataset->class_count, dataset->class_names[0], dataset->class_names[dataset->class_count - 1]);
    return sum > 0 || fail(error, "--class-weights are all 0");
}

static bool weigh_classes(const char *text, Job *job, Error *error) {
    float *weights = NEW(float, (size_t)job->model.outputs);
    for (int i = 0; i < job->model.outputs; i++) weights[i] = 1;
    job->flags->recipe.class_weights = weights;
    if (strcmp(text, "balanced") != 0) return read_class_weights(text, &job->dataset, weights, error);
    balance_classes(&job->dataset, weights);
    return true;
}

bool learning_complete(const LearningFlags *flags, Job *job, Error *error) {
    Recipe *recipe = &job->flags->recipe;
    if (flags->drop_last && flags->no_drop_last) return fail(error, "give --drop-last or --no-drop-last, not both");
    if (flags->drop_last || flags->no_drop_last)
        recipe->last_batch = flags->drop_last ? LAST_BATCH_DROP : LAST_BATCH_KEEP;
    recipe->patience = flags->patience;
    if (invocation_given(job->invocation, "keep")) recipe->keep_best = flags->keep == KEEP_BEST;
    else if (flags->patience) recipe->keep_best = true;
    return !flags->class_weights || weigh_classes(flags->class_weights, job, error);
}
