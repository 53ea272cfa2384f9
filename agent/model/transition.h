/* Every way in which a record's state, or its permission to wipe, may change. */
#pragma once

#include "agent/model/record.h"

typedef enum RecordEvent {
    /* Of storage without a PV. */
    EVENT_FOUND_CLEAN,
    EVENT_NOT_OFFERED,
    EVENT_DATA_SUSPECTED,
    EVENT_RECORDS_MERGED,
    EVENT_OFFERED,
    EVENT_PROVISIONED,

    /* Of a PV. */
    EVENT_CREATE_FAILED,
    EVENT_PV_ADOPTED,
    EVENT_POOL_PV_ADOPTED,
    EVENT_FOREIGN_PV_FOUND,
    EVENT_PV_CHANGED,
    EVENT_CLAIM_MISSED,
    EVENT_RELEASE_CONFIRMED,
    EVENT_RELEASE_DOUBTED,
    EVENT_STORAGE_REPLACED,

    /* Of a PV that is gone. */
    EVENT_GONE_WIPED,
    EVENT_GONE_KEPT,
    EVENT_GONE_RELEASED,
    EVENT_GONE_UNWIPED,
    EVENT_GONE_UNCLAIMED,
    EVENT_GONE_UNSEEN,

    /* Of a wipe. */
    EVENT_WIPE_STARTED,
    EVENT_WIPE_FINISHED,
    EVENT_WIPE_VOIDED,
    EVENT_WIPE_CALLED_OFF,
    EVENT_LEDGER_DAMAGED,

    /* An operator's orders. */
    EVENT_WIPE_ORDERED,
    EVENT_KEEP_ORDERED,
    EVENT_TAKEN_OVER,
    EVENT_POOL_VOLUME_TAKEN_OVER,
    EVENT_FORGET_ORDERED,
    EVENT_STORAGE_RETURNED,
    EVENT_FORGOTTEN,
    EVENT_UNCORDONED,
    EVENT_CORDONED,
    EVENT_RETIRED,
    EVENT_RETIRED_TO_WIPE,

    /* Of pools and their volumes. */
    EVENT_POOL_RECOGNISED,
    EVENT_POOL_MARK_LOST,
    EVENT_VOLUME_NEEDS_ZEROING,
    EVENT_VOLUME_CLEAN,
    EVENT_VOLUME_UNWANTED,
    EVENT_COUNT,
} RecordEvent;

extern const char *const record_event_names[EVENT_COUNT];

/* The only function that changes a record's kind, state, order, cordon or `release_confirmed`. False, with
 * the record as it was, if the table has no such transition. */
bool record_apply(Record *record, RecordEvent event);

/* The event that gives a record this cordon. */
RecordEvent cordon_event(Cordon cordon);

/* A weaker hold than the present one changes nothing. A wipe that has begun is over. */
void record_hold(Record *record, Hold hold, const char *cause);

/* Makes a record safe to use when later versions of it may have been lost. */
void record_distrust(Record *record);
