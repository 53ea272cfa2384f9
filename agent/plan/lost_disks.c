/* Disks of a shared pool that are away, come back, or are given up. Only the ledger can say that a disk which
 * is here alone has missed writes. */
#include "agent/plan/dynamic.h"

#include <inttypes.h>

/* The identity in the record of a disk that was lost along with the ledger. */
#define UNSEEN_DISK "pool-disk:"

static const PoolShare *share_of(const Volume *disk)
{
    return &disk->entry->pool->layout.share;
}

/* One that is not forgotten comes first. */
static const Record *find_record(const Planner *planner, const char *disk_id, const Record *except)
{
    const Ledger *ledger = planner->snapshot->ledger;
    const Record *found = NULL;
    for (size_t i = 0; *disk_id && i < ledger->count; i++) {
        const Record *record = ledger->records[i];
        if (record != except && text_equal(record->disk_id, disk_id) && (!found || found->forgotten))
            found = record;
    }
    return found;
}

static Volume *volume_of_record(const Planner *planner, const Record *record)
{
    for (size_t i = 0; i < planner->volume_count; i++)
        if (planner->volumes[i].record == record)
            return &planner->volumes[i];
    return NULL;
}

/* A disk in service of the record's pool, or NULL. */
static const Volume *find_sibling(const Planner *planner, const Record *record)
{
    for (const Volume *disk = planner->volumes; disk < planner->volumes + planner->volume_count; disk++)
        if (disk->entry && disk->entry->pool && disk_is_served(planner, disk) &&
            text_equal(share_of(disk)->pool_id, record->pool_id))
            return disk;
    return NULL;
}

const Record *find_predecessor(const Planner *planner, const Volume *volume)
{
    return find_record(planner, share_of(volume)->disk_id, volume->record);
}

bool may_succeed(const Planner *planner, const Volume *volume, const Record *predecessor)
{
    const Volume *sibling = find_sibling(planner, predecessor);
    if (predecessor->forgotten)
        return sibling && text_list_contains(&share_of(sibling)->lost, predecessor->disk_id);

    const Volume *other = volume_of_record(planner, predecessor);
    return other && !other->entry &&
           (predecessor->identity.weak || volume->entry->storage.identity.weak ||
            text_starts_with(predecessor->identity.primary, UNSEEN_DISK));
}

void record_pool_disk(Planner *planner, Volume *volume, const Record *predecessor)
{
    const PoolShare *share = share_of(volume);
    Record *record = volume_edit(planner, volume);
    text_set(&record->pool_id, *share->pool_id ? share->pool_id : NULL);
    text_set(&record->disk_id, *share->disk_id ? share->disk_id : NULL);
    if (!predecessor)
        return;
    record->stale |= predecessor->stale || predecessor->forgotten;
    if (predecessor->cordon > record->cordon)
        volume_apply(planner, volume, predecessor->cordon == CORDON_ON ? EVENT_CORDONED : EVENT_RETIRED);
}

static bool is_current(const Entry *disk)
{
    return disk->pool->known && !disk->pool->busy && disk->pool->standing.role != ROLE_FOREIGN;
}

static char *name_lost_volumes(const Planner *planner, const Volume *sibling)
{
    _cleanup_(text_list_clear) TextList seen = {0};
    Buffer names = {0};
    for (const Volume *disk = planner->volumes; sibling && disk < planner->volumes + planner->volume_count;
         disk++) {
        if (!disk->entry || !shares_pool(disk->entry, sibling->entry))
            continue;
        const PoolLayout *layout = &disk->entry->pool->layout;
        for (size_t i = 0; i < layout->member_count; i++) {
            const PoolVolume *volume = &layout->members[i].volume;
            if (volume->condition != CONDITION_LOST || volume->form == FORM_STORE ||
                text_list_contains(&seen, volume->id))
                continue;
            _cleanup_free_ char *name = pool_volume_name(volume);
            buffer_printf(&names, "%s%s", seen.count > 0 ? ", " : ", and with it a part of ", name);
            text_list_add(&seen, volume->id);
        }
    }
    return buffer_take(&names);
}

bool plan_absent_disk(Planner *planner, Volume *volume)
{
    const Snapshot *snapshot = planner->snapshot;
    const Record *record = volume->record;
    if (!record->disk_id || volume->entry ||
        !class_spans_disks(config_find_class(snapshot->config, record->class_name)))
        return false;

    const Volume *sibling = find_sibling(planner, record);
    bool missed = sibling && text_list_contains(&share_of(sibling)->lost, record->disk_id);
    if (sibling && !missed)
        return !is_current(sibling->entry); /* it has left the pool, or another has its place */
    if (snapshot->now < BOOT_TIME) {
        planner_wake(planner, BOOT_TIME);
        volume_say_misplaced(planner, volume, VOLUME_MISSING);
    } else if (!sibling && volume_cordon(planner, volume) >= CORDON_RETIRE) {
        volume_show(volume, VOLUME_RETIRED);
    } else {
        _cleanup_free_ char *names = name_lost_volumes(planner, sibling);
        bool awaited =
            sibling && !record->stale && text_list_contains(&share_of(sibling)->missed, record->disk_id);
        volume_say(planner, volume, VOLUME_MISSING, WHY_DISK_MISSING,
                   "the disk %s is gone or no longer selected%s%s", record->path, names,
                   awaited ? "; a mirror that is not active waits for it, and once it is forgotten starts "
                             "from the other copy, which may be older"
                           : "");
    }
    return true;
}

static void record_unseen_disk(Planner *planner, const Volume *first, const char *disk_id)
{
    _cleanup_free_ char *identifier = xasprintf(UNSEEN_DISK "%s", disk_id);
    _cleanup_free_ char *name = xasprintf("pool-%08" PRIx32, (uint32_t)text_digest(identifier));
    Volume volume = {.name = name, .class_name = first->entry->class->name, .path = disk_id};
    Record *record = volume_edit(planner, &volume);
    volume_apply(planner, &volume, EVENT_POOL_RECOGNISED);
    record->identity = (Identity){.kind = IDENTITY_DISK, .primary = take_ptr(&identifier)};
    record->pool_id = xstrdup(share_of(first)->pool_id);
    record->disk_id = xstrdup(disk_id);
}

static bool is_here(const Span *span, const char *disk_id)
{
    FOREACH_DISK(disk, span)
        if (text_equal(share_of(disk)->disk_id, disk_id))
            return true;
    return false;
}

/* Whether a mirror takes writes with one copy. Of one that is not active, nobody can say which copy is the
 * newer. */
static bool goes_on(const Span *span, const Volume *first)
{
    FOREACH_DISK(disk, span) {
        const PoolLayout *layout = &disk->entry->pool->layout;
        for (size_t i = 0; shares_pool(disk->entry, first->entry) && i < layout->member_count; i++)
            if (layout->members[i].path && layout->members[i].volume.condition == CONDITION_DEGRADED)
                return true;
    }
    return false;
}

static const Content *find_live_content(const Planner *planner, const PoolVolume *snapshot)
{
    if (snapshot->form == FORM_SNAPSHOT && planner->snapshot->contents)
        MAP_FOREACH(const Content, content, planner->snapshot->contents)
            if (content->ours && !content->released && text_equal(content_snapshot_id(content), snapshot->id))
                return content;
    return NULL;
}

/* Giving up a disk removes what is left of the volumes that lay on it. */
static int check_giving_up(const Planner *planner, const Volume *sibling, Error *error)
{
    for (const Volume *disk = planner->volumes; disk < planner->volumes + planner->volume_count; disk++) {
        if (!disk->entry || !shares_pool(disk->entry, sibling->entry))
            continue;
        const PoolLayout *layout = &disk->entry->pool->layout;
        for (size_t i = 0; i < layout->member_count; i++) {
            const PoolVolume *member = &layout->members[i].volume;
            _cleanup_free_ char *name = xasprintf(POOL_VOLUME_PREFIX "%s", member->id);
            const Volume *lost = map_get(&planner->volumes_by_pv_name, name);
            if (member->condition == CONDITION_DEGRADED && layout->members[i].path)
                return error_say(error, EBUSY,
                                 "the mirror %s lacks a copy; add a disk with room for that first", name);
            if (member->condition == CONDITION_LOST && lost && (!lost->pv || lost->pv->phase <= PHASE_BOUND))
                return error_say(error, EBUSY,
                                 "that would remove what is left of %s; delete its claim %s first", name,
                                 lost->record && lost->record->claim ? lost->record->claim : "and its PV");
            const Content *content =
                member->condition == CONDITION_LOST ? find_live_content(planner, member) : NULL;
            if (content)
                return error_say(
                    error, EBUSY,
                    "that would remove what is left of a snapshot; delete its VolumeSnapshotContent %s first",
                    content->meta.name);
        }
    }
    return 0;
}

bool is_given_up(const Planner *planner, const Entry *volume)
{
    const TextList *lost = &volume->from_pool->pool->layout.share.lost;
    for (size_t i = 0; i < lost->count; i++) {
        const Record *record = find_record(planner, lost->items[i], NULL);
        if (!record || !record->forgotten)
            return false;
    }
    return lost->count > 0;
}

bool plan_lost_disks(Planner *planner, const Span *span, const Volume *first)
{
    const PoolShare *share = share_of(first);
    const TextList *lost = &share->lost;
    if (span->unsure || !is_current(first->entry) || planner->snapshot->dry_run)
        return false;

    bool recorded = true;
    bool forgotten = lost->count > 0;
    planner_wake(planner, lost->count > 0 ? BOOT_TIME : 0);
    for (size_t i = 0; i < lost->count; i++) {
        const Record *record = find_record(planner, lost->items[i], NULL);
        Volume *volume = record ? volume_of_record(planner, record) : NULL;
        bool missed = text_list_contains(&share->missed, lost->items[i]);
        if (!record && !is_here(span, lost->items[i]))
            record_unseen_disk(planner, first, lost->items[i]);
        else if (volume && missed && !record->stale && !volume->dropped && goes_on(span, first))
            volume_edit(planner, volume)->stale = true;
        recorded &= !missed || (record && (record->stale || record->forgotten));
        forgotten &= record && record->forgotten && !is_here(span, lost->items[i]);
    }

    /* Of someone else's pool only our volumes go. */
    if (forgotten && !span_find(span, first, CONDITION_DEGRADED) &&
        (!share->borrowed || span_find(span, first, CONDITION_LOST)) &&
        check_giving_up(planner, first, NULL) >= 0 && require_idle_pool(planner, first->entry))
        pool_step(planner, first->entry, (PoolOp){.kind = POOL_DROP_LOST});
    return recorded;
}

static void drop_predecessor(Planner *planner, const Volume *disk)
{
    const Record *predecessor = find_predecessor(planner, disk);
    Volume *other = predecessor ? volume_of_record(planner, predecessor) : NULL;
    if (other && !other->entry && !other->edited && !other->dropped)
        volume_drop(planner, other);
    else if (predecessor && predecessor->forgotten)
        volume_drop(planner, &(Volume){.record = predecessor});
}

void follow_disk(Planner *planner, const Span *span, Volume *disk)
{
    const PoolShare *share = share_of(disk);
    const Record *record = disk->record;
    if (share->lost.count > 0 && disk->takes_claims) {
        disk->takes_claims = disk->on_offer = false;
        volume_show(disk, VOLUME_PENDING);
        if (!span->unsure && !disk->blocked)
            volume_say(planner, disk, VOLUME_WAITING, WHY_POOL_INCOMPLETE,
                       "its pool lacks %zu disk%s, so it makes no new volume", share->lost.count,
                       share->lost.count == 1 ? "" : "s");
    }
    if (span->unsure || !is_current(disk->entry) || planner->snapshot->dry_run || disk->dropped)
        return;

    if (!text_equal(record->disk_id, share->disk_id) || !text_equal(record->pool_id, share->pool_id))
        record_pool_disk(planner, disk, find_predecessor(planner, disk));
    else if (record->stale ? share->current : share->failed)
        volume_edit(planner, disk)->stale = !record->stale;
    else
        drop_predecessor(planner, disk);
}

int check_forgetting(const Planner *planner, const Volume *volume, Error *error)
{
    const Volume *sibling = volume->record->disk_id ? find_sibling(planner, volume->record) : NULL;
    return sibling ? check_giving_up(planner, sibling, error) : 0;
}
