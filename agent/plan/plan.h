/* The planner: a pure function from a snapshot to ledger changes, actions and a status for each volume.
 * A plan borrows from its snapshot. docs/internals/architecture.md has the life cycle that it follows. */
#pragma once

#include "agent/model/order.h"
#include "agent/plan/claim_class.h"

typedef enum ActionKind {
    ACTION_TRACK,          /* record: look at what its path leads to */
    ACTION_SEEK,           /* record: look for its disk among all of the node's */
    ACTION_UNTRACK,        /* entry */
    ACTION_INSPECT,        /* entry, need, and the record if there is one */
    ACTION_END_INSPECTION, /* entry: it is claimed, or may be, so no finding holds */
    ACTION_WIPE, /* record, entry, class if any, until: start or go on. A wipe that no action names must stop.
                  */
    ACTION_READ, /* name */
    ACTION_CREATE,   /* record, entry. The only action that must wait until the plan's change is stored. */
    ACTION_STAMP,    /* pv, record: write our label and annotations */
    ACTION_RETAIN,   /* pv: set its reclaim policy */
    ACTION_RESIZE,   /* pv, entry */
    ACTION_DELETE,   /* pv, message */
    ACTION_REPORT,   /* pv, message or NULL: what has taken the place of its storage */
    ACTION_REPATCH,  /* pv: send its patching.update */
    ACTION_THROTTLE, /* entry, limits */
    ACTION_CRYPT,    /* record, step, and entry unless the step is to close a mapping on storage that no class
                        has */
    ACTION_LIST_JOBS,
    ACTION_LIST_PVS,
    ACTION_WARN, /* pv, why, message */
} ActionKind;

typedef struct Action {
    ActionKind kind;
    const char *name;
    const Record *record;
    const Entry *entry;
    const ClassConfig *class;
    const Pv *pv;
    Need need;
    uint64_t until; /* past this time the wipe pauses */
    IoLimits limits;
    CryptStep step;
    bool may_format;
    Why why;
    const char *message;
} Action;

/* What a status is about. Any of these may be NULL. */
typedef struct Subject {
    const Record *record;
    const Entry *entry;   /* the recorded storage, wherever it is */
    const Entry *at_path; /* whatever the record's path leads to */
    const Pv *pv;
    bool located; /* discovery has finished looking for the storage */
} Subject;

typedef struct PoolStep {
    const Entry *pool;
    bool only_look;
    PoolOp op;
} PoolStep;

/* A task that no plan names must stop. */
typedef struct TaskOrder {
    const Entry *pool;
    const Entry *volume; /* for TASK_MKFS */
    PoolTask task;
    bool may_start;
} TaskOrder;

typedef struct DiskStanding {
    const Entry *pool;
    PoolStanding standing;
} DiskStanding;

/* A change to a growing claim's status. */
typedef struct ClaimUpdate {
    const Claim *claim;
    Resize resize;
    uint64_t size; /* of its volume */
    const char *message;
} ClaimUpdate;

/* A Warning for a claim. */
typedef struct ClaimRefusal {
    const Claim *claim;
    const char *reason;
    const char *message;
    bool hand_back;
    bool misleading; /* by the published figures it fits, so the scheduler would choose this node again */
} ClaimRefusal;

typedef enum ContentStep {
    CONTENT_READY,   /* snapshot */
    CONTENT_FAILED,  /* message */
    CONTENT_CONFIRM, /* before its snapshot is dropped */
    CONTENT_LET_GO,
} ContentStep;

/* A write to a VolumeSnapshotContent. */
typedef struct ContentUpdate {
    const Content *content;
    ContentStep step;
    const PoolVolume *snapshot;
    const char *message;
} ContentUpdate;

typedef struct Plan {
    LedgerChange change;
    Action *actions;
    size_t action_count;
    VolumeStatus *volumes;
    Subject *subjects; /* one for each volume */
    size_t volume_count;
    PoolCapacity *pools; /* one for each dynamic class that applies to this node */
    size_t pool_count;
    PoolStep *steps;
    size_t step_count;
    TaskOrder *tasks;
    size_t task_count;
    DiskStanding *standings; /* a disk that has none is ROLE_FOREIGN */
    size_t standing_count;
    ClaimUpdate *updates;
    size_t update_count;
    ClaimRefusal *refusals;
    size_t refusal_count;
    ContentUpdate *content_updates;
    size_t content_update_count;
    SnapshotStatus *snapshots;
    size_t snapshot_count;
    uint64_t wake;    /* when to plan again if nothing happens; UINT64_MAX for never */
    bool incomplete;  /* the snapshot was narrowed, but some rule needs all volumes; the plan is of no use */
    bool provisional; /* it rests on something that is about to change, so its volumes are to be planned again
                       */
    Subject *restless; /* the volumes that may need a step though nothing about them changes */
    size_t restless_count;
    const char *defect; /* the planner asked for a transition that does not exist, so nothing is to be done */
    TextList texts;
} Plan;

void plan_make(const Snapshot *snapshot, Plan *ret);
void plan_clear(Plan *plan);

/* Turns an operator's order into a ledger change, which is empty if it has taken effect, or says why not. */
int plan_order(const Snapshot *snapshot, const ControlRequest *request, LedgerChange *ret, Error *error);

/* Whether the state is of that very task. */
bool task_order_is(const TaskOrder *order, const TaskState *state);

bool class_applies(const Snapshot *snapshot, const ClassConfig *class);

/* What a new PV of the entry gets. */
Encryption encryption_wanted(const Entry *entry);

/* Whether a wipe by that policy may leave more than zeros, or an empty tree. */
bool wipe_leaves_data(const WipePolicy *policy, StorageKind kind);

/* Whether the path is in a directory where the agent keeps links. */
bool path_is_our_link(const Snapshot *snapshot, const char *path);

/* Whether the agent keeps the link at the record's path, as it goes on doing when the class has gone. */
bool record_has_our_link(const Snapshot *snapshot, const Record *record);
