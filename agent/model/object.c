#include "agent/model/object.h"

#include <inttypes.h>

const char *const access_mode_names[] = {"ReadWriteOnce", "ReadWriteOncePod", "ReadOnlyMany",
                                         "ReadWriteMany"};

char *access_modes_text(unsigned modes)
{
    Buffer text = {0};
    for (size_t i = 0; i < ARRAY_SIZE(access_mode_names); i++)
        if (modes & (1U << i))
            buffer_printf(&text, "%s%s", text.length > 0 ? " and " : "", access_mode_names[i]);
    return buffer_take(&text);
}

char *class_settings(const StorageClass *storage_class)
{
    _cleanup_(buffer_clear) Buffer text = {0};
    buffer_printf(&text, "%s", storage_class->reclaim_delete ? "Delete" : "Retain");
    for (size_t i = 0; i < storage_class->mount_options.count; i++)
        buffer_printf(&text, "\n%s", storage_class->mount_options.items[i]);
    return xasprintf("%016" PRIx64, text_digest(text.data));
}

bool content_is_bound_to(const Content *content, const VolumeSnapshot *snapshot)
{
    return content && snapshot && content->snapshot_uid &&
           text_equal(snapshot->content, content->meta.name) &&
           text_equal(content->snapshot, snapshot->meta.key) &&
           text_equal(content->snapshot_uid, snapshot->meta.uid);
}
