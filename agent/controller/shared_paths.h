/* Which other local PVs may lead to the storage of one of localvol's. Pure. */
#pragma once

#include "agent/controller/caches.h"
#include "agent/model/keys.h"

/* `names` is the value for ANNOTATION_SHARED_WITH, or NULL for none. `cut` says that some were left out. */
typedef void SharedPathsVisitor(const ClusterPv *pv, const char *names, bool cut, void *userdata);

/* Visits each local PV that has the node label. PVs are never compared in pairs, so the work grows with their
 * number and not with its square. */
void shared_paths_find(const Cache *pvs, const Cache *nodes, SharedPathsVisitor *visit, void *userdata);
