/* Laying out a trial. */
#include "tests/cu/trial.h"

#include "base/heap.h"
#include "cu/pointwise.h"
#include "cu/random.h"
#include "cu/reference.h"
#include "nn/layers/layer.h"
#include "tests/test.h"

#include <stdarg.h>
#include <stdio.h>

enum { NAN_SPACING = 37 };

static const size_t value_bytes[] = {[VALUE_FP32] = 4, [VALUE_BF16] = 2, [VALUE_TALLY] = 8, [VALUE_BYTE] = 1};

static size_t after_guard(size_t offset) { return (size_t)round_up((int64_t)offset, GUARD_BYTES) + GUARD_BYTES; }

void trial_lay_out(Trial *trial, const Family *family, int index) {
    snprintf(trial->name, sizeof trial->name, "%s %s ", family->name,
             trial->precision == PRECISION_BF16 ? "bf16" : "fp32");
    family->lay_out(trial, index);
    trial->used_bytes = after_guard(trial->scratch_offset + trial->list->scratch_used_bytes);
    launch_end_operation(trial->list);
}

void trial_name(Trial *trial, const char *format, ...) {
    size_t length = strlen(trial->name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(trial->name + length, sizeof trial->name - length, format, arguments);
    va_end(arguments);
}

static void *address(const Trial *trial, size_t offset) { return (void *)((uintptr_t)trial->base + offset); }

LaunchList *trial_launches(Trial *trial) {
    trial->scratch_offset = after_guard(trial->used_bytes);
    trial->list->scratch = address(trial, trial->scratch_offset);
    return trial->list;
}

bool has_word(const char *words, const char *word) {
    size_t length = strlen(word);
    for (const char *at = words; (at = strstr(at, word)); at += length)
        if ((at == words || at[-1] == ' ') && (at[length] == ' ' || !at[length])) return true;
    return false;
}

char *trial_contents(const Trial *trial) { return trial->block + trial->tensors[trial->tensor_count - 1].offset; }

void *trial_tensor(Trial *trial, const char *name, ValueType type, int64_t count, const void *values) {
    CHECK(trial->tensor_count < MAX_TENSORS);
    size_t offset = after_guard(trial->used_bytes), bytes = (size_t)count * value_bytes[type];
    trial->tensors[trial->tensor_count++] = (TrialTensor){.name = name, .type = type, .offset = offset, .count = count};
    trial->used_bytes = offset + bytes;
    if (trial->block && values) memcpy(trial_contents(trial), values, bytes);
    return address(trial, offset);
}

/* From 0 to limit - 1, and different for each tensor. */
static int draw(const Trial *trial, int64_t index, int limit) {
    return (int)((random_draw(random_draw(0, trial->used_bytes), (uint64_t)index) >> 32) * (uint64_t)limit >> 32);
}

void *trial_input(Trial *trial, const char *name, Shape shape, int channels) {
    void *tensor = trial_tensor(trial, name, trial_type(trial), shape_values(shape), NULL);
    for (int64_t pixel = 0; trial->block && pixel < shape_values(shape); pixel += shape.c)
        for (int c = 0; c < shape.c; c++) {
            float value = c < channels ? (float)(draw(trial, pixel + c, 17) - 8) / 8 : 0;
            if (trial->with_nan && (pixel + c) % NAN_SPACING == 0) value = NAN;
            reference_store(trial_contents(trial), trial->precision, pixel + c, 1, &value);
        }
    return tensor;
}

float *trial_floats(Trial *trial, const char *name, int64_t count, float least, float most) {
    float *tensor = trial_tensor(trial, name, VALUE_FP32, count, NULL);
    for (int64_t i = 0; trial->block && i < count; i++)
        ((float *)trial_contents(trial))[i] = least + (most - least) / 8 * (float)draw(trial, i, 9);
    return tensor;
}

void *trial_bytes(Trial *trial, const char *name, int64_t count, int limit) {
    void *tensor = trial_tensor(trial, name, VALUE_BYTE, count, NULL);
    for (int64_t i = 0; trial->block && i < count; i++)
        ((uint8_t *)trial_contents(trial))[i] = (uint8_t)draw(trial, i, limit);
    return tensor;
}

void *trial_writable(Trial *trial, double tolerance) {
    TrialTensor *last = &trial->tensors[trial->tensor_count - 1];
    last->written = true;
    last->tolerance = tolerance;
    return address(trial, last->offset);
}

void *trial_output(Trial *trial, const char *name, ValueType type, int64_t count, double tolerance) {
    trial_tensor(trial, name, type, count, NULL);
    return trial_writable(trial, tolerance);
}

ValueType trial_type(const Trial *trial) { return trial->precision == PRECISION_BF16 ? VALUE_BF16 : VALUE_FP32; }
double trial_rounding(const Trial *trial) { return trial->precision == PRECISION_BF16 ? 1.0 / 128 : 1e-5; }

int counted_samples(int batch, const char *words) {
    if (has_word(words, "empty")) return 0;
    return has_word(words, "short") ? batch * 2 / 3 : batch;
}

StepState *trial_step(Trial *trial, int batch, const char *words) {
    StepState step = {.seed = 77,
                      .step = 12,
                      .first_position = 2 * batch,
                      .samples = counted_samples(batch, words),
                      .global_samples = 2 * batch + counted_samples(batch, words),
                      .learning_rate = 0.3F,
                      .bias_correction = {0.75F, 0.013F}};
    return trial_tensor(trial, "step", VALUE_BYTE, sizeof step, &step);
}

/* With the word "pitched", tensors are the first channels of wider ones. */
static int32_t pitch_for(Shape shape, const char *words) {
    return has_word(words, "pitched") ? shape.c + 2 * VECTOR : 0;
}

static Shape with_pitch(Shape shape, int32_t pitch) {
    if (pitch) shape.c = pitch;
    return shape;
}

static void take_sums(Trial *trial, Epilogue *epilogue, const char *words, double tolerance) {
    Shape shape = epilogue_out_shape(epilogue);
    tolerance = fmax(tolerance, 1e-5); /* long sums outgrow fp32 even where each term is exact */
    epilogue->sums = trial_output(trial, "sums", VALUE_FP32, shape.c, tolerance);
    if (has_word(words, "products"))
        epilogue->products = trial_output(trial, "products", VALUE_FP32, shape.c, tolerance);
    epilogue->partner_pitch = pitch_for(shape, words);
    if (has_word(words, "partner"))
        epilogue->partner = trial_input(trial, "partner", with_pitch(shape, epilogue->partner_pitch), shape.c);
    if (counted_samples(shape.n, words) < shape.n) epilogue->step = trial_step(trial, shape.n, words);
}

static void *take_operand(Trial *trial, Shape shape, int channels, int across) {
    if (across == EVEN_PIXELS) shape.h = (shape.h + 1) / 2, shape.w = (shape.w + 1) / 2;
    if (across & ACROSS_PIXELS) shape.h = shape.w = 1;
    if (across & ACROSS_CHANNELS) shape.c = VECTOR, channels = 1;
    if (across & ACROSS_IMAGES) return trial_floats(trial, "parameter", values_per_image(shape), -1, 1);
    return trial_input(trial, "operand", shape, channels);
}

static int broadcast_of(const char *word) {
    return (strstr(word, "/images") ? ACROSS_IMAGES : 0) | (strstr(word, "/pixels") ? ACROSS_PIXELS : 0) |
           (strstr(word, "/channels") ? ACROSS_CHANNELS : 0) | (strstr(word, "/even") ? EVEN_PIXELS : 0);
}

static bool starts_with(const char *word, const char *name) {
    return strcspn(word, "/'") == strlen(name) && !strncmp(word, name, strlen(name));
}

static int function_named(const char *word) {
    if (starts_with(word, "ramp")) return FUNCTION_RELU;
    for (int function = 0; function < FUNCTION_COUNT; function++)
        if (starts_with(word, function_layers[function].name)) return function;
    return -1;
}

/* What a word stands for, on values of `shape`. OPCODE_NONE if it is no instruction. */
static Instruction take_instruction(Trial *trial, Shape shape, int channels, const char *word, const char *words,
                                    double tolerance) {
    Instruction made = {.broadcast = (uint8_t)broadcast_of(word)};
    int64_t vectors = shape_values(shape) / VECTOR;
    if (starts_with(word, "add") || starts_with(word, "mul")) {
        made.opcode = *word == 'a' ? OPCODE_ADD : OPCODE_MUL;
        made.pitch = made.broadcast ? 0 : pitch_for(shape, words);
        made.operand = take_operand(trial, with_pitch(shape, made.pitch), channels, made.broadcast);
    } else if (starts_with(word, "relu")) {
        made.opcode = OPCODE_RELU;
        if (has_word(words, "mask")) made.operand = trial_output(trial, "mask", VALUE_BYTE, vectors, 0);
    } else if (starts_with(word, "relu-dx")) {
        made.opcode = OPCODE_RELU_GRADIENT, made.operand = trial_bytes(trial, "mask", vectors, 256);
    } else if (starts_with(word, "scale")) {
        made.opcode = OPCODE_SCALE, made.constant = 4;
    } else if (starts_with(word, "dropout")) {
        made.opcode = OPCODE_DROPOUT, made.constant = 0.5F, made.key = 3, made.step = trial_step(trial, shape.n, "");
    } else if (starts_with(word, "zero-filler")) {
        made.opcode = OPCODE_ZERO_FILLER, made.step = trial_step(trial, shape.n, "short");
    } else if (starts_with(word, "store")) {
        made.opcode = OPCODE_STORE,
        made.operand = trial_output(trial, "stored", trial_type(trial), vectors * VECTOR, tolerance);
    } else if (function_named(word) >= 0) {
        made.function = (uint8_t)function_named(word);
        made.opcode = strchr(word, '\'') ? OPCODE_FUNCTION_GRADIENT : OPCODE_FUNCTION;
        if (made.opcode == OPCODE_FUNCTION_GRADIENT)
            made.pitch = pitch_for(shape, words),
            made.operand = trial_input(trial, "x", with_pitch(shape, made.pitch), channels);
    } else if (starts_with(word, "sums-here")) {
        made.opcode = OPCODE_SUMS;
    } else if (starts_with(word, "affine")) {
        made.opcode = OPCODE_AFFINE;
    }
    if (made.opcode == OPCODE_AFFINE || strstr(word, "/affine"))
        made.affine = trial_floats(trial, "affine", 2 * (int64_t)shape.c, -4, 4);
    if (strstr(word, "/filler")) made.step = trial_step(trial, shape.n, "short");
    return made;
}

/* Returns the tolerance of what comes after it. Functions are rounded differently on a card than here. */
static double take_program(Trial *trial, Epilogue *epilogue, const char *words, double tolerance) {
    Shape shape = epilogue_out_shape(epilogue);
    char *copy = heap_copy(words), *rest = copy;
    for (int length = 0; rest;) {
        Instruction next =
            take_instruction(trial, shape, shape.c - epilogue->padding, strsep(&rest, " "), words, tolerance);
        if (!next.opcode) continue;
        CHECK(length < MAX_INSTRUCTIONS);
        epilogue->program[length++] = next;
        if (next.opcode == OPCODE_FUNCTION || next.opcode == OPCODE_FUNCTION_GRADIENT)
            tolerance = fmax(tolerance, 2 * trial_rounding(trial));
    }
    free(copy);
    return tolerance;
}

Epilogue trial_epilogue(Trial *trial, Shape shape, const char *words, double tolerance) {
    Epilogue epilogue = {shape, trial->precision, .padding = has_word(words, "padded") ? 3 : 0,
                         .pool = has_word(words, "pool")};
    CHECK(!epilogue.pool || (shape.h % 2 == 0 && shape.w % 2 == 0));
    int64_t vectors = shape_values(epilogue_out_shape(&epilogue)) / VECTOR;
    if (has_word(words, "bias")) epilogue.bias = trial_floats(trial, "bias", shape.c, -1, 1);
    if (has_word(words, "choices")) epilogue.pool_choices = trial_output(trial, "choices", VALUE_BYTE, 2 * vectors, 0);
    tolerance = take_program(trial, &epilogue, words, tolerance);
    if (has_word(words, "unpool")) epilogue.unpool_choices = trial_bytes(trial, "choices", 2 * vectors, 256);
    epilogue.out_pitch = pitch_for(shape, words);
    if (epilogue.out_pitch) {
        trial_input(trial, "out", with_pitch(epilogue_out_shape(&epilogue), epilogue.out_pitch), epilogue.out_pitch);
        epilogue.out = trial_writable(trial, tolerance);
    } else if (!has_word(words, "unstored"))
        epilogue.out =
            trial_output(trial, "out", trial_type(trial), shape_values(epilogue_out_shape(&epilogue)), tolerance);
    if (has_word(words, "sums")) take_sums(trial, &epilogue, words, tolerance);
    for (int i = 0; has_word(words, "same-partner") && i < MAX_INSTRUCTIONS; i++)
        if (epilogue.program[i].opcode == OPCODE_FUNCTION_GRADIENT) epilogue.partner = epilogue.program[i].operand;
    return epilogue;
}

static float *take_state(Trial *trial, const char *name, int64_t count, float least, float most) {
    trial_floats(trial, name, count, least, most);
    return trial_writable(trial, 1e-5);
}

Update trial_update(Trial *trial, int64_t count, const char *words) {
    Update update = {.optimizer = {.adamw = has_word(words, "adamw"),
                                   .nesterov = has_word(words, "nesterov"),
                                   .momentum = has_word(words, "momentum") ? 0.9F : 0,
                                   .weight_decay = has_word(words, "decay") ? 0.05F : 0,
                                   .beta1 = 0.9F,
                                   .beta2 = 0.99F,
                                   .epsilon = 1e-3F,
                                   .ema_decay = 0.8F}};
    update.step = trial_step(trial, 1, "");
    update.rate_scale = has_word(words, "slowed") ? 0.25F : 1;
    if (has_word(words, "clip")) update.clip = trial_floats(trial, "clip", 1, 0.3F, 0.7F);
    if (has_word(words, "average")) update.average = take_state(trial, "average", count, -1, 1);
    update.weights = take_state(trial, "weights", count, -1, 1);
    if (update.optimizer.adamw || update.optimizer.momentum)
        update.velocity = take_state(trial, "velocity", count, -1, 1);
    if (update.optimizer.adamw) update.variance = take_state(trial, "variance", count, 0, 1);
    if (trial->precision == PRECISION_BF16)
        update.rounded = trial_output(trial, "rounded", VALUE_BF16, count, trial_rounding(trial));
    return update;
}

size_t tensor_bytes(const TrialTensor *tensor) { return (size_t)tensor->count * value_bytes[tensor->type]; }
