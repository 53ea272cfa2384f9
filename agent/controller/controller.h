/* The cluster-wide part: caches of the cluster's objects, and a table of duties that compare them with what
 * should be. Both exist only while this process holds the Lease. */
#pragma once

#include "agent/controller/caches.h"
#include "agent/controller/lease.h"
#include "agent/daemon/daemon.h"
#include "agent/daemon/events.h"
#include "agent/daemon/writer.h"

#define CACHE_BIT(id) (1U << (id))

typedef struct Controller Controller;
typedef struct Shift Shift;

typedef struct Duty {
    /* Does what is due, and returns when to be called again even if nothing changes, or UINT64_MAX. It is
     * also called after a change in one of its caches, a reload, a rescan, and each of its writes. */
    uint64_t (*tend)(Shift *shift, uint64_t now);
    unsigned caches;   /* CACHE_BITs. It runs only while each is current, or optional and refused. */
    uint64_t rest;     /* the least time between two calls */
    size_t state_size; /* of Shift.state */
    void (*reset)(Shift *shift);     /* when the Lease is lost; may be NULL */
    void (*interrupt)(Shift *shift); /* while one of its caches is not current; may be NULL */
} Duty;

/* A duty at work. It lives as long as the process, so it can be the userdata of a request. */
struct Shift {
    const Duty *duty;
    Controller *controller;
    Writer writer;
    void *state;   /* the duty's own; starts out zeroed */
    char *trouble; /* see shift_say() */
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
    Shift *shifts; /* one for each duty */

    bool leading;
    sd_event_source *pass_timer;
    TextList problems; /* why it is not ready */
    char *status_line;
    char *said_config_error;
    uint64_t stop_by; /* 0 until it is told to stop */
};

/* The duties, each in a file of its name. */
extern const Duty duty_label_claims;
extern const Duty duty_return_claims;
extern const Duty duty_report_loops;
extern const Duty duty_keep_driver;
extern const Duty duty_keep_classes;
extern const Duty duty_explain_claims;
extern const Duty duty_clean_nodes;
extern const Duty duty_mark_shared;
extern const Duty duty_check_affinity;

/* duties.c */
void duties_init(Controller *controller);
void duties_begin(Controller *controller); /* on gaining the Lease: starts the caches */
void duties_end(Controller *controller);   /* on losing it: drops them, and each duty's state */
void duties_wake_all(Controller *controller);
void duties_rescan(Controller *controller); /* also tries again what was refused */
bool duties_are_writing(const Controller *controller);

/* Runs those that are due. Returns when to call it again. */
uint64_t duties_run(Controller *controller);

/* Asks for a call of the duty. */
void shift_wake(void *shift);

/* What keeps the duty from its goal, or NULL. Logged when it changes. */
void shift_say(Shift *shift, const char *trouble);

/* A merge patch, or without one a delete, of the version in the cache. The rest is as for writer_send(). */
bool shift_write_claim(Shift *shift, const Claim *claim, json_t *patch, const char *action, const char *done);

/* The same for a PV. */
bool shift_write_pv(Shift *shift, const ClusterPv *pv, json_t *patch, const char *action, const char *done);

/* Warning Events, as for events_warn(). */
void shift_warn_pv(Shift *shift, const ClusterPv *pv, const char *reason, const char *message);
void shift_warn_claim(Shift *shift, const Claim *claim, const char *reason, const char *message);

/* run.c */
void controller_wake(void *controller);
ExitCode controller_run(const Options *options);
