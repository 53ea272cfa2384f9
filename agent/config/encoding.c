#include "agent/config/encoding.h"

#include <ctype.h>
#include <string.h>

static bool is_pair(uint32_t high, uint32_t low)
{
    return (high & 0xfc00) == 0xd800 && (low & 0xfc00) == 0xdc00;
}

static uint32_t join_pair(uint32_t high, uint32_t low)
{
    return 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
}

static void append_point(Buffer *text, uint32_t point)
{
    static const unsigned char leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    size_t tail = (size_t)(point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    unsigned char bytes[4];
    for (size_t i = tail; i > 0; i--, point >>= 6)
        bytes[i] = (unsigned char)(0x80 | (point & 0x3f));
    bytes[0] = (unsigned char)(leads[tail] | point);
    buffer_append(text, bytes, tail + 1);
}

static uint32_t unit_at(const unsigned char *bytes, bool big_endian)
{
    return (uint32_t)bytes[!big_endian] << 8 | bytes[big_endian];
}

/* Not iconv(), whose modules a small image lacks. */
static void append_utf16(Buffer *text, const unsigned char *bytes, size_t length, bool big_endian)
{
    for (size_t i = 0; i + 2 <= length; i += 2) {
        uint32_t point = unit_at(bytes + i, big_endian);
        if (i + 4 <= length && is_pair(point, unit_at(bytes + i + 2, big_endian))) {
            i += 2;
            point = join_pair(point, unit_at(bytes + i, big_endian));
        }
        append_point(text, point);
    }
    if (length % 2 != 0)
        buffer_append(text, "\xff", 1);
}

static Buffer decode(const unsigned char *bytes, size_t length)
{
    Buffer text = {0};
    buffer_append(&text, "", 0);
    if (length >= 2 && (unit_at(bytes, true) == 0xfeff || bytes[0] == 0))
        append_utf16(&text, bytes, length, true);
    else if (length >= 2 && (unit_at(bytes, false) == 0xfeff || bytes[1] == 0))
        append_utf16(&text, bytes, length, false);
    else
        buffer_append(&text, bytes, length);
    return text;
}

/* The value of a \uXXXX escape, or 0. */
static uint32_t escape_at(const char *at)
{
    if (at[0] != '\\' || at[1] != 'u')
        return 0;
    char digits[5] = "";
    for (size_t i = 0; i < 4; i++) {
        if (!isxdigit((unsigned char)at[2 + i]))
            return 0;
        digits[i] = at[2 + i];
    }
    return (uint32_t)strtoul(digits, NULL, 16);
}

/* JSON may escape a character as a surrogate pair, which YAML forbids. */
static void append_json(Buffer *text, const char *at, const char *end)
{
    while (at < end) {
        uint32_t high = escape_at(at);
        if (high && is_pair(high, escape_at(at + 6))) {
            append_point(text, join_pair(high, escape_at(at + 6)));
            at += 12;
            continue;
        }
        size_t step = *at == '\\' && at + 1 < end ? 2 : 1;
        buffer_append(text, at, step);
        at += step;
    }
}

/* libyaml refuses even a tab that indents nothing. */
static size_t idle_indent(const char *line, const char *end, bool json)
{
    size_t indent = strspn(line, " \t");
    if (!memchr(line, '\t', indent))
        return 0;
    return json || line + indent == end || (line[0] == '\t' && line[indent] == '#') ? indent : 0;
}

Buffer encoding_normalise(const char *bytes, size_t length)
{
    static const char mark[] = "\xef\xbb\xbf";
    _cleanup_(buffer_clear) Buffer decoded = decode((const unsigned char *)bytes, length);
    const char *at = decoded.data;
    const char *stop = at + decoded.length;
    bool json = at[strspn(at, " \t\r\n\xef\xbb\xbf")] == '{';

    Buffer text = {0};
    buffer_append(&text, "", 0);
    while (at < stop) {
        /* Files that were joined have a mark in the middle. */
        while (text_starts_with(at, mark))
            at += strlen(mark);
        const char *end = at;
        while (end < stop && *end != '\n' && *end != '\r')
            end++;

        at += idle_indent(at, end, json);
        if (json)
            append_json(&text, at, end);
        else
            buffer_append(&text, at, (size_t)(end - at));
        if (end == stop)
            break;
        buffer_append(&text, "\n", 1);
        at = end + (end[0] == '\r' && end[1] == '\n' ? 2 : 1);
    }
    return text;
}

static const char *find_false_space(const char *text, size_t length)
{
    static const char *const spaces[] = {"\u00a0", "\u2002", "\u2003", "\u2007",
                                         "\u2009", "\u200b", "\u202f", "\u3000"};
    const char *first = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(spaces); i++) {
        const char *found = memmem(text, length, spaces[i], strlen(spaces[i]));
        if (found && (!first || found < first))
            first = found;
    }
    return first;
}

bool encoding_has_false_space(const char *text, size_t length)
{
    return find_false_space(text, length) != NULL;
}

bool encoding_hides_structure(const char *text)
{
    const char *space = find_false_space(text, strcspn(text, " \n"));
    return space && (space == text || space[-1] == ':' || (space == text + 1 && text[0] == '-'));
}

bool encoding_has_false_quote(const char *text)
{
    static const char *const openings[] = {"\u2018", "\u2019", "\u201c", "\u201d", "\u201e"};
    for (size_t i = 0; i < ARRAY_SIZE(openings); i++)
        if (text_starts_with(text, openings[i]))
            return true;
    return false;
}
