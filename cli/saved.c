#include "cli/saved.h"

#include "nn/import.h"

static const Option weights_table[] = {
    {"weights", "FILE",
     "Safetensors from --save or --checkpoint, a hub's folder, ONNX, or safetensors from PyTorch, which need --model",
     FIELD(SavedFlags, weights)},
    {"class-names", "FILE", "One name a line, in the order of the outputs, for weights that carry none",
     FIELD(SavedFlags, class_names)},
    {0},
};
const OptionGroup weights_options = {"Model and data", weights_table};

bool saved_load(Job *job, const SavedFlags *flags, Error *error) {
    const char *path = !flags->weights && job_model_has_weights(job) ? job->flags->model : flags->weights;
    if (!path)
        return fail(error, "%s needs --weights FILE, which 'ringtrain train --save FILE' writes",
                    job->invocation->command->name);
    if (!job_load_model(job, path, error)) return false;
    if (!job->flags->model && !job->weights.model_text)
        return fail(error, "%s does not say which model it is for; name it with --model", path);
    if (job_needs_data_statistics(job))
        return fail(error,
                    "%s does not say how its input was normalised; give the --mean and --std that it was trained with. "
                    "ImageNet's are 0.485,0.456,0.406 and 0.229,0.224,0.225, and none is --mean 0 --std 1",
                    path);
    return job_resolve_alone(job, error) && job_name_classes(job, flags->class_names, error);
}

bool saved_run(const Job *job, int top, Evaluation *score, Error *error) {
    *score = evaluation_none();
    if (job->weights.model_text && !job->weights.ours &&
        import_parameters_held(&job->weights, &job->model) < job->model.parameter_count)
        return fail(error,
                    "%s has no classifier; train one with 'ringtrain train --init', or write its features with "
                    "'ringtrain export'",
                    job->weights.path);
    const Dataset *dataset = &job->dataset;
    Inference inference = {.model = &job->model,
                           .weights = &job->weights,
                           .split = &dataset->test,
                           .normalization = job_normalization(job),
                           .precision = job_precision(job),
                           .tta = job->flags->recipe.tta,
                           .batch = job->flags->recipe.batch,
                           .top = top,
                           .classes = top ? 0 : dataset->class_count,
                           .label_sets = dataset->label_sets,
                           .label_set_count = dataset->label_set_count};
    return inference_run(&job->devices, &inference, score, error);
}
