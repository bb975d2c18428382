#include "cli/saved.h"

static const Option weights_table[] = {
    {"weights", "FILE", "Safetensors from --save, --checkpoint or PyTorch; the last need --model. Required",
     FIELD(SavedFlags, weights)},
    {0},
};
const OptionGroup weights_options = {"Model and data", weights_table};

bool saved_load(Job *job, const char *path, Error *error) {
    if (!path)
        return fail(error, "%s needs --weights FILE, which 'ringtrain train --save FILE' writes",
                    job->invocation->command->name);
    if (!job_load_model(job, path, error)) return false;
    if (!job->flags->model && !job->weights.model_text)
        return fail(error, "%s does not say which model it is for; name it with --model", path);
    return job_resolve_alone(job, error);
}

bool saved_run(const Job *job, float *probabilities, Evaluation *score, Error *error) {
    Inference inference = {.model = &job->model,
                           .weights = &job->weights,
                           .split = &job->dataset.test,
                           .normalization = job_normalization(job),
                           .precision = job_precision(job),
                           .batch = job->flags->recipe.batch,
                           .probabilities = probabilities};
    return inference_run(&job->devices, &inference, score, error);
}
