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
        row_plan(planner, &planner->rows[i], plan_record);
    plan_sharing(planner);
    plan_new_entries(planner);
    pools_describe(planner);
    plan_claims(planner);
}

/* Whether its step could change with no change to itself or to anything that the scope relates to it. */
static bool is_restless(const Row *row)
{
    return row->active || !row->entry || row->placement != PLACE_HOME ||
           (row->entry->carved_from && !record_has_pv(row->record)) ||
           (row->pv && row->pv->shared_with.count > 0);
}

/* The rules that look at volumes which the scope does not relate to this one. */
static bool needs_all_volumes(const Planner *planner, const Row *row)
{
    const Record *record = row->record;
    if (row->entry)
        return row->entry->pool && pool_needs_its_volumes(planner, row);
    return record->state == RECORD_FOREIGN
               ? record->identity.kind == IDENTITY_NONE                   /* storage_at_path() */
               : record->slot && planner->snapshot->config->node_cleanup; /* replaced.c */
}

static void conclude_row(const Planner *planner, Row *row)
{
    Plan *plan = planner->plan;
    const Subject subject = {
        .record = row->record,
        .entry = row->entry,
        .at_path = row->at_path,
        .pv = row->pv,
        .located = row->placement != PLACE_UNKNOWN,
    };
    if (is_restless(row))
        *ARRAY_APPEND(plan->restless, plan->restless_count) = subject;
    plan->incomplete |= planner->snapshot->covered && needs_all_volumes(planner, row);
    if (row->dropped || row->display.hidden)
        return;

    if (row->edited)
        require_no_obstacle(row, &planner->snapshot->no_ledger);
    plan->volumes[plan->volume_count] = row_status(planner, row);
    plan->subjects[plan->volume_count++] = subject;
}

void plan_make(const Snapshot *snapshot, Plan *ret)
{
    _cleanup_(join_clear) Planner planner = {0};
    planner_run(&planner, snapshot, ret);

    ret->incomplete = snapshot->covered && planner.unsettled;
    ret->provisional = planner.probing || planner.unsettled || snapshot_has_obstacle(snapshot) ||
                       !ledger_change_is_empty(&ret->change);
    ret->volumes = xcalloc(planner.row_count, sizeof(VolumeStatus));
    ret->subjects = xcalloc(planner.row_count, sizeof(Subject));
    for (size_t i = 0; i < planner.row_count; i++)
        conclude_row(&planner, &planner.rows[i]);

    if (ret->defect) {
        ledger_change_clear(&ret->change);
        ret->action_count = ret->step_count = ret->refusal_count = 0;
    }
}

void plan_clear(Plan *plan)
{
    ledger_change_clear(&plan->change);
    free(plan->restless);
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
