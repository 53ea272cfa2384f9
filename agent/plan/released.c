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
    return record->release_confirmed && alone && record->proof != PROOF_UNJUDGED &&
           pv->phase == PHASE_RELEASED && pv->claim_uid && pv->reclaim_delete;
}

void say_hold(Planner *planner, Volume *volume, VolumeState state)
{
    const Record *record = volume->record;
    volume_say(planner, volume, state, record->hold == HOLD_OTHER_DATA ? WHY_OTHER_DATA : WHY_OTHER_WRITER,
               "the release of %s wipes nothing, because %s", record->claim, record->hold_cause);
}

static void say_why_not_wiped(Planner *planner, Volume *volume)
{
    const Pv *pv = volume->pv;
    if (volume->record->hold != HOLD_NONE && (pv->reclaim_delete || volume->record->hold == HOLD_OTHER_DATA))
        say_hold(planner, volume, VOLUME_HELD);
    else if (pv->phase == PHASE_FAILED)
        volume_say(planner, volume, VOLUME_HELD, WHY_PV_FAILED, "the PV is in the phase Failed");
    else if (pv->given_up)
        volume_say(planner, volume, VOLUME_RETAINED, WHY_RETAINED,
                   "nodeCleanup took the claim %s for lost, so its data is kept", pv->claim);
    else if (!pv->reclaim_delete)
        volume_say(planner, volume, VOLUME_RETAINED, WHY_RETAINED, "its reclaim policy keeps the data of %s",
                   pv->claim);
    else
        volume_say(
            planner, volume, VOLUME_HELD, WHY_UNTRUSTED_RELEASE,
            "nothing proves that its data was given up: the PV was already Released when it was adopted, "
            "perhaps restored without its claim %s",
            pv->claim);

    if (volume->placement == PLACE_ABSENT)
        volume_say_misplaced(planner, volume, VOLUME_MISSING);
}

/* The cache may be behind, so only a recent read by name lets a wipe write, and only for a while. */
static uint64_t renew_lease(Planner *planner, Volume *volume)
{
    require_reading(planner, volume, volume->record->name, READING_FRESH, FOR_STEP);

    const Reading *reading = &volume->tracker->reading;
    if (!reading->valid || !release_permits_wipe(reading->pv, volume->record) ||
        !text_equal(reading->pv->claim_uid, volume->record->claim_uid))
        return 0;
    if (reading->pv->shared_with.count > volume->pv->shared_with.count)
        return 0; /* the watch is behind */
    /* Once it runs, the wipe stops when such a PV goes on record. */
    bool running = volume->task && volume->task->running;
    return require_shared_pvs(planner, volume, running ? UINT64_MAX : WIPE_LEASE, FOR_STEP)
               ? reading->asked + WIPE_LEASE
               : 0;
}

static void plan_permitted_wipe(Planner *planner, Volume *volume)
{
    if (volume->pv->shared_with.count >= SHARED_WITH_LIMIT && volume->record->order != ORDER_WIPE) {
        hold_for_writer(planner, volume, "more PVs may share its storage than the controller can name");
        return;
    }
    if (!require_wipe_conditions(planner, volume)) {
        watch_for_writers(planner, volume);
        return;
    }
    uint64_t until = renew_lease(planner, volume);
    if (volume->record->state == RECORD_WIPING)
        plan_wipe(planner, volume, until);
    else if (until > planner->snapshot->now)
        volume_apply(planner, volume, EVENT_WIPE_STARTED);

    /* The read that confirms it fails, or is slow. */
    const PvTracker *tracker = volume->tracker;
    uint64_t overdue = tracker->busy ? tracker->call_started + READING_FRESH : UINT64_MAX;
    planner_wake(planner, overdue);
    if (until <= planner->snapshot->now &&
        (tracker->read_retry.failures > 0 || tracker->reading.valid || planner->snapshot->now >= overdue))
        watch_for_writers(planner, volume);
}

void plan_released(Planner *planner, Volume *volume)
{
    const Record *record = volume->record;

    if (record->state == RECORD_WIPED) {
        plan_delete(planner, volume, "it has been wiped");
    } else if (record->order == ORDER_KEEP) {
        plan_delete(planner, volume, "its data is to be offered anew");
    } else if (record->order == ORDER_ABANDON) {
        plan_delete(planner, volume, "other storage is at its path; nothing was wiped");
    } else if (!release_permits_wipe(volume->pv, record)) {
        say_why_not_wiped(planner, volume);
        watch_for_writers(planner, volume);
        if (!volume->edited)
            keep_current(planner, volume);
    } else if (volume->placement == PLACE_REPLACED) {
        /* Recorded first, or we would take our own deletion of the PV for permission to wipe. */
        if (require_no_obstacle(volume, &planner->snapshot->stop))
            volume_apply(planner, volume, EVENT_STORAGE_REPLACED);
    } else if (record->state != RECORD_WIPING && record->order != ORDER_WIPE &&
               patches_are_due(planner, volume)) {
        /* Their reclaim policy may be Retain. */
        plan_repatch(planner, volume, FOR_STEP);
        watch_for_writers(planner, volume);
    } else {
        plan_permitted_wipe(planner, volume);
    }
}
