// From the accumulators to memory, without holding up the tensor cores.
//
// A consumer adds the bias, rounds, and drops its tile into a staging buffer, transposed into rows of one pixel. Then
// it starts the next tile, and runs the epilogue on the staged one a few rows at a time, in the moments when it would
// only be waiting for a wgmma. Where shared memory is short, a tile passes through in two PARTS, and only the second
// can wait.
#pragma once

#include "cu/epilogue/epilogue.cuh"
#include "cu/hopper/jobs.cuh"
#include "cu/hopper/operands.cuh"

constexpr uint32_t PART_PIXELS = WGMMA_N / PARTS, STAGING_BYTES = 2 * PART_PIXELS * ROW_BYTES;
constexpr uint32_t NO_PIXEL = ~0U;
static_assert(PART_PIXELS % 16 == 0, "stmatrix takes sixteen pixels at a time");

constexpr uint32_t divide_up(uint32_t count, uint32_t unit) { return (count + unit - 1) / unit; }

// The bias of the two channels that this thread holds, of its consumer's 64 from `first_channel` on.
struct ChannelBias {
    float values[2] = {};

    ChannelBias() = default;
    METHOD ChannelBias(const float *bias, uint32_t first_channel) {
        uint32_t channel = first_channel + threadIdx.x / 32 % 4 * 16 + threadIdx.x % 32 / 4;
        if (WITH_BIAS && channel < EPILOGUE_C) values[0] = bias[channel];
        if (WITH_BIAS && channel + 8 < EPILOGUE_C) values[1] = bias[channel + 8];
    }
};

INLINE uint32_t staged_at(uint32_t staging, uint32_t row, uint32_t vector) {
    return staging + row * ROW_BYTES + (vector ^ row % 8) * 16;
}

// Without `summed`, the accumulators were never written and stand for zeros.
INLINE void stage_part(uint32_t staging, const Accumulators &sums, ChannelBias bias, uint32_t part, bool summed) {
    uint32_t lane = threadIdx.x % 32, warp = threadIdx.x / 32 % 4;
    uint32_t to = staged_at(staging, lane % 8 + lane / 16 * 8, 2 * warp + lane / 8 % 2);
    auto value = [&](uint32_t i) {
        float sum = summed ? sums[part * PART_PIXELS / 2 + i] : 0;
        return WITH_BIAS ? sum + bias.values[i / 2 % 2] : sum;
    };
#pragma unroll
    for (uint32_t pixel = 0; pixel < PART_PIXELS; pixel += 16) {
        uint32_t blocks[4];
#pragma unroll
        for (uint32_t j = 0; j < 4; j++) blocks[j] = pack_bf16(value(pixel / 2 + 2 * j), value(pixel / 2 + 2 * j + 1));
        store_transposed(to + pixel * ROW_BYTES, blocks);
    }
}

// A warpgroup finishes sixteen pixels a round, and works in batches of DEPTH rounds: few enough batches that the
// next tile's first ADVANCES calls of advance() see them all, if the registers allow. Each batch fetches its operands
// one call ahead, and two steps of the sum between calls cover the way from L2, though not from device memory.
//
// Place(tile, phase).pixel(slot) is the pixel that a tile's row stands for, or NO_PIXEL. With pooling, slots count
// the tile's windows instead, and Place::window_row(slot, place) finds their rows. Place::WHOLE says that every slot
// of every tile has a pixel, which spares the branches.
template <typename Place, uint32_t ADVANCES> class Finisher {
    static constexpr uint32_t WINDOW = WITH_POOL ? 4 : 1, SLOTS = PART_PIXELS / WINDOW, ROUNDS = divide_up(SLOTS, 16);
    static constexpr uint32_t ROUND_REGISTERS = 2 + WINDOW * VECTOR_REGISTERS + Output::OPERAND_REGISTERS;
    static constexpr uint32_t BUSY_REGISTERS = WGMMA_N / 2 + Output::REGISTERS + 40; // 40 for addresses and counters
    static constexpr uint32_t DEPTH_THAT_FITS = BUSY_REGISTERS + ROUND_REGISTERS < CONSUMER_REGISTERS
                                                    ? (CONSUMER_REGISTERS - BUSY_REGISTERS) / ROUND_REGISTERS
                                                    : 1;
    static constexpr uint32_t DEPTH_WORTH_A_CALL = WITH_POOL || WITH_UNPOOL ? 1 : 4; // about 150 instructions
    static constexpr uint32_t DEPTH_TO_KEEP_UP = PARTS > 1 ? ROUNDS : divide_up(ROUNDS, ADVANCES);
    static constexpr uint32_t BEST_DEPTH =
        DEPTH_TO_KEEP_UP > DEPTH_WORTH_A_CALL ? DEPTH_TO_KEEP_UP : DEPTH_WORTH_A_CALL;
    static constexpr uint32_t BATCHES = divide_up(ROUNDS, BEST_DEPTH < DEPTH_THAT_FITS ? BEST_DEPTH : DEPTH_THAT_FITS);
    static constexpr uint32_t DEPTH = divide_up(ROUNDS, BATCHES);
    static constexpr bool WHOLE = Place::WHOLE && EPILOGUE_C % JOB_CHANNELS == 0, EVEN = BATCHES * DEPTH * 16 == SLOTS;

  public:
    METHOD Finisher(const Epilogue &epilogue, uint32_t all_staging, uint32_t consumer)
        : output(epilogue, 0), consumer(consumer), staging(all_staging + consumer * PART_PIXELS * ROW_BYTES) {}

    // Before a job's first wgmma: asks for the bias, and starts the
    // epilogue's masks on their way to L2.
    METHOD void expect(Job job) {
        bias = ChannelBias(output.epilogue.bias, job.channel_of(consumer));
        Place place(job.tile_of(consumer), job.phase);
#pragma unroll
        for (uint32_t first = 0; first < PARTS * SLOTS; first += 128) {
            uint32_t slot = first + threadIdx.x % 128, pixel = place.pixel(slot);
            if (slot < PARTS * SLOTS && pixel != NO_PIXEL && job.channel_of(consumer) < EPILOGUE_C)
                output.prefetch_masks(pixel, job.channel_of(consumer) / VECTOR);
        }
    }

    // After its last.
    METHOD void take(Job job, const Accumulators &sums, bool summed = true) {
#pragma unroll
        for (uint32_t part = 0; part < PARTS; part++) {
            drain();
            tile = job.tile_of(consumer), phase = job.phase, first_slot = part * SLOTS, batch = advances = 0;
            output.select(job.channel_of(consumer) / VECTOR + threadIdx.x % 8);
            fetch();
            warpgroup_sync(consumer);
            stage_part(staging, sums, bias, part, summed);
            warpgroup_sync(consumer);
        }
    }

    // The batches are spread evenly over these calls. All blocks run in step, and their stores would otherwise
    // come in bursts that memory cannot take.
    METHOD void advance() {
        if (batch < BATCHES && batch * ADVANCES <= advances * BATCHES) next_batch();
        advances++;
    }

    // After the last job. A block that sums has kept to its channels, and each of its warps writes a row.
    METHOD void end() {
        constexpr uint32_t WARPS = WIDE ? 4 : 8;
        drain();
        uint32_t row = (Job::wave() * BLOCKS + blockIdx.x) / JOB_COLUMNS * WARPS + threadIdx.x / 32 % WARPS;
        if (WITH_SUMS) output.store_warp_sums<8>(row, output.vector < PIXEL_VECTORS);
    }

  private:
    Output output;
    uint32_t consumer, staging, tile = 0, phase = 0, first_slot = 0, batch = BATCHES, advances = 0;
    ChannelBias bias;
    uint32_t pixels[DEPTH] = {};
    Output::Operands operands[DEPTH] = {};

    METHOD uint32_t slot(uint32_t round) const { return (batch * DEPTH + round) * 16 + threadIdx.x / 8 % 16; }

    METHOD void next_batch() {
        finish();
        if (++batch < BATCHES) fetch();
        __syncwarp();
    }

    METHOD void drain() {
#pragma unroll 1
        while (batch < BATCHES) next_batch();
    }

    // Only the last rounds of the last batch can run past the part.
    METHOD bool exists(uint32_t round) const {
        bool in_part = EVEN || ((BATCHES - 1) * DEPTH + round + 1) * 16 <= SLOTS || slot(round) < SLOTS;
        return in_part && (WHOLE || (pixels[round] != NO_PIXEL && output.vector < PIXEL_VECTORS));
    }

    METHOD void fetch() {
        Place place(tile, phase);
#pragma unroll
        for (uint32_t i = 0; i < DEPTH; i++) {
            pixels[i] = place.pixel(first_slot + slot(i));
            if (exists(i)) operands[i] = output.fetch(pixels[i]);
        }
    }

    METHOD void finish() {
        Vector values[DEPTH][4];
#pragma unroll
        for (uint32_t i = 0; i < DEPTH; i++)
#pragma unroll
            for (uint32_t place = 0; place < WINDOW; place++) {
                uint32_t row = EVEN ? slot(i) : min(slot(i), SLOTS - 1);
                if constexpr (WITH_POOL) row = Place::window_row(row, place);
                values[i][place] = load_shared(staged_at(staging, row, threadIdx.x % 8));
            }
#pragma unroll
        for (uint32_t i = 0; i < DEPTH; i++)
            if (exists(i))
                output.finish(pixels[i], WITH_POOL ? output.pool(pixels[i], values[i]) : values[i][0], operands[i]);
    }
};
