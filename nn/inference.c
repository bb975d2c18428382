#include "nn/inference.h"

#include "nn/replicas.h"
#include "nn/weights.h"

static bool build(Replicas *replicas, const NetSpec *spec, const WeightsFile *weights, Error *error) {
    if (!replicas_check_memory(replicas, spec, error)) return false;
    Snapshot snapshot = snapshot_create(spec->parameters, false);
    bool built = weights_load(weights, &snapshot, spec->model->parameter_count, error) &&
                 replicas_build(replicas, spec, &snapshot, error);
    snapshot_free(&snapshot);
    return built;
}

bool inference_run(const DeviceSet *devices, const Inference *inference, Evaluation *score, Error *error) {
    *score = evaluation_none();
    if (!inference->split->count) return true;
    int32_t rows = (int32_t)smaller(inference->batch, divide_up(inference->split->count, devices->count));
    ParameterTable parameters = parameters_plan_untrained(inference->model);
    NetSpec spec = {.model = inference->model,
                    .parameters = &parameters,
                    .test = inference->split,
                    .graph = {.precision = inference->precision, .tta = inference->tta},
                    .label_sets = inference->label_sets,
                    .label_set_count = inference->label_set_count,
                    .loader = {.normalization = inference->normalization, .workers = devices->count}};

    Replicas replicas = replicas_plan(devices, rows, NULL);
    bool built = build(&replicas, &spec, inference->weights, error);
    if (built)
        *score = replicas_evaluate(&replicas,
                                   &(Scoring){inference->split, devices->count, inference->top, inference->classes});
    replicas_free(&replicas);
    parameters_free(&parameters);
    return built;
}
