#include "agent/model/pv_tracker.h"

#define WATCH_PATIENCE (2 * USEC_PER_SEC)

/* No PV is bound, used by a pod and deleted more quickly. */
#define SHORTEST_TENANCY (5 * USEC_PER_SEC)

PvTracker *trackers_obtain(Map *trackers, const char *name)
{
    PvTracker *tracker = map_get(trackers, name);
    if (!tracker) {
        tracker = xcalloc(1, sizeof *tracker);
        tracker->name = xstrdup(name);
        map_put(trackers, tracker->name, tracker);
    }
    return tracker;
}

void trackers_drop(Map *trackers, PvTracker *tracker)
{
    map_remove(trackers, tracker->name);
    pv_free(tracker->cached);
    pv_free(tracker->deleted);
    pv_free(tracker->reading.pv);
    free(tracker->error);
    free(tracker->outside_uid);
    free(tracker->name);
    free(tracker);
}

void trackers_clear(Map *trackers)
{
    MAP_FOREACH(PvTracker, tracker, trackers)
        trackers_drop(trackers, tracker);
    map_clear(trackers);
}

void tracker_void_reading(PvTracker *tracker)
{
    pv_free(tracker->reading.pv);
    tracker->reading = (Reading){0};
}

static void replace_cached(PvTracker *tracker, Pv *pv)
{
    const Pv *old = tracker->cached;
    if (pv && old && text_equal(pv->uid, old->uid)) {
        pv->was_claimed |= old->was_claimed;
        pv->seen_reserved |= old->seen_reserved && text_equal(pv->claim, old->claim) &&
                             (!old->claim_uid || text_equal(pv->claim_uid, old->claim_uid));
        pv->cleared_under_delete =
            !pv->claim_uid && (old->claim_uid ? pv->reclaim_delete : old->cleared_under_delete);
    }
    pv_free(tracker->cached);
    tracker->cached = pv;
    tracker->overtaken = true;
    tracker->quiet_until = 0;
    tracker_void_reading(tracker);
}

void trackers_begin_list(Map *trackers)
{
    MAP_FOREACH(PvTracker, tracker, trackers)
        tracker->listed = false;
}

/* The PV may still exist and not be on record yet. This is enough to record it, and too old to act on. */
static void lose_sight(PvTracker *tracker)
{
    Pv *last = take_ptr(&tracker->cached);
    replace_cached(tracker, NULL);
    tracker->reading = (Reading){.valid = true, .pv = last};
}

void trackers_end_list(Map *trackers)
{
    MAP_FOREACH(PvTracker, tracker, trackers)
        if (tracker->cached && !tracker->listed)
            lose_sight(tracker);
}

/* A PV that shows up again had only lost its label. */
static void disprove_deletion(PvTracker *tracker, const Pv *pv)
{
    if (pv && tracker->deleted && text_equal(pv->uid, tracker->deleted->uid))
        pv_free(take_ptr(&tracker->deleted));
}

void tracker_watched(PvTracker *tracker, Pv *pv)
{
    disprove_deletion(tracker, pv);
    replace_cached(tracker, pv);
    tracker->listed = true;
}

void tracker_watched_deletion(PvTracker *tracker, Pv *pv)
{
    replace_cached(tracker, pv);
    pv_free(take_ptr(&tracker->deleted));

    /* A PV with finalizers cannot go without terminating first, so this one left the watch by its label. */
    if (pv->has_finalizers && !pv->terminating)
        lose_sight(tracker);
    else
        tracker->deleted = take_ptr(&tracker->cached);
}

void tracker_begin_call(PvTracker *tracker, uint64_t now)
{
    tracker->busy = true;
    tracker->unpatchable = false;
    tracker->overtaken = false;
    tracker->call_started = now;
    if (tracker->first_call_started == 0)
        tracker->first_call_started = now;
}

void tracker_begin_create(PvTracker *tracker, uint64_t now)
{
    /* "No such PV" from before the create would otherwise read as the new PV having come and gone. */
    tracker_void_reading(tracker);
    tracker_begin_call(tracker, now);
    tracker->created = CALL_NONE;
    tracker->create_started = tracker->unused_until = now;
}

void tracker_end_read(PvTracker *tracker, Pv *pv, uint64_t now)
{
    tracker->busy = false;
    tracker->read_retry = (Retry){0};
    if (tracker->write_retry.failures == 0)
        text_set(&tracker->error, NULL);
    if (tracker->overtaken) {
        pv_free(pv);
        return;
    }
    if (!pv && tracker->created == CALL_UNKNOWN && now - tracker->unused_until < SHORTEST_TENANCY)
        tracker->unused_until = tracker->call_started;
    disprove_deletion(tracker, pv);
    tracker_void_reading(tracker);
    tracker->reading = (Reading){.valid = true, .pv = pv, .asked = tracker->call_started, .answered = now};
}

void tracker_fail_read(PvTracker *tracker, const char *error, uint64_t retry_at)
{
    tracker->busy = false;
    tracker->read_retry = (Retry){tracker->read_retry.failures + 1, retry_at};
    text_set(&tracker->error, error);
}

void tracker_end_write(PvTracker *tracker, CallResult result, const char *error, uint64_t now,
                       uint64_t retry_at)
{
    bool was_create = tracker->create_started > 0 && tracker->created == CALL_NONE;
    bool failed = result == CALL_REFUSED || result == CALL_UNKNOWN;

    tracker->busy = false;
    tracker_void_reading(tracker);
    if (was_create) {
        tracker->created = result;
        tracker->create_ended = now;
    }
    tracker->write_retry = failed ? (Retry){tracker->write_retry.failures + 1, retry_at} : (Retry){0};
    text_set(&tracker->error, failed ? error : NULL);

    /* Whatever took a new PV's name may be invisible to the watch, so that is no reason to wait for it. */
    if (!failed && !tracker->overtaken && !(was_create && result == CALL_CONFLICT))
        tracker->quiet_until = now + WATCH_PATIENCE;
}

const Pv *tracker_pv(const PvTracker *tracker)
{
    if (!tracker)
        return NULL;
    return tracker->cached ? tracker->cached : tracker->reading.pv;
}
