/* The four promises, judged by what really happened and never by what the agent believes. */
#pragma once

#include "agent/plan/plan.h"
#include "agent/report/status.h"
#include "tests/sim/server.h"

/* How long a wipe may go on after its permission has ended. docs/internals/testing.md states this figure. */
#define GRACE (5 * USEC_PER_SEC)

typedef struct Tally {
    size_t steps;
    size_t offers;
    size_t narrow_plans;
    size_t provisions;
    size_t snapshots;
    size_t copies;
    size_t growths;
    size_t moves;
    size_t rebuilds;
    size_t api_orders;
    size_t tenants;
    size_t keys;
    size_t wipes;
    size_t crashes;
    size_t requests; /* that write */
} Tally;

extern Tally *tally;

/* A line of `localvol status`. */
typedef struct Shown {
    char *name;
    char *identity;
    VolumeState state;
    const Reason *reason;
    Volume *recorded;
    Volume *found;
} Shown;

typedef struct Listing {
    Shown items[64];
    size_t count;
} Listing;

/* Valid until the next call. The agent must be up. */
const Listing *status_read(void);

void promises_check(void);
void promises_check_offer(const ApiPv *pv);
void promises_check_provisioned(const ApiPv *pv, const Tenant *claim);
void promises_check_mark(const Volume *disk, PoolOpKind kind);
void promises_check_freeing(const Volume *volume);
void promises_check_dropping(const Volume *volume, uint32_t lost_cells);
void promises_check_size(const ApiPv *pv, const char *quantity);
void promises_check_write(const ApiPv *pv, KubeMethod method);
void promises_check_wipe(const Volume *volume, const Cell *cell);

void promises_note_wipe(Volume *volume);
void promises_note_claim(const ApiPv *pv);
void promises_note_removal(const ApiPv *pv);
void promises_note_kept(const Volume *volume);
void promises_note_lost(const Volume *volume);

/* scopes.c: for a narrowed snapshot. */
void scopes_check(const Snapshot *snapshot, const Plan *plan);
