#include "base/utf8.h"

#include <string.h>

static int length_of(uint32_t code) { return 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000); }

int utf8_length(const char *text, const char *end) {
    const uint8_t *bytes = (const uint8_t *)text;
    if (bytes[0] < 0x80) return 1;
    int length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || end - text < length) return 0;

    uint32_t code = bytes[0] & 0x7fU >> length;
    for (int i = 1; i < length; i++) {
        if (bytes[i] >> 6 != 2) return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    bool allowed = code <= 0x10ffff && !utf16_starts_pair(code) && !utf16_ends_pair(code);
    return allowed && length_of(code) == length ? length : 0;
}

char *utf8_put(char *to, uint32_t code) {
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int rest = length_of(code) - 1;
    *to++ = (char)(leads[rest] | code >> 6 * rest);
    while (rest-- > 0) *to++ = (char)(0x80 | (code >> 6 * rest & 0x3f));
    return to;
}

static bool steers(const uint8_t *bytes, int length) {
    if (length == 1) return bytes[0] < ' ' || bytes[0] == 0x7f;
    if (length == 2) return bytes[0] == 0xc2 && bytes[1] < 0xa0;
    uint32_t code = (bytes[0] & 0xfU) << 12 | (bytes[1] & 0x3fU) << 6 | (bytes[2] & 0x3fU);
    return length == 3 && ((code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069));
}

char *utf8_make_plain(char *text) {
    char *to = text;
    for (const char *from = text, *end = text + strlen(text); from < end;) {
        int length = utf8_length(from, end);
        bool plain = length && !steers((const uint8_t *)from, length);
        if (plain) memmove(to, from, (size_t)length);
        else *to = '?';
        to += plain ? length : 1;
        from += length ? length : 1;
    }
    *to = '\0';
    return text;
}
