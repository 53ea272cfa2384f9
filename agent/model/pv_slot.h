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
typedef struct PvSlot {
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
} PvSlot;

PvSlot *slots_obtain(Map *slots, const char *name);
void slots_drop(Map *slots, PvSlot *slot);
void slots_clear(Map *slots);

/* The watch's news. Each takes ownership of `pv`. */
void slots_begin_list(Map *slots);
void slots_end_list(Map *slots);
void slot_watched(PvSlot *slot, Pv *pv);
void slot_watched_deletion(PvSlot *slot, Pv *pv);

void slot_begin_call(PvSlot *slot, uint64_t now);
void slot_begin_create(PvSlot *slot, uint64_t now);
void slot_end_read(PvSlot *slot, Pv *pv, uint64_t now);
void slot_fail_read(PvSlot *slot, const char *error, uint64_t retry_at);
void slot_end_write(PvSlot *slot, CallResult result, const char *error, uint64_t now, uint64_t retry_at);
void slot_void_reading(PvSlot *slot);

/* The best guess at the PV of that name, or NULL. `slot` may be NULL. */
const Pv *slot_pv(const PvSlot *slot);
