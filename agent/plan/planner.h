/* What the planner's own files share. A row is one volume: a record, an entry, or both.
 *
 * A row's step either edits the record or acts on the stored record, never both (but see ACTION_CREATE), so
 * every action rests on what is already durable.
 *
 * A function that takes a const Planner and Row answers a question. One named require_*() is a step: if its
 * condition does not hold, it plans what would bring that about, gives the row a reason, and returns false or
 * NULL. One named plan_*() that returns a bool says whether it has taken the row's step for this pass. */
#pragma once

#include "agent/model/transition.h"
#include "agent/plan/plan.h"
#include "common/clock.h"

/* A read by name counts as fresh for this long, and lets a wipe write for as long as the lease. */
#define READING_FRESH (2 * USEC_PER_SEC)
#define WIPE_LEASE (5 * USEC_PER_SEC)

/* How long after a change at a PV's path its class, or the search for its disk, may still find the storage.
 */
#define DISK_FINDING_TIME (3 * USEC_PER_SEC)

#define HOLD_FROM_PV "an earlier run of the agent found signs of someone else's data"

typedef enum Placement {
    PLACE_UNKNOWN, /* discovery has not looked yet */
    PLACE_HOME,
    PLACE_MOVED,    /* present, but nothing is at its path */
    PLACE_IN_DOUBT, /* what is at its path may be it */
    PLACE_REPLACED, /* other storage is at its path */
    PLACE_ABSENT,
} Placement;

/* Whether orders apply to a row. */
typedef enum Admission {
    ADMISSION_UNDECIDED,
    ADMISSION_EXCLUDED,
    ADMISSION_CANDIDATE,    /* passed over only for its data or its age, so an order may name it */
    ADMISSION_FOREIGN_POOL, /* an order may take it over or wipe it */
    ADMISSION_VOLUME,       /* ours though it has no record, so `--all` covers it */
} Admission;

/* For people. No decision reads it. */
typedef struct Display {
    VolumeState state;
    const Reason *reason;
    const char *message;
    const char *claim;
    WipeStatus progress;
    PoolStatus pool;
    bool hidden;
} Display;

typedef struct Row {
    const char *name; /* of the PV that it has or would have */
    const char *class_name;
    const char *path;
    const Record *record;
    Record *edited;
    const Entry *entry;
    const Entry *at_path;
    const ClassConfig *class; /* the entry's, if it applies to this node */
    Placement placement;
    const PvSlot *slot;
    const Pv *pv; /* the record's PV as the watch has it */
    const WipeTask *task;

    /* What its step has found. */
    Admission admission;
    bool merged;        /* two records of one storage became one, so both sit this pass out */
    bool dropped;       /* its record is removed or forgotten */
    bool blocked;       /* it cannot go on by itself */
    Verdict blocked_by; /* if the cause is a finding about its storage */
    bool path_taken;    /* by a PV of other storage */
    bool active;        /* it acts, or waits for a time or a turn */
    bool on_offer;
    bool claimed;      /* by a claim that can reach the storage, or is kept from it by a hold */
    bool takes_claims; /* for a pool */

    Display display;
} Row;

/* One of the rows or entries under a key. */
typedef struct Link {
    const struct Link *next;
    Row *row;
    const Entry *entry;
    bool by_path; /* it is not the row's own storage, but the row's PV leads there */
} Link;

/* What it means for a volume if a call to the API server fails. */
typedef enum CallPurpose {
    FOR_STEP,   /* it waits */
    FOR_UPKEEP, /* it is as usable as before, and any other trouble matters more */
    FOR_OTHERS, /* nothing */
} CallPurpose;

typedef struct Planner {
    const Snapshot *snapshot;
    Plan *plan;
    Row *rows;
    size_t row_count;
    uint64_t last_id;

    Map entries_by_path;
    Map entries_by_identifier; /* of Links */
    Map rows_by_pv_name;
    Map rows_by_path;    /* those with a PV */
    Map rows_by_storage; /* by identity key */
    Map taken;           /* of Links: storage that is spoken for */
    Map above_taken;     /* of Links, by each key beneath such storage */
    struct LinkBlock *links;

    bool probing;    /* some entry is yet to be found or probed */
    bool unsettled;  /* some PV's storage is not known yet, so nothing may start */
    size_t calls;    /* API calls in flight or planned */
    size_t wipes;    /* likewise */
    size_t activity; /* counts actions, and waits for a time or a turn */
} Planner;

/* planner.c */
const char *planner_keep(Planner *planner, char *text);
void planner_wake(Planner *planner, uint64_t time);
Action *planner_act(Planner *planner, ActionKind kind, const Row *row);
void row_plan(Planner *planner, Row *row, void (*step)(Planner *planner, Row *row));
Record *row_edit(Planner *planner, Row *row);
NodeRecord *node_edit(Planner *planner);
void row_drop(Planner *planner, Row *row);
void row_apply(Planner *planner, Row *row, RecordEvent event);
void row_forget(Planner *planner, Row *row);
void row_pin(Planner *planner, Row *row, const Storage *storage);
Cordon row_cordon(const Planner *planner, const Row *row);
const Identity *row_identity(const Row *row);
const Storage *row_storage(const Row *row);

/* status.c: why a volume does not go on, and how that is shown. */
void row_show(Row *row, VolumeState state);
void row_say(Planner *planner, Row *row, VolumeState state, Why why, const char *format, ...) _printf_(5, 6);
void row_say_finding(Row *row, VolumeState state, const Finding *finding);
void row_say_call_failed(Planner *planner, Row *row, CallPurpose purpose, Why why, const char *error);
void row_say_misplaced(Planner *planner, Row *row, VolumeState state);
void row_skip(Planner *planner, Row *row, Admission admission, Why why, const char *format, ...)
    _printf_(5, 6);
void row_skip_for(Row *row, Admission admission, const Finding *finding);
bool require_no_obstacle(Row *row, const Obstacle *obstacle);
VolumeStatus row_status(const Planner *planner, const Row *row);

/* calls.c: reads and writes of PVs, one at a time for each name. */
const Reading *require_reading(Planner *planner, Row *row, const char *name, uint64_t max_age,
                               CallPurpose purpose);
bool require_write_turn(Planner *planner, Row *row, const PvSlot *slot, CallPurpose purpose);
void plan_delete(Planner *planner, Row *row, const char *because);
bool require_no_upstream_job(Planner *planner, Row *row, const char *name);

/* inspection.c */
void inspect(Planner *planner, const Row *row, Need need);
bool inspection_applies(const Row *row, Need need);
bool may_inspect_published(const Planner *planner, const Row *row);
void end_inspection(Planner *planner, const Row *row);
const Finding *require_finding(Planner *planner, Row *row, Need need);
const Finding *require_finding_quietly(Planner *planner, const Row *row, Need need);

/* proof.c: an unclaimed PV exists only with proof. */
Proof proof_of_unclaimed(const Row *row);
bool plan_judgement(Planner *planner, Row *row);
void follow_claim(Planner *planner, Row *row);
void record_meet_data(Record *record, const Pv *pv, const Record *other);
bool plan_proof(Planner *planner, Row *row);

/* writers.c: a release gives up only what its claim wrote. */
void hold_for_writer(Planner *planner, Row *row, const char *cause);
void watch_for_writers(Planner *planner, Row *row);
bool require_untouched(Planner *planner, Row *row);
bool require_shared_pvs(Planner *planner, Row *row, uint64_t max_age, CallPurpose purpose);

/* noise.c */
bool plan_noise(Planner *planner, Row *row);

/* settings.c: a PV and its StorageClass. */
bool class_now_retains(const Planner *planner, const Pv *pv);
bool class_settings_changed(const Row *row, const StorageClass *storage_class);
bool plan_policy(Planner *planner, Row *row);

/* repatch.c */
void plan_repatch(Planner *planner, Row *row, CallPurpose purpose);
bool patches_are_due(const Planner *planner, const Row *row);
bool patches_need_new_pv(const Planner *planner, const Row *row);

/* join.c */
void join_index(Planner *planner);
void join_records(Planner *planner);
void join_clear(Planner *planner);
void link_add(Planner *planner, Map *map, const char *key, Link link);
const Entry *storage_at_path(const Planner *planner, const Row *row);
bool entry_is_leftover_link(const Entry *entry);
bool pv_is_of(const Pv *pv, const Record *record);

/* overlap.c */
typedef bool OverlapFilter(const Row *row, const Link *other);
bool has_namesake(const Planner *planner, const Record *record);
void overlap_add(Planner *planner, Row *row);
const Link *overlap_find(const Planner *planner, const Row *row, OverlapFilter *filter);
bool link_is_bound(const Row *row, const Link *other);
const Row *lookalike_in_suspense(const Planner *planner, const Row *row);
bool overlaps_lost_data(const Planner *planner, const Row *row);

/* adopt.c, published.c, released.c, unpublished.c, offer.c, wiping.c */
void plan_adoptions(Planner *planner);
bool plan_learn_identity(Planner *planner, Row *row);
void plan_unwatched(Planner *planner, Row *row);
void plan_published(Planner *planner, Row *row);
void keep_current(Planner *planner, Row *row);
void say_hold(Planner *planner, Row *row, VolumeState state);
void plan_released(Planner *planner, Row *row);
bool release_permits_wipe(const Pv *pv, const Record *record);
void plan_unpublished(Planner *planner, Row *row);
void plan_new_entries(Planner *planner);
void plan_offer(Planner *planner, Row *row);
bool require_settled(Planner *planner, Row *row);
Record *plan_create(Planner *planner, Row *row);
char *offer_name(const Planner *planner, const Row *row);
bool wipe_is_writing(const Row *row);
bool plan_wipe_progress(Planner *planner, Row *row);
bool require_wipe_conditions(Planner *planner, Row *row);
void plan_wipe(Planner *planner, Row *row, uint64_t until);

/* exposure.c */
bool require_exposure(Planner *planner, Row *row);
bool require_storage_class(Planner *planner, Row *row);
const char *mapping_reason_to_withdraw(const Planner *planner, const Row *row);

/* replaced.c: true while the PV's report is out of date. */
bool plan_replacement_report(Planner *planner, Row *row);

/* sharing.c: once every record is planned. */
void plan_sharing(Planner *planner);

/* plan.c */
void planner_run(Planner *planner, const Snapshot *snapshot, Plan *plan);
