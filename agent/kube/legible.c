#include "agent/kube/legible.h"

#include <string.h>

#include "agent/kube/client.h"

#define MAX_DEPTH 100
#define REPLACEMENT "\ufffd"
#define ESCAPE_LENGTH ((size_t)6)

/* Each copy_ function takes one token or character, and returns its length in the input. */

static size_t copy_bytes(Buffer *out, const char *at, size_t length)
{
    buffer_append(out, at, length);
    return length;
}

/* The value of a \uXXXX escape, or -1. */
static long escape_at(const char *at)
{
    char digits[5] = "";
    if (at[0] != '\\' || at[1] != 'u' || strnlen(at, ESCAPE_LENGTH) < ESCAPE_LENGTH)
        return -1;
    memcpy(digits, at + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

static size_t copy_escape(Buffer *out, const char *at)
{
    long unit = escape_at(at);
    if (unit < 0)
        return copy_bytes(out, at, strnlen(at, 2));
    if ((unit & 0xfc00) == 0xd800 && (escape_at(at + ESCAPE_LENGTH) & 0xfc00) == 0xdc00)
        return copy_bytes(out, at, 2 * ESCAPE_LENGTH);
    if (unit != 0 && (unit & 0xf800) != 0xd800)
        return copy_bytes(out, at, ESCAPE_LENGTH);
    copy_bytes(out, REPLACEMENT, strlen(REPLACEMENT));
    return ESCAPE_LENGTH;
}

static size_t copy_multibyte(Buffer *out, const char *at)
{
    unsigned char lead = (unsigned char)*at;
    size_t length = strnlen(at, lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2);
    json_auto_t *valid = json_stringn(at, length);
    if (valid)
        return copy_bytes(out, at, length);
    copy_bytes(out, REPLACEMENT, strlen(REPLACEMENT));
    return 1;
}

static size_t copy_string(Buffer *out, const char *start)
{
    const char *at = start + copy_bytes(out, start, 1);
    while (*at && *at != '"') {
        if (*at == '\\')
            at += copy_escape(out, at);
        else
            at += (unsigned char)*at < 0x80 ? copy_bytes(out, at, 1) : copy_multibyte(out, at);
    }
    return (size_t)(at - start) + copy_bytes(out, at, strnlen(at, 1));
}

static size_t copy_number(Buffer *out, const char *at)
{
    size_t length = strspn(at, "0123456789+-.eE");
    json_error_t cause;
    json_auto_t *number = json_loadb(at, length, JSON_DECODE_ANY, &cause);
    if (number || json_error_code(&cause) != json_error_numeric_overflow)
        return copy_bytes(out, at, length);
    buffer_printf(out, "null");
    return length;
}

static size_t copy_token(Buffer *out, const char *at)
{
    if (*at == '"')
        return copy_string(out, at);
    return *at == '-' || (*at >= '0' && *at <= '9') ? copy_number(out, at) : copy_bytes(out, at, 1);
}

Buffer kube_json_legible(const Buffer *json)
{
    Buffer out = {0};
    _cleanup_(buffer_clear) Buffer dropped = {0};
    size_t depth = 0;
    for (size_t i = 0; i < json->length;) {
        char byte = json->data[i];
        if ((byte == '{' || byte == '[') && depth++ == MAX_DEPTH)
            buffer_printf(&out, "null");
        i += copy_token(depth > MAX_DEPTH ? &dropped : &out, json->data + i);
        if ((byte == '}' || byte == ']') && depth > 0)
            depth--;
    }
    return out;
}
