/* The planner's part in dynamic provisioning. A pool is a row, and so is each of its volumes: those go
 * through the same life cycle as any other, and are freed where that would offer them anew. */
#pragma once

#include "agent/plan/planner.h"

/* pools.c */
void pool_describe(Planner *planner, Row *row);
void pool_step(Planner *planner, const Entry *pool, PoolOp op);

/* The row of a volume's pool, or NULL. */
Row *pool_row_of(const Planner *planner, const Entry *volume);

/* Whether the pool is on record as this node's and class's, and says so itself. */
bool pool_is_ours(const Planner *planner, const Row *row);

/* Whether a pool on record is not seen to be ours alone, so that only an order by name may erase it. */
bool pool_may_hold_strangers(const Planner *planner, const Row *row);

/* Whether a step may be planned for it now. */
bool require_idle_pool(Planner *planner, const Entry *pool);

/* For a pool's row without a PV. False leaves it to the rules for any storage: it is no pool yet, or is to be
 * erased. Those rules end in plan_format(). */
bool plan_pool(Planner *planner, Row *row);
void plan_format(Planner *planner, Row *row);

bool pool_is_in_service(const Planner *planner, const Row *row);
bool pool_has_volumes(const Planner *planner, const Row *pool);
bool row_lies_on(const Row *row, const Row *pool);

/* Whether its step depends on the rows of its volumes: to be recognised, or to be shown as retired. */
bool pool_needs_its_volumes(const Planner *planner, const Row *row);

/* pool_status.c */
void pools_describe(Planner *planner);

/* carved.c. For a carved volume's row without a PV. False leaves it to the rules for wiping. */
bool plan_carved(Planner *planner, Row *row);

/* Frees a volume that has no PV and whose directory someone has removed. False if it is no such volume. */
bool plan_carved_remains(Planner *planner, Row *row);

/* allot.c */
void plan_claims(Planner *planner);

/* The claim's class if it can be served on this node, else NULL. `ret` says why not, unless it is not ours.
 */
const ClassConfig *class_for_claim(const Snapshot *snapshot, const Claim *claim, Refusal *ret);

/* A StorageClass that draws on the class: the one named `preferred` if that does. */
const StorageClass *storage_class_for(const Snapshot *snapshot, const ClassConfig *class,
                                      const char *preferred);
