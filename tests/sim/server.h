/* The API server, with the controllers that act on PVs. */
#pragma once

#include "agent/kube/watch.h"
#include "agent/plan/pv.h"
#include "tests/sim/node.h"

#define NODE_NAME "n1"
#define PV_LIMIT 32
#define ARRIVAL_LIMIT (2 * USEC_PER_SEC) /* a request takes effect this soon, or never */

typedef struct Tenant {
    unsigned id;
    bool exists;
    bool let_go;  /* deleted by its user, and not merely lost with a cluster */
    bool excused; /* an operator chose to pass its data on */
    Volume *mounted;
} Tenant;

typedef struct ApiPv {
    json_t *base;   /* as written; the fields below override it */
    json_t *shown;  /* as the watch last had it, or NULL */
    Volume *volume; /* what it really stands for; NULL on another node */
    uint64_t created;

    const char *name;
    const char *path;
    Tenant *claim;
    unsigned uid;
    unsigned version;
    PvPhase phase;
    bool exists;
    bool reserved;
    bool labelled;
    bool reclaim_delete;
    bool terminating;
    bool protected;
    bool held; /* by someone else's finalizer */

    /* What the promises go by. */
    bool untouchable; /* another node's or provisioner's */
    bool stamped;     /* it names its storage */
    bool astray;      /* nothing can tell any more which disk it stood for */
    bool forgotten;
} ApiPv;

extern ApiPv pvs[PV_LIMIT];

#define FOREACH_PV(pv) \
    for (ApiPv * (pv) = pvs; (pv) < pvs + PV_LIMIT; (pv)++) \
        if ((pv)->exists)

typedef enum Collection {
    COLLECTION_PVS,
    COLLECTION_NODES,
    COLLECTION_CLASSES,
    COLLECTION_OTHER,
} Collection;

/* server.c */
void server_reset(void);
ApiPv *server_find(const char *name);
ApiPv *server_create(const json_t *object, Volume *volume);
void server_update(ApiPv *pv);
void server_delete(ApiPv *pv);
void server_set_node(bool exists);

/* Gives every PV a new UID, as a restore from a backup does. */
void server_restore(void);

/* The results are new references. */
json_t *server_list(Collection collection, bool by_label);
KubeOutcome server_handle(KubeMethod method, const char *name, const json_t *body, json_t **ret);

/* client.c: the way between the agent and the server. */
void client_disconnect(void);
void client_publish(Collection collection, KubeEvent event, json_t *object);
void client_stall_watch(uint64_t span);
void client_break_watches(uint64_t span);
void client_cut_off(uint64_t span);
