/* PVs to and from the API's JSON. */
#pragma once

#include "agent/model/entry.h"
#include "agent/model/pv.h"
#include "agent/objects/node.h"

#define PV_COLLECTION "/api/v1/persistentvolumes"

/* NULL if the object has no name or UID. */
Pv *pv_from_json(const json_t *object, const NodeContext *context);

json_t *pv_render(const NodeContext *context, const Record *record, const Entry *entry,
                  const StorageClass *storage_class);

/* A thin volume's PV is rendered with a `local` source beside its `csi` one, so that the operator's patches
 * suit every PV. This takes that away again, with any change to it. */
void pv_settle_source(json_t *object);

/* Merge patches that apply only to this very version of the PV. */
json_t *pv_stamp_patch(const NodeContext *context, const Pv *pv, const Record *record);
json_t *pv_retain_patch(const Pv *pv);
json_t *pv_report_patch(const Pv *pv, const char *report);
json_t *pv_resize_patch(const Pv *pv, const Record *record, const Entry *entry);

/* What the controller keeps of every PV in the cluster, which is less than an agent needs of its own. */
typedef struct ClusterPv {
    ObjectMeta meta;
    char *class_name;
    char *node_label; /* only localvol's have one */
    char *claim;      /* a key of the claims' cache */
    char *claim_uid;  /* NULL while the PV is only reserved for the claim */
    uint64_t capacity;
    unsigned access_modes;
    VolumeMode mode;
    PvPhase phase;
    bool reclaim_delete;
    bool unreserved; /* as in Pv */
    bool populated;  /* a volume populator has filled it, and then given it to its claim */

    /* Only for a local PV. */
    char *path;     /* normalised, and with a slash at the end, so that a prefix is a path above it */
    char *affinity; /* its terms, as JSON */
    bool shared;    /* there are several terms, as for a disk that other nodes reach too */
    char *shared_with;
    char *node_name; /* of the Node that it was made on, if it says */
    char *node_uid;

    /* Only for a local PV that localvol or upstream provisioned. */
    bool provisioned;
    bool pooled; /* made for a claim, so it can grow */
    char *infra_class;
    char *cleanup_mark;    /* the UID of the claim for which a cleanup has begun */
    char *replaced_report; /* its agent's word that new, blank storage has taken its place */
} ClusterPv;

void cluster_pv_read(ObjectMeta *meta, json_t *object);
void cluster_pv_clear(ObjectMeta *meta);
