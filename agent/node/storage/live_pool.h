/* A dynamic class's entry: its layout, kept current on workers, and an entry for each of its volumes. */
#pragma once

#include "agent/node/storage/live_entry.h"
#include "agent/plan/plan.h"

/* Gives the entry a `pool`. `directory` is where the PVs' paths lie, on the host. */
void live_pool_attach(LiveEntry *live, const char *directory);

/* These do nothing for an entry that has no pool. */
void live_pool_detach(LiveEntry *live);
void live_pool_probed(LiveEntry *live, bool changed);
void live_pool_notice(LiveEntry *live, const Change *change);
void live_pool_rescan(LiveEntry *live);
void live_pool_configure(LiveEntry *live);
void live_pool_list(LiveEntry *live, uint64_t now, Entry ***entries, size_t *count); /* appends its volumes */

/* Brings each pool's view up to date. False while it is not known which volumes there are. */
bool pools_refresh(const PoolList *pools);

/* Whether a change or a task is under way. */
bool pools_are_working(const PoolList *pools);

/* Starts the plan's steps and tasks. */
void live_pools_follow(const PoolList *pools, const Plan *plan);
