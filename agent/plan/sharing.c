/* What a tenant wrote through one volume is on all that share its bytes, whether they are present or not.
 * That goes on their records in the change that tells of the tenant, since afterwards it may be out of sight.
 */
#include "agent/plan/planner.h"

static const Record *next_record(const Row *row)
{
    return row->edited ? row->edited : row->record;
}

static bool may_have_had_tenant(const Row *row, const Link *other)
{
    return !other->by_path && record_has_pv(other->row->record) && record_is_dirty(next_record(other->row));
}

static bool leaves_data_behind(const Row *row, const Link *other)
{
    const Record *next = next_record(other->row);
    return may_have_had_tenant(row, other) && !record_has_pv(next) && next->state != RECORD_CONDEMNED;
}

/* A wipe that waited for such a PV to go would then take its data, whatever its reclaim policy. */
static bool has_data_to_keep(const Row *row, const Link *other)
{
    const Pv *pv = other->row->pv;
    return pv ? pv->claim && !release_permits_wipe(pv, other->row->record) : leaves_data_behind(row, other);
}

static void share_with_unpublished(Planner *planner, Row *row, const Record *record)
{
    bool offerable =
        (!record_is_dirty(record) || record->state == RECORD_KEPT || record->proof == PROOF_SAME_CLAIM) &&
        record->kind == KIND_STATIC;
    if (offerable && overlap_find(planner, row, may_have_had_tenant))
        row_apply(planner, row, EVENT_DATA_SUSPECTED);
    else if (record->state == RECORD_CONDEMNED && overlap_find(planner, row, has_data_to_keep))
        row_apply(planner, row, EVENT_WIPE_CALLED_OFF);
}

static void share_with_released(Planner *planner, Row *row, const Record *record)
{
    /* The tenant may write where the wipe has been. */
    bool begun = record->state == RECORD_WIPING || record->state == RECORD_WIPED;
    if (begun && overlap_find(planner, row, link_is_bound))
        row_apply(planner, row, EVENT_WIPE_VOIDED);

    if (record->order == ORDER_WIPE && overlap_find(planner, row, has_data_to_keep))
        row_apply(planner, row, EVENT_WIPE_CALLED_OFF);
}

static void share_with_published(Planner *planner, Row *row, const Record *record)
{
    if (record->proof == PROOF_UNJUDGED)
        return;
    if (record->used && !(row->pv && row->pv->phase == PHASE_BOUND))
        share_with_released(planner, row, record);

    const Link *other = NULL;
    if (record->claim_uid && record->hold == HOLD_NONE)
        other = overlap_find(planner, row, leaves_data_behind);
    else if (!record->claim_uid && record->proof != PROOF_NONE)
        other = overlap_find(planner, row, may_have_had_tenant);
    if (other)
        record_meet_data(row_edit(planner, row), row->pv, next_record(other->row));
}

void plan_sharing(Planner *planner)
{
    for (size_t i = 0; i < planner->row_count; i++) {
        Row *row = &planner->rows[i];
        const Record *record = next_record(row);
        if (row->dropped || record->state == RECORD_FOREIGN)
            continue;
        if (!record_has_pv(record))
            share_with_unpublished(planner, row, record);
        else
            share_with_published(planner, row, record);
    }
}
