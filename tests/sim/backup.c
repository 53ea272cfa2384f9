/* A cluster that goes back in time, while the node and its disks do not. */
#include <string.h>

#include "tests/sim/contents.h"
#include "tests/sim/rules.h"
#include "tests/sim/world.h"

static struct {
    bool taken;
    ApiPv pvs[PV_LIMIT];
    bool claims[TENANT_LIMIT + 1]; /* by id: whether it existed */
} backup;

void backup_reset(void)
{
    for (size_t i = 0; i < PV_LIMIT; i++)
        json_decref(backup.pvs[i].base);
    memset(&backup, 0, sizeof backup);
}

void backup_take(void)
{
    /* Under a name that the agent no longer has on record, nothing would lead it to such a PV. */
    FOREACH_PV(pv)
    if (!pv->untouchable && !(pv->labelled && pv->stamped))
        return;

    trace("A BACKUP IS TAKEN");
    backup_reset();
    backup.taken = true;
    contents_back_up();
    FOREACH_PV(pv)
    if (!pv->untouchable) {
        backup.pvs[pv - pvs] = *pv;
        json_incref(pv->base);
    }
    for (unsigned id = 1; tenant_by_id(id); id++)
        backup.claims[id] = tenant_by_id(id)->exists;
}

void backup_restore(void)
{
    if (!backup.taken)
        return;
    bool new_uids = one_in(2);
    trace("THE CLUSTER GOES BACK TO THE BACKUP%s", new_uids ? ", WITH NEW UIDS" : "");
    rules_note_ambush();
    client_break_watches(random_span(10 * USEC_PER_SEC));

    FOREACH_PV(pv)
    {
        for (ApiPv *saved = backup.pvs; saved < backup.pvs + PV_LIMIT; saved++)
            saved->forgotten |= saved->uid == pv->uid && pv->forgotten; /* the order is on the node */
        if (!pv->untouchable)
            server_lose(pv);
    }
    for (unsigned id = 1; tenant_by_id(id); id++) {
        Tenant *claim = tenant_by_id(id);
        if (backup.claims[id])
            tenant_revive(claim);
        else
            claim->exists = false;
    }
    for (const ApiPv *saved = backup.pvs; saved < backup.pvs + PV_LIMIT; saved++) {
        const ApiPv *pv = saved->exists ? server_revive(saved, new_uids) : NULL;
        if (pv && pv->exists && pv->claim && pv->claim->exists) {
            promises_note_claim(pv);
            rules_note_claim(pv);
        }
    }
    tenants_follow_restore();
    contents_restore();
    if (new_uids)
        contents_renew();
}
