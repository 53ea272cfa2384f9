/* Volumes whose PV is Released or Failed. */
#include "agent/plan/planner.h"

#include "agent/model/keys.h"

/* The one test of whether a version of a PV lets its storage be wiped. */
bool release_permits_wipe(const Pv *pv, const Record *record)
{
    if (!pv || !pv_is_of(pv, record))
        return false;
    if (record->order == ORDER_WIPE && text_equal(pv->claim_uid, record->claim_uid))
        return pv->phase == PHASE_RELEASED || pv->phase == PHASE_FAILED;
    /* A claim that the record has not seen yet is judged by the proof that it found. */
    bool alone = text_equal(pv->claim_uid, record->claim_uid) ? record->hold == HOLD_NONE && !record->retain
                                                              : record_admits(record, pv);
    return record->vouched && alone && record->proof != PROOF_UNJUDGED && pv->phase == PHASE_RELEASED &&
           pv->claim_uid && pv->reclaim_delete;
}

void say_hold(Planner *planner, Row *row, VolumeState state)
{
    const Record *record = row->record;
    row_say(planner, row, state, record->hold == HOLD_OTHER_DATA ? WHY_OTHER_DATA : WHY_OTHER_WRITER,
            "the release of %s wipes nothing, because %s", record->claim, record->hold_cause);
}

static void say_why_not_wiped(Planner *planner, Row *row)
{
    const Pv *pv = row->pv;
    if (row->record->hold != HOLD_NONE && (pv->reclaim_delete || row->record->hold == HOLD_OTHER_DATA))
        say_hold(planner, row, VOLUME_HELD);
    else if (pv->phase == PHASE_FAILED)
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
                "perhaps restored without its claim %s",
                pv->claim);

    if (row->placement == PLACE_ABSENT)
        row_say_misplaced(planner, row, VOLUME_MISSING);
}

/* The cache may be behind, so only a recent read by name lets a wipe write, and only for a while. */
static uint64_t renew_lease(Planner *planner, Row *row)
{
    require_reading(planner, row, row->record->name, READING_FRESH, FOR_STEP);

    const Reading *reading = &row->slot->reading;
    if (!reading->valid || !release_permits_wipe(reading->pv, row->record) ||
        !text_equal(reading->pv->claim_uid, row->record->claim_uid))
        return 0;
    if (reading->pv->shared_with.count > row->pv->shared_with.count)
        return 0; /* the watch is behind */
    /* Once it runs, the wipe stops when such a PV goes on record. */
    bool running = row->task && row->task->running;
    return require_shared_pvs(planner, row, running ? UINT64_MAX : WIPE_LEASE, FOR_STEP)
               ? reading->asked + WIPE_LEASE
               : 0;
}

static void plan_permitted_wipe(Planner *planner, Row *row)
{
    if (row->pv->shared_with.count >= SHARED_WITH_LIMIT && row->record->order != ORDER_WIPE) {
        hold_for_writer(planner, row, "more PVs may share its storage than the controller can name");
        return;
    }
    if (!require_wipe_conditions(planner, row)) {
        watch_for_writers(planner, row);
        return;
    }
    uint64_t until = renew_lease(planner, row);
    if (row->record->state == RECORD_WIPING)
        plan_wipe(planner, row, until);
    else if (until > planner->snapshot->now)
        row_apply(planner, row, EVENT_WIPE_STARTED);

    /* The read that confirms it fails, or is slow. */
    const PvSlot *slot = row->slot;
    uint64_t overdue = slot->busy ? slot->call_started + READING_FRESH : UINT64_MAX;
    planner_wake(planner, overdue);
    if (until <= planner->snapshot->now &&
        (slot->read_retry.failures > 0 || slot->reading.valid || planner->snapshot->now >= overdue))
        watch_for_writers(planner, row);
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
        watch_for_writers(planner, row);
        if (!row->edited)
            keep_current(planner, row);
    } else if (row->placement == PLACE_REPLACED) {
        /* On record first, or our own deletion of the PV would read as an order to wipe. */
        if (require_no_obstacle(row, &planner->snapshot->stop))
            row_apply(planner, row, EVENT_STORAGE_REPLACED);
    } else if (record->state != RECORD_WIPING && record->order != ORDER_WIPE &&
               patches_are_due(planner, row)) {
        /* They may well say Retain. */
        plan_repatch(planner, row, FOR_STEP);
        watch_for_writers(planner, row);
    } else {
        plan_permitted_wipe(planner, row);
    }
}
