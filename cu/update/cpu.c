#include "cu/update/cpu.h"

#include "cu/cpu.h"
#include "cu/update/formulas.h"

void update_twin(const void *args) {
    const UpdateArgs *run = args;
    const UpdateRule rule = update_rule(&run->update);
    const float *gradient = run->gradient;
    float *weights = run->update.weights, *velocity = run->update.velocity, *variance = run->update.variance;
    if (rule.optimizer.adamw)
        for (int64_t i = 0; i < run->count; i++)
            weights[i] = adamw_step(&rule, weights[i], gradient[i], &velocity[i], &variance[i]);
    else if (velocity)
        for (int64_t i = 0; i < run->count; i++)
            weights[i] = momentum_step(&rule, weights[i], gradient[i], &velocity[i]);
    else
        for (int64_t i = 0; i < run->count; i++) weights[i] = sgd_step(&rule, weights[i], gradient[i]);
    if (run->update.rounded) twin_store(run->update.rounded, PRECISION_BF16, 0, run->count, weights);
}
