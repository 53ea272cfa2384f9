/* What the agent knows of the cluster: its Node, the StorageClasses and this node's PVs, all by watches. */
#pragma once

#include "agent/daemon/cache.h"
#include "agent/objects/pv.h"
#include "agent/plan/scope.h"
#include "agent/report/metrics.h"
#include "common/wake.h"

typedef enum PvScanState {
    PV_SCAN_IDLE,
    PV_SCAN_WANTED,
    PV_SCAN_RUNNING,
} PvScanState;

/* One pass through all PVs, for those on this node that lack our label. */
typedef struct PvScan {
    PvScanState state;
    bool done; /* at least once since the start */
    Retry retry;
    char *error;
    bool notes_other_nodes;
} PvScan;

typedef struct Cluster {
    KubeClient *client;
    Metrics *metrics;
    Scope *scope;
    Wake wake;        /* for a change that may bear on any volume */
    Wake wake_scoped; /* for one that is noted in the scope, or is to claims */
    const char *namespace;
    NodeContext context;

    Cache nodes; /* its own alone */
    NodeInfo node;
    Cache classes;

    /* Not a Cache: what matters about PVs includes the versions that have gone, and calls in flight. */
    KubeWatch *pv_watch;
    Map trackers;
    size_t calls; /* in flight */
    bool pvs_listed;
    bool pvs_relisted;  /* since the last pass, so a whole tenancy may have been missed */
    bool pvs_misjudged; /* they were read when the Node had other labels */

    PvScan pv_scan;
    OtherNodes other_nodes;
    JobList jobs;
    bool listing_jobs;

    uint64_t started;  /* by clock_wall() */
    char *upstream_pv; /* the last PV that upstream was seen to make */
    uint64_t upstream_seen;
} Cluster;

/* cluster.c */
void cluster_start(Cluster *cluster, const char *node_name, const Config *config);

/* Starts whatever is due. Returns when to call it again. */
uint64_t cluster_reconcile(Cluster *cluster, const Ledger *ledger, uint64_t now);
void cluster_describe(const Cluster *cluster, Snapshot *snapshot);

/* Forgets what no watch keeps current. */
void cluster_rescan(Cluster *cluster, const Ledger *ledger);

/* pv_scan.c */
void pv_scan_start(Cluster *cluster);
void pv_scan_meet(Cluster *cluster, PvTracker *tracker, const Pv *pv, const json_t *object, bool expected);
void jobs_list(Cluster *cluster);

/* pv_calls.c */
void pv_call(Cluster *cluster, const Action *action);
void pv_refuse_create(Cluster *cluster, const Record *record, const char *error);

/* When to try again after a failed request. */
uint64_t reply_retry_at(const KubeReply *reply, unsigned earlier_failures);
