/* Starting, continuing and finishing a wipe, once something else has given the right to it. */
#include "agent/plan/planner.h"

#define WIPES_AT_ONCE 32
#define WIPE_STALLED (10 * USEC_PER_SEC)

static const WipeTask *current_task(const Volume *volume)
{
    return volume->task && volume->task->epoch == volume->record->epoch ? volume->task : NULL;
}

static bool is_running(const Volume *volume)
{
    return volume->task && volume->task->running;
}

bool wipe_is_writing(const Volume *volume)
{
    return is_running(volume) && current_task(volume) && volume->task->progress.method;
}

static bool wipe_is_done(const Volume *volume)
{
    const WipeTask *task = current_task(volume);
    return task && !task->running && task->outcome == WIPE_DONE;
}

bool wipe_has_begun(const Volume *volume)
{
    const Record *record = volume->record;
    return record && (record->state == RECORD_WIPED || wipe_is_writing(volume) || wipe_is_done(volume) ||
                      record->position.size > 0);
}

/* It holds for a wipe that has been called off since, too. */
static bool require_recorded(Planner *planner, Volume *volume)
{
    if (!volume->task || !volume->task->unrecorded)
        return true;
    volume_say(planner, volume, VOLUME_WAITING, WHY_ERASURE_UNRECORDED, "its wipe is not on record yet: %s",
               volume->task->unrecorded);
    return false;
}

static bool same_position(const WipePosition *a, const WipePosition *b)
{
    return a->method == b->method && a->size == b->size && a->pass == b->pass && a->offset == b->offset;
}

/* Records what the wipe has flushed. True if it has finished, or nothing else may be planned. */
bool plan_wipe_progress(Planner *planner, Volume *volume)
{
    const WipeTask *task = current_task(volume);
    bool may_be_offered = !record_has_pv(volume->record) && volume->record->state != RECORD_WIPE_ORDERED;
    if (may_be_offered && !require_recorded(planner, volume))
        return true;
    if (!task)
        return false;

    if (wipe_is_done(volume) && !task->unrecorded) {
        volume_apply(planner, volume, EVENT_WIPE_FINISHED);
        volume->edited->proof = task->proof;
        volume->edited->fingerprint = task->fingerprint;
        volume->edited->retain &= volume->record->own_wipe;
        text_set(&volume->edited->ordered_by, NULL);
        return true;
    }
    /* A volume that its pool has not handed out holds nobody's data. */
    if (!task->running && task->outcome == WIPE_REFUSED && task->finding.by_host &&
        !(volume->entry && volume->entry->pool_volume.fresh)) {
        hold_for_writer(planner, volume, task->finding.detail);
        return true;
    }
    /* The agent is stopping, and cannot look again. */
    if (planner->snapshot->stop.reason && !task->running && task->outcome == WIPE_STOPPED &&
        task->fingerprint.known && !volume->record->fingerprint.known)
        volume_edit(planner, volume)->fingerprint = task->fingerprint;
    if (!same_position(&task->position, &volume->record->position))
        volume_edit(planner, volume)->position = task->position;
    return false;
}

static bool stands_in_the_way(const Volume *volume, const Overlap *other)
{
    return record_has_pv(other->volume->record) || is_running(other->volume);
}

static void say_last_failure(Planner *planner, Volume *volume)
{
    const WipeTask *task = current_task(volume);
    if (task && task->outcome == WIPE_REFUSED)
        volume_say_finding(volume,
                           task->finding.verdict == VERDICT_METHOD_UNAVAILABLE ? VOLUME_HELD : VOLUME_WAITING,
                           &task->finding);
    else if (task && task->outcome == WIPE_FAILED)
        volume_say(planner, volume, VOLUME_WAITING, WHY_WIPE_FAILED, "%s", task->finding.detail);
}

static bool require_storage(Planner *planner, Volume *volume)
{
    if (volume->placement == PLACE_IN_DOUBT) {
        volume_say_misplaced(planner, volume, VOLUME_HELD);
        return false;
    }
    if (!volume->entry || volume->placement == PLACE_UNKNOWN) {
        volume_say_misplaced(planner, volume, VOLUME_MISSING);
        return false;
    }
    if (volume->entry->storage.finding.verdict != VERDICT_OK) {
        volume_say_finding(volume, VOLUME_WAITING, &volume->entry->storage.finding);
        return false;
    }

    const Overlap *other = overlap_find(planner, volume, stands_in_the_way);
    if (other)
        volume_say(planner, volume, VOLUME_WAITING, WHY_OVERLAP, "its storage is behind %s (%s) too",
                   other->volume->name, other->volume->path);
    return !other;
}

/* The time is on record, so a restart does not begin it again. */
static bool require_delay_over(Planner *planner, Volume *volume)
{
    const Snapshot *snapshot = planner->snapshot;
    const Record *record = volume->record;
    uint64_t delay = volume->class->wipe_delay_usec;
    if (delay == 0 || record->state == RECORD_WIPING || record->position.size > 0 ||
        volume->entry->pool_volume.fresh)
        return true;

    const Moment now = {.wall = snapshot->wall, .boot = snapshot->boot, .uptime = snapshot->now};
    uint64_t since = record->released.wall > 0 ? moment_by_clock(&record->released, &now) : now.wall;
    if (now.wall >= since + delay)
        return true;
    if (record->released.wall == 0)
        volume_edit(planner, volume)->released = now;
    else if (since != record->released.wall)
        volume_edit(planner, volume)->released.wall = since;

    _cleanup_free_ char *until = clock_format(since + delay);
    volume_say(planner, volume, VOLUME_WAITING, WHY_WIPE_DELAYED,
               "the data of %s is kept until %s, and then wiped",
               record->claim ? record->claim : "its last claim", until);
    volume->display.wipe_at = since + delay;
    planner_wake(planner, snapshot->now + (since + delay - snapshot->wall));
    return false;
}

bool require_wipe_conditions(Planner *planner, Volume *volume)
{
    const Snapshot *snapshot = planner->snapshot;
    bool ordered = volume->record->order == ORDER_WIPE;

    if (!require_no_obstacle(volume, &snapshot->stop) || !require_recorded(planner, volume) ||
        !require_storage(planner, volume))
        return false;
    if (!ordered && !snapshot->node->exists) {
        volume_say(planner, volume, VOLUME_WAITING, WHY_NO_NODE, "the Node %s does not exist",
                   snapshot->node_name);
        return false;
    }
    if (!volume->class && (planner->probing || !ordered)) {
        if (!planner->probing)
            volume_say(planner, volume, VOLUME_WAITING, WHY_NOT_CONFIGURED, "no class says how to wipe %s",
                       volume->record->path);
        return false;
    }
    if (is_running(volume))
        return true;
    if (!ordered && !require_delay_over(planner, volume))
        return false;

    say_last_failure(planner, volume);
    const WipeTask *task = current_task(volume);
    if (task && snapshot->now < task->retry.at) {
        planner_wake(planner, task->retry.at);
        return false;
    }
    planner->activity++;

    /* A change that is under way may be copying it. */
    const Entry *entry = volume->entry;
    if (entry->from_pool && entry->pool_volume.form == FORM_THIN && entry->from_pool->pool->busy)
        return false;
    return !planner->unsettled && planner->wipes < WIPES_AT_ONCE &&
           require_no_upstream_job(planner, volume, volume->record->name);
}

/* No call tells whether a filesystem is frozen, so it shows only as a write that does not return. */
static void say_if_stalled(Planner *planner, Volume *volume)
{
    uint64_t now = planner->snapshot->now;
    uint64_t heard = volume->task->heard;
    if (heard == 0)
        return;
    bool stalled = now >= heard + WIPE_STALLED;
    planner_wake(planner, (stalled ? now : heard) + WIPE_STALLED);
    if (stalled && !volume->blocked)
        volume_say(planner, volume, VOLUME_WAITING, WHY_WIPE_STALLED, "%s does not answer its wipe%s",
                   volume->record->path,
                   volume->entry->storage.kind == STORAGE_TREE ? "; its filesystem may be frozen" : "");
}

void plan_wipe(Planner *planner, Volume *volume, uint64_t until)
{
    const WipeTask *task = current_task(volume);

    if (is_running(volume))
        say_if_stalled(planner, volume);
    if (!is_running(volume)) {
        /* An invalid checkpoint must leave the record before the wipe writes again. */
        if (until <= planner->snapshot->now || volume->edited || !require_untouched(planner, volume))
            return;
        planner->wipes++;
    } else if (!task) {
        return; /* an earlier wipe has yet to stop */
    } else if (task->progress.method) {
        /* An error here comes from the read that confirms the release. Without that read the wipe pauses. */
        if (!volume->blocked)
            volume_show(volume, VOLUME_WIPING);
        volume->display.progress = task->progress;
    } else {
        say_last_failure(planner, volume);
    }
    planner_act(planner, ACTION_WIPE, volume)->until = until;
}
