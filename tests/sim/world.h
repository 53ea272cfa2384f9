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
    FAULT_RESTORES,
    FAULT_HOST,
    FAULT_COUNT,
} Fault;

/* world.c */
void world_run(void);
uint64_t world_downtime(void);
bool world_strikes(Fault fault, unsigned odds);

/* Called where a race would matter. May make something happen very soon. */
void world_provoke(void);

/* backup.c */
void backup_reset(void);
void backup_take(void);
void backup_restore(void);

/* host.c */
void host_use(Volume *volume);
void host_lose_power(void);

/* tenants.c */
#define TENANT_LIMIT 256

/* NULL for the host and for strangers. */
Tenant *tenant_by_id(unsigned id);

/* Names come round again, as a StatefulSet's do. */
unsigned tenant_name(const Tenant *claim);
void tenant_revive(Tenant *claim);
void tenants_reset(void);
void tenant_claim(ApiPv *pv);
void tenants_excuse(const Volume *volume);
void tenants_give_up(const Volume *volume);
void tenants_lose_power(void);
void tenants_lose_claims(void);

/* operator.c */
void operator_order(ControlCommand command, const Shown *volume); /* NULL for the whole node */
void operator_clear_claim_ref(ApiPv *pv);
void operator_flip_policy(ApiPv *pv);

/* settle.c */
void settle(void);
