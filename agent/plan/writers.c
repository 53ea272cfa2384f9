/* A release gives up only what its claim could have written, and an order only what was there when it was
 * given. Storage that someone else may have written to since is held. */
#include "agent/plan/planner.h"

#define INSPECTION_BEFORE_WIPE (2 * USEC_PER_SEC)
#define LATE_AT_BOOT (90 * USEC_PER_SEC) /* disks and mounts may still be on their way */

void hold_for_writer(Planner *planner, Row *row, const char *cause)
{
    if (!record_has_pv(row->record)) {
        row_apply(planner, row, EVENT_WIPE_CALLED_OFF);
        return;
    }
    Record *record = row_edit(planner, row);
    record_hold(record, HOLD_OTHER_WRITER, cause);
    record->fingerprint = (Fingerprint){0};
    end_inspection(planner, row);
}

/* The current finding, or NULL if there is none or it has led to a hold. */
static const Finding *look_for_writers(Planner *planner, Row *row)
{
    const Finding *finding = require_finding_quietly(planner, row, NEED_UNUSED);
    if (row->entry->inspection.stale || row->entry->inspection.running)
        return NULL;
    if (finding && finding->by_host)
        hold_for_writer(planner, row, finding->detail);
    else if (finding &&
             fingerprint_shows_write(&row->record->fingerprint, &row->entry->inspection.fingerprint))
        hold_for_writer(planner, row, "someone has written to it since it was released");
    else
        return finding;
    return NULL;
}

/* Its partitions are missing for a moment while a torn table is repaired. */
static bool pool_is_present(const Planner *planner, const Record *record)
{
    for (size_t i = 0; record->kind == KIND_POOL_VOLUME && i < record->beneath.count; i++)
        for (const Link *link = map_get(&planner->entries_by_identifier, record->beneath.items[i]); link;
             link = link->next)
            if (link->entry->pool)
                return true;
    return false;
}

/* Out of the node it can be put to any use, and nothing would show that on its return. */
static void watch_absent(Planner *planner, Row *row)
{
    const Record *record = row->record;
    if (record->fingerprint.known || record->position.offset > 0 || pool_is_present(planner, record) ||
        (row->at_path && (row->at_path->storage.finding.verdict == VERDICT_UNREADABLE ||
                          row->at_path->storage.finding.verdict == VERDICT_FILESYSTEM_FAILED)))
        return;
    planner_wake(planner, LATE_AT_BOOT);
    if (planner->snapshot->now >= LATE_AT_BOOT)
        hold_for_writer(planner, row, "its storage was away from the node after the release");
}

/* For storage that was given up, or may yet be, and is not being wiped. */
void watch_for_writers(Planner *planner, Row *row)
{
    const Record *record = row->record;
    if (planner->unsettled || planner->snapshot->stop.reason || row->edited ||
        (row->task && row->task->running) || (record->hold != HOLD_NONE && record->order != ORDER_WIPE))
        return;
    if (row->placement == PLACE_ABSENT)
        watch_absent(planner, row);
    if (!may_inspect_published(planner, row) || row->entry->volume.fresh)
        return;

    const Finding *finding = look_for_writers(planner, row);
    if (finding && finding->verdict == VERDICT_OK && !record->fingerprint.known)
        row_edit(planner, row)->fingerprint = row->entry->inspection.fingerprint;
}

/* The last step before a wipe starts. The fingerprint then goes, since the wipe itself writes. */
bool require_untouched(Planner *planner, Row *row)
{
    if (!row->record->fingerprint.known)
        return true;

    const Inspection *inspection = &row->entry->inspection;
    const Finding *finding = look_for_writers(planner, row);
    if (inspection_applies(row, NEED_UNUSED) && !inspection->fingerprint.known && !row->edited)
        row_say_finding(row, VOLUME_WAITING, &inspection->finding);
    else if (finding && planner->snapshot->now - inspection->finished > INSPECTION_BEFORE_WIPE)
        inspect(planner, row, NEED_UNUSED);
    else if (finding)
        row_edit(planner, row)->fingerprint = (Fingerprint){0};
    return false;
}

/* Reads each PV that the controller has named on this one. Those that exist then get a record, and count as
 * any other PV on the node does. */
bool require_shared_pvs(Planner *planner, Row *row, uint64_t max_age, CallPurpose purpose)
{
    bool known = true;
    for (size_t i = 0; i < row->pv->shared_with.count; i++) {
        const char *name = row->pv->shared_with.items[i];
        if (map_get(&planner->rows_by_pv_name, name))
            continue;
        const Reading *reading = require_reading(planner, row, name, max_age, purpose);
        known &= reading && (!reading->pv || reading->pv->owner == PV_ELSEWHERE);
    }
    return known;
}
