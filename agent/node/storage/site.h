/* One entry, and the work of keeping it current: probes and inspections, each on a worker. */
#pragma once

#include "agent/node/storage/operation.h"
#include "agent/plan/scope.h"
#include "common/wake.h"
#include "discovery/monitor.h"

typedef struct Site Site;

typedef struct PoolList {
    struct Pool **items;
    size_t count;
} PoolList;

typedef struct SiteContext {
    Host *host;
    Workers *workers;
    const char *lock_dir;
    PoolList *pools;
    Monitor *monitor;                                         /* NULL in a dry run */
    Scope *scope;                                             /* likewise */
    Wake wake;                                                /* for what is noted in the scope */
    void (*probed)(Site *site, bool changed, void *userdata); /* may free the site */
    void *userdata;
} SiteContext;

struct Site {
    Entry entry;
    const SiteContext *context;
    char *class_name; /* outlives a reload, which entry.class does not */
    Operation *probe;
    Operation *inspect;
    bool watched;
    bool on_offer; /* the last inspection was for an unclaimed PV, so any write is news */
    bool kept;     /* that PV has data, which the host could mount anywhere */
    bool listed;
};

/* The caller fills in the entry's name and path. */
Site *site_new(const SiteContext *context, EntryOrigin origin, const ClassConfig *class,
               const char *local_path);
void site_free(Site *site);
Site *site_of(const Entry *entry);

/* Looks again if the change may concern this entry. Adds and removes no watch. */
void site_notice(Site *site, const Change *change);

void site_probe(Site *site);

/* `record` may be NULL. */
void site_inspect(Site *site, Need need, const Record *record);

/* For storage that is claimed, or about to be offered or wiped, after which no earlier finding holds. */
void site_forget_inspection(Site *site);

/* Brings the progress of a running inspection up to date. */
void site_refresh(Site *site, uint64_t now);
