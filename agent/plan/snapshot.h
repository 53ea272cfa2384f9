/* Everything that the planner knows. Times are clock_now() values. */
#pragma once

#include "agent/model/entry.h"
#include "agent/model/ledger.h"
#include "agent/model/object.h"
#include "agent/model/pv_tracker.h"
#include "agent/model/reasons.h"
#include "common/sieve.h"

typedef struct WipeTask {
    uint64_t record_id;
    uint64_t epoch;
    bool running;
    WipeOutcome outcome; /* of the last run */
    Finding finding;
    WipePosition position;
    Proof proof; /* these two are of what the last run left */
    Fingerprint fingerprint;
    Retry retry;
    WipeStatus progress;    /* has a method once the checks are passed */
    uint64_t heard;         /* when a running one last asked whether to go on; 0 if a long silence is usual */
    const char *unrecorded; /* why the record of the last run is not on disk yet, or NULL */
} WipeTask;

/* Upstream's cleaning Jobs. */
typedef struct JobList {
    uint64_t asked; /* 0 before the first answer */
    TextList running;
    char *error;
} JobList;

/* The identifiers that other nodes' PVs name. */
typedef struct OtherNodes {
    uint64_t listed; /* when the pass through all PVs ended; 0 before that */
    Sieve storage;
    Sieve beneath;
} OtherNodes;

/* The answer to an ACTION_SEEK. */
typedef struct Whereabouts {
    uint64_t record_id;
    bool on_node;
} Whereabouts;

typedef struct Obstacle {
    const Reason *reason; /* NULL if there is none */
    const char *message;
} Obstacle;

typedef struct Snapshot {
    uint64_t now;
    uint64_t wall; /* the same moment by clock_wall() */
    uint32_t boot;
    uint64_t random;
    bool dry_run; /* there is no cluster */
    const Config *config;
    const char *node_name;
    const char *state_dir;
    const Ledger *ledger;

    Entry *const *entries; /* in a stable order */
    size_t entry_count;
    bool listed;               /* no entry of the present configuration is still to be found */
    const TextList *link_dirs; /* where the agent keeps links itself */
    WipeTask *const *wipes;
    size_t wipe_count;
    const Whereabouts *sought;
    size_t sought_count;
    const Map *disks; /* of DiskHealth, by attachment */

    const NodeInfo *node;
    const Map *storage_classes;
    const Map *trackers;
    size_t calls; /* on PVs, in flight */
    const JobList *jobs;
    const Map *claims;   /* those that wait for this node, by UID; NULL while they are not known */
    const Map *growing;  /* likewise, those that are claim_is_growing() */
    const Map *contents; /* this node's, by name; likewise */
    const Map *sources;  /* the VolumeSnapshots that waiting claims name, by key, as far as they are known */
    const Map *all_claims; /* that are labelled for this node, by key */
    bool pvs_listed;       /* and the StorageClasses too */
    bool pv_scan_done;     /* what it found is in the trackers */

    /* Listed only while a class has onExistingData: Wipe. */
    const OtherNodes *other_nodes;

    Obstacle stop;      /* against any write to storage or PVs */
    Obstacle no_offer;  /* against new PVs alone */
    Obstacle no_ledger; /* the last change could not be stored */

    /* NULL unless the ledger and the entries are narrowed to a scope. See scope.h. */
    const Sieve *covered;   /* their paths and names */
    const Map *changed_pvs; /* names, each its own key */
} Snapshot;

/* Whether the snapshot has every record and entry with that path or PV name. */
static inline bool snapshot_covers(const Snapshot *snapshot, const char *key)
{
    return !snapshot->covered || sieve_may_have(snapshot->covered, key);
}

static inline bool snapshot_has_obstacle(const Snapshot *snapshot)
{
    return snapshot->stop.reason || snapshot->no_offer.reason || snapshot->no_ledger.reason;
}

/* One that only someone on this node can end, or NULL. */
static inline const Obstacle *snapshot_lasting_obstacle(const Snapshot *snapshot)
{
    if (snapshot->no_ledger.reason)
        return &snapshot->no_ledger;
    if (snapshot->stop.reason == why_reason(WHY_UNSAFE_CONTAINER) ||
        snapshot->stop.reason == why_reason(WHY_UPSTREAM_ACTIVE))
        return &snapshot->stop;
    return snapshot->no_offer.reason == why_reason(WHY_NO_TOPOLOGY_LABEL) ? &snapshot->no_offer : NULL;
}
