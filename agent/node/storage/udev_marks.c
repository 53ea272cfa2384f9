#include "agent/node/storage/udev_marks.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "common/file.h"
#include "discovery/path.h"
#include "discovery/udev_key.h"

typedef struct Mark {
    char *volume;
    char *path;       /* NULL if the volume can have none */
    char *attachment; /* that it was made for; NULL if an earlier run made it */
    bool wanted;
} Mark;

static void mark_remove(UdevMarks *marks, Mark *mark)
{
    if (!mark)
        return;
    if (mark->path)
        unlink(mark->path);
    map_remove(&marks->by_volume, mark->volume);
    free(mark->volume);
    free(mark->path);
    free(mark->attachment);
    free(mark);
}

static Mark *mark_add(UdevMarks *marks, const char *volume, const char *path)
{
    Mark *old = map_get(&marks->by_volume, volume);
    if (old && text_equal(old->path, path))
        return old;
    mark_remove(marks, old);

    Mark *mark = xcalloc(1, sizeof *mark);
    *mark = (Mark){.volume = xstrdup(volume), .path = xstrdup(path)};
    map_put(&marks->by_volume, mark->volume, mark);
    return mark;
}

static void load(UdevMarks *marks)
{
    _cleanup_(text_list_clear) TextList names = {0};
    path_list(marks->directory, &names, NULL);
    for (size_t i = 0; i < names.count; i++) {
        _cleanup_free_ char *path = path_join(marks->directory, names.items[i]);
        _cleanup_(buffer_clear) Buffer volume = {0};
        if (file_read(path, NAME_MAX, &volume, NULL) >= 0)
            mark_add(marks, volume.data, path);
    }
    marks->loaded = true;
}

static void note_content_link(const char *directory, const char *name, void *userdata)
{
    *(bool *)userdata |=
        text_equal(directory, "/dev/disk/by-uuid") || text_equal(directory, "/dev/disk/by-label");
}

/* The rules would take away the very link that the PV's path goes through. */
static bool is_found_by_content(const Entry *entry)
{
    bool found = false;
    free(path_resolve(entry->local_path, note_content_link, &found));
    return found;
}

static int write_mark(const UdevMarks *marks, const char *path, const char *volume, Error *error)
{
    int r = directory_create(marks->directory, 0755, error);
    if (r < 0)
        return r;
    _cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_TRUNC, 0644);
    r = fd < 0 ? -errno : file_write_all(fd, volume, strlen(volume));
    return r < 0 ? error_set(error, -r, "cannot write %s", path) : 0;
}

static int mark_device(UdevMarks *marks, const char *volume, const Entry *entry, Error *error)
{
    const Identity *identity = &entry->storage.identity;
    const Mark *known = map_get(&marks->by_volume, volume);
    if (known && known->attachment && text_equal(known->attachment, identity->attachment))
        return 0;

    _cleanup_free_ char *key = udev_key_of(entry->storage.device_number);
    if (!key)
        return 0;
    /* The mark of a weak disk would also hide a disk with the same identifier. */
    bool usable = *key && !identity->weak && !is_found_by_content(entry);
    _cleanup_free_ char *path = usable ? path_join(marks->directory, key) : NULL;
    int r = path ? write_mark(marks, path, volume, error) : 0;
    if (r >= 0)
        text_set(&mark_add(marks, volume, path)->attachment, identity->attachment);
    return r;
}

/* What the host may have written to is not hidden from it. */
static bool has_tenant_data(const Record *record)
{
    if (!record || record->state == RECORD_FOREIGN)
        return false;
    return record_has_pv(record) ? record->used && record->hold == HOLD_NONE
                                 : record->proof == PROOF_SAME_CLAIM;
}

/* The rules know a pool's partitions by their type, and udev has no lasting name for a loop device. */
static bool needs_mark(const Subject *subject)
{
    return subject->entry && subject->pv && subject->pv->mode == VOLUME_MODE_BLOCK &&
           subject->record->kind != KIND_POOL_VOLUME &&
           subject->entry->storage.identity.kind != IDENTITY_LOOP;
}

void udev_marks_follow(UdevMarks *marks, const Snapshot *snapshot, const Plan *plan, TextList *warnings)
{
    if (!marks->loaded)
        load(marks);

    for (const Subject *subject = plan->subjects; subject < plan->subjects + plan->volume_count; subject++) {
        Error error;
        if (!has_tenant_data(subject->record))
            continue;
        if (needs_mark(subject) && mark_device(marks, subject->record->name, subject->entry, &error) < 0)
            text_list_add(warnings, error.message);
        Mark *mark = map_get(&marks->by_volume, subject->record->name);
        if (mark)
            mark->wanted = true;
    }

    /* With the ledger lost, only the PVs say which marks still hold. */
    bool known = snapshot->pvs_listed && ledger_change_is_empty(&plan->change);
    MAP_FOREACH(Mark, mark, &marks->by_volume) {
        if (mark->wanted || !known || !snapshot_covers(snapshot, mark->volume))
            mark->wanted = false;
        else
            mark_remove(marks, mark);
    }
}
