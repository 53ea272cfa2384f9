#include "agent/model/handle.h"

#include <string.h>

#include "agent/model/naming.h"
#include "pool/layout.h"

#define LINK_PREFIX THIN_LINK_DIRECTORY "/pvc-"
#define BELOW_PREFIX THIN_LINK_DIRECTORY "/below-"

char *handle_make(const char *node_label, const char *id)
{
    return xasprintf("%s:%s", node_label, id);
}

const char *handle_id(const char *handle)
{
    const char *colon = handle ? strchr(handle, ':') : NULL;
    if (!colon || colon == handle || !pool_id_is_valid(colon + 1))
        return NULL;
    _cleanup_free_ char *node = xstrndup(handle, (size_t)(colon - handle));
    _cleanup_free_ char *valid = label_value_from(node);
    return text_equal(node, valid) ? colon + 1 : NULL;
}

char *handle_node(const char *handle)
{
    const char *id = handle_id(handle);
    return id ? xstrndup(handle, (size_t)(id - 1 - handle)) : NULL;
}

char *thin_link_path(const char *id)
{
    return xasprintf(LINK_PREFIX "%s", id);
}

char *thin_below_link_path(const char *id)
{
    return xasprintf(BELOW_PREFIX "%s", id);
}

const char *thin_link_id(const char *path)
{
    const char *id = text_starts_with(path, LINK_PREFIX)    ? path + strlen(LINK_PREFIX)
                     : text_starts_with(path, BELOW_PREFIX) ? path + strlen(BELOW_PREFIX)
                                                            : NULL;
    return pool_id_is_valid(id) ? id : NULL;
}
