#include "common/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0;
}

void text_set(char **slot, const char *value)
{
    char *copy = xstrdup(value);
    free(*slot);
    *slot = copy;
}

/* The length of the printable character at `bytes`, or 0. */
static size_t printable_length(const unsigned char *bytes)
{
    static const uint32_t smallest[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};

    if (bytes[0] < 0x80)
        return bytes[0] >= 0x20 && bytes[0] != 0x7f;
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return 0;

    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    uint32_t point = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < smallest[length] || point > 0x10ffff || surrogate ? 0 : length;
}

char *text_printable(const char *text)
{
    Buffer buffer = {0};
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        size_t length = printable_length(at);
        if (length == 0)
            buffer_printf(&buffer, "\\x%02x", *at++);
        else
            buffer_append(&buffer, at, length);
        at += length;
    }
    return buffer_take(&buffer);
}

char *text_vprintable(const char *format, va_list arguments)
{
    char raw[2048];
    vsnprintf(raw, sizeof raw, format, arguments);
    return text_printable(raw);
}

uint64_t text_digest(const char *text)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    return hash;
}

int text_lookup(const char *const *names, size_t count, const char *name)
{
    for (size_t i = 0; name && i < count; i++)
        if (names[i] && strcasecmp(names[i], name) == 0)
            return (int)i;
    return -1;
}

char *path_join(const char *directory, const char *name)
{
    size_t length = strlen(directory);
    return xasprintf("%s%s%s", directory, length > 0 && directory[length - 1] == '/' ? "" : "/", name);
}

char *path_absolute(const char *path)
{
    _cleanup_free_ char *base = *path == '/' ? NULL : getcwd(NULL, 0);
    _cleanup_free_ char *whole = path_join(base ? base : "", path);
    Buffer result = {0};
    char *rest = NULL;
    for (const char *part = strtok_r(whole, "/", &rest); part; part = strtok_r(NULL, "/", &rest))
        if (strcmp(part, ".") != 0)
            buffer_printf(&result, "/%s", part);
    return result.data ? result.data : xstrdup("/");
}

const char *path_below(const char *path, const char *directory)
{
    size_t length = strlen(directory);
    while (length > 0 && directory[length - 1] == '/')
        length--;
    if (strncmp(path, directory, length) != 0 || (path[length] != '/' && path[length] != '\0'))
        return NULL;
    return path + length + strspn(path + length, "/");
}

void text_list_add(TextList *list, const char *text)
{
    *ARRAY_APPEND(list->items, list->count) = xstrdup(text);
}

bool text_list_contains(const TextList *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (text_equal(list->items[i], text))
            return true;
    return false;
}

static int compare_items(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void text_list_sort(TextList *list)
{
    if (list->count > 1)
        qsort(list->items, list->count, sizeof *list->items, compare_items);
}

TextList text_list_copy(const TextList *list)
{
    TextList copy = {0};
    for (size_t i = 0; i < list->count; i++)
        text_list_add(&copy, list->items[i]);
    return copy;
}

void text_list_clear(TextList *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (TextList){0};
}

void buffer_append(Buffer *buffer, const void *bytes, size_t length)
{
    size_t needed = buffer->length + length + 1;
    if (!buffer->data || needed > buffer->capacity) {
        buffer->capacity = needed + needed / 2 + 16;
        buffer->data = must(realloc(buffer->data, buffer->capacity));
    }
    if (length > 0)
        memcpy(buffer->data + buffer->length, bytes, length);
    buffer->length += length;
    buffer->data[buffer->length] = '\0';
}

void buffer_printf(Buffer *buffer, const char *format, ...)
{
    _cleanup_free_ char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    buffer_append(buffer, must(length < 0 ? NULL : text), (size_t)length);
}

char *buffer_take(Buffer *buffer)
{
    char *text = buffer->data ? buffer->data : xcalloc(1, 1);
    *buffer = (Buffer){0};
    return text;
}

void buffer_clear(Buffer *buffer)
{
    free(buffer->data);
    *buffer = (Buffer){0};
}

TextList text_split(const char *text, const char *separator)
{
    TextList parts = {0};
    for (size_t length; text && *text; text += length + (text[length] != '\0'))
        if ((length = strcspn(text, separator)) > 0)
            *ARRAY_APPEND(parts.items, parts.count) = xstrndup(text, length);
    return parts;
}
