#include "nn/onnx/protobuf.h"

#include "base/heap.h"

#include <string.h>

static bool damaged(const ProtoReader *reader) {
    if (!*reader->damage) *reader->damage = reader->at;
    return false;
}

bool proto_varint(ProtoReader *reader, uint64_t *value) {
    if (*reader->damage || reader->at == reader->end) return false;
    *value = 0;
    for (int shift = 0; shift < 64 && reader->at < reader->end; shift += 7) {
        uint8_t byte = *reader->at++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return true;
    }
    return damaged(reader);
}

bool proto_next(ProtoReader *message, ProtoField *field) {
    uint64_t key, length = 0;
    if (!proto_varint(message, &key)) return false;
    *field = (ProtoField){.number = key >> 3, .type = (WireType)(key & 7), .bytes = *message};
    if (field->type == WIRE_VARINT) {
        if (!proto_varint(message, &field->integer)) return damaged(message);
    } else if (field->type == WIRE_BYTES) {
        if (!proto_varint(message, &length)) return damaged(message);
        field->bytes.at = message->at;
    } else if (field->type == WIRE_32_BITS || field->type == WIRE_64_BITS) length = field->type == WIRE_32_BITS ? 4 : 8;
    else return damaged(message);
    if (!field->number || length > proto_size(*message)) return damaged(message);
    field->bytes.end = message->at += length;
    return true;
}

ProtoField proto_find(ProtoReader message, uint64_t number) {
    ProtoField field, found = {.bytes = {message.end, message.end, message.damage}};
    while (proto_next(&message, &field))
        if (field.number == number) found = field;
    return found;
}

static void append(ProtoWriter *message, const void *bytes, size_t size_bytes) {
    if (!size_bytes) return;
    if (message->size_bytes + size_bytes > message->room_bytes) {
        message->room_bytes = (message->size_bytes + size_bytes) * 3 / 2;
        message->bytes = heap_resize(message->bytes, message->room_bytes, 1);
    }
    memcpy(message->bytes + message->size_bytes, bytes, size_bytes);
    message->size_bytes += size_bytes;
}

static void append_varint(ProtoWriter *message, uint64_t value) {
    for (; value >= 0x80; value >>= 7) append(message, &(uint8_t){(uint8_t)(value | 0x80)}, 1);
    append(message, &(uint8_t){(uint8_t)value}, 1);
}

static void append_key(ProtoWriter *message, int number, WireType type) {
    append_varint(message, (uint64_t)number << 3 | type);
}

void proto_write_integer(ProtoWriter *message, int number, int64_t value) {
    append_key(message, number, WIRE_VARINT);
    append_varint(message, (uint64_t)value);
}

void proto_write_float(ProtoWriter *message, int number, float value) {
    append_key(message, number, WIRE_32_BITS);
    append(message, &value, sizeof value);
}

void proto_write_bytes(ProtoWriter *message, int number, const void *bytes, size_t size_bytes) {
    append_key(message, number, WIRE_BYTES);
    append_varint(message, size_bytes);
    append(message, bytes, size_bytes);
}

void proto_write_text(ProtoWriter *message, int number, const char *text) {
    proto_write_bytes(message, number, text, strlen(text));
}

void proto_write_message(ProtoWriter *message, int number, ProtoWriter *inner) {
    proto_write_bytes(message, number, inner->bytes, inner->size_bytes);
    free(inner->bytes);
    *inner = (ProtoWriter){0};
}
