/* Asking for a look at a row's storage, and telling whether the last one still counts. */
#include "agent/plan/planner.h"

void inspect(Planner *planner, const Row *row, Need need)
{
    if (!row->entry->inspection.running)
        planner_act(planner, ACTION_INSPECT, row)->need = need;
}

bool inspection_applies(const Row *row, Need need)
{
    const Inspection *inspection = &row->entry->inspection;
    return inspection->done && inspection->need == need &&
           inspection->epoch == (row->record ? row->record->epoch : 0);
}

/* An entry keeps one inspection, so of several PVs on the same storage only the first may have it. */
bool may_inspect_published(const Planner *planner, const Row *row)
{
    return row->entry && row->entry->storage.finding.verdict == VERDICT_OK &&
           map_get(&planner->rows_by_storage, identity_key(&row->entry->storage.identity)) == row;
}

void end_inspection(Planner *planner, const Row *row)
{
    if (may_inspect_published(planner, row) &&
        (row->entry->inspection.done || row->entry->inspection.running))
        planner_act(planner, ACTION_END_INSPECTION, row);
}

/* The finding that applies to this row as it is now, or NULL while there is none. */
const Finding *require_finding_quietly(Planner *planner, const Row *row, Need need)
{
    const Inspection *inspection = &row->entry->inspection;
    const Finding *finding = &inspection->finding;
    bool applies = inspection_applies(row, need);
    bool retry = inspection->retry.failures > 0 && planner->snapshot->now >= inspection->retry.at;

    if (!applies || inspection->stale || retry)
        inspect(planner, row, need);
    planner_wake(planner, inspection->retry.at);

    /* udev and our own probes open a disk for a moment, which is not worth a word. */
    if (!applies || (finding->verdict == VERDICT_BUSY && inspection->retry.failures < 3))
        return NULL;
    /* Bad news stands until it is disproved, but good news must be current. */
    return finding->verdict != VERDICT_OK || (!inspection->stale && !inspection->running) ? finding : NULL;
}

/* The same, and a long read shows in the row's status. */
const Finding *require_finding(Planner *planner, Row *row, Need need)
{
    const Inspection *inspection = &row->entry->inspection;
    const Finding *finding = require_finding_quietly(planner, row, need);
    if (!inspection->running || !inspection->progress.method)
        return finding;

    row_show(row, VOLUME_CHECKING);
    row->display.progress = inspection->progress;
    return NULL;
}
