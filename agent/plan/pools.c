/* The disks and filesystems of dynamic classes. */
#include "agent/plan/dynamic.h"

#include <inttypes.h>

static PoolMark our_mark(const Planner *planner, const ClassConfig *class)
{
    return pool_mark(planner->snapshot->node_name, class->name, planner->snapshot->node->uid);
}

void pool_describe(Planner *planner, Row *row)
{
    const Entry *entry = row->entry;
    if (entry->origin == ORIGIN_SELECTOR)
        row->path = entry->stable_link ? entry->stable_link : entry->local_path;

    const char *key = entry_has_storage(entry) ? identity_key(&entry->storage.identity) : row->path;
    row->name = planner_keep(planner, xasprintf("pool-%08" PRIx32, (uint32_t)text_digest(key)));
}

static PoolStep *add_step(Planner *planner, const Entry *pool)
{
    PoolStep *step = ARRAY_APPEND(planner->plan->steps, planner->plan->step_count);
    *step = (PoolStep){.pool = pool, .owner = our_mark(planner, pool->class).owner};
    return step;
}

void pool_step(Planner *planner, const Entry *pool, PoolOp op)
{
    add_step(planner, pool)->op = op;
}

Row *pool_row_of(const Planner *planner, const Entry *volume)
{
    const Entry *pool = volume->carved_from;
    Row *row = entry_has_storage(pool)
                   ? map_get(&planner->rows_by_storage, identity_key(&pool->storage.identity))
                   : NULL;
    return row && row->entry == pool ? row : NULL;
}

static bool has_our_mark(const Planner *planner, const Row *row)
{
    const PoolView *view = row->entry->pool;
    return view->known && view->layout.marked &&
           view->layout.mark.owner == our_mark(planner, row->class).owner;
}

bool pool_is_ours(const Planner *planner, const Row *row)
{
    return row && row->class && row->record && row->record->kind == KIND_POOL &&
           row->record->state == RECORD_FREE && has_our_mark(planner, row);
}

bool pool_may_hold_strangers(const Planner *planner, const Row *row)
{
    if (!row->record || row->record->kind != KIND_POOL || row->record->state == RECORD_CONDEMNED)
        return false;
    return !row->class || !row->entry->pool || !has_our_mark(planner, row) ||
           row->entry->pool->layout.fault == POOL_STRANGERS;
}

bool require_idle_pool(Planner *planner, const Entry *pool)
{
    const Snapshot *snapshot = planner->snapshot;
    const PoolView *view = pool->pool;
    planner_wake(planner, view->retry.at);
    return !snapshot->dry_run && !snapshot->stop.reason && !planner->unsettled && view->known &&
           !view->busy && !view->unreadable && snapshot->now >= view->retry.at &&
           view->layout.fault != POOL_STRANGERS && pool->storage.finding.verdict == VERDICT_OK;
}

/* A fault keeps a disk from becoming a pool, and makes one that is a pool wait. */
static bool require_sound_pool(Planner *planner, Row *row)
{
    static const Why whys[] = {[POOL_UNSUITABLE] = WHY_POOL_UNSUITABLE,
                               [POOL_NO_QUOTA] = WHY_QUOTAS_OFF,
                               [POOL_STRANGERS] = WHY_POOL_ALTERED};
    const PoolView *view = row->entry->pool;
    const PoolLayout *layout = &view->layout;
    if (layout->fault == POOL_SOUND) {
        if (view->error)
            row_say(planner, row, VOLUME_WAITING, WHY_POOL_FAILED, "%s", view->error);
    } else if (layout->marked || layout->fault == POOL_NO_QUOTA) {
        row_say(planner, row, VOLUME_WAITING, whys[layout->fault], "%s", layout->fault_detail);
    } else {
        row_skip(planner, row, ADMISSION_EXCLUDED, whys[layout->fault], "%s", layout->fault_detail);
    }
    return layout->fault == POOL_SOUND;
}

/* Two pools on one filesystem would each promise the same free space. */
static bool require_own_filesystem(Planner *planner, Row *row)
{
    const Snapshot *snapshot = planner->snapshot;
    const Entry *entry = row->entry;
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
            row_say(planner, row, VOLUME_WAITING, WHY_POOL_UNSUITABLE,
                    "its filesystem is the pool of the class %s", other->class->name);
            return false;
        }
    }
    return true;
}

void plan_format(Planner *planner, Row *row)
{
    const Snapshot *snapshot = planner->snapshot;
    if (!require_sound_pool(planner, row) || !require_own_filesystem(planner, row))
        return;

    if (snapshot->dry_run) {
        row_show(row, VOLUME_AVAILABLE);
        row->display.message = "it would become a pool";
    } else if (!require_no_obstacle(row, &snapshot->no_offer)) {
        return;
    } else if (!storage_class_for(snapshot, row->class, NULL)) {
        row_say(planner, row, VOLUME_WAITING, WHY_NO_STORAGE_CLASS,
                "no StorageClass with the provisioner " DYNAMIC_PROVISIONER
                " and WaitForFirstConsumer draws on the class %s",
                row->class->name);
    } else if (require_idle_pool(planner, row->entry)) {
        pool_step(planner, row->entry, (PoolOp){.kind = POOL_FORMAT, .mark = our_mark(planner, row->class)});
    }
}

/* Another cluster may have a node and a class of the same names. So a pool with volumes that is not on record
 * must have been made under this very Node, or have a PV here. */
static bool is_evidently_ours(const Planner *planner, const Row *row)
{
    const Snapshot *snapshot = planner->snapshot;
    const PoolLayout *layout = &row->entry->pool->layout;
    bool in_service = false;
    for (size_t i = 0; i < layout->member_count; i++) {
        _cleanup_free_ char *name = xasprintf(CARVED_PREFIX "%s", layout->members[i].volume.id);
        if (map_get(&planner->rows_by_pv_name, name))
            return true;
        in_service |= !layout->members[i].volume.fresh;
    }
    return !in_service || snapshot->dry_run || layout->mark.era == our_mark(planner, row->class).era;
}

/* On the way from having a mark to being ours. */
static void plan_recognition(Planner *planner, Row *row)
{
    const Record *record = row->record;
    const Entry *entry = row->entry;
    bool marked = has_our_mark(planner, row);
    bool adopted = record && record->state == RECORD_KEPT;

    /* A dirty record is that of a whole volume, whose tenant could have written any mark. */
    if (marked && (adopted || (record && record->kind == KIND_POOL) ||
                   (!record_is_dirty(record) && is_evidently_ours(planner, row)))) {
        row_apply(planner, row, EVENT_POOL_RECOGNISED);
        text_set(&row->edited->name, row->name);
        text_set(&row->edited->class_name, row->class->name);
        text_set(&row->edited->path, row->path);
        text_set(&row->edited->claim, NULL);
    } else if (!adopted) {
        row_skip(planner, row, ADMISSION_FOREIGN_POOL, WHY_FOREIGN_POOL,
                 "%s is a pool of another %s, with %zu volumes", entry->local_path,
                 marked ? "cluster or an earlier Node" : "node or class", entry->pool->layout.member_count);
    } else if (require_sound_pool(planner, row) && require_idle_pool(planner, entry)) {
        pool_step(planner, entry, (PoolOp){.kind = POOL_ADOPT, .mark = our_mark(planner, row->class)});
    }
}

static bool is_other_volume(const Row *row, const Link *other)
{
    return record_has_pv(other->row->record) && other->row->record->kind != KIND_POOL_VOLUME;
}

static void plan_own_pool(Planner *planner, Row *row)
{
    const Entry *entry = row->entry;
    const PoolView *view = entry->pool;
    const Link *other = overlap_find(planner, row, is_other_volume);
    overlap_add(planner, row);

    if (other) {
        row_say(planner, row, VOLUME_WAITING, WHY_OVERLAP, "it shares storage with the volume %s (%s)",
                other->row->name, other->row->path);
        return;
    }
    if (view->layout.damaged && require_idle_pool(planner, entry))
        pool_step(planner, entry, (PoolOp){.kind = POOL_MEND});
    if (!require_sound_pool(planner, row) || !require_own_filesystem(planner, row))
        return;

    planner_wake(planner, view->retry.at);
    if (row_cordon(planner, row) != CORDON_NONE) {
        row_say(planner, row, VOLUME_CORDONED, WHY_CORDONED, "%s is cordoned",
                planner->snapshot->ledger->node.cordon == CORDON_NONE ? "the pool" : "the whole node");
    } else if (entry->refusal.verdict != VERDICT_OK && entry->refusal.verdict != VERDICT_SETTLING) {
        row_say_finding(row, VOLUME_WAITING, &entry->refusal);
    } else if (planner->snapshot->now >= view->retry.at) {
        row->takes_claims = true;
        row->on_offer = !view->error;
        if (row->on_offer)
            row_show(row, VOLUME_AVAILABLE);
    }
}

static bool plan_marked(Planner *planner, Row *row)
{
    const Record *record = row->record;
    const Entry *entry = row->entry;

    if (record && record->cordon == CORDON_RETIRE_WIPE)
        return false;
    if (record && record->state == RECORD_CLEAN) {
        /* The mark may be one that was read before the wipe. */
        add_step(planner, entry)->only_look = true;
        row_apply(planner, row, EVENT_FOUND_CLEAN);
    } else if (pool_is_ours(planner, row)) {
        plan_own_pool(planner, row);
    } else if (require_no_obstacle(row, &planner->snapshot->stop) && !planner->unsettled &&
               (entry->origin != ORIGIN_SELECTOR || entry->selected)) {
        plan_recognition(planner, row);
    }
    return true;
}

bool plan_pool(Planner *planner, Row *row)
{
    const Record *record = row->record;
    const PoolView *view = row->entry->pool;

    if (row->entry->storage.finding.verdict != VERDICT_OK)
        return false;
    if (row->entry->storage.kind == STORAGE_DEVICE && class_has_pool_of(row->class, STORAGE_TREE)) {
        row_skip(planner, row, ADMISSION_EXCLUDED, WHY_POOL_UNSUITABLE, "%s is a device, not a mount point",
                 row->entry->path);
        return true;
    }
    if (record && record->state == RECORD_CONDEMNED)
        return view->busy;
    if (!view->known || (view->busy && !pool_is_ours(planner, row)))
        return true;
    if (view->unreadable) {
        row_say(planner, row, VOLUME_WAITING, WHY_POOL_FAILED, "%s", view->error);
        return true;
    }
    if (view->layout.marked)
        return plan_marked(planner, row);
    if (!record || record->kind != KIND_POOL)
        return false;

    /* With the table gone, what its volumes held has no signature. */
    row_apply(planner, row, EVENT_POOL_MARK_LOST);
    return true;
}

bool row_lies_on(const Row *row, const Row *pool)
{
    const Entry *entry = row->placement == PLACE_IN_DOUBT ? row->at_path : row->entry;
    const char *key = identity_key(&pool->entry->storage.identity);
    if (entry && entry->carved_from)
        return entry->carved_from == pool->entry || text_list_contains(&entry->storage.beneath, key);
    return record_has_pv(row->record) && text_list_contains(&row->record->beneath, key);
}

bool pool_is_in_service(const Planner *planner, const Row *row)
{
    return entry_has_storage(row->entry) && row->entry->pool && pool_is_ours(planner, row);
}

bool pool_needs_its_volumes(const Planner *planner, const Row *row)
{
    if (pool_is_in_service(planner, row))
        return row_cordon(planner, row) >= CORDON_RETIRE;
    return row->class && has_our_mark(planner, row);
}

bool pool_has_volumes(const Planner *planner, const Row *pool)
{
    if (!entry_has_storage(pool->entry) || record_has_pv(pool->record) ||
        (!pool->entry->pool && !(pool->record && pool->record->kind == KIND_POOL)))
        return false;

    /* PVs count also where the table is unread or gone, or the class no longer applies. */
    for (size_t i = 0; i < planner->row_count; i++)
        if (record_has_pv(planner->rows[i].record) && row_lies_on(&planner->rows[i], pool))
            return true;
    return pool_is_in_service(planner, pool) && pool->entry->pool->layout.member_count > 0;
}
