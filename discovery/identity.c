#include "discovery/identity.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "common/text.h"

static const char *const kind_names[] = {
    [IDENTITY_NONE] = "none",       [IDENTITY_DISK] = "disk", [IDENTITY_PARTITION] = "partition",
    [IDENTITY_MAPPING] = "mapping", [IDENTITY_LOOP] = "loop", [IDENTITY_FILESYSTEM] = "filesystem",
};

static size_t sort_length(const char *text)
{
    const char *colon = strchr(text, ':');
    return colon ? (size_t)(colon - text) : 0;
}

static bool same_sort(const char *a, const char *b)
{
    return a && b && sort_length(a) == sort_length(b) && strncmp(a, b, sort_length(a)) == 0;
}

static bool has_text(const Identity *identity, const char *text)
{
    return text && (text_equal(text, identity->primary) || text_equal(text, identity->secondary));
}

/* Whether the identity has another identifier of the same sort as `text`. */
static bool contradicts(const Identity *identity, const char *text)
{
    return !has_text(identity, text) &&
           (same_sort(text, identity->primary) || same_sort(text, identity->secondary));
}

static bool has_lasting(const Identity *identity)
{
    return identity->primary || identity->secondary;
}

static bool sizes_differ(const Identity *a, const Identity *b)
{
    return a->size != 0 && b->size != 0 && a->size != b->size;
}

IdentityMatch identity_compare(const Identity *a, const Identity *b)
{
    if (a->kind != b->kind || a->kind == IDENTITY_NONE)
        return IDENTITY_DIFFERENT;

    bool agree = has_text(a, b->primary) || has_text(a, b->secondary);
    bool conflict = contradicts(a, b->primary) || contradicts(a, b->secondary) ||
                    contradicts(b, a->primary) || contradicts(b, a->secondary) || sizes_differ(a, b);
    if (conflict)
        return agree ? IDENTITY_IN_DOUBT : IDENTITY_DIFFERENT;
    if (a->attachment && text_equal(a->attachment, b->attachment))
        return IDENTITY_SAME;
    if (agree)
        return a->weak || b->weak ? IDENTITY_IN_DOUBT : IDENTITY_SAME;
    return has_lasting(a) || has_lasting(b) ? IDENTITY_DIFFERENT : IDENTITY_IN_DOUBT;
}

const char *identity_key(const Identity *identity)
{
    bool by_attachment = identity->attachment && (identity->weak || !identity->primary);
    return by_attachment ? identity->attachment : identity->primary;
}

/* The paths to one disk of an array may each show their controller's serial. NVMe and USB have no such paths.
 * Only an NVMe disk's serial has a "#", before its namespace. The model may change with the firmware. */
static bool serials_prove_two(const Identity *a, const Identity *b)
{
    if (!text_starts_with(a->secondary, "serial:") || !text_starts_with(b->secondary, "serial:"))
        return false;
    const char *first = strrchr(a->secondary, ':'), *second = strrchr(b->secondary, ':');
    size_t length = strcspn(first, "#,");
    bool telling = first[length] == '#' || a->size != 0 || b->size != 0;
    return telling && (length != strcspn(second, "#,") || strncmp(first, second, length) != 0);
}

/* A partition's identifiers are its disk's, and more after a comma. */
static bool has_same_disk_key(const Identity *a, const Identity *b)
{
    const char *first = identity_key(a), *second = identity_key(b);
    size_t length = first ? strcspn(first, ",") : 0;
    return first && second && length == strcspn(second, ",") && strncmp(first, second, length) == 0;
}

static bool is_disk_or_partition(const Identity *identity)
{
    return identity->kind == IDENTITY_DISK || identity->kind == IDENTITY_PARTITION;
}

bool identity_is_duplicate(const Identity *a, const Identity *b)
{
    return is_disk_or_partition(a) && is_disk_or_partition(b) && has_same_disk_key(a, b) &&
           (sizes_differ(a, b) || serials_prove_two(a, b));
}

static void format_field(Buffer *buffer, const char *name, const char *value)
{
    if (!value)
        return;
    buffer_printf(buffer, ";%s=", name);
    for (const unsigned char *at = (const unsigned char *)value; *at; at++) {
        if (*at <= ' ' || *at > '~' || *at == ';' || *at == '\\')
            buffer_printf(buffer, "\\x%02x", *at);
        else
            buffer_append(buffer, at, 1);
    }
}

char *identity_format(const Identity *identity)
{
    Buffer buffer = {0};
    buffer_printf(&buffer, "%s", kind_names[identity->kind]);
    format_field(&buffer, "id", identity->primary);
    format_field(&buffer, "also", identity->secondary);
    format_field(&buffer, "at", identity->attachment);
    if (identity->size != 0)
        buffer_printf(&buffer, ";size=%" PRIu64, identity->size);
    if (identity->generic)
        buffer_printf(&buffer, ";generic");
    if (identity->weak)
        buffer_printf(&buffer, ";weak");
    return buffer_take(&buffer);
}

static int parse_value(const char *name, const char *value, char **slot, Error *error)
{
    if (*slot)
        return error_say(error, EINVAL, "the identity has \"%s\" twice", name);
    if (!value || !*value)
        return error_say(error, EINVAL, "the identity has no value for \"%s\"", name);

    _cleanup_(buffer_clear) Buffer buffer = {0};
    for (const char *at = value; *at; at++) {
        char byte = *at;
        if (byte == '\\') {
            bool valid = at[1] == 'x' && isxdigit((unsigned char)at[2]) && isxdigit((unsigned char)at[3]);
            unsigned long code = valid ? strtoul((char[]){at[2], at[3], '\0'}, NULL, 16) : 0;
            if (code == 0)
                return error_say(error, EINVAL, "the identity has a bad escape in \"%s\"", name);
            byte = (char)code;
            at += 3;
        }
        buffer_append(&buffer, &byte, 1);
    }
    *slot = buffer_take(&buffer);
    return 0;
}

/* Fields of later versions are ignored. */
static int parse_field(char *field, Identity *identity, Error *error)
{
    const char *name = strsep(&field, "=");
    if (text_equal(name, "id"))
        return parse_value(name, field, &identity->primary, error);
    if (text_equal(name, "also"))
        return parse_value(name, field, &identity->secondary, error);
    if (text_equal(name, "at"))
        return parse_value(name, field, &identity->attachment, error);
    if (text_equal(name, "size") && field)
        identity->size = strtoull(field, NULL, 10);
    if (text_equal(name, "generic"))
        identity->generic = true;
    if (text_equal(name, "weak"))
        identity->weak = true;
    return 0;
}

int identity_parse(const char *text, Identity *ret, Error *error)
{
    _cleanup_free_ char *copy = xstrdup(text);
    char *rest = copy;
    int kind = text_lookup(kind_names, ARRAY_SIZE(kind_names), strsep(&rest, ";"));
    if (kind < 0)
        return error_say(error, EINVAL, "the identity does not start with a known kind of storage");

    _cleanup_(identity_clear) Identity identity = {.kind = (IdentityKind)kind};
    while (rest) {
        int r = parse_field(strsep(&rest, ";"), &identity, error);
        if (r < 0)
            return r;
    }
    if (identity.kind != IDENTITY_NONE && !identity_key(&identity))
        return error_say(error, EINVAL, "the identity has no identifier");

    *ret = identity;
    identity = (Identity){0};
    return 0;
}

Identity identity_copy(const Identity *identity)
{
    return (Identity){
        .kind = identity->kind,
        .primary = xstrdup(identity->primary),
        .secondary = xstrdup(identity->secondary),
        .attachment = xstrdup(identity->attachment),
        .size = identity->size,
        .weak = identity->weak,
        .generic = identity->generic,
    };
}

void identity_clear(Identity *identity)
{
    free(identity->primary);
    free(identity->secondary);
    free(identity->attachment);
    *identity = (Identity){0};
}

static char *escape(const char *text, bool is_path)
{
    Buffer buffer = {0};
    for (const char *at = text; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        bool lone_dot = byte == '.' && at[1] != '.' && (at == text || at[-1] != '.');
        bool plain = (byte < 0x80 && isalnum(byte)) || byte == '-' || byte == '_' || lone_dot;
        if (plain || (is_path && (byte == '/' || byte == '.')))
            buffer_append(&buffer, at, 1);
        else if (byte == ' ')
            buffer_append(&buffer, "+", 1);
        else
            buffer_printf(&buffer, "%%%02X", byte);
    }
    return buffer_take(&buffer);
}

char *identity_escape(const char *text)
{
    return escape(text, false);
}

char *identity_escape_path(const char *path)
{
    return escape(path, true);
}
