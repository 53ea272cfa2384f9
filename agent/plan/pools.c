/* The disks and filesystems of dynamic classes. */
#include "agent/plan/dynamic.h"

#include <inttypes.h>

#include "common/quantity.h"

static PoolMark our_mark(const Planner *planner, const ClassConfig *class)
{
    return pool_mark(planner->snapshot->node_name, class->name, planner->snapshot->node->uid);
}

void pool_describe(Planner *planner, Row *row)
{
    const Entry *entry = row->entry;
    if (entry->origin == ORIGIN_SELECTOR)
        row->status.path = entry->stable_link ? entry->stable_link : entry->local_path;

    const char *key = entry_has_storage(entry) ? identity_key(&entry->storage.identity) : row->status.path;
    row->status.name = planner_keep(planner, xasprintf("pool-%08" PRIx32, (uint32_t)text_digest(key)));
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
    return row && row->class && row->record && row->record->pool && row->record->state == RECORD_FREE &&
           has_our_mark(planner, row);
}

bool pool_may_hold_strangers(const Planner *planner, const Row *row)
{
    if (!row->record || !row->record->pool || row->record->state == RECORD_CONDEMNED)
        return false;
    return !row->class || !row->entry->pool || !has_our_mark(planner, row) ||
           row->entry->pool->layout.fault == POOL_STRANGERS;
}

bool pool_is_free_to_change(Planner *planner, const Entry *pool)
{
    const Snapshot *snapshot = planner->snapshot;
    const PoolView *view = pool->pool;
    planner_wake(planner, view->retry.at);
    return !snapshot->dry_run && !snapshot->stop.reason && !planner->unsettled && view->known &&
           !view->busy && !view->unreadable && snapshot->now >= view->retry.at &&
           view->layout.fault != POOL_STRANGERS && pool->storage.finding.verdict == VERDICT_OK;
}

static bool say_fault(Planner *planner, Row *row, VolumeState state)
{
    static const Why whys[] = {[POOL_UNSUITABLE] = WHY_POOL_UNSUITABLE,
                               [POOL_NO_QUOTA] = WHY_QUOTAS_OFF,
                               [POOL_STRANGERS] = WHY_POOL_ALTERED};
    const PoolView *view = row->entry->pool;
    if (view->layout.fault != POOL_SOUND)
        row_say(planner, row, view->layout.fault == POOL_NO_QUOTA ? VOLUME_WAITING : state,
                whys[view->layout.fault], "%s", view->layout.fault_detail);
    else if (view->error)
        row_say(planner, row, VOLUME_WAITING, WHY_POOL_FAILED, "%s", view->error);
    return view->layout.fault != POOL_SOUND;
}

/* Two pools on one filesystem would each promise the same free space. */
static bool shares_filesystem(Planner *planner, Row *row)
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
            return true;
        }
    }
    return false;
}

void plan_format(Planner *planner, Row *row)
{
    const Snapshot *snapshot = planner->snapshot;
    if (say_fault(planner, row, VOLUME_SKIPPED) || shares_filesystem(planner, row))
        return;

    if (snapshot->dry_run) {
        row->status.state = VOLUME_AVAILABLE;
        row->status.message = "it would become a pool";
    } else if (row_is_stopped_by(row, &snapshot->no_offer)) {
        return;
    } else if (!storage_class_for(snapshot, row->class, NULL)) {
        row_say(planner, row, VOLUME_WAITING, WHY_NO_STORAGE_CLASS,
                "no StorageClass with the provisioner " DYNAMIC_PROVISIONER
                " and WaitForFirstConsumer draws on the class %s",
                row->class->name);
    } else if (pool_is_free_to_change(planner, row->entry)) {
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
    if (marked && (adopted || (record && record->pool) ||
                   (!record_is_dirty(record) && is_evidently_ours(planner, row)))) {
        row_set_state(planner, row, RECORD_FREE);
        row->edited->pool = true;
        text_set(&row->edited->name, row->status.name);
        text_set(&row->edited->class_name, row->class->name);
        text_set(&row->edited->path, row->status.path);
        text_set(&row->edited->claim, NULL);
    } else if (!adopted) {
        row_say(planner, row, VOLUME_SKIPPED, WHY_FOREIGN_POOL,
                "%s is a pool of another %s, with %zu volumes", entry->local_path,
                marked ? "cluster or an earlier Node" : "node or class", entry->pool->layout.member_count);
    } else if (!say_fault(planner, row, VOLUME_WAITING) && pool_is_free_to_change(planner, entry)) {
        pool_step(planner, entry, (PoolOp){.kind = POOL_ADOPT, .mark = our_mark(planner, row->class)});
    }
}

static bool is_other_volume(const Row *row, const Link *other)
{
    return record_has_pv(other->row->record) && !other->row->record->carved;
}

static void plan_own_pool(Planner *planner, Row *row)
{
    const Entry *entry = row->entry;
    const PoolView *view = entry->pool;
    const Link *other = overlap_find(planner, row, is_other_volume);
    overlap_add(planner, row);

    if (other) {
        row_say(planner, row, VOLUME_WAITING, WHY_OVERLAP, "it shares storage with the volume %s (%s)",
                other->row->status.name, other->row->status.path);
        return;
    }
    if (view->layout.damaged && pool_is_free_to_change(planner, entry))
        pool_step(planner, entry, (PoolOp){.kind = POOL_MEND});
    if (say_fault(planner, row, VOLUME_WAITING) || shares_filesystem(planner, row))
        return;

    planner_wake(planner, view->retry.at);
    if (row_cordon(planner, row) != CORDON_NONE) {
        row_say(planner, row, VOLUME_CORDONED, WHY_CORDONED, "%s is cordoned",
                planner->snapshot->ledger->node.cordon == CORDON_NONE ? "the pool" : "the whole node");
    } else if (entry->refusal.verdict != VERDICT_OK && entry->refusal.verdict != VERDICT_SETTLING) {
        row_say_finding(row, VOLUME_WAITING, &entry->refusal);
    } else if (planner->snapshot->now >= view->retry.at) {
        row->takes_claims = true;
        if (!view->error)
            row->status.state = VOLUME_AVAILABLE;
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
        row_set_state(planner, row, RECORD_FREE);
        row->edited->pool = false;
    } else if (pool_is_ours(planner, row)) {
        plan_own_pool(planner, row);
    } else if (!row_is_stopped_by(row, &planner->snapshot->stop) && !planner->unsettled &&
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
    if (row->entry->storage.kind == STORAGE_DEVICE && row->class->provisioning == PROVISIONING_DIRECTORY) {
        row_say(planner, row, VOLUME_SKIPPED, WHY_POOL_UNSUITABLE, "%s is a device, not a mount point",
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
    if (!record || !record->pool)
        return false;

    /* With the table gone, what its volumes held has no signature. */
    row_set_state(planner, row, record->state == RECORD_FREE ? RECORD_SUSPECT : record->state);
    row->edited->pool = false;
    return true;
}

static void describe_space(Planner *planner, Row *row)
{
    const PoolLayout *layout = &row->entry->pool->layout;
    _cleanup_(space_clear) PoolSpace space = space_of(layout);
    PoolStatus *pool = &row->status.pool;
    *pool = (PoolStatus){.present = true,
                         .total = layout->end - layout->start,
                         .available = space_available(&space),
                         .largest = space_largest(&space),
                         .volumes = layout->member_count};

    /* Its volumes are listed too, so only what is free counts as the pool's own. */
    row->status.capacity = pool->available;
    if (row->status.reason)
        return;
    _cleanup_free_ char *total = quantity_human(pool->total);
    _cleanup_free_ char *available = quantity_human(pool->available);
    _cleanup_free_ char *largest = quantity_human(pool->largest);
    row->status.message = planner_keep(
        planner, xasprintf("a pool of %s with %zu volume%s; %s free, at most %s in one piece", total,
                           pool->volumes, pool->volumes == 1 ? "" : "s", available, largest));
}

static bool is_volume_of(const Row *row, const Row *pool)
{
    const Entry *entry = row->placement == PLACE_IN_DOUBT ? row->at_path : row->entry;
    if (entry && entry->carved_from)
        return entry->carved_from == pool->entry;
    return record_has_pv(row->record) &&
           text_list_contains(&row->record->beneath, identity_key(&pool->entry->storage.identity));
}

/* One that has died is as safe to pull as it will ever be. */
static bool delays_retirement(const Row *row)
{
    return record_has_pv(row->record) ||
           (row->status.state != VOLUME_RETIRED && row->status.reason != verdict_reason(VERDICT_UNREADABLE));
}

/* A pool is safe to pull once nothing can be using any of its volumes. Until then it shows what it waits for.
 */
static void describe_retirement(Planner *planner, Row *pool)
{
    const VolumeStatus *obstacle = NULL;
    for (size_t i = 0; i < planner->row_count; i++) {
        const Row *row = &planner->rows[i];
        VolumeState state = row->status.state;
        if (!row->hidden && is_volume_of(row, pool) && delays_retirement(row) &&
            (!obstacle || state == VOLUME_CLAIMED || state == VOLUME_RETAINED))
            obstacle = &row->status;
    }

    const PoolLayout *layout = &pool->entry->pool->layout;
    size_t count = layout->member_count;
    pool->status.reason = NULL;
    pool->status.message = NULL;
    if (obstacle) {
        pool->status.state = obstacle->state == VOLUME_AVAILABLE ? VOLUME_PENDING : obstacle->state;
        pool->status.claim = obstacle->claim;
        if (obstacle->reason)
            row_say(planner, pool, obstacle->state, WHY_POOL_OCCUPIED, "its volume %s is %s (%s)",
                    obstacle->name, volume_state_names[obstacle->state], obstacle->reason->name);
    } else if (pool->entry->pool->busy || planner->probing || planner->unsettled ||
               planner->snapshot->stop.reason) {
        pool->status.state = VOLUME_PENDING;
    } else if (layout->fault == POOL_STRANGERS) {
        row_say(planner, pool, VOLUME_RETIRED, WHY_HOLDS_DATA, "%s", layout->fault_detail);
    } else if (count > 0) {
        row_say(planner, pool, VOLUME_RETIRED, WHY_HOLDS_DATA, "%zu of its volumes are not wiped", count);
    } else if (layout->stranded > 0) {
        row_say(planner, pool, VOLUME_RETIRED, WHY_HOLDS_DATA,
                "it has an .unfinished directory that is not empty");
    } else {
        pool->status.state = VOLUME_RETIRED;
    }
}

void pools_conclude(Planner *planner)
{
    for (size_t i = 0; i < planner->row_count; i++) {
        Row *pool = &planner->rows[i];
        if (!entry_has_storage(pool->entry) || record_has_pv(pool->record) ||
            (!pool->entry->pool && !(pool->record && pool->record->pool)))
            continue;

        /* PVs count also where the table is unread or gone, or the class no longer applies. */
        bool ours = pool->entry->pool && pool_is_ours(planner, pool);
        pool->has_volumes = ours && pool->entry->pool->layout.member_count > 0;
        for (size_t j = 0; j < planner->row_count; j++)
            pool->has_volumes |=
                record_has_pv(planner->rows[j].record) && is_volume_of(&planner->rows[j], pool);
        if (!ours)
            continue;
        if (row_cordon(planner, pool) >= CORDON_RETIRE && !pool->edited)
            describe_retirement(planner, pool);
        describe_space(planner, pool);
    }
}

int pool_check_order(const Row *row, const ControlRequest *request, Error *error)
{
    ControlCommand command = request->command;
    const char *name = row->status.name;
    bool releases = command == CONTROL_RELEASE_WIPE || command == CONTROL_RELEASE_KEEP;

    if (row->entry && row->entry->carved_from && !releases && command != CONTROL_FORGET)
        return error_say(error, EPERM, "%s is part of the pool %s; name that instead", name,
                         row->entry->carved_from->local_path);
    if (row->has_volumes &&
        (command == CONTROL_RELEASE_WIPE || (command == CONTROL_RETIRE_WIPE && !row->record)))
        return error_say(error, EBUSY, "%s still has volumes; delete their claims, or release each of them",
                         name);
    if (row->status.reason == why_reason(WHY_FOREIGN_POOL) &&
        (command == CONTROL_CORDON || command == CONTROL_RETIRE))
        return error_say(error, EPERM, "%s is not this node's pool, and is not used as it is", name);
    return 0;
}
