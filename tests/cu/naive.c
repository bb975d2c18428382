#include "tests/cu/naive.h"

#include "base/heap.h"
#include "cu/pointwise.h"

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

/* From the definitions in PyTorch's manual. The slope is a difference quotient, which has no formula to get wrong. */
static double function_of(int function, double x) {
    double relu6 = fmin(fmax(x + 3, 0), 6);
    switch (function) {
    case FUNCTION_RELU: return fmax(x, 0);
    case FUNCTION_sigmoid: return 1 / (1 + exp(-x));
    case FUNCTION_silu: return x / (1 + exp(-x));
    case FUNCTION_gelu: return x * erfc(-x / sqrt(2)) / 2;
    case FUNCTION_relu6: return fmin(fmax(x, 0), 6);
    case FUNCTION_hardsigmoid: return relu6 / 6;
    case FUNCTION_hardswish: return x * relu6 / 6;
    default: return function_value(function, (float)x);
    }
}

/* At a corner PyTorch takes the side that is further from 3 for relu6, and from 0 for the others. */
static double slope_of(int function, double x) {
    double step = x < (function == FUNCTION_relu6 ? 3 : 0) || function == FUNCTION_RELU ? -1e-7 : 1e-7;
    return (function_of(function, x + step) - function_of(function, x)) / step;
}

static double operand_of(const Epilogue *epilogue, const Instruction *instruction, Shape shape, Index at) {
    if (instruction->broadcast == EVEN_PIXELS) {
        if (at.h % 2 || at.w % 2) return 0;
        at.h /= 2, at.w /= 2, shape.h = (shape.h + 1) / 2, shape.w = (shape.w + 1) / 2;
    }
    if (instruction->broadcast & ACROSS_IMAGES) at.n = 0;
    if (instruction->broadcast & ACROSS_PIXELS) shape.h = shape.w = 1, at.h = at.w = 0;
    if (instruction->broadcast & ACROSS_CHANNELS) shape.c = VECTOR, at.c = 0;
    if (instruction->pitch) shape.c = instruction->pitch;
    Precision precision = instruction->broadcast & ACROSS_IMAGES ? PRECISION_FP32 : epilogue->precision;
    return reference_value_at(instruction->operand, precision, flat(shape, at));
}

static double affine_of(const Instruction *instruction, Shape shape, Index at, double x) {
    if (instruction->step && at.n >= instruction->step->samples) return 0;
    return instruction->affine ? x * instruction->affine[at.c] + instruction->affine[shape.c + at.c] : x;
}

/* Which values are dropped has no definition but the rule itself. dropout.c holds that to what training needs. */
static double dropout_factor(const Instruction *dropout, Shape shape, Index at) {
    DropoutRule rule = dropout_rule(dropout);
    float factors[VECTOR] = {1, 1, 1, 1, 1, 1, 1, 1};
    dropout_vector(&rule, values_per_image(shape) / VECTOR, flat(shape, at) / VECTOR, factors);
    return dropout->broadcast ? dropout_image_factor(&rule, at.n) : factors[at.c % VECTOR];
}

static double after_instruction(const Epilogue *epilogue, const Instruction *instruction, Shape shape, Index at,
                                double value) {
    int64_t i = flat(shape, at);
    int bit = 1 << at.c % VECTOR;
    uint8_t *mask = instruction->operand;
    switch (instruction->opcode) {
    case OPCODE_ADD: {
        double x = operand_of(epilogue, instruction, shape, at);
        return value + (instruction->affine ? rounded(epilogue, affine_of(instruction, shape, at, x)) : x);
    }
    case OPCODE_MUL: return value * operand_of(epilogue, instruction, shape, at);
    case OPCODE_SCALE: return value * instruction->constant;
    case OPCODE_AFFINE: return affine_of(instruction, shape, at, value);
    case OPCODE_FUNCTION: return function_of(instruction->function, value);
    case OPCODE_FUNCTION_GRADIENT: {
        double x = affine_of(instruction, shape, at, operand_of(epilogue, instruction, shape, at));
        return value * slope_of(instruction->function, rounded(epilogue, x));
    }
    case OPCODE_RELU:
        if (value < 0) value = 0;
        if (mask) mask[i / VECTOR] = (uint8_t)(value != 0 ? mask[i / VECTOR] | bit : mask[i / VECTOR] & ~bit);
        return value;
    case OPCODE_RELU_GRADIENT: return mask[i / VECTOR] & bit ? value : 0;
    case OPCODE_DROPOUT: return value * dropout_factor(instruction, shape, at);
    case OPCODE_ZERO_FILLER: return at.n < instruction->step->samples ? value : 0;
    case OPCODE_SUMS: return value;
    default: naive_store(instruction->operand, epilogue->precision, i, value); return value;
    }
}

/* `summed` is told the value at OPCODE_SUMS, or else the last. */
static double after_program(const Epilogue *epilogue, const double *values, Index at, int64_t i, double *summed) {
    bool marked = false;
    Shape shape = epilogue->pool ? epilogue_out_shape(epilogue) : epilogue->shape;
    double value = epilogue->pool ? after_pool(epilogue, values, at, i) : after_bias(epilogue, values, at);
    for (int next = 0; next < MAX_INSTRUCTIONS && epilogue->program[next].opcode; next++) {
        value = rounded(epilogue, after_instruction(epilogue, &epilogue->program[next], shape, at, value));
        if (at.c >= shape.c - epilogue->padding) value = 0;
        if (epilogue->program[next].opcode == OPCODE_SUMS) *summed = value, marked = true;
    }
    if (!marked) *summed = value;
    return value;
}

static double after_unpool(const Epilogue *epilogue, const double *values, Index at) {
    Index small = {at.n, at.h / 2, at.w / 2, at.c};
    int64_t i = flat(epilogue->shape, small);
    int winner = epilogue->unpool_choices[i / VECTOR] >> 2 * (at.c % VECTOR) & 3;
    double unused, value = after_program(epilogue, values, small, i, &unused);
    return winner == 2 * (at.h % 2) + at.w % 2 ? value : 0;
}

static int64_t pitched(Shape shape, int32_t pitch, Index at) {
    if (pitch) shape.c = pitch;
    return flat(shape, at);
}

void naive_epilogue(const Epilogue *epilogue, double *values) {
    Shape shape = epilogue_out_shape(epilogue);
    double *sums = NEW(double, (size_t)shape.c), *products = NEW(double, (size_t)shape.c);
    for (int64_t i = 0; i < shape_values(shape); i++) {
        Index at = unflat(shape, i);
        double value = 0, stored;
        if (epilogue->unpool_choices) stored = value = after_unpool(epilogue, values, at);
        else stored = after_program(epilogue, values, at, i, &value);
        if (epilogue->out)
            naive_store(epilogue->out, epilogue->precision, pitched(shape, epilogue->out_pitch, at), stored);
        if (epilogue->step && at.n >= epilogue->step->samples) continue;
        sums[at.c] += value;
        products[at.c] += value * (epilogue->partner ? reference_value_at(epilogue->partner, epilogue->precision,
                                                                          pitched(shape, epilogue->partner_pitch, at))
                                                     : value);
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
    return update->weights[i] - update->step->learning_rate * update->rate_scale * gradient;
}

static double adamw(const Update *update, int64_t i, double gradient) {
    const Optimizer *optimizer = &update->optimizer;
    double rate = update->step->learning_rate * update->rate_scale, beta1 = optimizer->beta1, beta2 = optimizer->beta2;
    double first = beta1 * update->velocity[i] + (1 - beta1) * gradient;
    double second = beta2 * update->variance[i] + (1 - beta2) * gradient * gradient;
    update->velocity[i] = (float)first, update->variance[i] = (float)second;
    first /= update->step->bias_correction[0], second /= update->step->bias_correction[1];
    return update->weights[i] * (1 - rate * optimizer->weight_decay) -
           rate * first / (sqrt(second) + optimizer->epsilon);
}

void naive_update(const Update *update, int64_t index, double gradient) {
    if (update->clip) gradient *= *update->clip;
    double weight = update->optimizer.adamw ? adamw(update, index, gradient) : sgd(update, index, gradient);
    update->weights[index] = (float)weight;
    double decay = update->optimizer.ema_decay;
    if (update->average) update->average[index] = (float)(decay * update->average[index] + (1 - decay) * weight);
    if (update->rounded) naive_store(update->rounded, PRECISION_BF16, index, weight);
}
