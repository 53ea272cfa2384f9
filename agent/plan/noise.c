/* `onExistingData: Wipe`, for new disks that read as noise. */
#include "agent/plan/planner.h"

#define PV_LIST_FRESH USEC_PER_MINUTE

static bool has_pv_elsewhere(const OtherNodes *others, const Storage *storage)
{
    const char *identifier = storage->identity.primary;
    bool named = sieve_may_have(&others->storage, identifier) || sieve_may_have(&others->beneath, identifier);
    for (size_t i = 0; i < storage->beneath.count; i++)
        named |= sieve_may_have(&others->storage, storage->beneath.items[i]);
    return named;
}

/* For a device whose sample has data, and no signature. False if it is to be left as it is. */
bool plan_noise(Planner *planner, Row *row)
{
    const Snapshot *snapshot = planner->snapshot;
    if (row->class->on_existing_data != EXISTING_DATA_WIPE || row->record ||
        row_cordon(planner, row) != CORDON_NONE || overlaps_lost_data(planner, row) ||
        lookalike_in_suspense(planner, row))
        return false;

    if (snapshot->dry_run) {
        row_show(row, VOLUME_WIPING);
        row->display.message = "it has data with no signature, and would be wiped";
    } else if (has_pv_elsewhere(snapshot->other_nodes, &row->entry->storage)) {
        row_skip(planner, row, ADMISSION_CANDIDATE, WHY_USED_ELSEWHERE,
                 "%s has data, and a PV of another node names this disk", row->entry->storage.node);
    } else if (!require_settled(planner, row) || !require_exposure(planner, row) ||
               !require_no_obstacle(row, &snapshot->no_offer)) {
        return true;
    } else if (snapshot->other_nodes->listed == 0 ||
               snapshot->now - snapshot->other_nodes->listed > PV_LIST_FRESH) {
        planner_act(planner, ACTION_LIST_PVS, NULL);
    } else {
        /* As an operator's order, it lapses if the disk leaves, is used or is written to meanwhile. */
        row_apply(planner, row, EVENT_WIPE_ORDERED);
        row->edited->fingerprint = row->entry->inspection.fingerprint;
    }
    return true;
}
