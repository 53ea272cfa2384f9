/* An entry for each volume that a pool's layouts give a path. */
#include <string.h>

#include "agent/model/handle.h"
#include "agent/node/storage/pool_parts.h"

#define REFUSED_RETRY (2 * USEC_PER_SEC)

/* A kernel name may have gone to other storage since the layout was read. Which disks lie beneath a volume
 * that can move says nothing. */
static bool is_proven(const Entry *entry)
{
    const Identity *whole = &entry->from_pool->storage.identity;
    const Storage *storage = &entry->storage;
    const char *text =
        storage->kind == STORAGE_TREE ? storage->identity.attachment : storage->identity.primary;
    return text && strstr(text, entry->pool_volume.uuid) &&
           (class_spans_disks(entry->class) ||
            (whole->kind != IDENTITY_NONE && text_list_contains(&storage->beneath, identity_key(whole))));
}

/* A change suspends a volume for a moment, and is followed by another probe. */
static void judge(const Pool *pool, Entry *entry)
{
    Finding *finding = &entry->storage.finding;
    if (finding->verdict == VERDICT_SUSPENDED && (pool_is_changing(pool) || tasks_running(pool)))
        finding_clear(finding);
    if (finding->verdict == VERDICT_OK && entry->pool_volume.condition == CONDITION_LOST)
        *finding = finding_make(VERDICT_DISK_LOST, "%s had a part on a disk that is gone", entry->name);
}

void volumes_on_probed(LiveEntry *live, bool changed, void *userdata)
{
    Pool *pool = userdata;
    Entry *entry = &live->entry;
    entry->selected = is_proven(entry);
    entry->throttle.known &= !changed;
    if (entry->selected) {
        judge(pool, entry);
        if (changed && entry->storage.size != entry->pool_volume.size)
            pool_look(pool, false);
    } else if (entry->storage.identity.kind != IDENTITY_NONE) {
        storage_clear(&entry->storage);
        entry->storage.finding =
            finding_make(VERDICT_REPLACED, "%s is not the volume that its pool lists", entry->local_path);
    } else if (changed) {
        pool_look(pool, false);
    }
}

static LiveEntry *find_volume(const Pool *pool, const PoolMember *member)
{
    LiveEntry *live = map_get(&pool->volumes_by_path, member->path);
    bool same = live && text_equal(live->entry.pool_volume.id, member->volume.id) &&
                text_equal(live->entry.pool_volume.uuid, member->volume.uuid);
    return same ? live : NULL;
}

static LiveEntry *new_volume(Pool *pool, const PoolMember *member)
{
    const PoolKind *kind = pool_class(pool)->pool;
    const char *id = member->volume.id;
    LiveEntry *live = live_entry_new(&pool->context, ORIGIN_POOL, pool_class(pool), member->path);
    live->entry.name = pool_volume_name(&member->volume);
    live->entry.linked = kind->storage == STORAGE_DEVICE;
    if (volume_is_thin(&member->volume))
        live->entry.path = member->volume.encrypted ? thin_below_link_path(id) : thin_link_path(id);
    else if (live->entry.linked)
        live->entry.path = path_join(pool->directory, live->entry.name);
    else
        live->entry.path = xasprintf("%s/%s/%s", pool->directory, id, kind->data_directory);
    map_put(&pool->volumes_by_path, live->entry.local_path, live);
    return live;
}

static void drop_volume(Pool *pool, LiveEntry *live)
{
    if (map_get(&pool->volumes_by_path, live->entry.local_path) == live)
        map_remove(&pool->volumes_by_path, live->entry.local_path);
    live_entry_free(live);
}

static void follow_member(LiveEntry *live, const Entry *disk, const PoolVolume *volume, size_t position)
{
    Entry *entry = &live->entry;
    bool changed = entry->from_pool != disk || entry->pool_volume.condition != volume->condition ||
                   entry->storage.size != volume->size;
    if (entry->pool_volume.dropped != volume->dropped)
        live_entry_tell_change(live);
    live->listed = true;
    entry->from_pool = disk;
    entry->pool_volume = *volume;
    entry->position = position;
    if (changed || !entry->selected || entry->storage.finding.verdict != VERDICT_OK)
        live_entry_probe(live);
}

void volumes_follow_layouts(Pool *pool)
{
    LiveEntry **volumes = NULL;
    size_t count = 0;

    for (size_t i = 0; i < pool->volume_count; i++)
        pool->volumes[i]->listed = false;
    for (size_t d = 0; d < pool->disk_count; d++) {
        const PoolLayout *layout = &pool->disks[d]->view.layout;
        for (const PoolMember *member = layout->members;
             member && member < layout->members + layout->member_count; member++) {
            LiveEntry *live = member->path ? find_volume(pool, member) : NULL;
            if (!member->path || (live && live->listed))
                continue;
            live = live ? live : new_volume(pool, member);
            follow_member(live, &pool->disks[d]->live->entry, &member->volume, count);
            *ARRAY_APPEND(volumes, count) = live;
        }
    }

    for (size_t i = 0; i < pool->volume_count; i++)
        if (!pool->volumes[i]->listed)
            drop_volume(pool, pool->volumes[i]);
    free(pool->volumes);
    pool->volumes = volumes;
    pool->volume_count = count;
}

void volumes_probe(Pool *pool, const char *id)
{
    for (size_t i = 0; i < pool->volume_count; i++)
        if (!id || text_equal(pool->volumes[i]->entry.pool_volume.id, id))
            live_entry_probe(pool->volumes[i]);
}

void volumes_note_op(Pool *pool, const PoolOp *op)
{
    for (size_t i = 0; op->refusal != EAGAIN && i < pool->volume_count; i++) {
        Entry *entry = &pool->volumes[i]->entry;
        if (!text_equal(entry->pool_volume.id, op->volume.id))
            continue;
        entry->born_clean = op->kind == POOL_PROVISION && op->zeroed;
        if (op->refusal == 0)
            continue;
        finding_clear(&entry->refusal);
        entry->refusal =
            op->refusal == EBUSY
                ? finding_make(VERDICT_BUSY, "%s is still open, or has a snapshot", entry->local_path)
                : finding_make(VERDICT_FILES, "%s has files", entry->local_path);
        entry->settled = clock_now() + REFUSED_RETRY;
        entry->inspection.stale = true;
    }
}
