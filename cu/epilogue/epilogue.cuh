// The epilogue for one thread, which keeps to eight channels and takes pixel after pixel:
//
//     Output output(args.epilogue, first_channel / VECTOR);
//     output.write(pixel, floats);                                       the simple way
//
//     Output::Operands operands = output.fetch(pixel);                   the fast way: fetch for several pixels
//     output.finish(pixel, output.round(floats), operands);              before finishing the first
//
// Pixels are numbered through the whole batch. A kernel that pools calls pool() before finish(), and numbers the
// pooled pixels. One that sums ends with store_warp_sums() or store_block_sums().
// epilogue_define() says at compile time which parts there are, so the others cost nothing.
#pragma once

#include "cu/epilogue/program.cuh"
#include "cu/maximum.cuh"

// The pixel at `place` (2 * row + column) in the 2x2 window of a pooled pixel, in an image of half width HALF_W.
template <uint32_t HALF_W> INLINE uint32_t window_pixel(uint32_t pooled, uint32_t place) {
    return 2 * (pooled + pooled / HALF_W * HALF_W) + place / 2 * 2 * HALF_W + place % 2;
}

// What unpooling sends to `place`: the channels of `value` whose winner is there, and zeros.
INLINE Vector unpooled(const Vector &value, uint32_t choices, uint32_t place) {
    uint32_t equal = ~(choices ^ place * 0x5555);
    return keep<2>(value, equal & equal >> 1 & 0x5555);
}

struct Output {
    static constexpr uint32_t PLACES = WITH_UNPOOL ? 4 : 1;

    // The registers of an Output and of one pixel's Operands. Kernels plan by them how many pixels to keep in flight.
    static constexpr uint32_t REGISTERS = EpilogueProgram::REGISTERS + 2 * VECTOR * WITH_SUMS;
    static constexpr uint32_t OPERAND_REGISTERS =
        EpilogueProgram::OPERAND_REGISTERS + WITH_PARTNER * PLACES * VECTOR_REGISTERS;

    // What is read from memory for one pixel.
    struct Operands {
        EpilogueProgram::Operands program;
        Vector partner[PLACES];
        uint32_t choices;
    };

    const Epilogue &epilogue;
    EpilogueProgram program;
    uint32_t vector, counted_pixels = 0;
    Floats bias = {}, sums = {}, products = {};

    METHOD Output(const Epilogue &epilogue, uint32_t vector) : epilogue(epilogue) {
        select(vector);
        if (WITH_FILLER)
            counted_pixels = epilogue.step->samples * (epilogue.shape.h * epilogue.shape.w / (WITH_POOL ? 4 : 1));
    }

    // Turns to other channels, which may lie past the last. The sums go on as they are.
    METHOD void select(uint32_t new_vector) {
        vector = new_vector;
        if (WITH_BIAS) bias = load_floats(epilogue.bias, min(vector, PIXEL_VECTORS - 1));
        program.select(epilogue.program, min(vector, PIXEL_VECTORS - 1));
    }

    METHOD uint32_t at(uint32_t pixel) const { return pixel * PIXEL_VECTORS + vector; }
    template <bool PITCHED> METHOD uint32_t stored_at(uint32_t pixel, uint32_t place, uint32_t pitch) const {
        if (WITH_UNPOOL) pixel = window_pixel<EPILOGUE_W>(pixel, place);
        return PITCHED ? pitched_index(pitch, pixel, vector) : at(pixel);
    }

    METHOD Vector round(Floats floats) const {
#pragma unroll
        for (int i = 0; i < VECTOR * WITH_BIAS; i++) floats[i] += bias[i];
        return narrow(floats);
    }

    METHOD Vector pool(uint32_t pooled, const Vector (&window)[4], bool exists = true) const {
        Maximum maximum(window[0], 0);
#pragma unroll
        for (uint32_t place = 1; place < 4; place++) maximum.challenge(window[place], place);
        uint32_t choices = 0;
#pragma unroll
        for (int i = 0; i < VECTOR / 2; i++) choices |= maximum.place_pair(i) << 4 * i;
        choices |= choices >> 14;
        if (WITH_CHOICES && exists) epilogue.pool_choices[at(pooled)] = choices;
        return maximum.value();
    }

    METHOD Operands fetch(uint32_t pixel) const {
        Operands operands = {};
        program.fetch(epilogue.program, pixel, vector, operands.program);
        if (WITH_UNPOOL) operands.choices = epilogue.unpool_choices[at(pixel)];
#pragma unroll
        for (int place = 0; place < (WITH_PARTNER ? (int)PLACES : 0); place++)
            operands.partner[place] =
                load_vector(epilogue.partner, stored_at<PITCHED_PARTNER>(pixel, place, epilogue.partner_pitch));
        return operands;
    }

    // Brings the masks that fetch() will read into L2, for the vectors of a pixel from `first_vector` on. They are too
    // small to keep memory busy, so a late fetch of them is pure latency. Prefetching the tensors too gains nothing.
    METHOD void prefetch_masks(uint32_t pixel, uint32_t first_vector) const {
        program.prefetch_masks(epilogue.program, pixel * PIXEL_VECTORS + first_vector);
        if (WITH_UNPOOL) prefetch(epilogue.unpool_choices + (pixel * PIXEL_VECTORS + first_vector));
    }

    METHOD void finish(uint32_t pixel, Vector value, const Operands &operands) {
        Vector summed = {};
        value = program.run(epilogue.program, pixel, vector, value, operands.program, operands.partner[0], summed);
        if (!EpilogueProgram::TAKES_SUMS) summed = value;
        bool counted = !WITH_FILLER || pixel < counted_pixels;
#pragma unroll
        for (uint32_t place = 0; place < PLACES; place++) {
            Vector stored = WITH_UNPOOL ? unpooled(value, operands.choices, place) : value;
            if (WITH_STORE)
                store_vector(epilogue.out, stored_at<PITCHED_OUT>(pixel, place, epilogue.out_pitch), stored);
            if (WITH_PARTNER) accumulate(WITH_UNPOOL ? stored : summed, operands.partner[place], counted);
        }
        if (WITH_SUMS && !WITH_PARTNER) accumulate(summed, summed, counted); // unpooling only adds zeros
    }

    METHOD void write(uint32_t pixel, const Floats &floats) { finish(pixel, round(floats), fetch(pixel)); }

    // For a warp whose lane l has the same channels as lane l + LANES. All lanes call it.
    template <uint32_t LANES> METHOD void store_warp_sums(uint32_t row, bool exists = true) {
#pragma unroll
        for (uint32_t distance = 16; distance >= LANES; distance /= 2)
#pragma unroll
            for (int i = 0; i < VECTOR; i++) {
                sums[i] += __shfl_xor_sync(~0U, sums[i], distance);
                if (WITH_PRODUCTS) products[i] += __shfl_xor_sync(~0U, products[i], distance);
            }
        if (exists && threadIdx.x % 32 < LANES) store_sums(row);
    }

    // For a block whose thread t has the same channels as thread t + LANES. All threads call it.
    template <uint32_t LANES, uint32_t THREADS> METHOD void store_block_sums(uint32_t row, bool exists = true) {
        add_across_block<LANES, THREADS>(sums);
        if (WITH_PRODUCTS) add_across_block<LANES, THREADS>(products);
        if (exists && threadIdx.x < LANES) store_sums(row);
    }

  private:
    // A branch on `counted` would keep the compiler from interleaving the work on several pixels.
    METHOD void accumulate(const Vector &value, const Vector &partner, bool counted) {
        Floats a = widen(zero_unless(counted, value)), b = widen(zero_unless(counted, partner));
#pragma unroll
        for (int i = 0; i < VECTOR; i++) {
            sums[i] += a[i];
            if (WITH_PRODUCTS) products[i] += a[i] * b[i];
        }
    }

    METHOD void store_sums(uint32_t row) const {
        store_floats(epilogue.sums, at(row), sums);
        if (WITH_PRODUCTS) store_floats(epilogue.products, at(row), products);
    }

    template <uint32_t LANES, uint32_t THREADS> static METHOD void add_across_block(Floats &mine) {
        __shared__ float all[VECTOR][THREADS];
#pragma unroll
        for (int i = 0; i < VECTOR; i++) all[i][threadIdx.x] = mine[i];
        __syncthreads();
        for (uint32_t other = threadIdx.x + LANES; threadIdx.x < LANES && other < THREADS; other += LANES)
#pragma unroll
            for (int i = 0; i < VECTOR; i++) mine[i] += all[i][other];
        __syncthreads();
    }
};
