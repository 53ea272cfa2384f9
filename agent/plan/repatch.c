/* Keeps PVs at their base plus the present patches. What that takes was worked out when each was read. */
#include "agent/plan/planner.h"

#include "agent/config/patches.h"

static uint64_t wanted_digest(const Planner *planner, const Pv *pv)
{
    return patches_digest(planner->snapshot->config->patches, "PersistentVolume", pv->name);
}

bool patches_are_due(const Planner *planner, const Row *row)
{
    const Pv *pv = row->pv;
    return pv->owner == PV_OURS && !pv->terminating && !planner->snapshot->stop.reason &&
           pv->patching.applied != wanted_digest(planner, pv);
}

bool patches_need_new_pv(const Planner *planner, const Row *row)
{
    return row->pv->patching.outdated && row->pv->patching.applied == wanted_digest(planner, row->pv);
}

/* The PV as judged by the present patches. After a reload that takes a read, and until then this is NULL. */
static const Pv *require_judged_pv(Planner *planner, Row *row, uint64_t wanted, CallPurpose purpose)
{
    const Pv *read = row->slot->reading.pv;
    if (row->pv->patching.judged == wanted)
        return row->pv;
    if (read && read->patching.judged == wanted &&
        text_equal(read->resource_version, row->pv->resource_version))
        return read;

    /* A reload concerns every PV at once, so these reads take turns as writes do. */
    if (!row->slot->busy && require_write_turn(planner, row, NULL, purpose))
        require_reading(planner, row, row->pv->name, READING_FRESH, purpose);
    return NULL;
}

void plan_repatch(Planner *planner, Row *row, CallPurpose purpose)
{
    if (!patches_are_due(planner, row))
        return;

    const Pv *pv = require_judged_pv(planner, row, wanted_digest(planner, row->pv), purpose);
    if (pv && pv->patching.error)
        row_say_call_failed(planner, row, purpose, WHY_PATCH_FAILED, pv->patching.error);
    else if (pv && pv->patching.update && require_write_turn(planner, row, row->slot, purpose))
        planner_act(planner, ACTION_REPATCH, row)->pv = pv;
}
