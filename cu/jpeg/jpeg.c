/* The launches, and the CPU reference: the same steps on one thread, which walks the whole scan from its true start. */
#include "cu/jpeg/jpeg.h"

#include "base/heap.h"
#include "cu/jpeg/pixels.h"

enum { MAX_WORK_BYTES = 1 << 30 };
_Static_assert(sizeof(HuffmanTable) % JPEG_ALIGNMENT == 0, "tables are copied in vectors");

static uint32_t take(int64_t *used, int64_t bytes) {
    int64_t at = *used;
    *used += round_up(bytes, JPEG_ALIGNMENT);
    return (uint32_t)at;
}

bool jpeg_lay_out(JpegJob *job) {
    int64_t used = 0, blocks = jpeg_block_count(job), word = sizeof(uint32_t);
    job->tables_at = take(&used, 2 * job->component_count * (int64_t)sizeof(HuffmanTable));
    job->stream_at = take(&used, job->file_bytes - job->scan_at + STREAM_SLACK_BYTES);
    job->ends_at = take(&used, job->segments * word);
    job->starts_at = take(&used, blocks * word);
    job->dc_at = take(&used, blocks * (int64_t)sizeof(uint16_t));
    for (JpegComponent *each = job->components; each < job->components + job->component_count; each++) {
        each->pitch = job->mcus_x * each->blocks_x * each->side;
        each->plane_at = take(&used, (int64_t)component_blocks(job, each) * each->side * each->side);
    }
    const Filter filters[] = {job->resize.across, job->resize.down};
    for (int axis = 0; axis < 2; axis++) {
        job->firsts_at[axis] = take(&used, filters[axis].kept * word);
        job->weights_at[axis] = take(&used, filters[axis].kept * word * filters[axis].taps);
    }
    job->narrowed_at = take(&used, job->resize.down.size * word * job->resize.across.kept);
    job->work_bytes = (uint32_t)used;
    return used < MAX_WORK_BYTES;
}

static void add_kernel(LaunchList *list, const JpegArgs *args, const char *source, const char *entry, int32_t threads,
                       int32_t blocks_per_file) {
    Launch *launch = launch_kernel(list, source, entry, args, sizeof *args);
    DEFINES(launch, {"THREADS", threads}, {"CHANNELS", args->channels});
    launch->threads = threads;
    launch->grid[0] = blocks_per_file ? blocks_per_file : args->count;
    launch->grid[1] = blocks_per_file ? args->count : 1;
}

void jpeg_launch(LaunchList *list, const JpegArgs *args) {
    if (list->target.tier == TIER_CPU) {
        launch_reference(list, "jpeg_decode", jpeg_reference, args, sizeof *args);
        return;
    }
    add_kernel(list, args, "cu/jpeg/scan.cu", "jpeg_scan", 512, 0);
    add_kernel(list, args, "cu/jpeg/blocks.cu", "jpeg_blocks", 128, 36);
    add_kernel(list, args, "cu/jpeg/resize.cu", "jpeg_filters", 128, 2);
    add_kernel(list, args, "cu/jpeg/resize.cu", "jpeg_across", 256, 32);
    add_kernel(list, args, "cu/jpeg/resize.cu", "jpeg_down", 256, 16);
}

static void build_table(HuffmanTable *table, const uint8_t *counts, bool dc) {
    huffman_set_limits(table, counts);
    for (int32_t place = 0; place < HUFFMAN_VALUES; place++) huffman_set_meaning(table, counts, dc, place);
    for (uint32_t bits = 0; bits < QUICK_CODES; bits++) huffman_set_quick(table, bits);
}

static bool unstuff(const JpegJob *job) {
    uint32_t kept = 0, restarts = 0, at = job->scan_at;
    for (; at + 1 < job->file_bytes; at++) {
        const uint8_t *byte = job->file + at;
        ScanByte kind = scan_byte(byte[-1], byte[0], byte[1]);
        if (kind == BYTE_END) break;
        if (kind == BYTE_DATA) stream_put(job, kept++, byte[0]);
        if (kind == BYTE_RESTART && !scan_restart(job, restarts++, byte[1], kept)) return false;
    }
    return scan_finish(job, at, restarts, kept);
}

static bool scan(const JpegJob *job, HuffmanTable *tables) {
    for (int i = 0; i < 2 * job->component_count; i++)
        build_table(&tables[i], job->file + job->components[i / 2].huffman_at[i % 2], i % 2 == 0);
    Cursor cursor = {0};
    int32_t blocks = 0;
    return unstuff(job) && scan_walk(job, tables, &cursor, segment_ends(job)[job->segments - 1], &blocks, true) &&
           blocks == jpeg_block_count(job);
}

static bool fill_plane(const JpegJob *job, const JpegComponent *component, const HuffmanTable *table) {
    uint32_t entries[JPEG_BLOCK_VALUES];
    short coefficients[JPEG_BLOCK_VALUES];
    for (int i = 0; i < JPEG_BLOCK_VALUES; i++) entries[i] = coefficient_entry(job, component, i);
    dc_accumulate(job, component, 0, job->mcus_x * job->mcus_y, 0, true);
    for (int32_t index = 0; index < component_blocks(job, component); index++)
        if (!block_to_plane(job, component, table, entries, index, coefficients, 1)) return false;
    return true;
}

static void resize_planes(const JpegJob *job, int32_t channels) {
    ImageShape shape = {channels, job->resize.down.size, job->resize.across.size};
    uint8_t *pixels = heap_resize(NULL, image_values(shape), 1), *next = pixels;
    for (int32_t y = 0; y < shape.h; y++)
        for (int32_t x = 0; x < shape.w; x++) {
            uint32_t pixel = upright_pixel(job, channels, y, x);
            for (int32_t c = 0; c < channels; c++) *next++ = (uint8_t)(pixel >> 8 * c);
        }
    resize_reference(&job->resize, channels, pixels, job->out);
    free(pixels);
}

static JpegVerdict decode(const JpegJob *job, int32_t channels) {
    HuffmanTable *tables = (HuffmanTable *)(job->work + job->tables_at);
    if (!scan(job, tables)) return (JpegVerdict){.bad_scan = true};
    for (int c = 0; c < job->component_count; c++)
        if (!fill_plane(job, &job->components[c], &tables[2 * c + 1])) return (JpegVerdict){.bad_values = true};
    resize_planes(job, channels);
    return (JpegVerdict){0};
}

void jpeg_reference(const void *arguments) {
    const JpegArgs *args = arguments;
    for (int32_t i = 0; i < args->count; i++) args->verdicts[i] = decode(&args->jobs[i], args->channels);
}
