/* Which volumes the next plan must cover, so that a change costs what it touches.
 *
 * Every record and entry is a member, indexed by all through which it could bear on another: its path, PV
 * names and identifiers, and what it is part of. A plan covers the members that have changed or are not at
 * rest, and all that are related to those, however indirectly. For any other volume a plan of everything
 * would do nothing.
 */
#pragma once

#include <sys/queue.h>

#include "agent/plan/plan.h"

#define SCOPE_BUCKETS 4096

/* What the last plan that covered a member showed of it. */
typedef struct LastSeen {
    bool counted;
    VolumeState state;
    char *offered_class; /* for an entry that is on offer */
    uint64_t offered_bytes;
} LastSeen;

typedef struct ScopeMember {
    LIST_ENTRY(ScopeMember) all;
    const Entry *entry; /* NULL for a record */
    uint64_t record_id;
    bool is_pool;
    bool queued;
    bool changed;
    bool gone;
    struct Posting *postings;
    size_t posting_count;
    LastSeen last;
} ScopeMember;

/* A zeroed one is empty. */
typedef struct Scope {
    LIST_HEAD(, ScopeMember) members;
    LIST_HEAD(, Posting) buckets[SCOPE_BUCKETS];

    bool everything;
    ScopeMember **queue;
    size_t queue_count;
    Map names; /* of PVs, each its own key */

    /* What a narrowed snapshot borrows. */
    Ledger ledger;
    Entry **entries;
    Sieve covered;

    size_t states[VOLUME_STATE_COUNT]; /* of all volumes */
} Scope;

/* Each accepts a NULL scope. What has changed is read only when the next plan is made. */
void scope_touch_everything(Scope *scope);
void scope_touch_entry(Scope *scope, const Entry *entry);
void scope_touch_record(Scope *scope, uint64_t id);
void scope_touch_pv(Scope *scope, const char *name);
void scope_forget_entry(Scope *scope, const Entry *entry);

/* For a snapshot with the whole ledger and no entries. Leaves it with the records and entries to plan, or
 * returns false, and leaves it alone, if that is all of them. */
bool scope_narrow(Scope *scope, Snapshot *snapshot);

/* Takes note of the plan that is about to be carried out. The snapshot stays valid. */
void scope_follow(Scope *scope, const Snapshot *snapshot, const Plan *plan);

size_t scope_count_volumes(const Scope *scope);
void scope_clear(Scope *scope);
