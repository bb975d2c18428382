// The epilogue's program, compiled into the kernel. Its instructions arrive as the constants INSTRUCTION_0 and so on,
// and ProgramFrom<I> is instruction I followed by the rest, so nothing is interpreted while the kernel runs.
//
// An instruction works in up to three steps. select() loads what depends only on the channels, fetch() asks for what
// one pixel needs, and run() computes. A kernel fetches for several pixels before it runs the first.
#pragma once

#include "cu/epilogue/epilogue.h"
#include "cu/pointwise.h"
#include "cu/vector.cuh"

constexpr uint32_t PIXEL_VECTORS = EPILOGUE_C / VECTOR, VECTOR_REGISTERS = sizeof(Vector) / 4;

INLINE uint32_t pitched_index(uint32_t pitch, uint32_t pixel, uint32_t vector) {
    return pixel * (pitch / VECTOR) + vector;
}

// What encode() of launch.c packed.
struct Code {
    Opcode opcode;
    int broadcast;
    bool has_operand, has_affine, reads_partner, pitched, has_step;
    Function function;
};

constexpr Code code_of(int index) {
    constexpr int32_t ALL[MAX_INSTRUCTIONS + 1] = {INSTRUCTION_0, INSTRUCTION_1, INSTRUCTION_2,
                                                   INSTRUCTION_3, INSTRUCTION_4, INSTRUCTION_5};
    int32_t bits = ALL[index];
    return {Opcode(bits & 255),   bits >> 8 & 15,       bool(bits >> 12 & 1), bool(bits >> 13 & 1),
            bool(bits >> 14 & 1), bool(bits >> 15 & 1), bool(bits >> 16 & 1), Function(bits >> 17)};
}

template <typename Formula> INLINE Floats each_channel(Formula formula) {
    Floats floats;
#pragma unroll
    for (int i = 0; i < VECTOR; i++) floats[i] = formula(i);
    return floats;
}

template <int I, Opcode OPCODE = code_of(I).opcode> class ProgramFrom {
    using Rest = ProgramFrom<I + 1>;
    static constexpr int BROADCAST = code_of(I).broadcast;
    static constexpr Function FUNCTION = code_of(I).function;
    static constexpr bool HAS_OPERAND = code_of(I).has_operand, HAS_AFFINE = code_of(I).has_affine;
    static constexpr bool READS_PARTNER = code_of(I).reads_partner;
    static constexpr bool PITCHED = code_of(I).pitched, ZEROES_FILLER = OPCODE != OPCODE_DROPOUT && code_of(I).has_step;
    static constexpr bool BINARY = OPCODE == OPCODE_ADD || OPCODE == OPCODE_MUL;
    static constexpr bool PER_CHANNEL = BINARY && BROADCAST == (ACROSS_IMAGES | ACROSS_PIXELS);
    static constexpr bool FETCHES =
        BINARY ? !(BROADCAST & ACROSS_IMAGES) : OPCODE == OPCODE_FUNCTION_GRADIENT && !READS_PARTNER;

  public:
    static constexpr uint32_t REGISTERS =
        Rest::REGISTERS + VECTOR * (2 * HAS_AFFINE + PER_CHANNEL + (OPCODE == OPCODE_DROPOUT));
    static constexpr uint32_t OPERAND_REGISTERS = Rest::OPERAND_REGISTERS + FETCHES * VECTOR_REGISTERS;

    static constexpr bool TAKES_SUMS = OPCODE == OPCODE_SUMS || Rest::TAKES_SUMS;

    struct Operands {
        Vector tensor;
        uint32_t mask;
        typename Rest::Operands rest;
    };

    METHOD void select(const Instruction *program, uint32_t vector) {
        if constexpr (PER_CHANNEL) factors = load_floats((const float *)program[I].operand, vector);
        if constexpr (HAS_AFFINE) {
            factors = without_padding(load_floats(program[I].affine, vector), vector);
            shifts = without_padding(load_floats(program[I].affine, PIXEL_VECTORS + vector), vector);
        }
        if constexpr (ZEROES_FILLER) counted_pixels = program[I].step->samples * PROGRAM_IMAGE_PIXELS;
        if constexpr (OPCODE == OPCODE_DROPOUT) dropout = dropout_rule(&program[I]);
        rest.select(program, vector);
    }

    METHOD void fetch(const Instruction *program, uint32_t pixel, uint32_t vector, Operands &operands) const {
        if constexpr (BROADCAST == EVEN_PIXELS) operands.tensor = load_if_even(program[I].operand, pixel, vector);
        else if constexpr (FETCHES)
            operands.tensor = load_vector(program[I].operand, PITCHED ? pitched_index(program[I].pitch, pixel, vector)
                                                                      : operand_index(pixel, vector));
        if constexpr (OPCODE == OPCODE_RELU_GRADIENT) operands.mask = mask(program)[pixel * PIXEL_VECTORS + vector];
        rest.fetch(program, pixel, vector, operands.rest);
    }

    METHOD void prefetch_masks(const Instruction *program, uint32_t index) const {
        if constexpr (OPCODE == OPCODE_RELU_GRADIENT) prefetch(mask(program) + index);
        rest.prefetch_masks(program, index);
    }

    METHOD Vector run(const Instruction *program, uint32_t pixel, uint32_t vector, Vector value,
                      const Operands &operands, const Vector &partner, Vector &summed) const {
        uint32_t index = pixel * PIXEL_VECTORS + vector;
        // These work on the stored form, which in bf16 is two values to an instruction.
        if constexpr (OPCODE == OPCODE_ADD && HAS_AFFINE) value = add(value, normalized(operands.tensor, pixel));
        else if constexpr (OPCODE == OPCODE_ADD && !(BROADCAST & ~EVEN_PIXELS)) value = add(value, operands.tensor);
        else if constexpr (OPCODE == OPCODE_AFFINE) value = normalized(value, pixel);
        else if constexpr (OPCODE == OPCODE_RELU) value = rectify(value);
        else if constexpr (OPCODE == OPCODE_RELU_GRADIENT) value = keep<1>(value, operands.mask);
        else if constexpr (OPCODE == OPCODE_ZERO_FILLER) value = zero_unless(pixel < counted_pixels, value);
        else if constexpr (OPCODE == OPCODE_SUMS) summed = value;
        else if constexpr (OPCODE == OPCODE_STORE) store_vector(program[I].operand, index, value);
        else {
            Floats result = compute(program[I], pixel, vector, widen(value), READS_PARTNER ? partner : operands.tensor);
            value = narrow(without_padding(result, vector));
        }
        if constexpr (OPCODE == OPCODE_RELU && HAS_OPERAND) mask(program)[index] = nonzero_bits(value);
        return rest.run(program, pixel, vector, value, operands.rest, partner, summed);
    }

  private:
    Floats factors, shifts;
    uint32_t counted_pixels;
    DropoutRule dropout;
    Rest rest;

    static METHOD uint8_t *mask(const Instruction *program) { return (uint8_t *)program[I].operand; }

    static METHOD uint32_t operand_index(uint32_t pixel, uint32_t vector) {
        if (BROADCAST & ACROSS_IMAGES) pixel %= PROGRAM_IMAGE_PIXELS;
        if (BROADCAST & ACROSS_PIXELS) pixel /= PROGRAM_IMAGE_PIXELS;
        return BROADCAST & ACROSS_CHANNELS ? pixel : pixel * PIXEL_VECTORS + vector;
    }

    static METHOD Vector load_if_even(const void *tensor, uint32_t pixel, uint32_t vector) {
        constexpr uint32_t H = PROGRAM_IMAGE_PIXELS / EPILOGUE_W;
        uint32_t image = pixel / PROGRAM_IMAGE_PIXELS, row = pixel % PROGRAM_IMAGE_PIXELS / EPILOGUE_W;
        uint32_t column = pixel % EPILOGUE_W;
        uint32_t stored = (image * ((H + 1) / 2) + row / 2) * ((EPILOGUE_W + 1) / 2) + column / 2;
        return (row | column) % 2 ? Vector{} : load_vector(tensor, stored * PIXEL_VECTORS + vector);
    }

    // sigmoid(0) is not 0, and a value in the padding would train weights that are never saved.
    static METHOD Floats without_padding(const Floats &v, uint32_t vector) {
        return each_channel(
            [&](int i) { return i >= VECTOR - PROGRAM_PADDING && vector == PIXEL_VECTORS - 1 ? 0 : v[i]; });
    }

    METHOD Floats scaled_and_shifted(const Floats &v) const {
        return each_channel([&](int i) { return v[i] * factors[i] + shifts[i]; });
    }

    METHOD Vector normalized(const Vector &v, uint32_t pixel) const {
        return zero_unless(!ZEROES_FILLER || pixel < counted_pixels, narrow(scaled_and_shifted(widen(v))));
    }

    METHOD Floats second_operand(const Instruction &instruction, uint32_t pixel, uint32_t vector,
                                 const Vector &fetched) const {
        if constexpr (PER_CHANNEL) return factors;
        Floats floats =
            FETCHES ? widen(fetched) : load_floats((const float *)instruction.operand, operand_index(pixel, vector));
        return each_channel([&](int i) { return floats[BROADCAST & ACROSS_CHANNELS ? 0 : i]; });
    }

    METHOD Floats compute(const Instruction &instruction, uint32_t pixel, uint32_t vector, Floats v,
                          const Vector &fetched) const {
        if constexpr (BINARY) {
            Floats other = second_operand(instruction, pixel, vector, fetched);
            return each_channel([&](int i) { return OPCODE == OPCODE_ADD ? v[i] + other[i] : v[i] * other[i]; });
        } else if constexpr (OPCODE == OPCODE_FUNCTION) {
            return each_channel([&](int i) { return function_value(FUNCTION, v[i]); });
        } else if constexpr (OPCODE == OPCODE_FUNCTION_GRADIENT) {
            Floats x = HAS_AFFINE ? scaled_and_shifted(widen(fetched)) : widen(fetched);
            if (HAS_AFFINE && FUNCTION != FUNCTION_RELU) x = widen(narrow(x)); // rounding keeps the sign
            return each_channel([&](int i) { return v[i] * function_slope(FUNCTION, x[i]); });
        } else if constexpr (OPCODE == OPCODE_DROPOUT && !BROADCAST) {
            dropout_vector(&dropout, PROGRAM_IMAGE_PIXELS * PIXEL_VECTORS, pixel * PIXEL_VECTORS + vector, v.values);
            return v;
        } else {
            float factor = OPCODE == OPCODE_SCALE ? instruction.constant
                                                  : dropout_image_factor(&dropout, pixel / PROGRAM_IMAGE_PIXELS);
            return each_channel([&](int i) { return v[i] * factor; });
        }
    }
};

// The end of the program.
template <int I> class ProgramFrom<I, OPCODE_NONE> {
  public:
    static constexpr uint32_t REGISTERS = 0, OPERAND_REGISTERS = 0;
    static constexpr bool TAKES_SUMS = false;
    struct Operands {};
    METHOD void select(const Instruction *, uint32_t) {}
    METHOD void fetch(const Instruction *, uint32_t, uint32_t, Operands &) const {}
    METHOD void prefetch_masks(const Instruction *, uint32_t) const {}
    METHOD Vector run(const Instruction *, uint32_t, uint32_t, Vector value, const Operands &, const Vector &,
                      Vector &) const {
        return value;
    }
};

using EpilogueProgram = ProgramFrom<0>;
