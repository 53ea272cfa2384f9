/* What `why` has read of the cluster, and plain questions about that. Pure. */
#pragma once

#include "agent/controller/copy_source.h"
#include "agent/objects/scheduling.h"

typedef enum Resource {
    RESOURCE_CLAIMS,
    RESOURCE_PODS,
    RESOURCE_EVENTS,
    RESOURCE_CLASSES,
    RESOURCE_PVS,
    RESOURCE_NODES,
    RESOURCE_INVENTORIES,
    RESOURCE_CAPACITIES,
    RESOURCE_LEASES,
    RESOURCE_DRIVER,
    RESOURCE_SNAPSHOTS,
    RESOURCE_CONTENTS,
    RESOURCE_COUNT,
} Resource;

/* As RBAC and kubectl name them. */
extern const char *const resource_names[RESOURCE_COUNT];

/* A node's room for new volumes of one dynamic StorageClass. */
typedef struct ClassRoom {
    const FullClass *class;
    uint64_t largest;
    uint64_t available;
    bool directory;
    bool thin;
} ClassRoom;

/* A row of a LocalVolumeNode. A text is NULL where it has none. */
typedef struct ReportedVolume {
    char *name;
    char *class_name;
    char *label; /* never NULL */
    char *reason;
    char *message;
    char *remedy;
    char *progress;
    uint64_t capacity; /* 0 if it is not known */
    VolumeState state;
    VolumeMode mode;
} ReportedVolume;

/* What one agent has published, as far as it bears on the question. */
typedef struct NodeReport {
    ClusterInventory inventory; /* its name is the node's */
    bool itemised;              /* it is from a LocalVolumeNode, and not only a Lease or capacity object */
    char *problem;              /* why the agent is not ready, or NULL */
    ClassRoom *rooms;
    size_t room_count;
    ReportedVolume *volumes;
    size_t volume_count;
} NodeReport;

typedef enum ControllerState {
    CONTROLLER_UNKNOWN,
    CONTROLLER_ABSENT,
    CONTROLLER_LEADS,
} ControllerState;

/* localvol's last Event about provisioning a claim. */
typedef struct ClaimEvent {
    const FullClaim *claim;
    char *host; /* the node, if an agent wrote it */
    char *message;
    char *time;
    bool no_room;
} ClaimEvent;

typedef struct PvList {
    const FullPv **items;
    size_t count;
} PvList;

typedef struct Facts {
    char *namespace; /* of the claims and pods */
    bool forbidden[RESOURCE_COUNT];
    Cache claims;  /* FullClaim: the subject's, and the others of its pod */
    Cache pods;    /* FullPod: the subject, or those that use it */
    Cache classes; /* FullClass */
    Cache pvs;     /* FullPv: those that the claims name or could get */
    Cache nodes;   /* FullNode: all, unless no pod or claim has yet to find one and each PV's own is there */
    Map reports;   /* NodeReport, by node */
    Map offers;    /* PvList of the unclaimed PVs that a node can use, by node */
    Cache sources[CACHE_COUNT]; /* the claims, PVs, snapshots and contents that waiting claims are to copy */
    ClaimEvent *events;
    size_t event_count;
    ControllerState controller;
    bool enforced; /* the scheduler heeds capacity objects */
    Map published; /* the FullClasses that have a capacity object */
} Facts;

Facts facts_new(const char *namespace);
void facts_clear(Facts *facts);

/* Fills in `offers`, once the PVs and Nodes are read. */
void facts_index_offers(Facts *facts);

/* These give NULL if there is none, and accept a NULL name. */
const FullClaim *facts_claim(const Facts *facts, const char *name);
const FullClass *facts_class(const Facts *facts, const FullClaim *claim);
const FullPv *facts_pv(const Facts *facts, const char *name);
const FullNode *facts_node(const Facts *facts, const char *name);
const NodeReport *facts_report(const Facts *facts, const char *node);
const ClaimEvent *facts_event(const Facts *facts, const FullClaim *claim);
const ClassRoom *report_room(const NodeReport *report, const FullClass *class);
const ReportedVolume *report_volume(const NodeReport *report, const char *name);

/* For a claim that has a `source`, and no PV yet. */
CopySource facts_source(const Facts *facts, const FullClaim *claim);

/* Of the pods that were read, the one that a claim most likely waits for, or NULL. */
const FullPod *facts_first_pod(const Facts *facts);

/* Whether a volume that an agent lists under `class_name` would serve the claim's StorageClass. */
bool facts_draws_on(const Facts *facts, const FullClaim *claim, const char *class_name);

/* Whether any agent tells its room in that dynamic class, or would if it had the class. */
bool facts_know_room(const Facts *facts, const FullClass *class);

/* The node that a PV was made on, or NULL. */
const char *pv_node_name(const FullPv *pv);
bool pv_reaches(const FullPv *pv, const FullNode *node);
bool pv_is_free(const FullPv *pv);
bool pv_is_promised_to(const FullPv *pv, const FullClaim *claim);

/* Whether its size and modes will do; and whether its class and labels will too. */
bool pv_suits(const FullPv *pv, const FullClaim *claim);
bool pv_matches(const FullPv *pv, const FullClaim *claim);

/* The first by name of the PVs that pass the test, or NULL. */
const FullPv *facts_find_pv(const Facts *facts, const FullClaim *claim,
                            bool (*test)(const FullPv *pv, const FullClaim *claim));

/* An unclaimed PV that the claim could get, or NULL. */
const FullPv *facts_find_offer(const Facts *facts, const FullClaim *claim);

/* For ties, so that an answer does not depend on the order of a map. `other` may be NULL. */
bool sorts_before(const char *name, const char *other);
