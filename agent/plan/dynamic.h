/* The planner's part in dynamic provisioning. A pool is planned as a Volume, and so is each volume in it.
 * Those have the life cycle of a static volume, but are freed where that would be offered again. */
#pragma once

#include "agent/plan/planner.h"

/* pools.c */
void pool_describe(Planner *planner, Volume *volume);
void pool_step(Planner *planner, const Entry *pool, PoolOp op);

/* The pool that the entry was provisioned from, or NULL. */
Volume *pool_of(const Planner *planner, const Entry *entry);

/* Whether the pool is on record as this node's and class's, and says so itself. */
bool pool_is_ours(const Planner *planner, const Volume *volume);

/* Whether a recorded pool may hold data that is not ours. Then only an order that names it may erase it. */
bool pool_may_hold_foreign_data(const Planner *planner, const Volume *volume);

/* Whether a step may be planned for it now. */
bool require_idle_pool(Planner *planner, const Entry *pool);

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

/* pool_status.c */
void pools_describe(Planner *planner);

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
