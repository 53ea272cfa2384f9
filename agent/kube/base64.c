#include "agent/kube/base64.h"

#include <string.h>

#include "common/text.h"

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

char *base64_encode(const char *text)
{
    Buffer encoded = {0};
    size_t length = strlen(text);
    for (size_t start = 0; start < length; start += 3) {
        uint32_t group = 0;
        for (size_t i = start; i < start + 3; i++)
            group = group << 8 | (i < length ? (unsigned char)text[i] : 0U);
        for (size_t i = 0; i < 4; i++)
            buffer_append(&encoded, start + i <= length ? &alphabet[group >> (18 - 6 * i) & 63] : "=", 1);
    }
    return buffer_take(&encoded);
}

char *base64_decode(const char *text)
{
    _cleanup_(buffer_clear) Buffer decoded = {0};
    uint32_t pending = 0;
    unsigned bits = 0;
    for (; *text && *text != '='; text++) {
        if (strchr(" \t\r\n", *text))
            continue;
        const char *digit = strchr(alphabet, *text);
        if (!digit)
            return NULL;
        pending = pending << 6 | (uint32_t)(digit - alphabet);
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            buffer_append(&decoded, &(uint8_t){(uint8_t)(pending >> bits)}, 1);
        }
    }
    return bits == 6 || text[strspn(text, "= \t\r\n")] ? NULL : buffer_take(&decoded);
}
