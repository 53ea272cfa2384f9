/* What a tenant wrote through one volume is on all that share its bytes, present or not. Their records are
 * marked in the same ledger change that records the tenant, since the overlap may not be visible later. */
#include "agent/plan/planner.h"

static const Record *next_record(const Volume *volume)
{
    return volume->edited ? volume->edited : volume->record;
}

static bool may_have_had_tenant(const Volume *volume, const Overlap *other)
{
    return !other->by_path && record_has_pv(other->volume->record) &&
           record_is_dirty(next_record(other->volume));
}

static bool leaves_data_behind(const Volume *volume, const Overlap *other)
{
    const Record *next = next_record(other->volume);
    return may_have_had_tenant(volume, other) && !record_has_pv(next) && next->state != RECORD_WIPE_ORDERED;
}

/* A wipe that waited for such a PV to go would then take its data, whatever its reclaim policy. */
static bool has_data_to_keep(const Volume *volume, const Overlap *other)
{
    const Pv *pv = other->volume->pv;
    return pv ? pv->claim && !release_permits_wipe(pv, other->volume->record)
              : leaves_data_behind(volume, other);
}

static void share_with_unpublished(Planner *planner, Volume *volume, const Record *record)
{
    bool offerable =
        (!record_is_dirty(record) || record->state == RECORD_KEPT || record->proof == PROOF_SAME_CLAIM) &&
        record->kind == KIND_STATIC;
    if (offerable && overlap_find(planner, volume, may_have_had_tenant))
        volume_apply(planner, volume, EVENT_DATA_SUSPECTED);
    else if (record->state == RECORD_WIPE_ORDERED && overlap_find(planner, volume, has_data_to_keep))
        volume_apply(planner, volume, EVENT_WIPE_CALLED_OFF);
}

static void share_with_released(Planner *planner, Volume *volume, const Record *record)
{
    /* The tenant may write where the wipe has been. */
    bool begun = record->state == RECORD_WIPING || record->state == RECORD_WIPED;
    if (begun && overlap_find(planner, volume, overlap_is_bound))
        volume_apply(planner, volume, EVENT_WIPE_VOIDED);

    if (record->order == ORDER_WIPE && overlap_find(planner, volume, has_data_to_keep))
        volume_apply(planner, volume, EVENT_WIPE_CALLED_OFF);
}

static void share_with_published(Planner *planner, Volume *volume, const Record *record)
{
    if (record->proof == PROOF_UNJUDGED)
        return;
    if (record->used && !(volume->pv && volume->pv->phase == PHASE_BOUND))
        share_with_released(planner, volume, record);

    const Overlap *other = NULL;
    if (record->claim_uid && record->hold == HOLD_NONE)
        other = overlap_find(planner, volume, leaves_data_behind);
    else if (!record->claim_uid && record->proof != PROOF_NONE)
        other = overlap_find(planner, volume, may_have_had_tenant);
    if (other)
        record_meet_data(volume_edit(planner, volume), volume->pv, next_record(other->volume));
}

void plan_sharing(Planner *planner)
{
    for (size_t i = 0; i < planner->volume_count; i++) {
        Volume *volume = &planner->volumes[i];
        const Record *record = next_record(volume);
        if (volume->dropped || record->state == RECORD_FOREIGN)
            continue;
        if (!record_has_pv(record))
            share_with_unpublished(planner, volume, record);
        else
            share_with_published(planner, volume, record);
    }
}
