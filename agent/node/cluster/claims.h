/* The claims that wait for a volume on this node, or for theirs to grow. They are watched only while a class
 * is dynamic. */
#pragma once

#include "agent/daemon/events.h"
#include "agent/daemon/writer.h"
#include "agent/node/cluster/cluster.h"

typedef struct Claims {
    Cache cache;
    Cluster *cluster;
    Map waiting;   /* by UID */
    Map growing;   /* likewise */
    Writer writer; /* of their status */
    Map ceilings;  /* by StorageClass */
    char *error;   /* of the last attempt to hand one back */
    Retry retry;
} Claims;

/* Starts or ends the watch, to suit the configuration. */
void claims_reconcile(Claims *claims, Cluster *cluster);
void claims_describe(const Claims *claims, Snapshot *snapshot, TextList *warnings);

/* Tells each refused claim why, hands back those that may fit elsewhere, and updates those that grow. Returns
 * when to call it again.
 */
uint64_t claims_answer(Claims *claims, Events *events, const Plan *plan);

/* The largest volume to publish for a StorageClass, or UINT64_MAX. The scheduler judges each claim by itself
 * and as it was written, so after some refusals only a lower figure sends it to another node. */
uint64_t claims_ceiling(const Claims *claims, const char *storage_class);
