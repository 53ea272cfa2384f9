/* This node's VolumeSnapshotContents, and the VolumeSnapshots that its waiting claims are to be restored
 * from. They are watched only while a class is thin. */
#pragma once

#include "agent/node/cluster/claims.h"

typedef struct Contents {
    Cache cache;
    Cluster *cluster;
    Writer writer;
    Map watches; /* one for each such VolumeSnapshot, by its key */
    Map sources; /* what those have found */
    Retry retry; /* while the cluster has no such kinds */
} Contents;

/* Starts and ends watches, to suit the configuration and the claims. Returns when to call it again. */
uint64_t contents_reconcile(Contents *contents, const Claims *claims, uint64_t now);
void contents_describe(const Contents *contents, Snapshot *snapshot, TextList *warnings);
void contents_answer(Contents *contents, const Plan *plan);
