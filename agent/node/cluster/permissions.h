/* Asks the API server whether the agent may do all that it needs to, until the answer is yes. */
#pragma once

#include "agent/node/cluster/cluster.h"

typedef struct Permissions {
    TextList missing; /* such as "patch persistentvolumes" */
    TextList found_missing;
    size_t pending;
    bool unanswered;
    bool granted;
    Retry retry;
} Permissions;

/* Starts a check if one is due. Returns when to call it again. */
uint64_t permissions_reconcile(Permissions *permissions, Cluster *cluster, uint64_t now);

/* A sentence that names what is missing, or NULL. */
char *permissions_problem(const Permissions *permissions);
