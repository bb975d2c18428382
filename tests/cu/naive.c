#include "tests/cu/naive.h"

#include "base/heap.h"

#include <math.h>

double *naive_values(const Epilogue *epilogue) { return NEW(double, (size_t)shape_values(epilogue->shape)); }

static double rounded(const Epilogue *epilogue, double value) {
    return epilogue->precision == PRECISION_BF16 ? bf16_to_float(bf16_from_float((float)value)) : (float)value;
}

static double after_bias(const Epilogue *epilogue, const double *values, Index at) {
    return rounded(epilogue, values[flat(epilogue->shape, at)] + (epilogue->bias ? epilogue->bias[at.c] : 0));
}

static Index in_window(Index at, int place) { return (Index){at.n, 2 * at.h + place / 2, 2 * at.w + place % 2, at.c}; }

static double after_pool(const Epilogue *epilogue, const double *values, Index at, int64_t i) {
    int winner = 0, shift = 2 * (at.c % VECTOR);
    for (int place = 1; place < 4; place++) {
        double rival = after_bias(epilogue, values, in_window(at, place));
        if (isnan(rival) || rival > after_bias(epilogue, values, in_window(at, winner))) winner = place;
    }
    uint16_t *choices = epilogue->pool_choices;
    if (choices) choices[i / VECTOR] = (uint16_t)((choices[i / VECTOR] & ~(3 << shift)) | winner << shift);
    return after_bias(epilogue, values, in_window(at, winner));
}

static double after_gate(const Epilogue *epilogue, const double *values, Index at, int64_t i) {
    double value = epilogue->pool ? after_pool(epilogue, values, at, i) : after_bias(epilogue, values, at);
    int bit = 1 << at.c % VECTOR;
    double addend = epilogue->addend ? reference_value_at(epilogue->addend, epilogue->precision, i) : 0;
    if (!epilogue->add_late) value = rounded(epilogue, value + addend);
    if (epilogue->relu && value < 0) value = 0;
    uint8_t *mask = epilogue->relu_mask;
    if (mask) mask[i / VECTOR] = (uint8_t)(value != 0 ? mask[i / VECTOR] | bit : mask[i / VECTOR] & ~bit);
    if (epilogue->add_late) value = rounded(epilogue, value + addend);
    return !epilogue->gate || epilogue->gate[i / VECTOR] & bit ? value : 0;
}

static double after_unpool(const Epilogue *epilogue, const double *values, Index at) {
    Index small = {at.n, at.h / 2, at.w / 2, at.c};
    int64_t i = flat(epilogue->shape, small);
    int winner = epilogue->unpool_choices[i / VECTOR] >> 2 * (at.c % VECTOR) & 3;
    double value = after_gate(epilogue, values, small, i);
    return winner == 2 * (at.h % 2) + at.w % 2 ? value : 0;
}

void naive_epilogue(const Epilogue *epilogue, double *values) {
    Shape shape = epilogue_out_shape(epilogue);
    double *sums = NEW(double, (size_t)shape.c), *products = NEW(double, (size_t)shape.c);
    for (int64_t i = 0; i < shape_values(shape); i++) {
        Index at = unflat(shape, i);
        double value =
            epilogue->unpool_choices ? after_unpool(epilogue, values, at) : after_gate(epilogue, values, at, i);
        if (epilogue->out) naive_store(epilogue->out, epilogue->precision, i, value);
        if (epilogue->step && at.n >= epilogue->step->samples) continue;
        sums[at.c] += value;
        products[at.c] +=
            value * (epilogue->partner ? reference_value_at(epilogue->partner, epilogue->precision, i) : value);
    }
    for (int c = 0; c < shape.c; c++) {
        if (epilogue->sums) epilogue->sums[c] = (float)sums[c];
        if (epilogue->products) epilogue->products[c] = (float)products[c];
    }
    free(products), free(sums), free(values);
}

/* Both follow the pseudocode in PyTorch's manual. */
static double sgd(const Update *update, int64_t i, double gradient) {
    const Optimizer *optimizer = &update->optimizer;
    gradient += optimizer->weight_decay * (double)update->weights[i];
    if (update->velocity) {
        double buffer = optimizer->momentum * (double)update->velocity[i] + gradient;
        gradient = optimizer->nesterov ? gradient + optimizer->momentum * buffer : buffer;
        update->velocity[i] = (float)buffer;
    }
    return update->weights[i] - update->step->learning_rate * gradient;
}

static double adamw(const Update *update, int64_t i, double gradient) {
    const Optimizer *optimizer = &update->optimizer;
    double rate = update->step->learning_rate, beta1 = optimizer->beta1, beta2 = optimizer->beta2;
    double first = beta1 * update->velocity[i] + (1 - beta1) * gradient;
    double second = beta2 * update->variance[i] + (1 - beta2) * gradient * gradient;
    update->velocity[i] = (float)first, update->variance[i] = (float)second;
    first /= update->step->bias_correction[0], second /= update->step->bias_correction[1];
    return update->weights[i] * (1 - rate * optimizer->weight_decay) -
           rate * first / (sqrt(second) + optimizer->epsilon);
}

void naive_update(const Update *update, int64_t index, double gradient) {
    double weight = update->optimizer.adamw ? adamw(update, index, gradient) : sgd(update, index, gradient);
    update->weights[index] = (float)weight;
    if (update->rounded) naive_store(update->rounded, PRECISION_BF16, index, weight);
}
