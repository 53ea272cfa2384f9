/* Tells the controller when new, blank storage has replaced that of a claimed volume. The controller then
 * deletes the claim, so absence is never enough: a late mount or a pulled cable would look the same. */
#include "agent/plan/dynamic.h"

#include <inttypes.h>
#include <string.h>

static const NodeCleanup *recovery_config(const Planner *planner, const Volume *volume)
{
    const NodeCleanup *cleanup = planner->snapshot->config->node_cleanup;
    const char *class_name = volume->pv->class_name;
    bool on = cleanup && cleanup->delete_claims && class_name &&
              text_list_contains(&cleanup->class_names, class_name);
    return on ? cleanup : NULL;
}

/* A directory that was bound before its filesystem was mounted is empty too, and lies on an old one. */
static bool is_inside_filesystem(const Storage *storage)
{
    return storage->kind == STORAGE_TREE && !storage_is_whole_filesystem(storage);
}

static bool could_succeed(const Record *record, const Entry *entry)
{
    if (!entry_has_storage(entry))
        return false;
    const Storage *storage = &entry->storage;
    return storage->finding.verdict == VERDICT_OK && !storage->identity.weak && !record->identity.weak &&
           storage->identity.kind == record->identity.kind && !is_inside_filesystem(storage) &&
           identity_compare(&record->identity, &storage->identity) == IDENTITY_DIFFERENT &&
           (!record->slot || text_equal(record->slot, storage->slot));
}

static const char *make_report(Planner *planner, const Entry *entry, uint64_t stamp)
{
    return planner_keep(planner, xasprintf("%s %" PRIu64, identity_key(&entry->storage.identity), stamp));
}

/* Storage that turns up behind a bound PV gets a record at once, so a record alone does not make it old. */
static bool has_history(const Planner *planner, const Entry *entry)
{
    const Volume *volume = map_get(&planner->volumes_by_storage, identity_key(&entry->storage.identity));
    const Record *record = volume ? volume->record : NULL;
    return record && (record->state != RECORD_SUSPECT || record->offer || record->claim ||
                      !text_equal(record->path, entry->path));
}

/* A pod may start on the new storage, so it is inspected again for as long as it is blank. */
static const char *report_at_path(Planner *planner, Volume *volume, uint64_t period)
{
    const Entry *entry = volume->at_path;
    if (!could_succeed(volume->record, entry) || has_history(planner, entry))
        return NULL;

    const Inspection *inspection = &entry->inspection;
    bool known = inspection->done && inspection->need == NEED_BLANK;
    bool settled = known && verdict_is_data(inspection->finding.verdict);
    uint64_t next = settled ? UINT64_MAX : inspection->finished + period;
    if (!inspection->running && (!known || inspection->stale || planner->snapshot->now >= next)) {
        Action *action = planner_act(planner, ACTION_INSPECT, NULL);
        action->entry = entry;
        action->need = NEED_BLANK;
    }
    planner_wake(planner, next);
    return known && inspection->finding.verdict == VERDICT_OK
               ? make_report(planner, entry, inspection->finished)
               : NULL;
}

static const char *report_by_clock(Planner *planner, const Entry *successor, uint64_t period)
{
    if (!successor)
        return NULL;
    uint64_t stamp = planner->snapshot->now - planner->snapshot->now % period;
    planner_wake(planner, stamp + period);
    return make_report(planner, successor, stamp);
}

static bool is_from_earlier_node(const Planner *planner, const Pv *pv)
{
    return pv->node_uid && !text_equal(pv->node_uid, planner->snapshot->node->uid);
}

/* A pool is made only of blank storage, and its mark tells under which Node. */
static bool is_new_pool(const Planner *planner, const Volume *volume, const Volume *pool)
{
    const Record *record = volume->record;
    const Storage *storage = &pool->entry->storage;
    if (!pool_is_in_service(planner, pool) || storage->identity.weak || record->beneath.count == 0 ||
        text_list_contains(&record->beneath, identity_key(&storage->identity)))
        return false;
    bool under_new_node =
        is_from_earlier_node(planner, volume->pv) &&
        pool->entry->pool->layout.mark.uid_digest == our_mark(planner, pool->class).uid_digest;
    if (storage->kind != STORAGE_TREE)
        return under_new_node;
    return (under_new_node || pool->record->id > record->id) && !is_inside_filesystem(storage) &&
           path_below(record->path, pool->entry->path);
}

/* A pool's volume has a successor once its class has pools, and all of them are new. Disks that were added
 * while the volume was still here replace nothing. */
static const char *report_in_pool(Planner *planner, const Volume *volume, uint64_t period)
{
    const Entry *successor = NULL;
    bool founded = false;
    const char *id = volume->name + strlen(POOL_VOLUME_PREFIX);
    if (volume->record->identity.weak || !text_starts_with(volume->name, POOL_VOLUME_PREFIX))
        return NULL;

    for (size_t i = 0; i < planner->snapshot->entry_count; i++) {
        const Entry *entry = planner->snapshot->entries[i];
        if (!entry->pool || !entry_has_storage(entry) ||
            !text_equal(entry->class->name, volume->pv->infra_class))
            continue;
        const Volume *pool = map_get(&planner->volumes_by_storage, identity_key(&entry->storage.identity));
        if (!pool || pool->entry != entry || !is_new_pool(planner, volume, pool) ||
            layout_find(&entry->pool->layout, id))
            return NULL;
        if (!volume->record->slot || text_equal(volume->record->slot, entry->storage.slot))
            successor = entry;
        founded |= pool->record->founder;
    }
    return report_by_clock(planner, founded ? successor : NULL, period);
}

/* A selector's disk has a path of its own. Its successor is a disk that was found blank and offered, in the
 * same slot, since the node has registered anew. */
static const char *report_in_slot(Planner *planner, Volume *volume, uint64_t period)
{
    const Snapshot *snapshot = planner->snapshot;
    if (!volume->record->slot || !is_from_earlier_node(planner, volume->pv))
        return NULL;

    const Entry *successor = NULL;
    for (size_t i = 0; i < planner->volume_count; i++) {
        const Volume *other = &planner->volumes[i];
        if (!other->pv || !could_succeed(volume->record, other->entry))
            continue;
        if (other->entry->origin != ORIGIN_SELECTOR || !text_equal(other->pv->node_uid, snapshot->node->uid))
            return NULL; /* several disks share the slot, and one of the old ones is still there */
        successor = other->entry;
    }
    return report_by_clock(planner, successor, period);
}

/* The report's time is renewed twice in each delay, to show that it still holds. */
static const char *prepare_report(Planner *planner, Volume *volume)
{
    const NodeCleanup *cleanup = recovery_config(planner, volume);
    if (!cleanup || volume->entry || volume->pv->phase != PHASE_BOUND || planner->probing ||
        planner->unsettled)
        return NULL;
    if (volume->record->kind == KIND_POOL_VOLUME)
        return volume->placement == PLACE_ABSENT ? report_in_pool(planner, volume, cleanup->delay_usec / 2)
                                                 : NULL;
    if (volume->placement == PLACE_REPLACED)
        return report_at_path(planner, volume, cleanup->delay_usec / 2);
    return volume->placement == PLACE_ABSENT ? report_in_slot(planner, volume, cleanup->delay_usec / 2)
                                             : NULL;
}

bool plan_replacement_report(Planner *planner, Volume *volume)
{
    if (planner->snapshot->stop.reason ||
        (!volume->entry && (volume->placement == PLACE_UNKNOWN || planner->probing)))
        return false;
    const char *report = prepare_report(planner, volume);
    if (text_equal(report, volume->pv->replaced_report))
        return false;

    if (require_write_turn(planner, volume, volume->tracker, FOR_OTHERS))
        planner_act(planner, ACTION_REPORT, volume)->message = report;
    return true;
}
