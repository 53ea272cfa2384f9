/* The planner's part in dynamic provisioning. A pool is planned as a Volume, and so is each volume in it.
 * Those have the life cycle of a static volume, but are freed where that would be offered again. */
#pragma once

#include "agent/plan/planner.h"

/* pools.c */
PoolMark our_mark(const Planner *planner, const ClassConfig *class);
bool has_our_mark(const Planner *planner, const Entry *pool);
void pool_describe(Planner *planner, Volume *volume);
void pool_step(Planner *planner, const Entry *pool, PoolOp op);

/* Why the last step for the volume or snapshot with that id has failed, while it is too soon for another. */
const char *pool_setback(Planner *planner, const Entry *pool, const char *id);

/* The pool that the entry was provisioned from, or NULL. */
Volume *pool_of(const Planner *planner, const Entry *entry);

/* Whether the pool is on record as this node's and class's, and says so itself. */
bool pool_is_ours(const Planner *planner, const Volume *volume);

/* Whether a recorded pool may hold data that is not ours. Then only an order that names it may erase it. */
bool pool_may_hold_foreign_data(const Planner *planner, const Volume *volume);

/* Whether a step may be planned for it now. */
bool require_idle_pool(Planner *planner, const Entry *pool);

/* The same for what only brings recorded volumes back, and so needs no API server. */
bool require_idle_pool_offline(Planner *planner, const Entry *pool);
bool may_act_offline(const Snapshot *snapshot);

/* For the disk or filesystem of a dynamic class. False if it is no pool yet, or is to be erased: then the
 * rules for static storage apply, and end in plan_format(). */
bool plan_pool(Planner *planner, Volume *volume);
void plan_format(Planner *planner, Volume *volume);

bool pool_is_in_service(const Planner *planner, const Volume *volume);
bool pool_has_volumes(const Planner *planner, const Volume *pool);
bool volume_lies_on(const Volume *volume, const Volume *pool);

/* Whether the pool's step depends on how its volumes were planned: to be recognised, or to be shown as
 * retired. */
bool pool_needs_its_volumes(const Planner *planner, const Volume *volume);

/* The disks of one class that spans them. As a rule they are one pool, but one that was taken over adds
 * another.
 */
typedef struct Span {
    const ClassConfig *class;
    Volume **disks;
    size_t count;
    bool unsure; /* the layouts do not go by the records yet, so a disk may only seem to be lost */
} Span;

#define FOREACH_DISK(disk, span) \
    for (Volume **disk##_at = (span)->disks, *(disk); \
         disk##_at && disk##_at < (span)->disks + (span)->count && ((disk) = *disk##_at); disk##_at++)

/* span.c: once every volume is planned. */
void plan_spans(Planner *planner);
bool shares_pool(const Entry *a, const Entry *b);

/* Whether the disk is on record as ours, and its layout says so. It takes no API server to tell. */
bool disk_is_served(const Planner *planner, const Volume *disk);

/* The first volume of the disk's pool that is in that condition, or NULL. */
const PoolMember *span_find(const Span *span, const Volume *disk, VolumeCondition condition);

/* lost_disks.c */

/* The record of another disk that had this one's place in its pool, or NULL. */
const Record *find_predecessor(const Planner *planner, const Volume *volume);
bool may_succeed(const Planner *planner, const Volume *volume, const Record *predecessor);
void record_pool_disk(Planner *planner, Volume *volume, const Record *predecessor);

/* For the record of such a disk that is not here. False if the rules for any storage apply. */
bool plan_absent_disk(Planner *planner, Volume *volume);

/* For the first disk of a pool. True once the ledger knows each disk that its mirrors go on without. */
bool plan_lost_disks(Planner *planner, const Span *span, const Volume *first);
void follow_disk(Planner *planner, const Span *span, Volume *disk);
/* Whether the volume's pool lacks disks, and an operator has forgotten them all. */
bool is_given_up(const Planner *planner, const Entry *volume);

int check_forgetting(const Planner *planner, const Volume *volume, Error *error);

/* evacuation.c */
void plan_evacuation(Planner *planner, const Span *span, Volume *disk);
int check_evacuation(Planner *planner, const Volume *disk, Error *error);

/* tasks.c */

/* NULL unless a task for that volume runs or has failed. */
const TaskState *task_of(const Entry *pool, const char *id);

/* Names the task, unless this plan has another for its volume. Gives its state, or NULL if it has none yet.
 */
const TaskState *plan_task(Planner *planner, TaskOrder order);
bool task_has_failed(const TaskState *state);
void plan_tidying(Planner *planner);

/* takeover.c */
int order_takeover(Planner *planner, Volume *volume, const ControlRequest *request, Error *error);

/* Whether a takeover has put a pool's volume on record that is yet to be seen. Only its name will tell it. */
bool awaits_its_pool(const Volume *volume);

/* For a pool's volume that has just been seen. True if it has taken the place of such a record. */
bool plan_inheritance(Planner *planner, Volume *volume);

/* For a disk of a borrowed group: marks as ours the volumes that such records wait for. */
void plan_strays(Planner *planner, const Volume *disk);

/* Takes the pool's volumes for the missing ones of the same names. */
void order_copy(Planner *planner, const Volume *pool);

/* growth.c */
void plan_growth(Planner *planner);

/* pool_status.c */

/* Where a new volume of the disk's pool could go. */
PoolSpace pool_space(const Planner *planner, const Volume *disk);
void pools_describe(Planner *planner);
void say_fill(Planner *planner, Volume *volume, VolumeState state, const ThinState *thin);

/* pool_volume.c. For a pool's volume without a PV. False leaves it to the rules for wiping. */
bool plan_pool_volume(Planner *planner, Volume *volume);

/* Frees a volume that has no PV and whose directory someone has removed. False if it is no such volume. */
bool plan_freed_pool_volume(Planner *planner, Volume *volume);

/* allocate.c */
void plan_claims(Planner *planner);

/* The claim's class if it can be served on this node, else NULL. `ret` says why not, unless it is not ours.
 */
const ClassConfig *class_for_claim(const Snapshot *snapshot, const Claim *claim, Refusal *ret);

/* A StorageClass that draws on the class: the one named `preferred` if that does. */
const StorageClass *storage_class_for(const Snapshot *snapshot, const ClassConfig *class,
                                      const char *preferred);

/* origins.c: what snapshots and copies are made of. */
typedef struct Origin {
    const PoolVolume *volume; /* NULL if there is none */
    const Volume *disk;       /* whose layout lists it */
} Origin;

/* A thin volume or a snapshot, whoever's its pool is. One in a pool of ours comes first. */
Origin find_thin(const Planner *planner, const char *id);

/* Why the volume may not be copied for that namespace, or NULL. `key` is any namespace/name in it. */
const char *check_origin_volume(Planner *planner, Origin origin, const char *key);

/* The last step before an origin that has passed its check is copied. True for none, and for a snapshot. */
bool require_origin_confirmed(Planner *planner, Origin origin);

/* What a claim that wants a copy is to get one of. Without that, `ret` says why, unless it is only too early.
 */
Origin find_origin(Planner *planner, const Claim *claim, const ClassConfig *class, Refusal *ret);

/* contents.c */
void plan_contents(Planner *planner);

/* Of the snapshot that it has or is to get, or NULL. */
const char *content_snapshot_id(const Content *content);
