/* The wire format of Protocol Buffers. A message is a run of fields, each a varint (number << 3 | wire type) and then a
 * varint, 4 or 8 bytes, or a length and that many bytes: a string, a message or packed numbers.
 *
 *     ProtoField field;
 *     while (proto_next(&message, &field))
 *         if (field.number == 7) read_graph(field.bytes);
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_BYTES = 2, WIRE_32_BITS = 5 } WireType;

/* The unread part of a message. The first damage stops all readers of the file, and `*damage` points at it. */
typedef struct {
    const uint8_t *at, *end;
    const uint8_t **damage;
} ProtoReader;

typedef struct {
    uint64_t number;
    WireType type;
    uint64_t integer;  /* of a varint, else 0 */
    ProtoReader bytes; /* of the value, whatever its type. So one loop reads numbers whether they are packed or not */
} ProtoField;

/* Both are false at the end, and at damage. */
bool proto_next(ProtoReader *message, ProtoField *field);
bool proto_varint(ProtoReader *reader, uint64_t *value);

static inline size_t proto_size(ProtoReader reader) { return (size_t)(reader.end - reader.at); }

/* The last field of that number; one with no bytes and a number of 0 if there is none. */
ProtoField proto_find(ProtoReader message, uint64_t number);

/* A message being written. It starts as {0}. */
typedef struct {
    uint8_t *bytes;
    size_t size_bytes, room_bytes;
} ProtoWriter;

void proto_write_integer(ProtoWriter *message, int number, int64_t value);
void proto_write_float(ProtoWriter *message, int number, float value);
void proto_write_bytes(ProtoWriter *message, int number, const void *bytes, size_t size_bytes);
void proto_write_text(ProtoWriter *message, int number, const char *text);

/* Also frees `inner`, and leaves it empty. */
void proto_write_message(ProtoWriter *message, int number, ProtoWriter *inner);
