/* Tells the controller when new, blank storage has replaced that of a claimed volume. The controller then
 * deletes the claim, so absence is never enough: a late mount or a pulled cable would look the same. */
#include "agent/plan/planner.h"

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
    const char *root = strrchr(identity_key(&storage->identity), ':');
    return storage->kind == STORAGE_TREE && !text_equal(root, ":/");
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

/* A selector's disk has a path of its own. Its successor is a disk that was found blank and offered, in the
 * same slot, since the node has registered anew. */
static const char *report_in_slot(Planner *planner, Volume *volume, uint64_t period)
{
    const Snapshot *snapshot = planner->snapshot;
    if (!volume->record->slot || !volume->pv->node_uid ||
        text_equal(volume->pv->node_uid, snapshot->node->uid))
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
    if (!successor)
        return NULL;
    uint64_t stamp = snapshot->now - snapshot->now % period;
    planner_wake(planner, stamp + period);
    return make_report(planner, successor, stamp);
}

/* The report's time is renewed twice in each delay, to show that it still holds. */
static const char *prepare_report(Planner *planner, Volume *volume)
{
    const NodeCleanup *cleanup = recovery_config(planner, volume);
    if (!cleanup || volume->entry || volume->record->kind == KIND_POOL_VOLUME ||
        volume->pv->phase != PHASE_BOUND || planner->probing || planner->unsettled)
        return NULL;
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
