/* Where the source of a restore or a clone lies. The agent there decides again, for itself, what may be
 * copied. */
#pragma once

#include "agent/controller/caches.h"

#define COPY_SOURCE_CACHES \
    (1U << CACHE_CLAIMS | 1U << CACHE_PVS | 1U << CACHE_NODES | 1U << CACHE_CLASSES | 1U << CACHE_CONTENTS | \
     1U << CACHE_SNAPSHOTS)

/* How the controller's Events about a source begin. */
#define SOURCE_FAULT_LEAD "its data source "

typedef struct CopySource {
    const Node *node;  /* NULL while that is not known */
    const char *fault; /* why it cannot be copied now, to follow its name; or NULL */
    const char *remedy;
} CopySource;

/* Whether the claim waits for a copy that a thin class could make. */
bool claim_awaits_copy(const Cache *caches, const Config *config, const Claim *claim);

/* For a claim that has a `source`. Reads only claims, PVs, Nodes, contents and snapshots. */
CopySource copy_source_of(const Cache *caches, const Claim *claim);
