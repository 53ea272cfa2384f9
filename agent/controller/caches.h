/* The collections that the controller follows. */
#pragma once

#include "agent/daemon/cache.h"
#include "agent/objects/capacity.h"
#include "agent/objects/claim.h"
#include "agent/objects/content.h"
#include "agent/objects/driver.h"
#include "agent/objects/lease.h"
#include "agent/objects/local_volume_node.h"
#include "agent/objects/pv.h"
#include "agent/objects/storage_class.h"

typedef enum CacheId {
    CACHE_CLAIMS,      /* Claim; active unless it is bound and all is well with it */
    CACHE_PVS,         /* ClusterPv; active while it is not Bound */
    CACHE_NODES,       /* Node */
    CACHE_CLASSES,     /* StorageClass */
    CACHE_DRIVERS,     /* WholeObject: our CSIDriver alone */
    CACHE_CAPACITIES,  /* CapacityObject */
    CACHE_INVENTORIES, /* ClusterInventory */
    CACHE_PODS,        /* Pod: those without a node; active if it has claims */
    CACHE_HEARTBEATS,  /* Heartbeat */
    CACHE_CONTENTS, /* Content; active if it is ours, and lacks its label, is not ready or is being deleted */
    CACHE_SNAPSHOTS, /* VolumeSnapshot */
    CACHE_COUNT,
} CacheId;

/* The Node with the name that the PV was made under, whatever its labels and UID are now. May be NULL. */
const Node *pv_named_node(const Cache *nodes, const ClusterPv *pv);

/* The Node whose agent has that value as its label. May be NULL. */
const Node *labelled_node(const Cache *nodes, const char *label);

const CacheType *cache_type_of(CacheId id);

/* Starts the watch of that kind. `namespace` is where the agents keep their capacity objects and Leases. */
void cache_start_as(Cache *cache, CacheId id, KubeClient *client, const char *namespace, Wake wake);
