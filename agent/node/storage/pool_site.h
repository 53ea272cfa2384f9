/* A dynamic class's entry: its layout, kept current on workers, and an entry for each of its volumes. */
#pragma once

#include "agent/node/storage/site.h"
#include "agent/plan/plan.h"

/* Gives the site's entry a `pool`. `directory` is where the PVs' paths lie, on the host. */
void pool_site_attach(Site *site, const char *directory);

/* These do nothing for a site that has no pool. */
void pool_site_detach(Site *site);
void pool_site_probed(Site *site, bool changed);
void pool_site_notice(Site *site, const Change *change);
void pool_site_rescan(Site *site);
void pool_site_configure(Site *site);
void pool_site_list(Site *site, uint64_t now, Entry ***entries, size_t *count); /* appends its volumes */

/* Brings each pool's view up to date. False while it is not known which volumes there are. */
bool pools_refresh(const PoolList *pools);

/* Starts the plan's steps, all of one pool's together. */
void pool_sites_follow(const Plan *plan);
