#include "agent/config/editors.h"

#include <jansson.h>
#include <string.h>

/* JSON may escape a character as a surrogate pair, which YAML forbids. */
static void append_json(Buffer *text, const char *at, const char *end)
{
    const int pair_length = sizeof "\\ud83d\\udcbe" - 1;
    while (at < end) {
        bool may_be_pair =
            end - at >= pair_length && strncasecmp(at, "\\ud", 3) == 0 && strchr("89abAB", at[3]);
        _cleanup_free_ char *quoted = may_be_pair ? xasprintf("\"%.*s\"", pair_length, at) : NULL;
        json_auto_t *pair = quoted ? json_loads(quoted, JSON_DECODE_ANY, NULL) : NULL;
        size_t escape_length = *at == '\\' && at + 1 < end ? 2 : 1;
        size_t step = pair ? (size_t)pair_length : escape_length;
        buffer_append(text, pair ? json_string_value(pair) : at, pair ? json_string_length(pair) : step);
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

Buffer yaml_tidy(const char *bytes, size_t length)
{
    static const char mark[] = "\xef\xbb\xbf";
    Buffer text = {0};
    if (memchr(bytes, '\0', length)) {
        buffer_append(&text, bytes, length);
        return text;
    }

    _cleanup_free_ char *input = xstrndup(bytes, length);
    const char *at = input;
    const char *stop = at + length;
    bool json = at[strspn(at, " \t\r\n\xef\xbb\xbf")] == '{';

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
    static const char *const spaces[] = {"\u00a0", "\u2002", "\u2003", "\u2007", "\u2009",
                                         "\u200b", "\u202f", "\u3000", "\ufeff"};
    const char *first = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(spaces); i++) {
        const char *found = memmem(text, length, spaces[i], strlen(spaces[i]));
        if (found && (!first || found < first))
            first = found;
    }
    return first;
}

bool text_has_false_space(const char *text, size_t length)
{
    return find_false_space(text, length) != NULL;
}

bool text_hides_structure(const char *text)
{
    const char *space = find_false_space(text, strcspn(text, " \n"));
    return space && (space == text || space[-1] == ':' || (space == text + 1 && text[0] == '-'));
}

bool text_has_false_quote(const char *text)
{
    static const char *const openings[] = {"\u2018", "\u2019", "\u201c", "\u201d", "\u201e"};
    for (size_t i = 0; i < ARRAY_SIZE(openings); i++)
        if (text_starts_with(text, openings[i]))
            return true;
    return false;
}
