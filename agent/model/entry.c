#include "agent/model/entry.h"

#include <string.h>

#include "agent/model/naming.h"

/* Rounded down, a pool's volume would be too small for its claim. */
uint64_t entry_capacity(const Entry *entry, const char *key_id)
{
    uint64_t size = !key_id                          ? entry->storage.size
                    : entry_is_mapped(entry, key_id) ? entry->storage.mapping.size
                                                     : 0;
    return entry->from_pool ? size : pv_capacity(size);
}

int entry_compare(const Entry *a, const Entry *b)
{
    if (!a->from_pool != !b->from_pool)
        return a->from_pool ? -1 : 1;
    if (a->from_pool != b->from_pool)
        return entry_compare(a->from_pool, b->from_pool);
    if (a->from_pool)
        return (a->position > b->position) - (a->position < b->position);

    if (a->origin != b->origin)
        return a->origin < b->origin ? -1 : 1;
    int order = a->class && b->class ? strcmp(a->class->name, b->class->name) : 0;
    return order != 0 ? order : strcmp(a->local_path, b->local_path);
}

char *pool_volume_name(const PoolVolume *volume)
{
    const char *prefix = volume->form == FORM_SNAPSHOT ? SNAPSHOT_PREFIX
                         : volume->form == FORM_STORE  ? "thin-pool-"
                                                       : POOL_VOLUME_PREFIX;
    return xasprintf("%s%s", prefix, volume->id);
}
