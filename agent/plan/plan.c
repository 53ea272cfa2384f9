#include "agent/plan/dynamic.h"

/* A PV may not say what its storage is part of, and a pool may move a volume to other disks. */
static bool knows_what_is_beneath(const Volume *volume)
{
    const TextList *recorded = &volume->record->beneath;
    const TextList *found = &volume->entry->storage.beneath;
    if (found->count == 0 || !volume->entry->from_pool)
        return found->count == 0 || recorded->count > 0;

    bool same = recorded->count == found->count;
    for (size_t i = 0; same && i < found->count; i++)
        same = text_list_contains(recorded, found->items[i]);
    return same;
}

/* A reboot renews the attachment, and a second disk with the same serial makes the identity weak. */
static bool refresh_identity(Planner *planner, Volume *volume)
{
    if (!volume->entry)
        return false;

    const Identity *recorded = &volume->record->identity;
    const Identity *found = &volume->entry->storage.identity;
    bool same_attachment = text_equal(recorded->attachment, found->attachment);
    if (same_attachment && (recorded->weak || !found->weak) && recorded->size == found->size &&
        knows_what_is_beneath(volume))
        return false;
    /* A disk that stops telling its serial is failing or leaving, and must be known again on its return. */
    if (recorded->primary && !found->primary)
        return false;
    volume_pin(planner, volume, &volume->entry->storage);

    const Record *record = volume->record;
    bool awaits_wipe =
        record->claim_uid || record->order == ORDER_WIPE || record->state == RECORD_WIPE_ORDERED;
    if (found->generic && !same_attachment && awaits_wipe && record->state != RECORD_WIPED)
        hold_for_writer(planner, volume,
                        "its enclosure does not tell whether the disk was swapped while it was off");
    return true;
}

static void plan_record(Planner *planner, Volume *volume)
{
    if (volume->merged || (!planner->snapshot->dry_run && refresh_identity(planner, volume)) ||
        plan_wipe_progress(planner, volume))
        return;
    if (record_has_pv(volume->record))
        plan_published(planner, volume);
    else
        plan_unpublished(planner, volume);
}

void planner_run(Planner *planner, const Snapshot *snapshot, Plan *plan)
{
    *plan = (Plan){.wake = UINT64_MAX};
    *planner = (Planner){
        .snapshot = snapshot,
        .plan = plan,
        .volumes = xcalloc(snapshot->ledger->count + snapshot->entry_count, sizeof(Volume)),
        .last_id = snapshot->ledger->last_id,
    };

    join_index(planner);
    join_records(planner);
    plan_adoptions(planner);
    for (size_t i = 0; i < planner->volume_count; i++)
        volume_plan(planner, &planner->volumes[i], plan_record);
    plan_sharing(planner);
    plan_new_entries(planner);
    plan_spans(planner);
    plan_growth(planner);
    plan_tidying(planner);
    pools_describe(planner);
    plan_contents(planner);
    plan_claims(planner);
}

/* Whether its step could change with no change to itself or to anything that the scope relates to it. */
static bool is_restless(const Volume *volume)
{
    return volume->active || !volume->entry || volume->placement != PLACE_HOME ||
           (!volume->class && record_has_pv(volume->record)) ||
           (volume->entry->from_pool && !record_has_pv(volume->record)) ||
           (volume->record && (volume->record->reserved_name || record_is_kept_for_claim(volume->record))) ||
           (volume->pv && volume->pv->shared_with.count > 0);
}

/* The rules that look at volumes which the scope does not relate to this one. */
static bool needs_all_volumes(const Planner *planner, const Volume *volume)
{
    const Record *record = volume->record;
    if (volume->entry)
        return volume->entry->pool && pool_needs_its_volumes(planner, volume);
    return record->state == RECORD_FOREIGN ? record->identity.kind == IDENTITY_NONE /* storage_at_path() */
                                           : (record->slot || record->kind == KIND_POOL_VOLUME) &&
                                                 planner->snapshot->config->node_cleanup; /* replaced.c */
}

static void conclude_volume(const Planner *planner, Volume *volume)
{
    Plan *plan = planner->plan;
    const Subject subject = {
        .record = volume->record,
        .entry = volume->entry,
        .at_path = volume->at_path,
        .pv = volume->pv,
        .located = volume->placement != PLACE_UNKNOWN,
    };
    if (is_restless(volume))
        *ARRAY_APPEND(plan->restless, plan->restless_count) = subject;
    plan->incomplete |= planner->snapshot->covered && needs_all_volumes(planner, volume);
    if (volume->dropped || volume->unlisted)
        return;

    if (volume->edited)
        require_no_obstacle(volume, &planner->snapshot->no_ledger);
    plan->volumes[plan->volume_count] = volume_describe(planner, volume);
    plan->subjects[plan->volume_count++] = subject;
}

void plan_make(const Snapshot *snapshot, Plan *ret)
{
    _cleanup_(join_clear) Planner planner = {0};
    planner_run(&planner, snapshot, ret);

    ret->incomplete |= snapshot->covered && planner.unsettled;
    ret->provisional = planner.probing || planner.unsettled || snapshot_has_obstacle(snapshot) ||
                       !ledger_change_is_empty(&ret->change);
    ret->volumes = xcalloc(planner.volume_count, sizeof(VolumeStatus));
    ret->subjects = xcalloc(planner.volume_count, sizeof(Subject));
    for (size_t i = 0; i < planner.volume_count; i++)
        conclude_volume(&planner, &planner.volumes[i]);

    if (ret->defect) {
        ledger_change_clear(&ret->change);
        ret->action_count = ret->step_count = ret->task_count = ret->refusal_count = ret->update_count = 0;
        ret->content_update_count = 0;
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
    free(plan->tasks);
    free(plan->standings);
    free(plan->updates);
    free(plan->refusals);
    free(plan->content_updates);
    free(plan->snapshots);
    *plan = (Plan){0};
}
