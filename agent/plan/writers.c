/* A release gives up only what its claim could have written, and an order only what was there when it was
 * given. Storage that someone else may have written to since is held. */
#include "agent/plan/planner.h"

#define INSPECTION_BEFORE_WIPE (2 * USEC_PER_SEC)

void hold_for_writer(Planner *planner, Row *row, const char *cause)
{
    if (!record_has_pv(row->record)) {
        row_spare(planner, row, RECORD_DIRTY);
        return;
    }
    Record *record = row_edit(planner, row);
    record_hold(record, HOLD_OTHER_WRITER, cause);
    record->fingerprint = (Fingerprint){0};
}

/* The current finding, or NULL if there is none or it has led to a hold. */
static const Finding *look_for_writers(Planner *planner, Row *row)
{
    const Finding *finding = inspected_quietly(planner, row, NEED_UNUSED);
    if (finding && finding->by_host)
        hold_for_writer(planner, row, finding->detail);
    else if (finding &&
             fingerprint_shows_write(&row->record->fingerprint, &row->entry->inspection.fingerprint))
        hold_for_writer(planner, row, "someone has written to it since it was released");
    else
        return finding;
    return NULL;
}

/* For storage that was given up, or may yet be, and is not being wiped. */
void watch_for_writers(Planner *planner, Row *row)
{
    const Record *record = row->record;
    if (!may_inspect_published(planner, row) || planner->unsettled || planner->snapshot->stop.reason ||
        row->edited || (row->task && row->task->running) || row->entry->volume.fresh ||
        (record->hold != HOLD_NONE && record->order != ORDER_WIPE))
        return;

    const Fingerprint *found = &row->entry->inspection.fingerprint;
    if (look_for_writers(planner, row) && found->known && !record->fingerprint.known)
        row_edit(planner, row)->fingerprint = *found;
}

/* The last step before a wipe starts. The fingerprint then goes, since the wipe itself writes. */
bool is_untouched(Planner *planner, Row *row)
{
    if (!row->record->fingerprint.known)
        return true;

    const Inspection *inspection = &row->entry->inspection;
    const Finding *finding = look_for_writers(planner, row);
    if (finding && !inspection->fingerprint.known)
        row_say_finding(row, VOLUME_WAITING, finding);
    else if (finding && planner->snapshot->now - inspection->finished > INSPECTION_BEFORE_WIPE)
        inspect(planner, row, NEED_UNUSED);
    else if (finding && !inspection->running && !inspection->stale)
        row_edit(planner, row)->fingerprint = (Fingerprint){0};
    return false;
}

/* Reads each PV that the controller has named on this one. Those that exist then get a record, and count as
 * any other PV on the node does. */
bool shared_pvs_are_known(Planner *planner, Row *row, uint64_t max_age)
{
    bool known = true;
    for (size_t i = 0; i < row->pv->shared_with.count; i++) {
        const char *name = row->pv->shared_with.items[i];
        if (map_get(&planner->rows_by_pv_name, name))
            continue;
        const Reading *reading = fresh_reading(planner, row, name, max_age);
        known &= reading && (!reading->pv || reading->pv->owner == PV_ELSEWHERE);
    }
    return known;
}
