/* What only a scan of all the node's processes shows. Checks for use share it. Private to discovery/. */
#pragma once

#include "discovery/overlay.h"
#include "discovery/processes.h"

typedef struct Users {
    Cached cached;       /* stamped with the time at which the scan began */
    uint64_t good_until; /* for SCAN_RECENT */
    Error failure;       /* shared like a result; its code is 0 if there was none */

    MountTable *mounts; /* of other namespaces, without their copies of our own and the node's */

    /* These are sorted by place. */
    Layers layers; /* of every overlay */
    Writers devices;
    Writers files;

    Writers unplaced; /* files whose mount is in no table */
} Users;

typedef enum Freshness {
    SCAN_FRESH,  /* it began after the call */
    SCAN_RECENT, /* it may have ended before the call, by ten times what it cost and at most by a second */
} Freshness;

int users_get(Host *host, Freshness freshness, Users **ret, Error *error);
