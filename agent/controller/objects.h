/* The cluster's objects as the controller keeps them. A text is NULL where the object has none. */
#pragma once

#include "agent/config/config.h"
#include "agent/daemon/cache.h"
#include "agent/daemon/keys.h"
#include "agent/daemon/kinds.h"
#include "agent/plan/pv.h"
#include "agent/report/status.h"

typedef enum CacheId {
    CACHE_CLAIMS,      /* ClusterClaim; active if it is not bound, or its label is out of date */
    CACHE_PVS,         /* ClusterPv; active while it is not Bound */
    CACHE_NODES,       /* ClusterNode */
    CACHE_CLASSES,     /* ClusterClass */
    CACHE_DRIVERS,     /* WholeObject: our CSIDriver alone */
    CACHE_CAPACITIES,  /* ClusterCapacity */
    CACHE_INVENTORIES, /* ClusterInventory */
    CACHE_PODS,        /* ClusterPod: those without a node; active if it has claims */
    CACHE_COUNT,
} CacheId;

typedef enum AccessMode {
    ACCESS_READ_WRITE_ONCE = 1 << 0,
    ACCESS_READ_WRITE_ONCE_POD = 1 << 1,
    ACCESS_READ_ONLY_MANY = 1 << 2,
    ACCESS_READ_WRITE_MANY = 1 << 3,
} AccessMode;

/* "ReadWriteOnce and ReadOnlyMany" */
char *access_modes_text(unsigned modes);

typedef struct ClusterClaim {
    CacheItem item;
    char *class_name;
    char *volume_name;
    char *selected_node;
    char *node_label;
    char *companions; /* the annotation */
    uint64_t size;
    unsigned access_modes;
    VolumeMode mode;
    bool has_selector;
    bool has_data_source;
    bool has_attributes_class;
} ClusterClaim;

typedef struct ClusterPod {
    CacheItem item;
    TextList claims; /* keys of the claims' cache, sorted */
} ClusterPod;

typedef struct ClusterPv {
    CacheItem item;
    char *class_name;
    char *node_label; /* only localvol's have one */
    char *claim;      /* a key of the claims' cache */
    char *claim_uid;  /* NULL while the PV is only reserved for the claim */
    uint64_t capacity;
    unsigned access_modes;
    VolumeMode mode;
    PvPhase phase;
    bool reclaim_delete;

    /* Only for a local PV. */
    char *path;     /* normalised, and with a slash at the end, so that a prefix is a path above it */
    char *affinity; /* its terms, as JSON */
    bool shared;    /* there are several terms, as for a disk that other nodes reach too */
    char *shared_with;
    char *node_name; /* of the Node that it was made on, if it says */
    char *node_uid;

    /* Only for a local PV that localvol or upstream provisioned. */
    bool provisioned;
    char *infra_class;
    char *cleanup_mark;    /* the UID of the claim for which a cleanup has begun */
    char *replaced_report; /* its agent's word that new, blank storage has taken its place */
} ClusterPv;

typedef struct ClusterNode {
    CacheItem item;
    Labels labels;
} ClusterNode;

typedef struct ClusterClass {
    CacheItem item;
    char *infra_class; /* the parameter, else its own name */
    bool ours;         /* its provisioner is localvol.io */
    bool provisioned_by_others;
    bool waits_for_consumer;
    bool is_default;
    TextList mapped_from; /* infra classes; none unless the controller keeps it */
    json_t *json;         /* likewise */
} ClusterClass;

typedef struct ClusterCapacity {
    CacheItem item;
    char *class_name;
} ClusterCapacity;

/* How many volumes of a class are in a state. */
typedef struct Tally {
    char *class_name;
    VolumeState state;
    size_t count;
} Tally;

/* A LocalVolumeNode. */
typedef struct ClusterInventory {
    CacheItem item;
    Tally *tallies;
    size_t tally_count;
} ClusterInventory;

/* The Node with the name that the PV was made under, whatever its labels and UID are now. May be NULL. */
const ClusterNode *pv_named_node(const Cache *nodes, const ClusterPv *pv);

const CacheType *cache_type_of(CacheId id);

/* Starts the watch of that kind. `namespace` is where the agents keep their capacity objects. */
void cache_start_as(Cache *cache, CacheId id, KubeClient *client, const char *namespace, Wake wake);
