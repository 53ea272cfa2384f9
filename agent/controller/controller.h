/* The cluster-wide part: caches of the cluster's objects, and a table of reconcilers that compare them with
 * what should be. Both exist only while this process holds the Lease. */
#pragma once

#include "agent/controller/caches.h"
#include "agent/controller/lease.h"
#include "agent/daemon/daemon.h"
#include "agent/daemon/events.h"
#include "agent/daemon/writer.h"

#define CACHE_BIT(id) (1U << (id))

typedef struct Controller Controller;
typedef struct Reconciler Reconciler;

typedef struct ReconcilerType {
    /* Does what is due, and returns when to be called again even if nothing changes, or UINT64_MAX. It is
     * also called after a change in one of its caches, a reload, a rescan, and each of its writes. */
    uint64_t (*reconcile)(Reconciler *reconciler, uint64_t now);
    unsigned caches;   /* CACHE_BITs. It runs only while each is current, or optional and refused. */
    uint64_t rest;     /* the least time between two calls */
    size_t state_size; /* of Reconciler.state */
    void (*reset)(Reconciler *reconciler);     /* when the Lease is lost; may be NULL */
    void (*interrupt)(Reconciler *reconciler); /* while one of its caches is not current; may be NULL */
} ReconcilerType;

/* A reconciler at work. It lives as long as the process, so it can be the userdata of a request. */
struct Reconciler {
    const ReconcilerType *type;
    Controller *controller;
    Writer writer;
    void *state;                  /* the reconciler's own; starts out zeroed */
    char *trouble;                /* see reconciler_say() */
    ClaimTrouble *claim_troubles; /* as its last call found them */
    size_t claim_trouble_count;
    uint64_t due;
    uint64_t rest_until;
};

typedef struct Feed {
    Controller *controller;
    CacheId id;
} Feed;

struct Controller {
    Daemon daemon; /* its client sends no write outside the Lease's tenure */
    const Config *config;
    Lease lease;
    Events events;
    Cache caches[CACHE_COUNT];
    Feed feeds[CACHE_COUNT];
    Reconciler *reconcilers; /* one for each reconciler */

    TextList silent_nodes; /* whose agents are down, sorted */

    bool leading;
    sd_event_source *pass_timer;
    TextList problems; /* why it is not ready */
    char *status_line;
    char *said_config_error;
    uint64_t stop_by; /* 0 until it is told to stop */
};

/* The reconcilers, each in a file of its name. */
extern const ReconcilerType label_claims_reconciler;
extern const ReconcilerType return_claims_reconciler;
extern const ReconcilerType report_loops_reconciler;
extern const ReconcilerType keep_driver_reconciler;
extern const ReconcilerType keep_classes_reconciler;
extern const ReconcilerType explain_claims_reconciler;
extern const ReconcilerType clean_nodes_reconciler;
extern const ReconcilerType mark_shared_reconciler;
extern const ReconcilerType check_affinity_reconciler;
extern const ReconcilerType notice_silence_reconciler;
extern const ReconcilerType expire_erasures_reconciler;
extern const ReconcilerType keep_contents_reconciler;
extern const ReconcilerType steer_copies_reconciler;

/* reconcilers.c */
void reconcilers_init(Controller *controller);
void reconcilers_begin(Controller *controller); /* on gaining the Lease: starts the caches */
void reconcilers_end(Controller *controller);   /* on losing it: drops them, and each reconciler's state */
void reconcilers_wake_all(Controller *controller);
void reconcilers_rescan(Controller *controller); /* also tries again what was refused */
bool reconcilers_are_writing(const Controller *controller);

/* Adds the claims' troubles, which it borrows until the next call of a reconciler. */
void reconcilers_describe(const Controller *controller, ControllerStatus *status);

/* Runs those that are due. Returns when to call it again. */
uint64_t reconcilers_run(Controller *controller);

/* Asks for a call of the reconciler. */
void reconciler_wake(void *reconciler);

/* What keeps the reconciler from its goal, or NULL. Logged when it changes. */
void reconciler_say(Reconciler *reconciler, const char *trouble);

/* A merge patch, or without one a delete, of the version in the cache. The rest is as for writer_send(). */
bool reconciler_write_claim(Reconciler *reconciler, const Claim *claim, json_t *patch, const char *action,
                            const char *done);

/* The same for a PV. */
bool reconciler_write_pv(Reconciler *reconciler, const ClusterPv *pv, json_t *patch, const char *action,
                         const char *done);

/* Shows the claim in the metrics until the next call of the reconciler. `pv` may be NULL. */
void reconciler_note_claim(Reconciler *reconciler, const Claim *claim, const ClusterPv *pv,
                           const char *reason);

/* Warning Events, as for events_warn(). */
void reconciler_warn_pv(Reconciler *reconciler, const ClusterPv *pv, const char *reason, const char *message);
void reconciler_warn_claim(Reconciler *reconciler, const Claim *claim, const char *reason,
                           const char *message);

/* notice_silence.c */
bool agent_is_down(const Controller *controller, const char *node_name);

/* run.c */
void controller_wake(void *controller);
ExitCode controller_run(const Options *options);
