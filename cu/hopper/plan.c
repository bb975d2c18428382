#include "cu/hopper/plan.h"

#include <math.h>

/* For one SM of an H100. */
static const double CLOCKS_PER_BYTE = 2.4 / 1024, L2_BYTES_PER_CLOCK = 48, MEMORY_BYTES_PER_CLOCK = 14;
static const double UNHIDDEN_SHARE = 0.1; /* of the shorter of two things that overlap */
enum { JOB_CLOCKS = 200, SECOND_PART_CLOCKS = 1000, BLOCK_CLOCKS = 3000, PAIR_CLOCKS = 1500, LAUNCH_CLOCKS = 4000 };
enum { WIDEST_BAND = 16 };
enum { WAVE_CLOCKS = 30000, MOST_WAVES = 8 }; /* a shorter wave does not pay for starting its blocks */
enum { CLUSTER_STEPS = 96 };                  /* in shorter sums, tying two blocks together costs more than it saves */

/* Whatever its width, a wgmma reads 2 KiB of weights, and the next one must be issued in time. */
double wgmma_clocks(int width) { return fmax(width / 2.0 + 4, 48); }

double hopper_clocks(double tensor_clocks, double bytes) {
    return fmax(tensor_clocks + bytes * CLOCKS_PER_BYTE, bytes / L2_BYTES_PER_CLOCK);
}

double hopper_memory_clocks(Target target, double bytes) { return bytes / (MEMORY_BYTES_PER_CLOCK * target.sm_count); }

TensorView matrix_view(const void *data, int64_t rows, int64_t columns, int box_rows) {
    return (TensorView){data, 2, {columns, rows}, {2 * columns}, .box = {CHUNK, box_rows}};
}

TensorView weights_view(const void *data, int64_t outputs, int64_t taps, int64_t inputs) {
    return (TensorView){data, 3, {inputs, taps, outputs}, {2 * inputs, 2 * inputs * taps}, .box = {CHUNK, 1, CHUNK}};
}

bool takes_two_chunks(int64_t all_made, Channels channels) {
    return channels.made > CHUNK && (channels.made >= all_made || channels.made % (2 * CHUNK) == 0);
}

Jobs jobs_spread(Jobs jobs, Target target, const Epilogue *epilogue, int64_t tiles, double job_clocks) {
    jobs.rows = divide_up(tiles, jobs.wide ? 1 : 2);
    jobs.columns = divide_up(epilogue->shape.c, jobs.wide ? 2 * CHUNK : CHUNK);
    jobs.sums = epilogue->sums && jobs.columns <= target.sm_count;

    /* To sum or to keep weights, a block must keep to its channels: then the band is all of them, and it divides the
     * blocks. */
    jobs.keeps_weights = jobs.keeps_weights && jobs.columns <= target.sm_count;
    bool stays = jobs.sums || jobs.keeps_weights;
    jobs.band = (int)(stays ? jobs.columns : smaller(jobs.columns, WIDEST_BAND));
    while (jobs.columns % jobs.band) jobs.band--;
    if (jobs.band % jobs.cluster || target.sm_count < jobs.cluster) jobs.cluster = 1;
    int unit = stays ? jobs.band : jobs.cluster;
    jobs.blocks = (int)smaller(jobs.rows * jobs.columns, (int64_t)target.sm_count / unit * unit);

    double handover = JOB_CLOCKS + jobs.width + (jobs.parts - 1) * SECOND_PART_CLOCKS;
    jobs.clocks = (double)divide_up(jobs.rows * jobs.columns, jobs.blocks) * (job_clocks + handover);
    return jobs;
}

int64_t jobs_staging_bytes(Jobs jobs) { return (int64_t)2 * jobs.width / jobs.parts * ROW_BYTES; }

/* Whether each job reads whole rows that are whole pairs of chunks. */
static bool reads_rows_in_pairs(TensorView view, Channels channels) {
    int64_t columns = (int64_t)view.sizes[0];
    return columns % (2 * CHUNK) == 0 && channels.summed >= columns &&
           view.stride_bytes[0] == columns * sizeof(uint16_t);
}

/* See jobs.cuh. A wave that sums also leaves rows to be added up. The last wave needs at least one round. */
static int count_waves(Jobs jobs, double memory_clocks) {
    if (memory_clocks < 1.5 * jobs.clocks) return 1;
    int64_t rounds = jobs.rows * jobs.columns / jobs.blocks;
    double worthwhile = memory_clocks / WAVE_CLOCKS / (jobs.sums ? 2 : 1);
    return (int)fmax(fmin(fmin(worthwhile, sqrt((double)rounds)), MOST_WAVES), 1);
}

void jobs_launch(LaunchList *list, const JobKernel *kernel, const Define *defines) {
    Jobs jobs = kernel->jobs;
    TensorView pixels = kernel->pixels;
    double memory_clocks =
        hopper_memory_clocks(list->target, 2.0 * (double)kernel->values_read + epilogue_bytes(kernel->epilogue));
    pixels.fetches_two_chunks = memory_clocks > 1.25 * jobs.clocks && reads_rows_in_pairs(pixels, kernel->channels);
    int waves = count_waves(jobs, memory_clocks);
    int sum_rows = jobs.sums ? waves * (int)(jobs.blocks / jobs.columns) * (jobs.wide ? 4 : 8) : 0;
    if (kernel->epilogue_warps) sum_rows = (int)jobs.rows * kernel->epilogue_warps;
    EpilogueParts parts = epilogue_divide(list, kernel->epilogue, (EpilogueSkills){kernel->pools, sum_rows});

    Launch *launch = launch_kernel(list, kernel->source, kernel->entry, &parts.own, sizeof parts.own);
    launch->grid[0] = (uint32_t)jobs.blocks;
    launch->grid[1] = (uint32_t)waves;
    launch->threads = kernel->epilogue_warps ? 32 * (9 + (uint32_t)kernel->epilogue_warps) : 3 * 128;
    launch->shared_bytes = (uint32_t)(kernel->ring_bytes + jobs_staging_bytes(jobs) + BARRIERS_BYTES);
    launch->views[launch->view_count++] = pixels;
    launch->views[launch->view_count++] = kernel->weights;
    if (kernel->tail.rank) launch->views[launch->view_count++] = kernel->tail;
    DEFINES(launch, {"WGMMA_N", jobs.width}, {"A_MN_MAJOR", kernel->transposed}, {"B_MN_MAJOR", 0}, {"WIDE", jobs.wide},
            {"PARTS", jobs.parts}, {"CLUSTER", jobs.cluster}, {"MULTICAST", jobs.cluster > 1},
            {"KEEPS_WEIGHTS", jobs.keeps_weights}, {"JOB_ROWS", (int32_t)jobs.rows},
            {"JOB_COLUMNS", (int32_t)jobs.columns}, {"BAND", jobs.band}, {"BLOCKS", jobs.blocks}, {"WAVES", waves},
            {"PHASES", kernel->phases}, {"CHUNKS", (int32_t)divide_up(kernel->channels.summed, CHUNK)},
            {"BUNDLE_MADE", kernel->channels.made < kernel->epilogue->shape.c ? kernel->channels.made : 0});
    epilogue_define(launch, &parts.own);
    launch_define(launch, defines);
    epilogue_complete(list, &parts);
}

int64_t product_stage_bytes(Jobs jobs) {
    return (int64_t)(jobs.wide ? 2 * CHUNK + jobs.width : CHUNK + 2 * jobs.width) * ROW_BYTES;
}

bool product_can_keep_weights(int32_t summed) { return PRODUCT_STAGES % divide_up(summed, CHUNK) == 0; }

double product_step_clocks(Jobs jobs) {
    int weight_rows = jobs.keeps_weights ? 0 : jobs.wide ? 2 * CHUNK : CHUNK;
    return hopper_clocks(8 * wgmma_clocks(jobs.width), (weight_rows + product_box_rows(jobs)) * ROW_BYTES);
}

/* A short sum with tensors to fetch is bound by memory, and needs its registers for loads in flight. */
static int widest_tile(const Epilogue *epilogue, bool wide, double steps) {
    int fetched = epilogue_fetched_tensors(epilogue);
    if (fetched > 1 && steps <= 8) return steps <= 2 ? 96 : 128;
    if (fetched && steps <= 4) return 128;
    return wide ? 256 : 128;
}

Jobs product_choose(Target target, const Epilogue *epilogue, int64_t pixels, Channels channels, int taps, int phases) {
    Jobs best = {.clocks = INFINITY};
    bool wide = takes_two_chunks(epilogue->shape.c, channels),
         shares_pixels = wide && channels.made >= epilogue->shape.c;
    double steps = (double)(taps * divide_up(channels.summed, CHUNK)) / phases;
    bool can_keep = taps == 1 && product_can_keep_weights(channels.summed);
    for (int width = 32; width <= widest_tile(epilogue, wide, steps); width += 16)
        for (int keeps = 0; keeps <= can_keep; keeps++) {
            Jobs jobs = {.width = width,
                         .parts = 1,
                         .cluster = shares_pixels && steps >= CLUSTER_STEPS ? 2 : 1,
                         .wide = wide,
                         .keeps_weights = keeps};
            if (PRODUCT_STAGES * product_stage_bytes(jobs) + jobs_staging_bytes(jobs) > TILES_BYTES) jobs.parts = 2;
            if (width / jobs.parts % 16) continue;

            int64_t tiles = divide_up(pixels, width);
            double step_clocks = product_step_clocks(jobs_spread(jobs, target, epilogue, tiles, 0));
            jobs = jobs_spread(jobs, target, epilogue, tiles, steps * step_clocks);
            jobs.clocks *= phases;
            if (jobs.clocks <= best.clocks) best = jobs;
        }
    return best;
}

int product_box_rows(Jobs jobs) { return (jobs.wide ? 1 : 2) * jobs.width / jobs.cluster; }

void product_launch(LaunchList *list, JobKernel kernel, const Define *defines) {
    kernel.ring_bytes = PRODUCT_STAGES * product_stage_bytes(kernel.jobs);
    jobs_launch(list, &kernel, defines);
}

/* More splits fill more SMs, but each cluster of them is one more copy of the gradient to write and read. However they
 * share the work, x and dy must come from memory once. */
Pieces pieces_split(Pieces pieces, Target target, int64_t pixels, int64_t steps, double step_clocks) {
    double copy_clocks = hopper_memory_clocks(
        target, 2.0 * (double)(pieces.outputs * pieces.taps * pieces.channels.summed) * sizeof(float));
    double memory_clocks =
        hopper_memory_clocks(target, 2.0 * (double)(pixels * (pieces.outputs + pieces.channels.summed)));
    bool has_room = pieces.stages * pieces.stage_bytes >= (int64_t)pieces.consumers * pieces.width * ROW_BYTES;
    pieces.clocks = INFINITY;
    for (int splits = 1; splits <= smaller(steps, target.sm_count); splits++) {
        int cluster = has_room && splits == 2 && 2 * pieces.pieces <= target.sm_count ? 2 : 1,
            copies = splits / cluster;
        double waves = (double)divide_up(pieces.pieces * copies, target.sm_count / cluster);
        double busy =
            waves * ((double)divide_up(steps, splits) * step_clocks + BLOCK_CLOCKS + (cluster - 1) * PAIR_CLOCKS);
        double clocks = fmax(busy, memory_clocks) + UNHIDDEN_SHARE * fmin(busy, memory_clocks);
        if (copies > 1) clocks += copies * copy_clocks + LAUNCH_CLOCKS;
        if (clocks < pieces.clocks) pieces.clocks = clocks, pieces.splits = splits, pieces.cluster = cluster;
    }
    return pieces;
}

void pieces_launch(LaunchList *list, const PieceKernel *kernel, const Define *defines) {
    Pieces pieces = kernel->pieces;
    int copies = pieces.splits / pieces.cluster;
    int64_t count = pieces.outputs * pieces.taps * pieces.channels.summed;
    float *partials = copies == 1 ? kernel->gradient : launch_scratch(list, copies * count * sizeof(float));

    Launch *launch = launch_kernel(list, kernel->source, kernel->entry, &partials, sizeof partials);
    launch->grid[0] = (uint32_t)(pieces.pieces * pieces.cluster);
    launch->grid[1] = (uint32_t)copies;
    launch->threads = (uint32_t)pieces.threads;
    launch->shared_bytes = (uint32_t)(pieces.stages * pieces.stage_bytes + BARRIERS_BYTES + pieces.spare_bytes);
    launch->views[launch->view_count++] = kernel->x;
    launch->views[launch->view_count++] = kernel->dy;
    DEFINES(launch, {"BF16", 1}, {"WGMMA_N", pieces.width}, {"A_MN_MAJOR", 1}, {"B_MN_MAJOR", 1},
            {"CLUSTER", pieces.cluster}, {"MULTICAST", 0}, {"CONSUMERS", pieces.consumers}, {"STAGES", pieces.stages},
            {"SPLITS", pieces.splits}, {"OUTPUTS", (int32_t)pieces.outputs}, {"TAPS", (int32_t)pieces.taps},
            {"INPUTS", pieces.channels.summed}, {"CHUNKS", (int32_t)divide_up(pieces.channels.summed, CHUNK)},
            {"BUNDLE_MADE", pieces.channels.made < pieces.outputs ? pieces.channels.made : 0});
    launch_define(launch, defines);
    if (copies > 1) add_rows_launch(list, &(AddRowsArgs){{partials}, {kernel->gradient}, copies, (int32_t)count});
}

Pieces outer_pieces(Target target, int64_t pixels, Pieces pieces) {
    int squares = pieces.width / CHUNK;
    pieces.threads = pieces.consumers * 128 + 32;
    pieces.stage_bytes = (int64_t)(pieces.consumers + squares) * SQUARE_BYTES;
    pieces.stages = 8 * pieces.stage_bytes <= TILES_BYTES ? 8 : 4;
    pieces.pieces = divide_up(pieces.outputs, (int64_t)pieces.consumers * CHUNK) *
                    divide_up(pieces.taps * divide_up(pieces.channels.summed, CHUNK), squares);
    double step_clocks = hopper_clocks(4 * pieces.consumers * wgmma_clocks(pieces.width), (double)pieces.stage_bytes);
    return pieces_split(pieces, target, pixels, divide_up(pixels, CHUNK), step_clocks);
}

/* Three consumers suit transformers, whose widths are multiples of 192. They have registers for three squares. */
Pieces outer_choose(Target target, int64_t pixels, int64_t outputs, int taps, Channels channels) {
    int fewest = takes_two_chunks(outputs, channels) ? 2 : 1;
    int most = outputs % ((int64_t)3 * CHUNK) == 0 && channels.made >= outputs ? 3 : fewest;
    Pieces best = {.clocks = INFINITY};
    for (int consumers = fewest; consumers <= most; consumers++)
        for (int squares = 1; squares <= (consumers == 3 ? 3 : 4); squares++) {
            Pieces pieces = outer_pieces(
                target, pixels, (Pieces){outputs, taps, channels, .width = squares * CHUNK, .consumers = consumers});
            if (pieces.clocks < best.clocks) best = pieces;
        }
    return best;
}
