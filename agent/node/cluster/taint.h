/* Removes the start-up taint once the node's volumes are on offer. */
#pragma once

#include "agent/node/cluster/cluster.h"

typedef struct Taint {
    Cluster *cluster;
    bool busy;
    Retry retry;
    char *error;
} Taint;

/* For a pass without errors. Returns when to call it again. */
uint64_t taint_reconcile(Taint *taint, const Snapshot *snapshot, const Plan *plan);

/* While it is, taint_tend() needs a plan of all volumes. */
bool taint_is_set(const Taint *taint, const Snapshot *snapshot);
