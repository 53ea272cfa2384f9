/* The planner's own reasons. Those about storage itself are in discovery/verdict.h. */
#pragma once

#include "common/reason.h"

typedef enum Why {
    /* Of the whole node. */
    WHY_NO_NODE,
    WHY_NO_TOPOLOGY_LABEL,
    WHY_API_UNAVAILABLE,
    WHY_STARTING,
    WHY_STOPPING,
    WHY_UPSTREAM_ACTIVE,
    WHY_UNSAFE_CONTAINER,
    WHY_LEDGER_UNWRITABLE,

    /* Of an entry. */
    WHY_NOT_SELECTED,
    WHY_NODE_NOT_SELECTED,
    WHY_TWO_CLASSES,
    WHY_BAD_NAME,
    WHY_MODE_MISMATCH,
    WHY_SAME_STORAGE,
    WHY_INSIDE_VOLUME,
    WHY_OVERLAP,
    WHY_PATH_TAKEN,
    WHY_NAME_TAKEN,
    WHY_FOREIGN_PV,
    WHY_NO_STORAGE_CLASS,
    WHY_NOT_CONFIGURED,
    WHY_CORDONED,
    WHY_HOLDS_DATA,

    /* Of a pool. */
    WHY_FOREIGN_POOL,
    WHY_POOL_UNSUITABLE,
    WHY_QUOTAS_OFF,
    WHY_POOL_ALTERED,
    WHY_POOL_FAILED,

    /* Of a PV. */
    WHY_API_ERROR,
    WHY_STORAGE_MISSING,
    WHY_STORAGE_REPLACED,
    WHY_STORAGE_MOVED,
    WHY_IDENTITY_IN_DOUBT,
    WHY_LABELLED_ELSEWHERE,
    WHY_RETAINED,
    WHY_PV_FAILED,
    WHY_UNTRUSTED_RELEASE,
    WHY_FINALIZER,
    WHY_UPSTREAM_JOB,
    WHY_WIPE_FAILED,
    WHY_WIPE_INTERRUPTED,
    WHY_COUNT,
} Why;

const Reason *why_reason(Why why);
