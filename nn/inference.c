#include "nn/inference.h"

#include "nn/replicas.h"
#include "nn/weights.h"

#include <math.h>

static bool build(Replicas *replicas, const NetSpec *spec, const WeightsFile *weights, Error *error) {
    if (!replicas_check_memory(replicas, spec, error)) return false;
    Snapshot snapshot = snapshot_create(spec->parameters, false);
    bool built = weights_load(weights, &snapshot, spec->model->parameter_count, error) &&
                 replicas_build(replicas, spec, &snapshot, error);
    snapshot_free(&snapshot);
    return built;
}

bool inference_run(const DeviceSet *devices, const Inference *inference, Evaluation *score, Error *error) {
    *score = (Evaluation){NAN, NAN, 0};
    if (!inference->split->count) return true;
    int32_t rows = (int32_t)smaller(inference->batch, divide_up(inference->split->count, devices->count));
    ParameterTable parameters = parameters_plan_untrained(inference->model);
    NetSpec spec = {.model = inference->model,
                    .parameters = &parameters,
                    .test = inference->split,
                    .graph = {.precision = inference->precision, .probabilities = inference->probabilities},
                    .loader = {.normalization = inference->normalization, .workers = devices->count}};

    Replicas replicas = replicas_plan(devices, rows, NULL);
    bool built = build(&replicas, &spec, inference->weights, error);
    if (built) *score = replicas_evaluate(&replicas, devices->count, inference->probabilities);
    replicas_free(&replicas);
    parameters_free(&parameters);
    return built;
}
