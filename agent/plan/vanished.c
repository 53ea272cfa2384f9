/* A spare disk or a pool that leaves the node holds nobody's data, but someone should know. Its record stays
 * only to say so: storage that returns is taken for new. */
#include "agent/plan/dynamic.h"

typedef enum Absence {
    ABSENCE_UNKNOWN,
    ABSENCE_MEANT, /* someone has taken it out of its class */
    ABSENCE_REAL,
} Absence;

static Absence judge_absence(Planner *planner, const Volume *volume)
{
    const Snapshot *snapshot = planner->snapshot;
    const Record *record = volume->record;

    /* A weak identity ends with each boot. */
    if (volume->entry || record->kind == KIND_POOL_VOLUME || record->identity.weak || record->disk_id ||
        volume->placement != PLACE_ABSENT)
        return ABSENCE_MEANT;
    if (record->identity.kind == IDENTITY_FILESYSTEM)
        return volume->at_path && volume->at_path->class ? ABSENCE_REAL : ABSENCE_MEANT;

    planner_act(planner, ACTION_SEEK, volume);
    for (size_t i = 0; i < snapshot->sought_count; i++)
        if (snapshot->sought[i].record_id == record->id)
            return snapshot->sought[i].on_node ? ABSENCE_MEANT : ABSENCE_REAL;
    return record->vanished ? ABSENCE_REAL : ABSENCE_UNKNOWN;
}

bool plan_vanished(Planner *planner, Volume *volume)
{
    const Record *record = volume->record;
    Absence absence = judge_absence(planner, volume);
    if (absence != ABSENCE_REAL)
        return absence == ABSENCE_UNKNOWN;

    if (!record->vanished)
        volume_edit(planner, volume)->vanished = true;
    volume->display.claim = NULL;
    volume_say_misplaced(planner, volume, VOLUME_MISSING);
    if (volume->display.reason == why_reason(WHY_STORAGE_MISSING))
        volume_say(planner, volume, VOLUME_MISSING, WHY_SPARE_MISSING, "the %s %s is gone",
                   record->kind == KIND_POOL ? "pool" : "spare volume", record->path);
    return true;
}
