/* A JPEG is a series of segments: 0xff, a marker, a length of two bytes that counts itself, and the contents. The
 * scan's header comes last, and the coded blocks follow it. */
#include "data/bytes.h"
#include "data/image/raster.h"
#include "data/preview.h"

enum {
    BASELINE_FRAME = 0xc0,
    EXTENDED_FRAME = 0xc1,
    HUFFMAN_TABLES = 0xc4,
    SCAN = 0xda,
    QUANTIZATION_TABLES = 0xdb,
    RESTART_INTERVAL = 0xdd,
    JFIF = 0xe0,
    EXIF = 0xe1,
    ADOBE = 0xee,
    LAST_APPLICATION = 0xef,
    COMMENT = 0xfe,
};

enum { TABLE_SLOTS = 4, CODE_LENGTHS = 16, MAX_MCU_BLOCKS = 10, MAX_SIDE = 65500 };

typedef struct {
    const uint8_t *file;
    const uint8_t *frame; /* the contents of that segment */
    uint32_t huffman_at[2][TABLE_SLOTS], steps_at[TABLE_SLOTS];
    int32_t restart_mcus, orientation;
    bool jfif, adobe_other; /* the second: Adobe's segment says that the components are not YCbCr */
} Header;

/* The contents of a segment that are still to be read. */
typedef struct {
    const uint8_t *at, *end;
} Contents;

static bool has(Contents contents, int64_t bytes) { return contents.end - contents.at >= bytes; }

/* No length may have more codes than are left, and the code of all ones stays free, since padding looks like it. */
static bool read_huffman_table(Header *header, Contents *contents) {
    if (!has(*contents, 1 + CODE_LENGTHS)) return false;
    int kind = *contents->at >> 4, slot = *contents->at++ & 15, values = 0, code = 0;
    const uint8_t *counts = contents->at;
    for (int length = 1; length <= CODE_LENGTHS; length++) {
        values += counts[length - 1];
        code = 2 * code + counts[length - 1];
        if (code >= 1 << length) return false;
    }
    if (kind > 1 || slot >= TABLE_SLOTS || values > 256 || !has(*contents, CODE_LENGTHS + values)) return false;
    for (int i = 0; i < values && kind == 0; i++)
        if (counts[CODE_LENGTHS + i] > 15) return false;
    header->huffman_at[kind][slot] = (uint32_t)(counts - header->file);
    contents->at += CODE_LENGTHS + values;
    return true;
}

static bool read_quantization_table(Header *header, Contents *contents) {
    int step_bytes = (*contents->at >> 4) + 1, slot = *contents->at++ & 15;
    if (step_bytes > 2 || slot >= TABLE_SLOTS || !has(*contents, JPEG_BLOCK_VALUES * step_bytes)) return false;
    header->steps_at[slot] = (uint32_t)(contents->at - header->file);
    contents->at += JPEG_BLOCK_VALUES * step_bytes;
    return true;
}

static bool read_tables(Header *header, Contents contents, bool (*read_one)(Header *, Contents *)) {
    while (has(contents, 1))
        if (!read_one(header, &contents)) return false;
    return true;
}

/* The precision, the height, the width, and for each component its name, its blocks in an MCU and its table. */
static bool read_frame(Header *header, Contents contents) {
    if (header->frame || !has(contents, 6)) return false;
    header->frame = contents.at;
    int components = contents.at[5];
    return contents.at[0] == 8 && (components == 1 || components == 3) &&
           contents.end - contents.at == 6 + 3 * components;
}

static bool read_segment(Header *header, int marker, Contents contents) {
    size_t size = (size_t)(contents.end - contents.at);
    if (marker == BASELINE_FRAME || marker == EXTENDED_FRAME) return read_frame(header, contents);
    if (marker == HUFFMAN_TABLES) return read_tables(header, contents, read_huffman_table);
    if (marker == QUANTIZATION_TABLES) return read_tables(header, contents, read_quantization_table);
    if (marker == RESTART_INTERVAL && size == 2) {
        header->restart_mcus = (int32_t)bytes_big(contents.at, 2);
        return true;
    }
    if (marker == JFIF && size >= 14 && BYTES_START_WITH(contents.at, size, "JFIF\0")) header->jfif = true;
    if (marker == ADOBE && size >= 12 && BYTES_START_WITH(contents.at, size, "Adobe"))
        header->adobe_other = contents.at[11] != 1;
    if (marker == EXIF && !header->orientation) header->orientation = exif_orientation(contents.at, size);
    return marker == COMMENT || (marker >= JFIF && marker <= LAST_APPLICATION);
}

/* The scan must hold every component, in the frame's order, and every coefficient. */
static bool read_components(const Header *header, Contents scan, JpegJob *job) {
    int count = job->component_count = header->frame[5];
    if (scan.end - scan.at != 4 + 2 * count || scan.at[0] != count || memcmp(scan.end - 3, "\0\x3f\0", 3) != 0)
        return false;
    const uint8_t *first = header->frame + 6;
    if (count == 3 && (first[0] >= first[3] || first[3] >= first[6])) return false; /* R, G and B do not ascend */
    if (count == 3 && !header->jfif && header->adobe_other) return false;

    for (int c = 0; c < count; c++) {
        const uint8_t *framed = first + 3 * c, *scanned = scan.at + 1 + 2 * c;
        int across = framed[1] >> 4, down = framed[1] & 15, dc = scanned[1] >> 4, ac = scanned[1] & 15;
        if (framed[0] != scanned[0] || framed[2] >= TABLE_SLOTS || dc >= TABLE_SLOTS || ac >= TABLE_SLOTS ||
            across < 1 || across > 4 || down < 1 || down > 4)
            return false;
        JpegComponent *component = &job->components[c];
        *component = (JpegComponent){.blocks_x = count == 1 ? 1 : across, /* a lone component is not interleaved */
                                     .blocks_y = count == 1 ? 1 : down,
                                     .first_block = job->mcu_blocks,
                                     .huffman_at = {header->huffman_at[0][dc], header->huffman_at[1][ac]},
                                     .steps_at = header->steps_at[framed[2]]};
        if (!component->huffman_at[0] || !component->huffman_at[1] || !component->steps_at) return false;
        component->step_bytes = (header->file[component->steps_at - 1] >> 4) + 1;
        job->mcu_blocks += component->blocks_x * component->blocks_y;
    }
    return job->mcu_blocks <= MAX_MCU_BLOCKS;
}

/* Where all blocks take the same tables, nothing would ever tell a guessing decoder its place in the MCU. */
static void order_tables(JpegJob *job) {
    job->period = 1;
    for (int c = 1; c < job->component_count; c++) {
        const JpegComponent *component = &job->components[c];
        if (memcmp(component->huffman_at, job->components[0].huffman_at, sizeof component->huffman_at) != 0)
            job->period = job->mcu_blocks;
        for (int i = 0; i < component->blocks_x * component->blocks_y; i++)
            job->table_order |= (uint32_t)c << 2 * (component->first_block + i);
    }
}

/* `mcu` is in blocks, and the image is reduced to `side` / 8. As in libjpeg, a subsampled component is reduced less
 * where that saves upsampling it, and only a doubling is interpolated. */
static bool size_component(JpegComponent *component, Extent stored, Extent mcu, int32_t side) {
    int32_t own = side;
    while (own < 8 && mcu.w * side % (2 * component->blocks_x * own) == 0 &&
           mcu.h * side % (2 * component->blocks_y * own) == 0)
        own *= 2;
    Extent samples = {component->blocks_y * own, component->blocks_x * own};
    component->side = own;
    component->spread_x = mcu.w * side / samples.w;
    component->spread_y = mcu.h * side / samples.h;
    component->extent = (Extent){(int32_t)divide_up(stored.h * samples.h, 8 * mcu.h),
                                 (int32_t)divide_up(stored.w * samples.w, 8 * mcu.w)};
    component->smooth = side > 1 && component->spread_x <= 2 && component->spread_y <= 2 &&
                        (component->spread_x == 1 || component->extent.w > 2);
    return mcu.w * side % samples.w == 0 && mcu.h * side % samples.h == 0;
}

static bool size_image(const Header *header, int32_t least_side, JpegJob *job) {
    Extent stored = {(int32_t)bytes_big(header->frame + 1, 2), (int32_t)bytes_big(header->frame + 3, 2)}, mcu = {1, 1};
    if (smaller(stored.h, stored.w) < 1 || larger(stored.h, stored.w) > MAX_SIDE ||
        (int64_t)stored.h * stored.w > MAX_IMAGE_PIXELS)
        return false;
    int32_t side = 8;
    while (side > 1 && smaller(stored.h, stored.w) / (16 / side) >= least_side) side /= 2;
    job->extent = (Extent){(int32_t)divide_up(stored.h * side, 8), (int32_t)divide_up(stored.w * side, 8)};

    for (const JpegComponent *each = job->components; each < job->components + job->component_count; each++)
        mcu = (Extent){(int32_t)larger(mcu.h, each->blocks_y), (int32_t)larger(mcu.w, each->blocks_x)};
    for (int c = 0; c < job->component_count; c++)
        if (!size_component(&job->components[c], stored, mcu, side)) return false;
    job->mcus_x = (int32_t)divide_up(stored.w, 8 * mcu.w);
    job->mcus_y = (int32_t)divide_up(stored.h, 8 * mcu.h);
    job->segment_mcus = header->restart_mcus ? header->restart_mcus : job->mcus_x * job->mcus_y;
    job->segments = (int32_t)divide_up(job->mcus_x * job->mcus_y, job->segment_mcus);
    return true;
}

static bool describe(const Header *header, Contents scan, int32_t least_side, JpegJob *job) {
    if (!header->frame || !read_components(header, scan, job) || !size_image(header, least_side, job)) return false;
    order_tables(job);
    int orientation = header->orientation ? header->orientation : 1;
    job->transpose = orientation > 4;
    job->mirror = (orientation & 3) >= 2;
    job->invert = ((orientation - 1) & 3) >= 2;
    job->scan_at = (uint32_t)(scan.end - header->file);
    /* A block takes at least two bits, so a small file cannot ask for much memory. */
    return (job->transpose ? job->extent.h : job->extent.w) <= JPEG_MAX_WIDTH &&
           jpeg_block_count(job) <= 4 * (int64_t)(job->file_bytes - job->scan_at);
}

bool jpeg_header_read(const uint8_t *bytes, size_t size, int32_t least_side, JpegJob *job) {
    if (size > JPEG_MAX_FILE_BYTES || !BYTES_START_WITH(bytes, size, "\xff\xd8")) return false;
    *job = (JpegJob){.file_bytes = (uint32_t)size};
    Header header = {.file = bytes};
    for (Contents rest = {bytes + 2, bytes + size}; has(rest, 4) && rest.at[0] == 0xff;) {
        int64_t length = (int64_t)bytes_big(rest.at + 2, 2);
        if (length < 2 || !has(rest, 2 + length)) return false;
        Contents contents = {rest.at + 4, rest.at + 2 + length};
        if (rest.at[1] == SCAN) return describe(&header, contents, least_side, job);
        if (!read_segment(&header, rest.at[1], contents)) return false;
        rest.at = contents.end;
    }
    return false;
}
