#include "pool/lvm/clean.h"

#include "common/file.h"

static char *stamp_of(const Group *group)
{
    Buffer stamp = {0};
    buffer_printf(&stamp, "%" JSON_INTEGER_FORMAT,
                  json_integer_value(json_object_get(group->section, "seqno")));
    FOREACH_PV_OF(pv, group)
        buffer_printf(&stamp, " %s", pv->disk ? pv->disk->storage.identity.attachment : "lost");
    return buffer_take(&stamp);
}

Extents clean_take(const char *state_dir, const Group *group)
{
    _cleanup_free_ char *path = xasprintf("%s/lvm/%s", state_dir, group->uuid);
    _cleanup_free_ char *stamp = stamp_of(group);
    json_auto_t *stored = json_load_file(path, 0, NULL);
    if (unlink(path) < 0 || !text_equal(json_string_value(json_object_get(stored, "stamp")), stamp))
        return (Extents){0};

    Extents clean = extents_from_json(json_object_get(stored, "runs"));
    extents_keep(&clean, &group->free);
    return clean;
}

/* Whoever owns a borrowed group could use its free space and put the metadata back as it was. */
void clean_store(const char *state_dir, const Group *group, const Extents *clean)
{
    _cleanup_free_ char *directory = path_join(state_dir, "lvm");
    if (group->borrowed || clean->count == 0 || directory_create(directory, 0700, NULL) < 0)
        return;

    _cleanup_free_ char *path = path_join(directory, group->uuid);
    _cleanup_free_ char *stamp = stamp_of(group);
    json_auto_t *stored = must(json_pack("{ss so}", "stamp", stamp, "runs", extents_to_json(clean)));
    json_dump_file(stored, path, JSON_COMPACT);
}
