#include "agent/plan/dynamic.h"

/* A PV may not say what its storage is part of, and a pool may move a volume to other disks. */
static bool knows_what_is_beneath(const Row *row)
{
    const TextList *recorded = &row->record->beneath;
    const TextList *found = &row->entry->storage.beneath;
    if (found->count == 0 || !row->entry->carved_from)
        return found->count == 0 || recorded->count > 0;

    bool same = recorded->count == found->count;
    for (size_t i = 0; same && i < found->count; i++)
        same = text_list_contains(recorded, found->items[i]);
    return same;
}

/* A reboot renews the attachment, and a second disk with the same serial makes the identity weak. */
static bool refresh_identity(Planner *planner, Row *row)
{
    if (!row->entry)
        return false;

    const Identity *recorded = &row->record->identity;
    const Identity *found = &row->entry->storage.identity;
    bool same_attachment = text_equal(recorded->attachment, found->attachment);
    if (same_attachment && (recorded->weak || !found->weak) && recorded->size == found->size &&
        knows_what_is_beneath(row))
        return false;
    /* A disk that stops telling its serial is failing or leaving, and must be known again on its return. */
    if (recorded->primary && !found->primary)
        return false;
    row_pin(planner, row, &row->entry->storage);

    const Record *record = row->record;
    bool awaits_wipe = record->claim_uid || record->order == ORDER_WIPE || record->state == RECORD_CONDEMNED;
    if (found->generic && !same_attachment && awaits_wipe && record->state != RECORD_WIPED)
        hold_for_writer(planner, row,
                        "its enclosure does not tell whether the disk was swapped while it was off");
    return true;
}

static void plan_record(Planner *planner, Row *row)
{
    if (row->merged || (!planner->snapshot->dry_run && refresh_identity(planner, row)) ||
        plan_wipe_progress(planner, row))
        return;
    if (record_has_pv(row->record))
        plan_published(planner, row);
    else
        plan_unpublished(planner, row);
}

void planner_run(Planner *planner, const Snapshot *snapshot, Plan *plan)
{
    *plan = (Plan){.wake = UINT64_MAX};
    *planner = (Planner){
        .snapshot = snapshot,
        .plan = plan,
        .rows = xcalloc(snapshot->ledger->count + snapshot->entry_count, sizeof(Row)),
        .last_id = snapshot->ledger->last_id,
    };

    join_index(planner);
    join_records(planner);
    plan_adoptions(planner);
    for (size_t i = 0; i < planner->row_count; i++)
        plan_record(planner, &planner->rows[i]);
    plan_sharing(planner);
    plan_new_entries(planner);
    pools_describe(planner);
    plan_claims(planner);
}

void plan_make(const Snapshot *snapshot, Plan *ret)
{
    _cleanup_(join_clear) Planner planner = {0};
    planner_run(&planner, snapshot, ret);

    if (ret->defect) {
        ledger_change_clear(&ret->change);
        ret->action_count = ret->step_count = ret->refusal_count = 0;
    }
    ret->footprint = footprint_take(&planner);
    ret->volumes = xcalloc(planner.row_count, sizeof(VolumeStatus));
    ret->subjects = xcalloc(planner.row_count, sizeof(Subject));
    for (size_t i = 0; i < planner.row_count; i++) {
        Row *row = &planner.rows[i];
        if (row->dropped || row->display.hidden)
            continue;
        if (row->edited)
            require_no_obstacle(row, &snapshot->no_ledger);
        ret->volumes[ret->volume_count] = row_status(&planner, row);
        ret->subjects[ret->volume_count++] = (Subject){
            .record = row->record,
            .entry = row->entry,
            .at_path = row->at_path,
            .pv = row->pv,
            .located = row->placement != PLACE_UNKNOWN,
        };
    }
}

void plan_clear(Plan *plan)
{
    ledger_change_clear(&plan->change);
    footprint_clear(&plan->footprint);
    text_list_clear(&plan->texts);
    free(plan->actions);
    free(plan->volumes);
    free(plan->subjects);
    free(plan->pools);
    free(plan->steps);
    free(plan->open_disks);
    free(plan->refusals);
    *plan = (Plan){0};
}
