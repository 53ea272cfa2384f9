/* A release gives up only what its claim could have written, and an order only what was there when it was
 * given. Storage that someone else may have written to since is held. */
#include "agent/plan/planner.h"

#define INSPECTION_BEFORE_WIPE (2 * USEC_PER_SEC)
#define LATE_AT_BOOT (90 * USEC_PER_SEC) /* disks and mounts may still be on their way */

void hold_for_writer(Planner *planner, Volume *volume, const char *cause)
{
    if (!record_has_pv(volume->record)) {
        volume_apply(planner, volume, EVENT_WIPE_CALLED_OFF);
        return;
    }
    Record *record = volume_edit(planner, volume);
    record_hold(record, HOLD_OTHER_WRITER, cause);
    record->fingerprint = (Fingerprint){0};
    end_inspection(planner, volume);
}

/* The current finding, or NULL if there is none or it has led to a hold. */
static const Finding *look_for_writers(Planner *planner, Volume *volume)
{
    const Finding *finding = require_finding_quietly(planner, volume, NEED_UNUSED);
    if (volume->entry->inspection.stale || volume->entry->inspection.running)
        return NULL;
    if (finding && finding->by_host)
        hold_for_writer(planner, volume, finding->detail);
    else if (finding &&
             fingerprint_shows_write(&volume->record->fingerprint, &volume->entry->inspection.fingerprint))
        hold_for_writer(planner, volume, "someone has written to it since it was released");
    else
        return finding;
    return NULL;
}

/* Its partitions are missing for a moment while a torn table is repaired. */
static bool pool_is_present(const Planner *planner, const Record *record)
{
    for (size_t i = 0; record->kind == KIND_POOL_VOLUME && i < record->beneath.count; i++)
        for (const Overlap *overlap = map_get(&planner->entries_by_identifier, record->beneath.items[i]);
             overlap; overlap = overlap->next)
            if (overlap->entry->pool)
                return true;
    return false;
}

/* While it is out of the node anyone can write to it, and nothing would show that on its return. */
static void watch_absent(Planner *planner, Volume *volume)
{
    const Record *record = volume->record;
    if (record->fingerprint.known || record->position.offset > 0 || pool_is_present(planner, record) ||
        (volume->at_path && (volume->at_path->storage.finding.verdict == VERDICT_UNREADABLE ||
                             volume->at_path->storage.finding.verdict == VERDICT_FILESYSTEM_FAILED)))
        return;
    planner_wake(planner, LATE_AT_BOOT);
    if (planner->snapshot->now >= LATE_AT_BOOT)
        hold_for_writer(planner, volume, "its storage was away from the node after the release");
}

/* For storage that was given up, or may yet be, and is not being wiped. */
void watch_for_writers(Planner *planner, Volume *volume)
{
    const Record *record = volume->record;
    if (planner->unsettled || planner->snapshot->stop.reason || volume->edited ||
        (volume->task && volume->task->running) || (record->hold != HOLD_NONE && record->order != ORDER_WIPE))
        return;
    if (volume->placement == PLACE_ABSENT)
        watch_absent(planner, volume);
    if (!may_inspect_published(planner, volume) || volume->entry->pool_volume.fresh)
        return;

    const Finding *finding = look_for_writers(planner, volume);
    if (finding && finding->verdict == VERDICT_OK && !record->fingerprint.known)
        volume_edit(planner, volume)->fingerprint = volume->entry->inspection.fingerprint;
}

/* The last step before a wipe starts. The fingerprint then goes, since the wipe itself writes. */
bool require_untouched(Planner *planner, Volume *volume)
{
    if (!volume->record->fingerprint.known)
        return true;

    const Inspection *inspection = &volume->entry->inspection;
    const Finding *finding = look_for_writers(planner, volume);
    if (inspection_applies(volume, NEED_UNUSED) && !inspection->fingerprint.known && !volume->edited)
        volume_say_finding(volume, VOLUME_WAITING, &inspection->finding);
    else if (finding && planner->snapshot->now - inspection->finished > INSPECTION_BEFORE_WIPE)
        inspect(planner, volume, NEED_UNUSED);
    else if (finding)
        volume_edit(planner, volume)->fingerprint = (Fingerprint){0};
    return false;
}

/* Reads each PV that the controller has named on this one. Those that exist then get a record, and count as
 * any other PV on the node does. */
bool require_shared_pvs(Planner *planner, Volume *volume, uint64_t max_age, CallPurpose purpose)
{
    bool known = true;
    for (size_t i = 0; i < volume->pv->shared_with.count; i++) {
        const char *name = volume->pv->shared_with.items[i];
        if (map_get(&planner->volumes_by_pv_name, name))
            continue;
        const Reading *reading = require_reading(planner, volume, name, max_age, purpose);
        known &= reading && (!reading->pv || reading->pv->owner == PV_ELSEWHERE);
    }
    return known;
}
