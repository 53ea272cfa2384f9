/* What a PV takes from its StorageClass: the reclaim policy and mount options. */
#include "agent/plan/planner.h"

static bool was_made_from(const Pv *pv, const StorageClass *storage_class)
{
    _cleanup_free_ char *settings = class_settings(storage_class);
    return text_equal(settings, pv->class_settings);
}

/* Whether the PV has Delete from a class that has since been made again with Retain. */
bool class_now_retains(const Planner *planner, const Pv *pv)
{
    const StorageClass *storage_class = map_get(planner->snapshot->storage_classes, pv->class_name);
    return storage_class && !storage_class->reclaim_delete && pv->reclaim_delete && !pv->policy_patched &&
           !was_made_from(pv, storage_class);
}

bool class_settings_changed(const Volume *volume, const StorageClass *storage_class)
{
    const Pv *pv = volume->pv;
    if (pv->class_settings || storage_class->mapped_from.count > 0)
        return !was_made_from(pv, storage_class);

    /* Upstream's PVs, and those of earlier releases, tell only their policy. */
    return pv->reclaim_delete != storage_class->reclaim_delete && !pv->policy_patched &&
           !volume->record->retain;
}

/* Keeps Retain wherever an operator asked for it. True if that is the volume's step. */
bool plan_policy(Planner *planner, Volume *volume)
{
    const Record *record = volume->record;
    const Pv *pv = volume->pv;

    /* An unclaimed PV may be replaced, and hands the policy on. A claimed one has it once it is patched. */
    bool retain = pv->claim_uid ? record->retain && pv->reclaim_delete
                                : !pv->reclaim_delete && (record->retain || pv->retained_by_hand);
    if (retain != record->retain) {
        volume_edit(planner, volume)->retain = retain;
        return true;
    }

    /* Any other unclaimed PV is simply replaced. */
    bool due = pv->claim_uid ? retain : (record->used || pv->claim) && class_now_retains(planner, pv);
    if (!due || pv->terminating)
        return false;
    if (require_no_obstacle(volume, &planner->snapshot->stop) &&
        require_write_turn(planner, volume, volume->tracker, FOR_STEP))
        planner_act(planner, ACTION_RETAIN, volume);
    return true;
}
