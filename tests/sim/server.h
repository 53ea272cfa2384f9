/* The API server, with the controllers that act on PVs. */
#pragma once

#include "agent/kube/watch.h"
#include "agent/model/object.h"
#include "agent/model/pv.h"
#include "tests/sim/node.h"

#define NODE_NAME "n1"
#define POOL_CLASS "p"
#define CLAIM_UID "00000000-0000-4000-8000-%012u" /* of a tenant's id */
#define PV_LIMIT 32
#define ARRIVAL_LIMIT (2 * USEC_PER_SEC) /* a request takes effect this soon, or never */
#define CREATE_LIMIT (34 * USEC_PER_SEC) /* but for a create that gets no answer */

#define CLAIM_NAME "data%u"
#define SNAPSHOT_NAME "snap%u"

/* The namespaces. */
typedef enum Space {
    SPACE_OWN,
    SPACE_OTHER,
    SPACE_COUNT,
} Space;

extern const char *const space_names[SPACE_COUNT];

/* Of a claim or a VolumeSnapshot. Names come round again, as a StatefulSet's do. */
typedef struct Name {
    Space space;
    unsigned number;
} Name;

static inline bool name_equal(Name a, Name b)
{
    return a.space == b.space && a.number == b.number;
}

typedef struct Tenant {
    unsigned id;
    Name name;
    Name source;
    SourceKind source_kind; /* none, a claim or a snapshot */
    bool filesystem;
    unsigned cipher; /* that its pod writes with */
    bool exists;
    bool lasting;   /* a scenario keeps it from being deleted */
    bool let_go;    /* deleted by its user, and not merely lost with a cluster */
    bool excused;   /* an operator chose to pass its data on */
    bool gave_up;   /* at some time, its PV was Released under Delete */
    bool recorded;  /* the agent has seen its claim, and still has its ledger */
    bool intrudes;  /* it was bound to another's data, of which the agent knows */
    uint64_t offer; /* a digest of the mark on its PV */
    uint64_t came;  /* when it took a PV that was on offer */
    Volume *mounted;
    uint64_t size; /* that it asks a pool for; 0 if it took a PV that was on offer */
} Tenant;

typedef struct ApiPv {
    json_t *base;   /* as written; the fields below override it */
    json_t *shown;  /* as the watch last had it, or NULL */
    Volume *volume; /* what it really stands for; NULL on another node */
    uint64_t created;

    const char *name;
    const char *path;        /* to its storage */
    const char *mapped_path; /* NULL unless it is encrypted */
    Tenant *claim;
    unsigned uid;
    unsigned version;
    PvPhase phase;
    bool exists;
    bool reserved;
    bool bound_by_controller;
    bool labelled;
    bool reclaim_delete;
    bool terminating;
    bool protected;
    bool held; /* by someone else's finalizer */

    /* What the promises go by. */
    bool untouchable; /* another node's or provisioner's */
    bool stamped;     /* it names its storage */
    bool astray;      /* nothing can tell any more which disk it stood for */
    bool cleared;     /* of its claimRef, under Delete */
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
    COLLECTION_CLAIMS,
    COLLECTION_CAPACITIES,
    COLLECTION_INVENTORIES,
    COLLECTION_CONTENTS,
    COLLECTION_SNAPSHOTS,
    COLLECTION_COUNT,
} Collection;

/* server.c */
void server_reset(void);
ApiPv *server_find(const char *name);
ApiPv *server_create(const json_t *object, Volume *volume);
uint64_t server_offer_mark(const ApiPv *pv);
void server_update(ApiPv *pv);
void server_delete(ApiPv *pv);
void server_set_node(bool exists);

/* Takes the PV away with no word to any watch. */
void server_lose(ApiPv *pv);

/* Brings back a saved PV, as it was or under a new UID. */
ApiPv *server_revive(const ApiPv *saved, bool new_uid);

/* Gives every PV a new UID, as a restore from a backup does. */
void server_restore(void);

/* The results are new references. */
json_t *server_list(Collection collection, bool by_label);
KubeOutcome server_handle(KubeMethod method, const char *name, const json_t *body, json_t **ret);

/* objects.c. An object never changes once it is put. */
void objects_reset(void);
json_t *objects_in(Collection collection); /* by name, or by namespace/name for claims and snapshots */
char *object_key(Collection collection, const char *namespace, const char *name);
void object_put(Collection collection, json_t *object);
void object_remove(Collection collection, const char *name);
KubeOutcome objects_handle(Collection collection, KubeMethod method, const char *name, const json_t *body);

/* client.c: the way between the agent and the server. */
void client_reset(void);
bool client_is_idle(void);
void client_disconnect(void);
void client_publish(Collection collection, KubeEvent event, json_t *object);
void client_stall_watch(Collection collection, uint64_t span);
void client_break_watches(uint64_t span);
void client_cut_off(uint64_t span);
