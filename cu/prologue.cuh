// A prologue for one thread, which keeps to eight channels of a tensor with VECTORS of them in each pixel.
#pragma once

#include "cu/prologue.h"
#include "cu/vector.cuh"

template <int32_t CODE, uint32_t VECTORS, uint32_t PIXELS_PER_IMAGE> class VectorPrologue {
    using Kind = PrologueKind<CODE>;

  public:
    // What is read from memory for one pixel, besides the tensor itself.
    struct Operands {
        Vector partner, gates;
    };

    METHOD VectorPrologue(const Prologue &prologue, uint32_t vector) : prologue(prologue) {
        if (Kind::HAS_STEP) counted_pixels = prologue.step->samples * PIXELS_PER_IMAGE;
        select(vector);
    }

    METHOD void select(uint32_t new_vector) {
        vector = new_vector;
        if (Kind::EXISTS) scales = load_floats(prologue.scales, vector), shifts = load_floats(prologue.shifts, vector);
        if (Kind::HAS_PARTNER) partner_scales = load_floats(prologue.partner_scales, vector);
    }

    METHOD Operands fetch(uint32_t pixel) const {
        Operands operands = {};
        if (Kind::HAS_PARTNER) operands.partner = load_vector(prologue.partner, pixel * VECTORS + vector);
        if (Kind::HAS_GATES) operands.gates = load_vector(prologue.gates, pixel / PIXELS_PER_IMAGE * VECTORS + vector);
        return operands;
    }

    // Filler is left to the caller.
    METHOD Floats apply(const Vector &stored, const Operands &operands) const {
        Floats values = widen(stored), partner = widen(operands.partner), gates = widen(operands.gates);
#pragma unroll
        for (int i = 0; i < VECTOR * Kind::EXISTS; i++) {
            values[i] = values[i] * scales[i] + shifts[i];
            if (Kind::HAS_PARTNER) values[i] += partner[i] * partner_scales[i];
            values[i] = function_value(Kind::FUNCTION, values[i]);
            if (Kind::HAS_GATES) values[i] *= gates[i];
        }
        return values;
    }

    METHOD bool is_filler(uint32_t pixel) const { return Kind::HAS_STEP && pixel >= counted_pixels; }

    // The same for a tensor in device memory.
    METHOD Floats read_any(const void *tensor, uint32_t pixel) const {
        uint32_t pitch = Kind::EXISTS && prologue.pitch ? prologue.pitch / VECTOR : VECTORS;
        return apply(load_vector(tensor, pixel * pitch + vector), fetch(pixel));
    }

    METHOD Floats read(const void *tensor, uint32_t pixel) const {
        Floats values = read_any(tensor, pixel);
#pragma unroll
        for (int i = 0; i < VECTOR; i++) values[i] = is_filler(pixel) ? 0 : values[i];
        return values;
    }

  private:
    const Prologue &prologue;
    uint32_t vector, counted_pixels = 0;
    Floats scales, shifts, partner_scales;
};
