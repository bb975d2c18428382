/* One image at a time goes through the epilogue. Each part is a plain loop over fp32 values that are still in
 * cache. */
#include "cu/epilogue/epilogue.h"

#include "cu/pointwise.h"
#include "cu/reference.h"

#include <math.h>

typedef struct {
    float *values, *spare; /* each has room for the image at its largest */
    Shape shape;           /* as it is now */
    int index;
} Image;

/* Left to itself, GCC unrolls so short a loop before it would have vectorised it. */
#define EACH_CHANNEL(i) _Pragma("GCC unroll 1") for (int i = 0; i < VECTOR; i++)

/* Tables in place of shifts by the channel, which older processors cannot do on vectors. */
static const uint32_t mask_bit[VECTOR] = {1, 2, 4, 8, 16, 32, 64, 128};
static const uint32_t choice_bits[VECTOR] = {3, 3 << 2, 3 << 4, 3 << 6, 3 << 8, 3 << 10, 3 << 12, 3 << 14};
enum { EVERY_CHOICE = 0x5555 }; /* times a place, it is that place for all eight channels */

static inline float kept_if(bool keep, float value) { return keep ? value : 0; }

static int64_t image_vectors(const Image *image) { return values_per_image(image->shape) / VECTOR; }

static void take_spare(Image *image, Shape shape) {
    *image = (Image){image->spare, image->values, shape, image->index};
}

static void add_bias(Image *image, const float *restrict bias) {
    float *end = image->values + values_per_image(image->shape);
    for (float *pixel = image->values; pixel < end; pixel += image->shape.c)
        for (int c = 0; c < image->shape.c; c += VECTOR) EACH_CHANNEL(i) pixel[c + i] += bias[c + i];
}

static void round_values(float *values, int64_t count, Precision precision) {
    if (precision == PRECISION_FP32) return;
    for (int64_t i = 0; i < count; i++) values[i] = bf16_to_float(bf16_from_float(values[i]));
}

/* Where place 2 * row + column of a 2x2 window lies from its corner, in an image of the larger shape. */
static int64_t place_offset(Shape large, uint32_t place) {
    return ((int64_t)(place / 2) * large.w + place % 2) * large.c;
}

static uint16_t pool_vector(const float *restrict corner, Shape large, float *restrict best) {
    uint32_t winners[VECTOR] = {0}, word = 0;
    memcpy(best, corner, VECTOR * sizeof *best);
    for (uint32_t place = 1; place < 4; place++) {
        const float *rival = corner + place_offset(large, place);
        EACH_CHANNEL(i) {
            bool wins = (rival[i] > best[i]) | (isnan(rival[i]) != 0);
            best[i] = wins ? rival[i] : best[i];
            winners[i] = wins ? place * EVERY_CHOICE : winners[i];
        }
    }
    EACH_CHANNEL(i) word |= winners[i] & choice_bits[i];
    return (uint16_t)word;
}

static void pool(Image *image, uint16_t *choices) {
    Shape large = image->shape, small = {large.n, large.h / 2, large.w / 2, large.c};
    int64_t vector = 0, first = image->index * values_per_image(small) / VECTOR;
    for (int64_t y = 0; y < large.h; y += 2)
        for (int x = 0; x < large.w; x += 2)
            for (int c = 0; c < large.c; c += VECTOR, vector++) {
                const float *corner = image->values + (y * large.w + x) * large.c + c;
                uint16_t word = pool_vector(corner, large, image->spare + vector * VECTOR);
                if (choices) choices[first + vector] = word;
            }
    take_spare(image, small);
}

/* Fills image->spare with this image's part of a tensor. */
static void load_spare(const Image *image, const void *tensor, int64_t pitch, Precision precision) {
    Shape shape = image->shape;
    int64_t pixels = (int64_t)shape.h * shape.w;
    if (!pitch) reference_load_image(image->spare, tensor, precision, shape, image->index);
    for (int64_t pixel = 0; pitch && pixel < pixels; pixel++)
        reference_load(image->spare + pixel * shape.c, tensor, precision, (image->index * pixels + pixel) * pitch,
                       shape.c);
}

static void store_image(const Image *image, void *tensor, int64_t pitch, Precision precision) {
    Shape shape = image->shape;
    int64_t pixels = (int64_t)shape.h * shape.w, count = values_per_image(shape);
    if (!pitch) reference_store(tensor, precision, image->index * count, count, image->values);
    for (int64_t pixel = 0; pitch && pixel < pixels; pixel++)
        reference_store(tensor, precision, (image->index * pixels + pixel) * pitch, shape.c,
                        image->values + pixel * shape.c);
}

static void load_even_pixels(const Image *image, const void *tensor, Precision precision) {
    Shape shape = image->shape;
    int64_t stored = image->index * divide_up(shape.h, 2) * divide_up(shape.w, 2);
    memset(image->spare, 0, (size_t)values_per_image(shape) * sizeof *image->spare);
    for (int64_t y = 0; y < shape.h; y += 2)
        for (int64_t x = 0; x < shape.w; x += 2, stored++)
            reference_load(image->spare + (y * shape.w + x) * shape.c, tensor, precision, stored * shape.c, shape.c);
}

static void zero_if_filler(const Image *image, float *values, const StepState *step) {
    if (image->index >= step->samples) memset(values, 0, (size_t)values_per_image(image->shape) * sizeof *values);
}

static void scale_and_shift(const Image *image, float *values, const Instruction *instruction) {
    Shape shape = image->shape;
    const float *end = values + values_per_image(shape), *restrict affine = instruction->affine;
    for (float *pixel = values; pixel < end; pixel += shape.c)
        for (int c = 0; c < shape.c; c++) pixel[c] = pixel[c] * affine[c] + affine[shape.c + c];
    if (instruction->step) zero_if_filler(image, values, instruction->step);
}

/* Fills image->spare with the operand, repeated as its broadcast says. */
static void load_repeated(Image *image, const Instruction *instruction, Precision precision) {
    Shape shape = image->shape;
    int across = instruction->broadcast;
    int64_t pixels = (int64_t)shape.h * shape.w, own_pixels = across & ACROSS_PIXELS ? 1 : pixels;
    int64_t pitch = across & ACROSS_CHANNELS ? VECTOR : shape.c;
    int64_t first = across & ACROSS_IMAGES ? 0 : image->index * own_pixels * pitch;
    if (across & ACROSS_IMAGES) precision = PRECISION_FP32;
    for (int64_t pixel = 0; pixel < pixels; pixel++) {
        float *to = image->spare + pixel * shape.c;
        reference_load(to, instruction->operand, precision, first + pixel % own_pixels * pitch, pitch);
        for (int c = 1; across & ACROSS_CHANNELS && c < shape.c; c++) to[c] = to[0];
    }
}

static void load_operand(Image *image, const Instruction *instruction, Precision precision) {
    if (instruction->broadcast == EVEN_PIXELS) load_even_pixels(image, instruction->operand, precision);
    else if (instruction->broadcast) load_repeated(image, instruction, precision);
    else load_spare(image, instruction->operand, instruction->pitch, precision);
    if (!instruction->affine) return;
    scale_and_shift(image, image->spare, instruction);
    round_values(image->spare, values_per_image(image->shape), precision);
}

static void multiply_by_slope(Image *image, const Instruction *instruction, Precision precision) {
    int64_t count = values_per_image(image->shape);
    load_operand(image, instruction, precision);
    for (int64_t i = 0; i < count; i++) image->values[i] *= function_slope(instruction->function, image->spare[i]);
}

static void drop(Image *image, const Instruction *dropout) {
    DropoutRule rule = dropout_rule(dropout);
    int64_t vectors = image_vectors(image);
    float factor = dropout_image_factor(&rule, image->index);
    for (int64_t vector = 0; vector < vectors; vector++) {
        float *values = image->values + vector * VECTOR;
        if (dropout->broadcast) EACH_CHANNEL(i) values[i] *= factor;
        else dropout_vector(&rule, vectors, image->index * vectors + vector, values);
    }
}

static void clear_padding(Image *image, int padding) {
    for (int64_t end = image->shape.c; padding && end <= values_per_image(image->shape); end += image->shape.c)
        memset(image->values + end - padding, 0, (size_t)padding * sizeof(float));
}

static void relu(Image *image) {
    for (int64_t i = 0; i < values_per_image(image->shape); i++)
        image->values[i] = image->values[i] <= 0 ? 0 : image->values[i];
}

static void note_mask(const Image *image, uint8_t *restrict mask) {
    int64_t vectors = image_vectors(image);
    for (int64_t vector = 0; vector < vectors; vector++) {
        uint32_t bits = 0;
        EACH_CHANNEL(i) bits |= mask_bit[i] * (image->values[vector * VECTOR + i] != 0);
        mask[image->index * vectors + vector] = (uint8_t)bits;
    }
}

static void apply_mask(Image *image, const uint8_t *mask) {
    int64_t vectors = image_vectors(image);
    for (int64_t vector = 0; vector < vectors; vector++) {
        uint32_t bits = mask[image->index * vectors + vector];
        float *values = image->values + vector * VECTOR;
        EACH_CHANNEL(i) values[i] = kept_if(bits & mask_bit[i], values[i]);
    }
}

static void unpool_vector(const float *restrict values, uint32_t word, Shape large, float *restrict corner) {
    for (uint32_t place = 0; place < 4; place++) {
        float *to = corner + place_offset(large, place);
        uint32_t differences = word ^ place * EVERY_CHOICE;
        EACH_CHANNEL(i) to[i] = kept_if(!(differences & choice_bits[i]), values[i]);
    }
}

static void unpool(Image *image, const uint16_t *choices) {
    Shape small = image->shape, large = {small.n, small.h * 2, small.w * 2, small.c};
    int64_t vector = 0, first = image->index * image_vectors(image);
    for (int64_t y = 0; y < large.h; y += 2)
        for (int x = 0; x < large.w; x += 2)
            for (int c = 0; c < large.c; c += VECTOR, vector++) {
                float *corner = image->spare + (y * large.w + x) * large.c + c;
                unpool_vector(image->values + vector * VECTOR, choices[first + vector], large, corner);
            }
    take_spare(image, large);
}

static void execute(Image *image, const Instruction *instruction, Precision precision) {
    float *values = image->values;
    int64_t count = values_per_image(image->shape);
    switch ((Opcode)instruction->opcode) {
    case OPCODE_NONE:
    case OPCODE_SUMS: break;
    case OPCODE_ADD:
        load_operand(image, instruction, precision);
        for (int64_t i = 0; i < count; i++) values[i] += image->spare[i];
        break;
    case OPCODE_MUL:
        load_operand(image, instruction, precision);
        for (int64_t i = 0; i < count; i++) values[i] *= image->spare[i];
        break;
    case OPCODE_SCALE:
        for (int64_t i = 0; i < count; i++) values[i] *= instruction->constant;
        break;
    case OPCODE_AFFINE: scale_and_shift(image, values, instruction); break;
    case OPCODE_FUNCTION:
        for (int64_t i = 0; i < count; i++) values[i] = function_value(instruction->function, values[i]);
        break;
    case OPCODE_FUNCTION_GRADIENT: multiply_by_slope(image, instruction, precision); break;
    case OPCODE_RELU:
        relu(image);
        if (instruction->operand) note_mask(image, instruction->operand);
        break;
    case OPCODE_RELU_GRADIENT: apply_mask(image, instruction->operand); break;
    case OPCODE_DROPOUT: drop(image, instruction); break;
    case OPCODE_ZERO_FILLER: zero_if_filler(image, values, instruction->step); break;
    case OPCODE_STORE: store_image(image, instruction->operand, 0, precision); break;
    }
}

/* In double, so that a large batch loses no more digits than a small one, and the order hardly matters. */
static void sum_channels(const float *restrict values, Shape shape, double *restrict totals) {
    const float *end = values + values_per_image(shape);
    for (const float *pixel = values; pixel < end; pixel += shape.c)
        for (int c = 0; c < shape.c; c += VECTOR) EACH_CHANNEL(i) totals[c + i] += pixel[c + i];
}

/* `totals` holds the sums, then the products. */
static void add_to_totals(const Epilogue *epilogue, const Image *image, double *totals) {
    if (!epilogue->sums || (epilogue->step && image->index >= epilogue->step->samples)) return;
    sum_channels(image->values, image->shape, totals);
    if (!epilogue->products) return;
    if (epilogue->partner) load_spare(image, epilogue->partner, epilogue->partner_pitch, epilogue->precision);
    const float *partner = epilogue->partner ? image->spare : image->values;
    for (int64_t i = 0; i < values_per_image(image->shape); i++) image->spare[i] = image->values[i] * partner[i];
    sum_channels(image->spare, image->shape, totals + image->shape.c);
}

static void finish_image(const Epilogue *epilogue, Image *image, double *totals) {
    bool summed = false;
    if (epilogue->bias) add_bias(image, epilogue->bias);
    round_values(image->values, values_per_image(image->shape), epilogue->precision);
    if (epilogue->pool) pool(image, epilogue->pool_choices);
    for (int i = 0; i < MAX_INSTRUCTIONS && epilogue->program[i].opcode; i++) {
        if (epilogue->program[i].opcode == OPCODE_SUMS) add_to_totals(epilogue, image, totals), summed = true;
        execute(image, &epilogue->program[i], epilogue->precision);
        round_values(image->values, values_per_image(image->shape), epilogue->precision);
        clear_padding(image, epilogue->padding);
    }
    if (epilogue->unpool_choices) unpool(image, epilogue->unpool_choices);
    if (epilogue->out) store_image(image, epilogue->out, epilogue->out_pitch, epilogue->precision);
    if (!summed) add_to_totals(epilogue, image, totals);
}

void epilogue_run(const Epilogue *epilogue, ImageSource *source, const void *context) {
    Shape shape = epilogue->shape;
    int64_t room = values_per_image(epilogue->pool ? shape : epilogue_out_shape(epilogue));
    float *buffers = reference_alloc(2 * room, sizeof(float));
    double *totals = reference_alloc(2 * (int64_t)shape.c, sizeof(double));
    for (int index = 0; index < shape.n; index++) {
        Image image = {buffers, buffers + room, shape, index};
        source(context, index, image.values);
        finish_image(epilogue, &image, totals);
    }
    for (int c = 0; epilogue->sums && c < shape.c; c++) {
        epilogue->sums[c] = (float)totals[c];
        if (epilogue->products) epilogue->products[c] = (float)totals[shape.c + c];
    }
    free(totals);
    free(buffers);
}

static void map_image(const void *context, int image, float *values) {
    const MapArgs *map = context;
    if (map->in) reference_load_image(values, map->in, map->epilogue.precision, map->epilogue.shape, image);
    else memset(values, 0, (size_t)values_per_image(map->epilogue.shape) * sizeof *values);
}

void map_reference(const void *args) { epilogue_run(&((const MapArgs *)args)->epilogue, map_image, args); }
