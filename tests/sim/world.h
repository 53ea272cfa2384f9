/* One schedule: what tenants, operators and bad luck do, and then whether everything settles. */
#pragma once

#include "agent/report/control.h"
#include "tests/sim/promises.h"

/* Each schedule has only some of these, so that each kind also comes thick and undisturbed by the rest. */
typedef enum Fault {
    FAULT_NONE, /* always on */
    FAULT_KILLS,
    FAULT_POWER,
    FAULT_FULL_DISK,
    FAULT_AMNESIA,
    FAULT_REQUESTS,
    FAULT_WATCHES,
    FAULT_HARDWARE,
    FAULT_LINKS,
    FAULT_IO_ERRORS,
    FAULT_CONFIG,
    FAULT_POLICY,
    FAULT_CLAIM_REF,
    FAULT_DELETIONS,
    FAULT_METADATA,
    FAULT_FAILED,
    FAULT_CLUSTER,
    FAULT_ORDERS,
    FAULT_API_ORDERS,
    FAULT_RESTORES,
    FAULT_HOST,
    FAULT_POOLS, /* no fault: there is a dynamic class */
    FAULT_KEYS,  /* classes are encrypted, for a while or throughout, and keys go missing */
    FAULT_THIN,  /* no fault: the dynamic class is thin, and has snapshots and copies. */
    FAULT_COUNT,
} Fault;

/* world.c */
void world_run(void);
void world_run_thin(void); /* whatever the seed */

/* For a scenario: a new world with these faults, in which nothing happens by itself. */
void world_reset(const Fault *faults, size_t count);
bool world_has(Fault fault);
uint64_t world_downtime(void);
bool world_strikes(Fault fault, unsigned odds);

/* Called where a race would matter. May make something happen very soon. */
void world_provoke(void);

/* backup.c */
void backup_reset(void);
void backup_take(void);
void backup_restore(void);

/* health.c: in some schedules, gives the storage that disk to lie on. */
void health_add_disk(Storage *storage, const Identity *identity, unsigned number);

/* host.c */
void host_use(Volume *volume);
void host_lose_power(void);

/* tenants.c */
#define TENANT_LIMIT 256

/* NULL for the host and for strangers. */
Tenant *tenant_by_id(unsigned id);
Tenant *tenant_by_uid(const char *uid);

void tenant_revive(Tenant *claim);
void tenants_reset(void);
void tenant_claim(ApiPv *pv);
void tenant_request(size_t cell_count);

/* For a thin volume. The claim gets a name that no other has. NULL if there are too many. */
Tenant *tenant_ask(Tenant wanted);
void tenant_resize(ApiPv *pv, size_t cell_count);
void tenant_note_status(const json_t *claim);
void tenant_take_provisioned(Tenant *claim, ApiPv *pv);
void tenants_follow_restore(void);
void tenants_excuse(const Volume *volume);
void tenants_give_up(const Volume *volume);
void tenants_lose_power(void);
void tenants_lose_claims(void);

/* operator.c */
void operator_order(ControlCommand command, const Shown *volume); /* NULL for the whole node */
void operator_allow(ControlCommand command, const Shown *volume);
void operator_clear_claim_ref(ApiPv *pv);
void operator_flip_policy(ApiPv *pv);

/* pools.c */
void pool_make_foreign(Volume *disk);
void pool_erase_table(Volume *disk);

/* groups.c */
void groups_reset(void);

/* mirrors.c: before a disk is pulled from a node that runs. */
void mirrors_lose_disk(const Volume *disk);

/* requests.c */
void requests_reset(void);
void requests_send(const char *action); /* about any volume in the status */
void requests_send_again(void);
void requests_note_tenant(const ApiPv *pv);

/* scenarios.c */
typedef struct Scenario {
    const char *name;
    void (*run)(void);
} Scenario;

extern const Scenario scenarios[]; /* up to one with no name */

/* snapshot_users.c */
void snapshot_users_act(void);

/* Deletes every snapshot. One that has no content gets one for that. */
void snapshot_users_clean_up(void);

/* settle.c */
void settle(void);
