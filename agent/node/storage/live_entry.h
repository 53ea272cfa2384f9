/* One entry, and the work of keeping it current: probes and inspections, each on a worker. */
#pragma once

#include "agent/node/storage/operation.h"
#include "agent/plan/scope.h"
#include "common/wake.h"
#include "discovery/monitor.h"

typedef struct LiveEntry LiveEntry;

typedef struct PoolList {
    struct Pool **items;
    size_t count;
} PoolList;

typedef struct EntryContext {
    Host *host;
    Workers *workers;
    const char *node_name;
    const char *state_dir;
    const char *lock_dir;
    const Config *const *config;
    PoolList *pools;
    Monitor *monitor;                                              /* NULL in a dry run */
    Scope *scope;                                                  /* likewise */
    Wake wake;                                                     /* for what is noted in the scope */
    void (*probed)(LiveEntry *live, bool changed, void *userdata); /* may free the entry */
    void *userdata;
} EntryContext;

struct LiveEntry {
    Entry entry;
    const EntryContext *context;
    char *class_name; /* outlives a reload, which entry.class does not */
    Operation *probe;
    Operation *inspect;
    Operation *throttle;
    Operation *crypt;
    char *watched_mapping; /* its node, while that is watched */
    bool watched;
    bool on_offer; /* the last inspection was for an unclaimed PV, so any write is news */
    bool kept;     /* that PV has data, which the host could mount anywhere */
    bool listed;
};

/* The caller fills in the entry's name and path. */
LiveEntry *live_entry_new(const EntryContext *context, EntryOrigin origin, const ClassConfig *class,
                          const char *local_path);
void live_entry_free(LiveEntry *live);
LiveEntry *live_entry_of(const Entry *entry);

/* Looks again if the change may concern this entry. Adds and removes no watch. */
void live_entry_notice(LiveEntry *live, const Change *change);

void live_entry_probe(LiveEntry *live);

/* Takes over the result of a probe that another operation has made, in place of any that is under way. */
void live_entry_take_probe(LiveEntry *live, Storage *storage);

void live_entry_tell_change(const LiveEntry *live);

/* `record` may be NULL. */
void live_entry_inspect(LiveEntry *live, Need need, const Record *record);

/* For storage that is claimed, or about to be offered or wiped, after which no earlier finding holds. */
void live_entry_forget_inspection(LiveEntry *live);

/* Brings the progress of a running inspection up to date. */
void live_entry_refresh(LiveEntry *live, uint64_t now);
