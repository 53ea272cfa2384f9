/* Keeps PVs at their base plus the present patches. What that takes was worked out when each was read. */
#include "agent/plan/planner.h"

#include "agent/config/patches.h"

static uint64_t wanted_digest(const Planner *planner, const Pv *pv)
{
    return patches_digest(planner->snapshot->config->patches, "PersistentVolume", pv->name);
}

bool patches_are_due(const Planner *planner, const Volume *volume)
{
    const Pv *pv = volume->pv;
    return pv->owner == PV_OURS && !pv->terminating && !planner->snapshot->stop.reason &&
           pv->patching.applied != wanted_digest(planner, pv);
}

bool patches_need_new_pv(const Planner *planner, const Volume *volume)
{
    return volume->pv->patching.outdated &&
           volume->pv->patching.applied == wanted_digest(planner, volume->pv);
}

/* The PV as judged by the present patches. After a reload that takes a read, and until then this is NULL. */
static const Pv *require_judged_pv(Planner *planner, Volume *volume, uint64_t wanted, CallPurpose purpose)
{
    const Pv *read = volume->tracker->reading.pv;
    if (volume->pv->patching.judged == wanted)
        return volume->pv;
    if (read && read->patching.judged == wanted &&
        text_equal(read->resource_version, volume->pv->resource_version))
        return read;

    /* A reload concerns every PV at once, so these reads take turns as writes do. */
    if (!volume->tracker->busy && require_write_turn(planner, volume, NULL, purpose))
        require_reading(planner, volume, volume->pv->name, READING_FRESH, purpose);
    return NULL;
}

void plan_repatch(Planner *planner, Volume *volume, CallPurpose purpose)
{
    if (!patches_are_due(planner, volume))
        return;

    const Pv *pv = require_judged_pv(planner, volume, wanted_digest(planner, volume->pv), purpose);
    if (pv && pv->patching.error)
        volume_say_call_failed(planner, volume, purpose, WHY_PATCH_FAILED, pv->patching.error);
    else if (pv && pv->patching.update && require_write_turn(planner, volume, volume->tracker, purpose))
        planner_act(planner, ACTION_REPATCH, volume)->pv = pv;
}
