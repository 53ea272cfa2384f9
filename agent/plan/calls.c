/* Decides when the API server may be asked or told something. */
#include "agent/plan/planner.h"

#include <string.h>

/* Enough to keep the client's connections busy, and few enough that a crash leaves little in doubt. */
#define WRITES_IN_FLIGHT 48
#define JOBS_FRESH (5 * USEC_PER_SEC)

static bool require_idle_name(Planner *planner, Volume *volume, const PvTracker *tracker, const Retry *retry,
                              CallPurpose purpose)
{
    if (retry->failures > 0 && tracker->error)
        volume_say_call_failed(planner, volume, purpose,
                               tracker->unpatchable ? WHY_PATCH_FAILED : WHY_API_ERROR, tracker->error);

    uint64_t from = retry->at > tracker->quiet_until ? retry->at : tracker->quiet_until;
    planner_wake(planner, from);
    return !tracker->busy && planner->snapshot->now >= from;
}

/* The answer to a read by name that is at most `max_age` old. Without one, it asks and returns NULL. */
const Reading *require_reading(Planner *planner, Volume *volume, const char *name, uint64_t max_age,
                               CallPurpose purpose)
{
    const PvTracker *tracker = map_get(planner->snapshot->trackers, name);
    if (tracker && tracker->reading.valid && planner->snapshot->now - tracker->reading.answered < max_age) {
        if (max_age != UINT64_MAX)
            planner_wake(planner, tracker->reading.answered + max_age);
        return &tracker->reading;
    }
    if (!tracker || require_idle_name(planner, volume, tracker, &tracker->read_retry, purpose))
        planner_act(planner, ACTION_READ, volume)->name = name;
    return NULL;
}

/* If this is true, the caller must plan the write. */
bool require_write_turn(Planner *planner, Volume *volume, const PvTracker *tracker, CallPurpose purpose)
{
    if (tracker && !require_idle_name(planner, volume, tracker, &tracker->write_retry, purpose))
        return false;
    planner->activity++;
    if (planner->calls >= WRITES_IN_FLIGHT)
        return false;
    planner->calls++;
    return true;
}

void plan_delete(Planner *planner, Volume *volume, const char *because)
{
    volume_show(volume, VOLUME_PENDING);
    if (volume->pv->terminating && volume->pv->finalizer)
        volume_say(planner, volume, VOLUME_WAITING, WHY_FINALIZER, "the finalizer %s holds the PV",
                   volume->pv->finalizer);
    if (volume->pv->terminating || !require_no_obstacle(volume, &planner->snapshot->stop))
        return;
    if (require_write_turn(planner, volume, volume->tracker, FOR_STEP))
        planner_act(planner, ACTION_DELETE, volume)->message = because;
}

/* A Job of upstream's that still runs would write over our wipe and over the next tenant. */
bool require_no_upstream_job(Planner *planner, Volume *volume, const char *name)
{
    const Snapshot *snapshot = planner->snapshot;
    const JobList *jobs = snapshot->jobs;
    if (!snapshot->config->use_job_for_cleaning || snapshot->dry_run ||
        volume->entry->storage.kind != STORAGE_DEVICE)
        return true;

    _cleanup_free_ char *job = xasprintf("cleanup-%s", name);
    bool running = text_list_contains(&jobs->running, job);
    if (jobs->error)
        volume_say(planner, volume, VOLUME_WAITING, WHY_API_ERROR, "%s", jobs->error);
    else if (running)
        volume_say(planner, volume, VOLUME_WAITING, WHY_UPSTREAM_JOB,
                   "upstream's cleaning Job %s is still running", job);

    if (jobs->asked == 0 || snapshot->now - jobs->asked >= JOBS_FRESH) {
        planner_act(planner, ACTION_LIST_JOBS, volume);
        return false;
    }
    if (!running && !jobs->error)
        return true;
    planner_wake(planner, jobs->asked + JOBS_FRESH);
    return false;
}
