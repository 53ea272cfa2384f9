/* Leader election by a Lease. No clock is compared with another machine's: a Lease counts as expired once it
 * has been seen unchanged for its duration, and its holder stops writing well before that. */
#pragma once

#include "agent/kube/client.h"
#include "common/clock.h"
#include "common/wake.h"

#define LEASE_NAME "localvol-controller"
#define LEASE_DURATION (15 * USEC_PER_SEC)

/* For this long after it sent a renewal that succeeded, the holder may write. The rest of the duration is for
 * writes on their way. */
#define LEASE_TENURE (10 * USEC_PER_SEC)

typedef struct Lease {
    KubeClient *client; /* its own, so that a renewal never queues behind other writes */
    Wake wake;          /* called at once whenever `renewed`, `holder` or `error` may have changed */
    char *collection;
    char *identity;
    sd_event_source *timer;

    json_t *object;   /* as last read or written; NULL if there is none */
    char *holder;     /* NULL if it is free */
    uint64_t expires; /* when another's Lease may be taken */
    uint64_t renewed; /* when the last successful write was sent; 0 if another has the Lease */
    uint64_t sent;    /* likewise, the write in flight */
    char *error;      /* of the last request */
    bool answered;    /* at least once */
    bool stale;       /* `object` must be read again */
    bool busy;
    bool resigning;
    bool resigned;
} Lease;

/* Contends for the Lease until lease_resign(). `identity` must be unique to this process. */
void lease_start(Lease *lease, KubeClient *client, const char *namespace, const char *identity, Wake wake);

/* Until when this process may write; in the past if it is not the leader. */
uint64_t lease_tenure(const Lease *lease);

/* Gives the Lease up, so that a standby need not wait for it. `resigned` tells when that is done. */
void lease_resign(Lease *lease);
