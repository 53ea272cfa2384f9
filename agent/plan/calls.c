/* Decides when the API server may be asked or told something. */
#include "agent/plan/planner.h"

#include <string.h>

/* Enough to keep the client's connections busy, and few enough that a crash leaves little in doubt. */
#define WRITES_IN_FLIGHT 48
#define JOBS_FRESH (5 * USEC_PER_SEC)

static bool require_idle_name(Planner *planner, Row *row, const PvSlot *slot, const Retry *retry,
                              CallPurpose purpose)
{
    if (retry->failures > 0 && slot->error)
        row_say_call_failed(planner, row, purpose, slot->unpatchable ? WHY_PATCH_FAILED : WHY_API_ERROR,
                            slot->error);

    uint64_t from = retry->at > slot->quiet_until ? retry->at : slot->quiet_until;
    planner_wake(planner, from);
    return !slot->busy && planner->snapshot->now >= from;
}

/* The answer to a read by name that is at most `max_age` old. Without one, it asks and returns NULL. */
const Reading *require_reading(Planner *planner, Row *row, const char *name, uint64_t max_age,
                               CallPurpose purpose)
{
    const PvSlot *slot = map_get(planner->snapshot->slots, name);
    if (slot && slot->reading.valid && planner->snapshot->now - slot->reading.answered < max_age) {
        if (max_age != UINT64_MAX)
            planner_wake(planner, slot->reading.answered + max_age);
        return &slot->reading;
    }
    if (!slot || require_idle_name(planner, row, slot, &slot->read_retry, purpose))
        planner_act(planner, ACTION_READ, row)->name = name;
    return NULL;
}

/* If this is true, the caller must plan the write. */
bool require_write_turn(Planner *planner, Row *row, const PvSlot *slot, CallPurpose purpose)
{
    if (slot && !require_idle_name(planner, row, slot, &slot->write_retry, purpose))
        return false;
    planner->activity++;
    if (planner->calls >= WRITES_IN_FLIGHT)
        return false;
    planner->calls++;
    return true;
}

void plan_delete(Planner *planner, Row *row, const char *because)
{
    row_show(row, VOLUME_PENDING);
    if (row->pv->terminating && row->pv->finalizer)
        row_say(planner, row, VOLUME_WAITING, WHY_FINALIZER, "the finalizer %s holds the PV",
                row->pv->finalizer);
    if (row->pv->terminating || !require_no_obstacle(row, &planner->snapshot->stop))
        return;
    if (require_write_turn(planner, row, row->slot, FOR_STEP))
        planner_act(planner, ACTION_DELETE, row)->message = because;
}

/* A Job of upstream's that still runs would write over our wipe and over the next tenant. */
bool require_no_upstream_job(Planner *planner, Row *row, const char *name)
{
    const Snapshot *snapshot = planner->snapshot;
    const JobList *jobs = snapshot->jobs;
    if (!snapshot->config->use_job_for_cleaning || snapshot->dry_run ||
        row->entry->storage.kind != STORAGE_DEVICE)
        return true;

    _cleanup_free_ char *job = xasprintf("cleanup-%s", name);
    bool running = text_list_contains(&jobs->running, job);
    if (jobs->error)
        row_say(planner, row, VOLUME_WAITING, WHY_API_ERROR, "%s", jobs->error);
    else if (running)
        row_say(planner, row, VOLUME_WAITING, WHY_UPSTREAM_JOB, "upstream's cleaning Job %s is still running",
                job);

    if (jobs->asked == 0 || snapshot->now - jobs->asked >= JOBS_FRESH) {
        planner_act(planner, ACTION_LIST_JOBS, row);
        return false;
    }
    if (!running && !jobs->error)
        return true;
    planner_wake(planner, jobs->asked + JOBS_FRESH);
    return false;
}
