/* Volumes whose PV is Released or Failed. */
#include "agent/plan/planner.h"

/* The one test of whether a version of a PV lets its storage be wiped. */
bool release_permits_wipe(const Pv *pv, const Record *record)
{
    if (!pv || !pv_is_of(pv, record))
        return false;
    if (record->order == ORDER_WIPE && text_equal(pv->claim_uid, record->claim_uid))
        return pv->phase == PHASE_RELEASED || pv->phase == PHASE_FAILED;
    return record->vouched && pv->phase == PHASE_RELEASED && pv->claim_uid && pv->reclaim_delete;
}

static void say_why_not_wiped(Planner *planner, Row *row)
{
    const Pv *pv = row->pv;
    if (pv->phase == PHASE_FAILED)
        row_say(planner, row, VOLUME_HELD, WHY_PV_FAILED, "the PV is in the phase Failed");
    else if (pv->given_up)
        row_say(planner, row, VOLUME_RETAINED, WHY_RETAINED,
                "nodeCleanup took the claim %s for lost, so its data is kept", pv->claim);
    else if (!pv->reclaim_delete)
        row_say(planner, row, VOLUME_RETAINED, WHY_RETAINED, "its reclaim policy keeps the data of %s",
                pv->claim);
    else
        row_say(planner, row, VOLUME_HELD, WHY_UNTRUSTED_RELEASE,
                "nothing proves that its data was given up: the PV was already Released when it was adopted, "
                "perhaps restored without its claim %s, or the storage has data from another PV too",
                pv->claim);

    if (row->placement == PLACE_ABSENT)
        row_say_misplaced(planner, row, VOLUME_MISSING);
}

/* The cache may be behind, so only a recent read by name lets a wipe write, and only for a while. */
static uint64_t confirmed_until(Planner *planner, Row *row)
{
    fresh_reading(planner, row, row->record->name, READING_FRESH);

    const Reading *reading = &row->slot->reading;
    if (!reading->valid || !release_permits_wipe(reading->pv, row->record) ||
        !text_equal(reading->pv->claim_uid, row->record->claim_uid))
        return 0;
    return reading->asked + WIPE_LEASE;
}

void plan_released(Planner *planner, Row *row)
{
    const Record *record = row->record;

    if (record->state == RECORD_WIPED) {
        plan_delete(planner, row, "it has been wiped");
    } else if (record->order == ORDER_KEEP) {
        plan_delete(planner, row, "its data is to be offered anew");
    } else if (record->order == ORDER_ABANDON) {
        plan_delete(planner, row, "other storage is at its path; nothing was wiped");
    } else if (!release_permits_wipe(row->pv, record)) {
        say_why_not_wiped(planner, row);
        plan_repatch(planner, row);
    } else if (row->placement == PLACE_REPLACED) {
        /* On record first, or our own deletion of the PV would read as an order to wipe. */
        if (!row_is_stopped_by(row, &planner->snapshot->stop)) {
            row_set_state(planner, row, RECORD_PUBLISHED);
            row->edited->order = ORDER_ABANDON;
        }
    } else if (record->state != RECORD_WIPING && record->order != ORDER_WIPE &&
               patches_are_due(planner, row)) {
        /* They may well say Retain. */
        row->status.state = VOLUME_WAITING;
        plan_repatch(planner, row);
        if (!row->status.reason)
            row->status.state = VOLUME_PENDING;
    } else if (wipe_may_run(planner, row)) {
        uint64_t until = confirmed_until(planner, row);
        if (record->state == RECORD_WIPING)
            plan_wipe(planner, row, until);
        else if (until > planner->snapshot->now)
            row_set_state(planner, row, RECORD_WIPING);
    }
}
