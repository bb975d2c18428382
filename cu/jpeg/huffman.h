/* Reading a JPEG scan, for the kernels and the reference alike.
 *
 * A block is a series of symbols, each a Huffman code followed by the bits of a number. The first is the difference
 * between its DC coefficient and the last one of its component. Each of the others skips some zeros and gives one AC
 * coefficient, in zigzag order, or ends the block. Nothing marks where a symbol or a block starts. */
#pragma once

#include "cu/jpeg/jpeg.h"

enum { LONGEST_CODE = 16, QUICK_BITS = 10, QUICK_CODES = 1 << QUICK_BITS, HUFFMAN_VALUES = 256 };

/* A symbol in 16 bits: how far it advances in the block (7), the bits of its number (4), and all its bits (5). */
enum { END_OF_BLOCK = 64, NO_SUCH_CODE = 127 };
SHARED_INLINE uint32_t symbol_bits(uint32_t symbol) { return symbol & 31; }
SHARED_INLINE uint32_t symbol_number_bits(uint32_t symbol) { return symbol >> 5 & 15; }
SHARED_INLINE uint32_t symbol_advance(uint32_t symbol) { return symbol >> 9; }

/* The number of the symbol at the top of `window`. One with a leading 0 is negative. */
SHARED_INLINE int32_t symbol_number(uint32_t symbol, uint32_t window) {
    int32_t mask = (1 << symbol_number_bits(symbol)) - 1;
    int32_t bits = (int32_t)(window >> (32 - symbol_bits(symbol))) & mask;
    return bits > mask >> 1 ? bits : bits - mask;
}

/* The codes of one length are consecutive numbers, and longer ones come after shorter ones. */
typedef struct {
    uint16_t quick[QUICK_CODES];       /* the symbol, by the next bits; 0 where its code is longer */
    uint32_t limits[LONGEST_CODE + 2]; /* by length: the next 16 bits are below this if the code is no longer */
    int32_t offsets[LONGEST_CODE + 2]; /* by length: from a code to its place in `meanings` */
    uint16_t meanings[HUFFMAN_VALUES]; /* symbols that lack the length of their code */
} HuffmanTable;

/* A table is built in three steps, of which the second and third can be shared among threads. The host has checked that
 * the counts make a prefix code. */
SHARED_INLINE void huffman_set_limits(HuffmanTable *table, const uint8_t *counts) {
    int32_t code = 0, place = 0;
    for (int length = 1; length <= LONGEST_CODE; length++, code *= 2) {
        table->offsets[length] = place - code;
        code += counts[length - 1];
        place += counts[length - 1];
        table->limits[length] = (uint32_t)code << (LONGEST_CODE - length);
    }
    table->offsets[0] = place; /* how many there are */
}

/* A value's high half is a run of zeros, and its low half the bits of a number. 0xf0 stands for 16 zeros. */
SHARED_INLINE void huffman_set_meaning(HuffmanTable *table, const uint8_t *counts, bool dc, int32_t place) {
    if (place >= table->offsets[0]) return;
    uint32_t value = counts[LONGEST_CODE + place], run = value >> 4, bits = value & 15;
    uint32_t advance = dc ? 1 : bits || run == 15 ? run + 1 : END_OF_BLOCK;
    table->meanings[place] = (uint16_t)(advance << 9 | bits << 5 | bits);
}

/* For a code of at least `shortest` bits. Every symbol takes some bits, so that a reader of nonsense still advances. */
SHARED_INLINE uint32_t huffman_search(const HuffmanTable *table, uint32_t window, int shortest) {
    int length = shortest;
    for (int shorter = shortest; shorter <= LONGEST_CODE; shorter++) length += window >> 16 >= table->limits[shorter];
    if (length > LONGEST_CODE) return NO_SUCH_CODE << 9 | LONGEST_CODE;
    return table->meanings[(int32_t)(window >> (32 - length)) + table->offsets[length]] + length;
}

SHARED_INLINE void huffman_set_quick(HuffmanTable *table, uint32_t bits) {
    uint32_t window = bits << (32 - QUICK_BITS);
    table->quick[bits] = (uint16_t)(window >> 16 < table->limits[QUICK_BITS] ? huffman_search(table, window, 1) : 0);
}

/* The symbol at the top of `window`. */
SHARED_INLINE uint32_t huffman_symbol(const HuffmanTable *table, uint32_t window) {
    uint32_t symbol = table->quick[window >> (32 - QUICK_BITS)];
    return symbol ? symbol : huffman_search(table, window, QUICK_BITS + 1);
}

/* The stream is the scan without its markers and stuffed bytes, in words whose top bit comes first. A reader loads one
 * word before it needs it, and may look STREAM_SLACK_BYTES past the end. */
enum { STREAM_SLACK_BYTES = 16 };
SHARED_INLINE void stream_put(const JpegJob *job, uint32_t index, uint32_t byte) {
    job->work[job->stream_at + (index ^ 3)] = (uint8_t)byte;
}

typedef struct {
    const uint32_t *words;
    uint32_t at; /* in bits */
    uint32_t high, low, next;
} BitReader;

SHARED_INLINE BitReader reader_at(const JpegJob *job, uint32_t at) {
    const uint32_t *words = (const uint32_t *)(job->work + job->stream_at), *here = words + at / 32;
    BitReader reader = {words, at, here[0], here[1], here[2]};
    return reader;
}

/* The next 32 bits, which hold any symbol. */
SHARED_INLINE uint32_t reader_window(const BitReader *reader) {
    return (uint32_t)(((uint64_t)reader->high << 32 | reader->low) << reader->at % 32 >> 32);
}

SHARED_INLINE void reader_skip(BitReader *reader, uint32_t bits) {
    uint32_t before = reader->at;
    reader->at += bits;
    if (!((before ^ reader->at) & 32)) return;
    reader->high = reader->low;
    reader->low = reader->next;
    reader->next = reader->words[reader->at / 32 + 2];
}

/* Where each segment ends in the stream, in bits. */
SHARED_INLINE uint32_t *segment_ends(const JpegJob *job) { return (uint32_t *)(job->work + job->ends_at); }

/* For each block, in the order of the file: where its AC symbols start, and its DC difference. dc_accumulate() then
 * replaces the differences by their running sums. */
SHARED_INLINE uint32_t *block_starts(const JpegJob *job) { return (uint32_t *)(job->work + job->starts_at); }
SHARED_INLINE uint16_t *block_dcs(const JpegJob *job) { return (uint16_t *)(job->work + job->dc_at); }

/* All that a decoder knows between two symbols. Two that agree on it will agree from there on. */
typedef struct {
    uint32_t at;
    int32_t segment;
    uint32_t phase;  /* the block's place in the period of the tables */
    uint32_t zigzag; /* of the next coefficient */
} Cursor;

SHARED_INLINE bool cursors_equal(Cursor a, Cursor b) {
    return a.at == b.at && a.segment == b.segment && a.phase == b.phase && a.zigzag == b.zigzag;
}

/* Moves the cursor to the first symbol from bit `stop` on, and adds the blocks that it ends to `*block`. `tables` has a
 * DC and an AC table for each component.
 *
 * With `record`, the cursor and the block's number must be the true ones. It then notes each block's start and DC
 * difference, and returns false at anything that a sound file would not hold. */
SHARED_INLINE bool scan_walk(const JpegJob *job, const HuffmanTable *tables, Cursor *cursor, uint32_t stop,
                             int32_t *block, bool record) {
    const int32_t blocks = jpeg_block_count(job), last_segment = job->segments - 1;
    const uint32_t table_order = job->table_order, period = job->period;
    BitReader reader = reader_at(job, cursor->at);
    uint32_t end = segment_ends(job)[cursor->segment], phase = cursor->phase, zigzag = cursor->zigzag;
    while (reader.at < stop && !(record && *block >= blocks)) {
        uint32_t window = reader_window(&reader);
        uint32_t symbol = huffman_symbol(&tables[2 * (table_order >> 2 * phase & 3) + (zigzag > 0)], window);
        if (reader.at + symbol_bits(symbol) > end) { /* it was the padding before a marker */
            if (record && (zigzag > 0 || *block != (cursor->segment + 1) * job->segment_mcus * job->mcu_blocks))
                return false;
            reader = reader_at(job, end);
            if (cursor->segment < last_segment) end = segment_ends(job)[++cursor->segment];
            phase = zigzag = 0;
            continue;
        }
        reader_skip(&reader, symbol_bits(symbol));
        if (record && zigzag == 0) {
            block_starts(job)[*block] = reader.at;
            block_dcs(job)[*block] = (uint16_t)symbol_number(symbol, window);
        }
        zigzag += symbol_advance(symbol);
        if (zigzag < JPEG_BLOCK_VALUES) continue;
        if (record && zigzag > JPEG_BLOCK_VALUES && symbol_advance(symbol) != END_OF_BLOCK) return false;
        phase = phase + 1 == period ? 0 : phase + 1;
        zigzag = 0;
        if (++*block == blocks && record && cursor->segment < last_segment) return false;
    }
    cursor->at = reader.at, cursor->phase = phase, cursor->zigzag = zigzag;
    return true;
}

/* Adds a component's DC differences in MCUs `first` to `end` - 1 to `sum`, and with `store` replaces each by the sum so
 * far. Only the low 16 bits count. */
SHARED_INLINE uint32_t dc_accumulate(const JpegJob *job, const JpegComponent *component, int32_t first, int32_t end,
                                     uint32_t sum, bool store) {
    const int32_t count = component->blocks_x * component->blocks_y, mcu_blocks = job->mcu_blocks;
    uint16_t *dcs = block_dcs(job) + component->first_block;
    for (int32_t mcu = first; mcu < end; mcu++)
        for (int32_t block = mcu * mcu_blocks; block < mcu * mcu_blocks + count; block++) {
            sum += dcs[block];
            if (store) dcs[block] = (uint16_t)sum;
        }
    return sum;
}

/* The prediction starts again in each segment, so a block's DC is its running sum less that before its segment. */
SHARED_INLINE int32_t dc_value(const JpegJob *job, const JpegComponent *component, int32_t mcu, int32_t block) {
    int32_t mcus_before = mcu - mcu % job->segment_mcus;
    int32_t last = component->first_block + component->blocks_x * component->blocks_y - 1;
    uint32_t sum =
        block_dcs(job)[block] - (mcus_before ? block_dcs(job)[(mcus_before - 1) * job->mcu_blocks + last] : 0);
    return (int32_t)((sum & 0xffff) ^ 0x8000) - 0x8000;
}

/* In a scan, 0xff is followed by a stuffed 0, or by the second byte of a marker. */
typedef enum { BYTE_DATA, BYTE_SECOND, BYTE_RESTART, BYTE_END } ScanByte;
enum { MARKER_RESTART = 0xd0, MARKER_END_OF_IMAGE = 0xd9 };

SHARED_INLINE ScanByte scan_byte(uint32_t before, uint32_t byte, uint32_t after) {
    if (byte != 0xff) return before == 0xff ? BYTE_SECOND : BYTE_DATA;
    return after == 0 ? BYTE_DATA : (after & ~7U) == MARKER_RESTART ? BYTE_RESTART : BYTE_END;
}

/* Notes restart marker number `index`, which follows `kept` bytes of the stream. False if it is out of order. */
SHARED_INLINE bool scan_restart(const JpegJob *job, uint32_t index, uint32_t marker, uint32_t kept) {
    if (index < (uint32_t)job->segments) segment_ends(job)[index] = 8 * kept;
    return marker == MARKER_RESTART + index % 8;
}

/* Ends the last segment, given where in the file the scan ended. False if the file is cut, or lacks segments. */
SHARED_INLINE bool scan_finish(const JpegJob *job, uint32_t end, uint32_t restarts, uint32_t kept) {
    if (restarts < (uint32_t)job->segments) segment_ends(job)[job->segments - 1] = 8 * kept;
    return end + 1 < job->file_bytes && job->file[end + 1] == MARKER_END_OF_IMAGE &&
           restarts + 1 >= (uint32_t)job->segments;
}
