#include "agent/model/naming.h"

#include <inttypes.h>
#include <string.h>

#include "agent/model/handle.h"

#define LABEL_VALUE_MAX 63

char *pv_short_name(const char *entry, const char *node, const char *class_name)
{
    const char *const parts[] = {entry, node, class_name};
    uint32_t hash = 0x811c9dc5;
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        for (const char *at = parts[i]; *at; at++)
            hash = (hash ^ (unsigned char)*at) * 0x01000193;
    return xasprintf("local-pv-%" PRIx32, hash);
}

char *pv_long_name(const char *entry, const char *node, const char *class_name)
{
    _cleanup_free_ char *short_name = pv_short_name(entry, node, class_name);
    _cleanup_free_ char *parts = xasprintf("%s/%s/%s", entry, node, class_name);
    return xasprintf("%s-%016" PRIx64, short_name, text_digest(parts));
}

static bool is_alphanumeric(char c)
{
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

char *label_value_from(const char *text)
{
    char value[LABEL_VALUE_MAX];
    size_t length = 0;
    for (; *text && length < sizeof value; text++) {
        if (is_alphanumeric(*text) || (length > 0 && strchr("-_.", *text)))
            value[length++] = *text;
        else if (length > 0 && value[length - 1] != '_')
            value[length++] = '_';
    }
    while (length > 0 && !is_alphanumeric(value[length - 1]))
        length--;
    return xstrndup(length > 0 ? value : "", length);
}

char *node_label_value(const char *node)
{
    _cleanup_free_ char *value = label_value_from(node);
    if (text_equal(value, node))
        return take_ptr(&value);
    /* No node's name has an underscore, so no other node has this value as its name. */
    return xasprintf("%.46s_%016" PRIx64, *value ? value : "node", text_digest(node));
}

char *link_name(const Storage *storage)
{
    _cleanup_free_ char *serial = label_value_from(storage->serial ? storage->serial : "");
    /* Only their sizes tell apart the disks that take turns behind one bridge. */
    return xasprintf("%.40s-%016" PRIx64, *serial ? serial : "disk",
                     text_digest(identity_key(&storage->identity)) ^ storage->identity.size);
}

bool is_link_name_of(const char *path, const Identity *identity)
{
    const char *dash = strrchr(path, '-');
    if (!dash || strlen(dash + 1) != 16 || strspn(dash + 1, "0123456789abcdef") != 16)
        return false;

    /* Which of these is the key depends on the other disks that were there at the time. */
    const uint64_t digest = strtoull(dash + 1, NULL, 16);
    const char *const texts[] = {identity->primary, identity->secondary, identity->attachment};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        if (texts[i] &&
            (text_digest(texts[i]) == digest || (text_digest(texts[i]) ^ identity->size) == digest))
            return true;
    return false;
}

#define MAPPED_DIRECTORY "/encrypted/"

char *mapped_path_of(const char *state_dir, const char *key_id)
{
    return xasprintf("%s" MAPPED_DIRECTORY "%s", state_dir, key_id);
}

const char *mapped_path_key(const char *path)
{
    if (thin_link_id(path))
        return thin_link_id(path);
    size_t tail = strlen(MAPPED_DIRECTORY) + KEY_ID_SIZE - 1;
    const char *end = path && strlen(path) > tail ? path + strlen(path) - tail : NULL;
    const char *id = text_starts_with(end, MAPPED_DIRECTORY) ? end + strlen(MAPPED_DIRECTORY) : NULL;
    return key_id_is_valid(id) ? id : NULL;
}

uint64_t pv_capacity(uint64_t size)
{
    static const uint64_t units[] = {UINT64_C(1) << 30, UINT64_C(1) << 20};
    for (size_t i = 0; i < ARRAY_SIZE(units); i++)
        if (size >= 10 * units[i])
            return size - size % units[i];
    return size;
}
