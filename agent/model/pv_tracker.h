/* All that is known under one PV name: from the watch, and from reads and writes. */
#pragma once

#include "agent/model/pv.h"
#include "common/clock.h"
#include "common/map.h"

typedef enum CallResult {
    CALL_NONE,
    CALL_DONE,
    CALL_CONFLICT, /* no effect, as the PV is not as we thought */
    CALL_REFUSED,  /* no effect */
    CALL_UNKNOWN,
} CallResult;

/* The answer to a read by name. */
typedef struct Reading {
    bool valid;
    Pv *pv; /* NULL if there is no such PV */
    uint64_t asked;
    uint64_t answered;
} Reading;

/* Only the watch writes `cached`, so it never goes back in time. A name has one call in flight at most, and
 * any write or watch event voids the reading. */
typedef struct PvTracker {
    char *name;
    Pv *cached;
    Pv *deleted; /* the last version of a PV whose deletion was watched live */
    Reading reading;

    bool busy;
    bool overtaken; /* a watch event came during the call */
    uint64_t first_call_started;
    uint64_t call_started;
    CallResult created; /* of the last create */
    uint64_t create_started;
    uint64_t create_ended;
    uint64_t unused_until; /* that create had left no PV that a pod could have used by this time */
    uint64_t quiet_until;  /* a write is done, and the watch has yet to show it */
    Retry read_retry;
    Retry write_retry;
    char *error;      /* of the last call that failed */
    bool unpatchable; /* a patch was the cause of that */

    bool listed;
    char *outside_uid; /* of the last PV met here without our label */
} PvTracker;

PvTracker *trackers_obtain(Map *trackers, const char *name);
void trackers_drop(Map *trackers, PvTracker *tracker);
void trackers_clear(Map *trackers);

/* The watch's news. Each takes ownership of `pv`. */
void trackers_begin_list(Map *trackers);
void trackers_end_list(Map *trackers);
void tracker_watched(PvTracker *tracker, Pv *pv);
void tracker_watched_deletion(PvTracker *tracker, Pv *pv);

void tracker_begin_call(PvTracker *tracker, uint64_t now);
void tracker_begin_create(PvTracker *tracker, uint64_t now);
void tracker_end_read(PvTracker *tracker, Pv *pv, uint64_t now);
void tracker_fail_read(PvTracker *tracker, const char *error, uint64_t retry_at);
void tracker_end_write(PvTracker *tracker, CallResult result, const char *error, uint64_t now,
                       uint64_t retry_at);
void tracker_void_reading(PvTracker *tracker);

/* The best guess at the PV of that name, or NULL. `tracker` may be NULL. */
const Pv *tracker_pv(const PvTracker *tracker);
