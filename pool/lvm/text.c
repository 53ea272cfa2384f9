#include "pool/lvm/text.h"

#include <ctype.h>
#include <string.h>

#include "common/text.h"

#define DEPTH_LIMIT 16
#define BLANKS " \t\r\n"

static char peek(const char **at)
{
    for (*at += strspn(*at, BLANKS); **at == '#'; *at += strspn(*at, BLANKS))
        *at += strcspn(*at, "\n");
    return **at;
}

static bool skip(const char **at, char wanted)
{
    bool found = peek(at) == wanted;
    *at += found;
    return found;
}

/* A host's name or a description need not be UTF-8. */
static json_t *parse_string(const char **at)
{
    _cleanup_(buffer_clear) Buffer text = {0};
    for (; **at != '"'; ++*at) {
        *at += **at == '\\';
        if (**at == '\0')
            return NULL;
        buffer_append(&text, *at, 1);
    }
    ++*at;
    return json_string_nocheck(text.data ? text.data : "");
}

static json_t *parse_scalar(const char **at)
{
    if (skip(at, '"'))
        return parse_string(at);
    if (!isdigit((unsigned char)(*at)[**at == '-']))
        return NULL;
    char *rest;
    json_t *number = json_integer(strtoll(*at, &rest, 10));
    *at = rest + strspn(rest, ".0123456789");
    return number;
}

static json_t *parse_value(const char **at)
{
    if (!skip(at, '['))
        return parse_scalar(at);

    json_auto_t *list = must(json_array());
    while (!skip(at, ']')) {
        if (json_array_append_new(list, parse_scalar(at)) < 0)
            return NULL;
        skip(at, ',');
    }
    return json_incref(list);
}

static json_t *parse_section(const char **at, unsigned depth)
{
    json_auto_t *section = must(json_object());
    while (depth == 0 ? peek(at) != '\0' : !skip(at, '}')) {
        size_t length = strcspn(*at, BLANKS "#={}");
        if (length == 0 || depth == DEPTH_LIMIT)
            return NULL;
        _cleanup_free_ char *key = xstrndup(*at, length);
        *at += length;

        json_t *value = skip(at, '{') ? parse_section(at, depth + 1) : skip(at, '=') ? parse_value(at) : NULL;
        if (json_object_set_new_nocheck(section, key, value) < 0)
            return NULL;
    }
    return json_incref(section);
}

json_t *lvm_text_parse(const char *text)
{
    return parse_section(&text, 0);
}
