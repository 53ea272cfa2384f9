/* The disks and filesystems of dynamic classes. */
#include "agent/plan/dynamic.h"

#include <inttypes.h>

PoolMark our_mark(const Planner *planner, const ClassConfig *class)
{
    return pool_mark(planner->snapshot->node_name, class->name, planner->snapshot->node->uid);
}

void pool_describe(Planner *planner, Volume *volume)
{
    const Entry *entry = volume->entry;
    if (entry->origin == ORIGIN_SELECTOR)
        volume->path = entry->stable_link ? entry->stable_link : entry->local_path;

    const char *key = entry_has_storage(entry) ? identity_key(&entry->storage.identity) : volume->path;
    volume->name = planner_keep(planner, xasprintf("pool-%08" PRIx32, (uint32_t)text_digest(key)));
}

static PoolStep *add_step(Planner *planner, const Entry *pool)
{
    PoolStep *step = ARRAY_APPEND(planner->plan->steps, planner->plan->step_count);
    *step = (PoolStep){.pool = pool};
    return step;
}

void pool_step(Planner *planner, const Entry *pool, PoolOp op)
{
    add_step(planner, pool)->op = op;
}

const char *pool_setback(Planner *planner, const Entry *pool, const char *id)
{
    const PoolView *view = pool->pool;
    for (size_t i = 0; i < view->setback_count; i++) {
        const Setback *setback = &view->setbacks[i];
        if (setback->until > planner->snapshot->now && text_equal(setback->id, id)) {
            planner_wake(planner, setback->until);
            return setback->error.message;
        }
    }
    return NULL;
}

Volume *pool_of(const Planner *planner, const Entry *entry)
{
    const Entry *pool = entry->from_pool;
    Volume *volume = entry_has_storage(pool)
                         ? map_get(&planner->volumes_by_storage, identity_key(&pool->storage.identity))
                         : NULL;
    return volume && volume->entry == pool ? volume : NULL;
}

bool has_our_mark(const Planner *planner, const Entry *pool)
{
    const PoolView *view = pool->pool;
    return view->known && view->layout.marked &&
           view->layout.mark.owner == our_mark(planner, pool->class).owner;
}

bool pool_is_ours(const Planner *planner, const Volume *volume)
{
    return volume && volume->class && volume->record && volume->record->kind == KIND_POOL &&
           volume->record->state == RECORD_FREE && has_our_mark(planner, volume->entry);
}

bool pool_may_hold_foreign_data(const Planner *planner, const Volume *volume)
{
    if (!volume->record || volume->record->kind != KIND_POOL || volume->record->state == RECORD_WIPE_ORDERED)
        return false;
    return !volume->class || !volume->entry->pool || !has_our_mark(planner, volume->entry) ||
           volume->entry->pool->layout.fault == POOL_FOREIGN_PARTS || volume->class->volume_group ||
           volume->entry->pool->layout.share.other_volumes > 0;
}

bool may_act_offline(const Snapshot *snapshot)
{
    return !snapshot->dry_run && snapshot->stop.reason != why_reason(WHY_STOPPING) &&
           snapshot->stop.reason != why_reason(WHY_UNSAFE_CONTAINER);
}

bool require_idle_pool_offline(Planner *planner, const Entry *pool)
{
    const PoolView *view = pool->pool;
    planner_wake(planner, view->retry.at);
    return may_act_offline(planner->snapshot) && view->known && !view->busy && !view->unreadable &&
           planner->snapshot->now >= view->retry.at && view->layout.fault != POOL_FOREIGN_PARTS &&
           view->layout.fault != POOL_NO_TOOLS && pool->storage.finding.verdict == VERDICT_OK;
}

bool require_idle_pool(Planner *planner, const Entry *pool)
{
    return require_idle_pool_offline(planner, pool) && !planner->snapshot->stop.reason && !planner->unsettled;
}

/* A fault keeps a disk from becoming a pool, and makes one that is a pool wait. */
static bool require_sound_pool(Planner *planner, Volume *volume)
{
    static const Why whys[] = {[POOL_UNSUITABLE] = WHY_POOL_UNSUITABLE,
                               [POOL_NO_QUOTA] = WHY_QUOTAS_OFF,
                               [POOL_NO_TOOLS] = WHY_TOOL_MISSING,
                               [POOL_FOREIGN_PARTS] = WHY_POOL_ALTERED};
    const PoolView *view = volume->entry->pool;
    const PoolLayout *layout = &view->layout;
    if (layout->fault == POOL_SOUND) {
        if (view->error)
            volume_say(planner, volume, VOLUME_WAITING, WHY_POOL_FAILED, "%s", view->error);
    } else if (layout->marked || layout->fault != POOL_UNSUITABLE) {
        volume_say(planner, volume, VOLUME_WAITING, whys[layout->fault], "%s", layout->fault_detail);
    } else {
        volume_skip(planner, volume, ADMISSION_EXCLUDED, whys[layout->fault], "%s", layout->fault_detail);
    }
    return layout->fault == POOL_SOUND;
}

/* Two pools on one filesystem would each promise the same free space. */
static bool require_own_filesystem(Planner *planner, Volume *volume)
{
    const Snapshot *snapshot = planner->snapshot;
    const Entry *entry = volume->entry;
    bool earlier = true;
    for (size_t i = 0; entry->storage.kind == STORAGE_TREE && i < snapshot->entry_count; i++) {
        const Entry *other = snapshot->entries[i];
        earlier &= other != entry;
        if (other == entry || !other->pool || other->storage.kind != STORAGE_TREE ||
            other->storage.device_number != entry->storage.device_number ||
            !class_applies(snapshot, other->class))
            continue;
        bool marked = other->pool->layout.marked;
        if (marked == entry->pool->layout.marked ? earlier : marked) {
            volume_say(planner, volume, VOLUME_WAITING, WHY_POOL_UNSUITABLE,
                       "its filesystem is the pool of the class %s", other->class->name);
            return false;
        }
    }
    return true;
}

void plan_format(Planner *planner, Volume *volume)
{
    const Snapshot *snapshot = planner->snapshot;
    if (!require_sound_pool(planner, volume) || !require_own_filesystem(planner, volume) ||
        !require_health(planner, volume))
        return;

    if (snapshot->dry_run) {
        volume_show(volume, VOLUME_AVAILABLE);
        volume->display.message = "it would become a pool";
    } else if (!require_no_obstacle(volume, &snapshot->no_offer)) {
        return;
    } else if (!storage_class_for(snapshot, volume->class, NULL)) {
        volume_say(planner, volume, VOLUME_WAITING, WHY_NO_STORAGE_CLASS,
                   "no StorageClass with the provisioner " DYNAMIC_PROVISIONER
                   " and WaitForFirstConsumer draws on the class %s",
                   volume->class->name);
    } else if (require_encryption(planner, volume)) {
        if (class_spans_disks(volume->class))
            volume->wants_to_join = true;
        else if (require_idle_pool(planner, volume->entry))
            pool_step(planner, volume->entry,
                      (PoolOp){.kind = POOL_FORMAT, .mark = our_mark(planner, volume->class)});
    }
}

/* Another cluster may have a node and a class of the same names. So a pool with volumes that is not on record
 * must have been made under this very Node, or have a PV here. */
static bool is_evidently_ours(const Planner *planner, const Volume *volume)
{
    const Snapshot *snapshot = planner->snapshot;
    const PoolLayout *layout = &volume->entry->pool->layout;
    bool in_service = false;
    for (size_t i = 0; i < snapshot->entry_count; i++) {
        const Entry *disk = snapshot->entries[i];
        for (size_t j = 0; shares_pool(disk, volume->entry) && j < disk->pool->layout.member_count; j++) {
            const PoolVolume *member = &disk->pool->layout.members[j].volume;
            _cleanup_free_ char *name = xasprintf(POOL_VOLUME_PREFIX "%s", member->id);
            if (map_get(&planner->volumes_by_pv_name, name))
                return true;
            in_service |= !member->fresh && member->form != FORM_STORE;
        }
    }
    return !in_service || snapshot->dry_run ||
           layout->mark.uid_digest == our_mark(planner, volume->class).uid_digest;
}

static bool class_has_volumes(const Planner *planner, const Volume *newcomer)
{
    const Snapshot *snapshot = planner->snapshot;
    for (size_t i = 0; i < snapshot->entry_count; i++) {
        const Entry *entry = snapshot->entries[i];
        if (entry != newcomer->entry && entry->pool && entry->class == newcomer->entry->class &&
            entry_has_storage(entry) && has_our_mark(planner, entry) && entry->pool->layout.member_count > 0)
            return true;
    }
    return false;
}

/* The steps between finding a pool's mark and recording the pool as ours. */
static void plan_recognition(Planner *planner, Volume *volume)
{
    const Record *record = volume->record;
    const Entry *entry = volume->entry;
    bool marked = has_our_mark(planner, volume->entry);
    bool adopted = record && record->state == RECORD_KEPT;
    const Record *predecessor = find_predecessor(planner, volume);

    /* A dirty record is that of a whole volume, whose tenant could have written any mark. */
    if (marked && (adopted || (record && record->kind == KIND_POOL) ||
                   (!record_is_dirty(record) && (predecessor ? may_succeed(planner, volume, predecessor)
                                                             : is_evidently_ours(planner, volume))))) {
        volume_apply(planner, volume, EVENT_POOL_RECOGNISED);
        record_pool_disk(planner, volume, predecessor);
        volume->edited->founder =
            !adopted && entry->pool->layout.member_count == 0 && !class_has_volumes(planner, volume);
        text_set(&volume->edited->name, volume->name);
        text_set(&volume->edited->class_name, volume->class->name);
        text_set(&volume->edited->path, volume->path);
        text_set(&volume->edited->claim, NULL);
    } else if (marked && predecessor) {
        volume_skip(planner, volume, ADMISSION_FOREIGN_POOL, WHY_FOREIGN_POOL,
                    "%s is %s %s, and may be out of date", entry->local_path,
                    predecessor->forgotten ? "the forgotten disk" : "a copy of the disk", predecessor->name);
    } else if (!adopted) {
        volume_skip(planner, volume, ADMISSION_FOREIGN_POOL, WHY_FOREIGN_POOL,
                    "%s is a pool of another %s, with %zu volumes", entry->local_path,
                    marked ? "cluster or an earlier Node" : "node or class",
                    layout_count_volumes(&entry->pool->layout));
    } else if (require_sound_pool(planner, volume) && require_idle_pool(planner, entry)) {
        pool_step(planner, entry, (PoolOp){.kind = POOL_ADOPT, .mark = our_mark(planner, volume->class)});
    }
}

static bool is_other_volume(const Volume *volume, const Overlap *other)
{
    return record_has_pv(other->volume->record) && other->volume->record->kind != KIND_POOL_VOLUME;
}

static void plan_own_pool(Planner *planner, Volume *volume)
{
    const Entry *entry = volume->entry;
    const PoolView *view = entry->pool;
    const Overlap *other = overlap_find(planner, volume, is_other_volume);
    overlap_add(planner, volume);

    if (other) {
        volume_say(planner, volume, VOLUME_WAITING, WHY_OVERLAP, "it shares storage with the volume %s (%s)",
                   other->volume->name, other->volume->path);
        return;
    }
    if (view->layout.damaged && !class_spans_disks(volume->class) && require_idle_pool(planner, entry))
        pool_step(planner, entry, (PoolOp){.kind = POOL_REPAIR});
    if (!require_sound_pool(planner, volume) || !require_own_filesystem(planner, volume))
        return;

    planner_wake(planner, view->retry.at);
    if (volume_cordon(planner, volume) != CORDON_NONE) {
        volume_say(planner, volume, VOLUME_CORDONED, WHY_CORDONED, "%s is cordoned",
                   planner->snapshot->ledger->node.cordon == CORDON_NONE ? "the pool" : "the whole node");
    } else if (entry->refusal.verdict != VERDICT_OK && entry->refusal.verdict != VERDICT_SETTLING) {
        volume_say_finding(volume, VOLUME_WAITING, &entry->refusal);
    } else if (require_health(planner, volume) && planner->snapshot->now >= view->retry.at) {
        volume->takes_claims = true;
        volume->on_offer = !view->error;
        if (volume->on_offer)
            volume_show(volume, VOLUME_AVAILABLE);
    }
}

/* A disk with a weak identity has a new one after each boot. */
static bool is_known_offline(const Planner *planner, const Volume *volume)
{
    const Record *predecessor = find_predecessor(planner, volume);
    return !volume->record && predecessor && may_act_offline(planner->snapshot) &&
           has_our_mark(planner, volume->entry) && may_succeed(planner, volume, predecessor);
}

static bool plan_marked(Planner *planner, Volume *volume)
{
    const Record *record = volume->record;
    const Entry *entry = volume->entry;

    /* A disk that shares its pool must leave that first. */
    if (record && record->cordon == CORDON_RETIRE_WIPE && !record->disk_id)
        return false;
    if (record && record->state == RECORD_CLEAN) {
        /* The mark may be one that was read before the wipe. */
        add_step(planner, entry)->only_look = true;
        volume_apply(planner, volume, EVENT_FOUND_CLEAN);
    } else if (pool_is_ours(planner, volume) &&
               (!record->disk_id || text_equal(record->class_name, volume->class->name))) {
        plan_own_pool(planner, volume);
    } else if ((is_known_offline(planner, volume) || require_no_obstacle(volume, &planner->snapshot->stop)) &&
               !planner->unsettled && (entry->origin != ORIGIN_SELECTOR || entry->selected)) {
        plan_recognition(planner, volume);
    }
    return true;
}

static bool is_on_record(const Planner *planner, const char *path)
{
    for (const Volume *other = planner->volumes; other < planner->volumes + planner->volume_count; other++)
        if (other->record && other->record->disk_id && text_equal(other->record->path, path))
            return true;
    return false;
}

bool plan_pool(Planner *planner, Volume *volume)
{
    const Record *record = volume->record;
    const PoolView *view = volume->entry->pool;

    /* Until the selector drops a disk that was pulled, its record speaks for it. */
    Verdict verdict = volume->entry->storage.finding.verdict;
    volume->unlisted = verdict == VERDICT_ABSENT && !record && is_on_record(planner, volume->path);
    if (verdict != VERDICT_OK)
        return volume->unlisted;
    if (volume->entry->storage.kind == STORAGE_DEVICE && class_has_pool_of(volume->class, STORAGE_TREE)) {
        volume_skip(planner, volume, ADMISSION_EXCLUDED, WHY_POOL_UNSUITABLE,
                    "%s is a device, not a mount point", volume->entry->path);
        return true;
    }
    if (record && record->state == RECORD_WIPE_ORDERED && !volume->class->volume_group)
        return view->busy && !(volume->task && volume->task->running);
    if (!view->known || (view->busy && !pool_is_ours(planner, volume)))
        return true;
    if (view->unreadable) {
        volume_say(planner, volume, VOLUME_WAITING, WHY_POOL_FAILED, "%s", view->error);
        return true;
    }
    if (view->layout.marked && !(record && record->state == RECORD_WIPE_ORDERED))
        return plan_marked(planner, volume);
    if (volume->class->volume_group) {
        volume_skip(planner, volume, ADMISSION_EXCLUDED, WHY_POOL_UNSUITABLE,
                    "%s is no longer in the volume group %s", volume->entry->local_path,
                    volume->class->volume_group);
        return true;
    }
    if (!record || record->kind != KIND_POOL)
        return false;

    /* With the table gone, what its volumes held has no signature. A wipe was ordered for after they had
     * moved. */
    bool spoilt = record->disk_id && record->cordon == CORDON_RETIRE_WIPE && !view->layout.share.left;
    volume_apply(planner, volume, EVENT_POOL_MARK_LOST);
    if (spoilt)
        volume_apply(planner, volume, EVENT_RETIRED);
    return true;
}

bool volume_lies_on(const Volume *volume, const Volume *pool)
{
    const Entry *entry = volume->placement == PLACE_IN_DOUBT ? volume->at_path : volume->entry;
    const char *key = identity_key(&pool->entry->storage.identity);
    if (entry && entry->from_pool)
        return entry->from_pool == pool->entry || text_list_contains(&entry->storage.beneath, key);
    return record_has_pv(volume->record) && text_list_contains(&volume->record->beneath, key);
}

bool pool_is_in_service(const Planner *planner, const Volume *volume)
{
    return entry_has_storage(volume->entry) && volume->entry->pool && pool_is_ours(planner, volume);
}

bool pool_needs_its_volumes(const Planner *planner, const Volume *volume)
{
    if (pool_is_in_service(planner, volume))
        return volume_cordon(planner, volume) >= CORDON_RETIRE;
    return volume->class && has_our_mark(planner, volume->entry);
}

bool pool_has_volumes(const Planner *planner, const Volume *pool)
{
    if (!entry_has_storage(pool->entry) || record_has_pv(pool->record) ||
        (!pool->entry->pool && !(pool->record && pool->record->kind == KIND_POOL)))
        return false;

    /* PVs count also where the table is unread or gone, or the class no longer applies. */
    for (size_t i = 0; i < planner->volume_count; i++)
        if (record_has_pv(planner->volumes[i].record) && volume_lies_on(&planner->volumes[i], pool))
            return true;
    return pool_is_in_service(planner, pool) && pool->entry->pool->layout.member_count > 0;
}
