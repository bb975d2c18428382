// A depthwise convolution does few multiplications for each value, so it should run at the speed of memory. That takes
// reading every value once, and spending few instructions on anything but multiplying.
//
// A thread keeps one channel's filter in registers and walks down a strip of the image, a row at a time. Each row adds
// to all the rows of the output that it lies under. Those are in registers too, and the oldest is then complete:
//
//     x, row 5    . x x x x x x x .       sums, row 6  s s s s s s s    has one row of taps
//                                               row 5  s s s s s s s    has two
//                                               row 4  s s s s s s s    has all three, and leaves
//
// Memory wants vectors of eight channels instead, so the eight threads of a vector form a team. It copies rows into a
// ring in shared memory, several steps ahead, and hands finished rows to the epilogue through shared memory as well.
// A warp is four teams with neighbouring channels, and never waits for another warp.
//
// The images of the batch stand one below another, PERIOD steps each, with the padding between them. That column is cut
// into RUNS runs, as many as fill the card once, and each team walks one run of one strip.
#include "cu/depthwise.h"
#include "cu/epilogue/epilogue.cuh"
#include "cu/gemm/ptx.cuh"

constexpr int TEAMS = 4, PARTS = sizeof(Vector) / sizeof(uint4); // of a warp; of a vector
constexpr int TAPS = WINDOW_H * WINDOW_W, SPAN_W = (WINDOW_W - 1) * DILATION_W + 1;

// A step is one row of y and STRIDE_H rows of x. A row of y is in the making for this many steps.
constexpr int DEPTH = (WINDOW_H - 1) * DILATION_H / STRIDE_H + 1;

INLINE int team_in_warp() { return threadIdx.x % TEAMS; }
INLINE int member() { return threadIdx.x % 32 / TEAMS; }

struct Team {
    uint32_t number = (blockIdx.x * WARPS + threadIdx.x / 32) * TEAMS + team_in_warp();
    uint32_t vector = number % PIXEL_VECTORS, channel = vector * VECTOR + member();
    uint32_t sum_row = number / PIXEL_VECTORS; // where its part of a sum over the batch goes
    uint32_t strip = sum_row % STRIPS, first_step = sum_row / STRIPS * RUN_STEPS;
    bool exists = sum_row < STRIPS * RUNS;
};

// How a tensor lies in the column of images: a step has ROWS of its rows, and the first row of an image comes after TOP
// rows of padding. A team takes WIDTH columns, from LEFT + strip * PITCH on.
template <int IMAGE_H, int IMAGE_W, int STEP_ROWS, int TOP, int STRIP_LEFT, int STRIP_WIDTH, int PITCH> struct Strip {
    static constexpr int ROWS = STEP_ROWS, WIDTH = STRIP_WIDTH, LEFT = STRIP_LEFT, W = IMAGE_W;
    int left;

    METHOD explicit Strip(const Team &team) : left(LEFT + (int)team.strip * PITCH) {}

    // What is known about a column when compiling, whichever strip it belongs to.
    static constexpr METHOD bool always_inside(int column) {
        return LEFT + column >= 0 && LEFT + column + (STRIPS - 1) * PITCH < W;
    }
    static constexpr METHOD bool ever_inside(int column) { return STRIPS > 1 || always_inside(column); }
    METHOD bool inside(int column) const { return (uint32_t)(left + column) < W; }

    struct Row {
        int first_pixel;
        bool real;
    };

    // A step before the first has wrapped round, and so lies past the last image too.
    METHOD Row row(uint32_t step, int row_in_step, uint32_t images) const {
        uint32_t image = step / PERIOD, y = step % PERIOD * ROWS + row_in_step - TOP;
        return {(int)((image * IMAGE_H + y) * W + left), image < images && y < IMAGE_H};
    }
};

// A strip on its way in. A stage of the ring holds one step of it, as [tensor][row][column][team].
template <typename Geometry, int32_t PROLOGUE_CODE> class Input {
    using Kind = PrologueKind<PROLOGUE_CODE>;
    static constexpr int WIDTH = Geometry::WIDTH, ROW_UNITS = WIDTH * TEAMS * PARTS,
                         TENSOR_UNITS = Geometry::ROWS * ROW_UNITS;

  public:
    static constexpr int UNITS = (1 + Kind::HAS_PARTNER) * TENSOR_UNITS; // of 16 bytes, in a stage

    METHOD Input(const Team &team, const void *tensor, const Prologue &prologue)
        : strip(team), tensor(tensor), partner(prologue.partner), vector(team.vector) {
        if (Kind::HAS_STEP) images = prologue.step->samples;
        if (Kind::EXISTS) scale = prologue.scales[team.channel], shift = prologue.shifts[team.channel];
        if (Kind::HAS_PARTNER) partner_scale = prologue.partner_scales[team.channel];
    }

    // Starts copying a step. What lies outside the image, or is not wanted, arrives as zeros.
    METHOD void fetch(uint4 *stage, uint32_t step, bool wanted) const {
#pragma unroll
        for (int i = 0; i < Geometry::ROWS; i++) {
            auto row = strip.row(step, i, images);
            int first = (row.first_pixel + member()) * (int)PIXEL_VECTORS + (int)vector;
            copy_row(stage + i * ROW_UNITS, (const Vector *)tensor + first, row.real && wanted);
            if (Kind::HAS_PARTNER)
                copy_row(stage + TENSOR_UNITS + i * ROW_UNITS, (const Vector *)partner + first, row.real && wanted);
        }
    }

    // This thread's channel of a row that has arrived, after the prologue. Padding stays zero: it arrives as zeros, and
    // gets no shift.
    METHOD void read(float (&values)[WIDTH], const uint4 *stage, uint32_t step, int row, bool wanted) const {
        const uint4 *mine = stage + row * ROW_UNITS + team_in_warp() * PARTS;
        float row_shift = wanted && strip.row(step, row, images).real ? shift : 0;
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            float value = load_value(mine + i * TEAMS * PARTS, member());
            if (Kind::EXISTS) value = value * scale + (Geometry::always_inside(i) || strip.inside(i) ? row_shift : 0);
            if (Kind::HAS_PARTNER)
                value += load_value(mine + TENSOR_UNITS + i * TEAMS * PARTS, member()) * partner_scale;
            values[i] = function_value(Kind::FUNCTION, value);
        }
    }

  private:
    Geometry strip;
    const void *tensor, *partner;
    uint32_t vector, images = IMAGES;
    float scale = 1, shift = 0, partner_scale = 0;

    METHOD void copy_row(uint4 *row, const Vector *from, bool real) const {
#pragma unroll
        for (int column = 0; column < WIDTH; column += VECTOR) {
            if (column + VECTOR > WIDTH && column + member() >= WIDTH) break;
#pragma unroll
            for (int part = 0; part < PARTS; part++)
                copy_async<16>(row + (column * TEAMS + threadIdx.x % 32) * PARTS + part,
                               (const uint4 *)(from + column * PIXEL_VECTORS) + part,
                               real && strip.inside(column + member()));
        }
    }
};

// A strip on its way out. A step's sums pass through shared memory as [half of a vector][row][column][team], in fp32.
template <typename Geometry> class Finisher {
    static constexpr int ROWS = Geometry::ROWS, WIDTH = Geometry::WIDTH, ROUNDS = (WIDTH + VECTOR - 1) / VECTOR;
    static constexpr int HALF_UNITS = (ROWS * WIDTH | 1) * TEAMS; // odd, which puts the halves into different banks

  public:
    static constexpr int UNITS = 2 * HALF_UNITS;

    METHOD Finisher(const Team &team, const Epilogue &epilogue, uint4 *staging)
        : strip(team), output(epilogue, team.vector), staging(staging) {}

    // Before a step's arithmetic, which covers the time that the epilogue's operands take to arrive.
    METHOD void expect(uint32_t step, bool wanted) {
#pragma unroll
        for (int i = 0; i < ROWS; i++) rows[i] = strip.row(step, i, IMAGES), rows[i].real &= wanted;
#pragma unroll
        for (int i = 0; i < ROWS * ROUNDS; i++)
            if (exists(i)) operands[i] = output.fetch(pixel(i));
    }

    METHOD void put(int row, const float (&sums)[WIDTH]) const {
        float *mine = (float *)(staging + member() / 4 * HALF_UNITS + team_in_warp()) + member() % 4;
#pragma unroll
        for (int i = 0; i < WIDTH; i++) mine[(row * WIDTH + i) * TEAMS * 4] = sums[i];
    }

    METHOD void finish() {
        __syncwarp();
#pragma unroll
        for (int i = 0; i < ROWS * ROUNDS; i++) {
            if (!exists(i)) continue;
            const float4 *from =
                (const float4 *)staging + (i / ROUNDS * WIDTH + i % ROUNDS * VECTOR) * TEAMS + threadIdx.x % 32;
            float4 low = from[0], high = from[HALF_UNITS];
            output.finish(pixel(i), output.round({{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}}),
                          operands[i]);
        }
    }

    METHOD void end(const Team &team) {
        if (WITH_SUMS) output.store_warp_sums<TEAMS>(team.sum_row, team.exists);
    }

  private:
    Geometry strip;
    Output output;
    uint4 *staging;
    typename Geometry::Row rows[ROWS];
    Output::Operands operands[ROWS * ROUNDS] = {};

    // In each round, the members of a team take eight neighbouring pixels.
    static METHOD int column(int round) { return round % ROUNDS * VECTOR + member(); }
    METHOD uint32_t pixel(int round) const { return rows[round / ROUNDS].first_pixel + column(round); }
    METHOD bool exists(int round) const {
        return rows[round / ROUNDS].real && column(round) < WIDTH && strip.inside(column(round));
    }
};

// Calls use(stage, turn) for each turn of a run, while fetch(stage, turn) runs STAGES - 1 turns ahead of it.
template <int STAGE_UNITS, typename Fetch, typename Use> INLINE void walk_run(uint4 *ring, Fetch fetch, Use use) {
    constexpr uint32_t TURNS = RUN_STEPS + DEPTH - 1;
#pragma unroll 1
    for (uint32_t turn = 0; turn < STAGES - 1; turn++) {
        if (turn < TURNS) fetch(ring + turn * STAGE_UNITS, turn);
        copies_commit();
    }
    uint4 *stage = ring, *vacant = ring + (STAGES - 1) * STAGE_UNITS;
#pragma unroll 1
    for (uint32_t turn = 0; turn < TURNS; turn++) {
        copies_wait<STAGES - 2>();
        __syncwarp(); // this step has arrived, and nobody still reads the last
        if (turn + STAGES - 1 < TURNS) fetch(vacant, turn + STAGES - 1);
        copies_commit();
        use(stage, turn);
        vacant = stage;
        stage = stage == ring + (STAGES - 1) * STAGE_UNITS ? ring : stage + STAGE_UNITS;
    }
}

// A warp's shared memory: the ring, and then what the Finisher needs.
INLINE uint4 *warp_memory() { return dynamic_shared() + threadIdx.x / 32 * WARP_UNITS; }

INLINE void load_filter(float (&filter)[TAPS], const void *weights, const Team &team) {
#pragma unroll
    for (int tap = 0; tap < TAPS; tap++) filter[tap] = load_value(weights, tap * EPILOGUE_C + team.channel);
}

// Moves the rows up by BY, and clears those that come in. For sums this costs nothing, because the next multiply-add
// can write to another register than it reads.
template <int BY, int ROWS, int WIDTH> INLINE void roll(float (&rows)[ROWS][WIDTH]) {
#pragma unroll
    for (int i = 0; i < ROWS * WIDTH; i++)
        rows[i / WIDTH][i % WIDTH] = i / WIDTH + BY < ROWS ? rows[(i / WIDTH + BY) % ROWS][i % WIDTH] : 0;
}

#ifdef ENTRY_depthwise_forward

using XStrip = Strip<X_H, X_W, STRIDE_H, PAD_H, -PAD_W, (COLUMNS - 1) * STRIDE_W + SPAN_W, COLUMNS * STRIDE_W>;
using YStrip = Strip<Y_H, Y_W, 1, 0, 0, COLUMNS, COLUMNS>;

// Adds row `row` of a step of x to the rows of y, of which the first is the oldest.
INLINE void add_row(float (&sums)[DEPTH][COLUMNS], const float (&x)[XStrip::WIDTH], int row,
                    const float (&filter)[TAPS]) {
#pragma unroll
    for (int tap = 0; tap < TAPS; tap++) {
        int down = tap / WINDOW_W * DILATION_H, right = tap % WINDOW_W * DILATION_W;
#pragma unroll
        for (int i = 0; i < COLUMNS; i++)
            if (down % STRIDE_H == row && XStrip::ever_inside(i * STRIDE_W + right))
                sums[DEPTH - 1 - down / STRIDE_H][i] += x[i * STRIDE_W + right] * filter[tap];
    }
}

extern "C" __global__ void __launch_bounds__(32 * WARPS, RESIDENT_BLOCKS) depthwise_forward(const DepthwiseArgs args) {
    grid_dependency_wait();
    using X = Input<XStrip, X_PROLOGUE>;
    static_assert(STAGES * X::UNITS + Finisher<YStrip>::UNITS <= WARP_UNITS, "the planner must count the same");
    Team team;
    X x(team, args.x, args.prologue);
    Finisher<YStrip> y(team, args.epilogue, warp_memory() + STAGES * X::UNITS);
    float filter[TAPS], sums[DEPTH][COLUMNS] = {};
    load_filter(filter, args.weights, team);

    auto fetch = [&](uint4 *stage, uint32_t turn) { x.fetch(stage, team.first_step + turn, true); };
    walk_run<X::UNITS>(warp_memory(), fetch, [&](const uint4 *stage, uint32_t turn) {
        y.expect(team.first_step + turn - (DEPTH - 1), turn >= DEPTH - 1);
        roll<1>(sums);
#pragma unroll
        for (int row = 0; row < STRIDE_H; row++) {
            float values[XStrip::WIDTH];
            x.read(values, stage, team.first_step + turn, row, true);
            add_row(sums, values, row, filter);
        }
        y.put(0, sums[0]);
        y.finish();
    });
    y.end(team);
}

#endif

#ifdef ENTRY_depthwise_backward

// A team owns a strip and a run of x, and reads all of dy that lies over them. A row of dy meets DEPTH steps of x,
// through the same taps in both gradients:
//
//     dx[p + tap] += dy[p] * filter[tap]          gradient[tap] += dy[p] * x[p + tap]
constexpr int X_COLUMNS = COLUMNS * STRIDE_W, X_ROWS = DEPTH * STRIDE_H;
constexpr int DY_LEFT = (PAD_W + (SPAN_W - 1) * (STRIDE_W - 1) + STRIDE_W - 1) / STRIDE_W - (SPAN_W - 1);
using XStrip = Strip<X_H, X_W, STRIDE_H, PAD_H, 0, X_COLUMNS, X_COLUMNS>;
using YStrip = Strip<Y_H, Y_W, 1, 0, DY_LEFT, (X_COLUMNS - 1 + PAD_W) / STRIDE_W - DY_LEFT + 1, COLUMNS>;

// Calls meet(tap, row of x, column of x, column of dy) for each product. After unrolling, all four are constants.
template <typename Meet> INLINE void for_each_product(Meet meet) {
#pragma unroll
    for (int tap = 0; tap < TAPS; tap++)
#pragma unroll
        for (int i = 0; i < X_COLUMNS; i++) {
            int reach = i + PAD_W - tap % WINDOW_W * DILATION_W, column = reach / STRIDE_W - DY_LEFT;
            if (reach % STRIDE_W == 0 && XStrip::ever_inside(i) && YStrip::ever_inside(column))
                meet(tap, tap / WINDOW_W * DILATION_H, i, column);
        }
}

extern "C" __global__ void __launch_bounds__(32 * WARPS, RESIDENT_BLOCKS)
    depthwise_backward(const DepthwiseGradientArgs args) {
    grid_dependency_wait();
    using Dy = Input<YStrip, DY_PROLOGUE>;
    using X = Input<XStrip, X_PROLOGUE>;
    constexpr int STAGE_UNITS = Dy::UNITS + MAKES_DW * X::UNITS;
    static_assert(STAGES * STAGE_UNITS + MAKES_DX * Finisher<XStrip>::UNITS <= WARP_UNITS,
                  "the planner must count the same");
    Team team;
    Dy dy(team, args.dy, args.dy_prologue);
    X x(team, args.x, args.x_prologue);
    Finisher<XStrip> dx(team, args.epilogue, warp_memory() + STAGES * STAGE_UNITS);
    float filter[TAPS], gradient[TAPS] = {}, sums[X_ROWS][X_COLUMNS] = {}, x_rows[X_ROWS][X_COLUMNS] = {};
    if (MAKES_DX) load_filter(filter, args.weights, team);

    // The oldest step of x is the one that dy is at. Steps of other runs count as zeros.
    auto dy_step = [&](uint32_t turn) { return team.first_step + turn - (DEPTH - 1); };
    auto fetch = [&](uint4 *stage, uint32_t turn) {
        dy.fetch(stage, dy_step(turn), true);
        if (MAKES_DW) x.fetch(stage + Dy::UNITS, team.first_step + turn, turn < RUN_STEPS);
    };
    walk_run<STAGE_UNITS>(warp_memory(), fetch, [&](const uint4 *stage, uint32_t turn) {
        if (MAKES_DX) dx.expect(dy_step(turn), turn >= DEPTH - 1);
        roll<STRIDE_H>(sums), roll<STRIDE_H>(x_rows);
        float dy_row[YStrip::WIDTH];
        dy.read(dy_row, stage, dy_step(turn), 0, true);
#pragma unroll
        for (int row = 0; row < MAKES_DW * STRIDE_H; row++)
            x.read(x_rows[X_ROWS - STRIDE_H + row], stage + Dy::UNITS, team.first_step + turn, row, turn < RUN_STEPS);
        for_each_product([&](int tap, int row, int column, int dy_column) {
            if (MAKES_DX) sums[row][column] += dy_row[dy_column] * filter[tap];
            if (MAKES_DW) gradient[tap] += dy_row[dy_column] * x_rows[row][column];
        });
#pragma unroll
        for (int row = 0; row < MAKES_DX * STRIDE_H; row++) dx.put(row, sums[row]);
        if (MAKES_DX) dx.finish();
    });
    if (MAKES_DX) dx.end(team);
#pragma unroll
    for (int tap = 0; tap < MAKES_DW * TAPS; tap++)
        if (team.exists) args.gradient[(team.sum_row * TAPS + tap) * EPILOGUE_C + team.channel] = gradient[tap];
}

#endif
