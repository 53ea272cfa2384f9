/* Starting, continuing and finishing a wipe, once something else has given the right to it. */
#include "agent/plan/planner.h"

#define WIPES_AT_ONCE 32
#define WIPE_STALLED (10 * USEC_PER_SEC)

static const WipeTask *current_task(const Row *row)
{
    return row->task && row->task->epoch == row->record->epoch ? row->task : NULL;
}

static bool is_running(const Row *row)
{
    return row->task && row->task->running;
}

bool wipe_is_writing(const Row *row)
{
    return is_running(row) && current_task(row) && row->task->progress.method;
}

static bool same_position(const WipePosition *a, const WipePosition *b)
{
    return a->method == b->method && a->size == b->size && a->pass == b->pass && a->offset == b->offset;
}

/* Records what the wipe has flushed. True if it has finished. */
bool plan_wipe_progress(Planner *planner, Row *row)
{
    const WipeTask *task = current_task(row);
    if (!task)
        return false;

    if (!task->running && task->outcome == WIPE_DONE) {
        row_apply(planner, row, EVENT_WIPE_FINISHED);
        row->edited->proof = task->proof;
        row->edited->fingerprint = task->fingerprint;
        row->edited->retain = false;
        return true;
    }
    /* A volume that its pool has not handed out holds nobody's data. */
    if (!task->running && task->outcome == WIPE_REFUSED && task->finding.by_host &&
        !(row->entry && row->entry->volume.fresh)) {
        hold_for_writer(planner, row, task->finding.detail);
        return true;
    }
    /* The agent is stopping, and cannot look again. */
    if (planner->snapshot->stop.reason && !task->running && task->outcome == WIPE_STOPPED &&
        task->fingerprint.known && !row->record->fingerprint.known)
        row_edit(planner, row)->fingerprint = task->fingerprint;
    if (!same_position(&task->position, &row->record->position))
        row_edit(planner, row)->position = task->position;
    return false;
}

static bool stands_in_the_way(const Row *row, const Link *other)
{
    return record_has_pv(other->row->record) || is_running(other->row);
}

static void say_last_failure(Planner *planner, Row *row)
{
    const WipeTask *task = current_task(row);
    if (task && task->outcome == WIPE_REFUSED)
        row_say_finding(row, VOLUME_WAITING, &task->finding);
    else if (task && task->outcome == WIPE_FAILED)
        row_say(planner, row, VOLUME_WAITING, WHY_WIPE_FAILED, "%s", task->finding.detail);
}

static bool require_storage(Planner *planner, Row *row)
{
    if (row->placement == PLACE_IN_DOUBT) {
        row_say_misplaced(planner, row, VOLUME_HELD);
        return false;
    }
    if (!row->entry || row->placement == PLACE_UNKNOWN) {
        row_say_misplaced(planner, row, VOLUME_MISSING);
        return false;
    }
    if (row->entry->storage.finding.verdict != VERDICT_OK) {
        row_say_finding(row, VOLUME_WAITING, &row->entry->storage.finding);
        return false;
    }

    const Link *other = overlap_find(planner, row, stands_in_the_way);
    if (other)
        row_say(planner, row, VOLUME_WAITING, WHY_OVERLAP, "its storage is behind %s (%s) too",
                other->row->name, other->row->path);
    return !other;
}

bool require_wipe_conditions(Planner *planner, Row *row)
{
    const Snapshot *snapshot = planner->snapshot;
    bool ordered = row->record->order == ORDER_WIPE;

    if (!require_no_obstacle(row, &snapshot->stop) || !require_storage(planner, row))
        return false;
    if (!ordered && !snapshot->node->exists) {
        row_say(planner, row, VOLUME_WAITING, WHY_NO_NODE, "the Node %s does not exist", snapshot->node_name);
        return false;
    }
    if (!row->class && (planner->probing || !ordered)) {
        if (!planner->probing)
            row_say(planner, row, VOLUME_WAITING, WHY_NOT_CONFIGURED, "no class says how to wipe %s",
                    row->record->path);
        return false;
    }
    if (is_running(row))
        return true;

    say_last_failure(planner, row);
    const WipeTask *task = current_task(row);
    if (task && snapshot->now < task->retry.at) {
        planner_wake(planner, task->retry.at);
        return false;
    }
    planner->activity++;
    return !planner->unsettled && planner->wipes < WIPES_AT_ONCE &&
           require_no_upstream_job(planner, row, row->record->name);
}

/* No call tells whether a filesystem is frozen, so it shows only as a write that does not return. */
static void say_if_stalled(Planner *planner, Row *row)
{
    uint64_t now = planner->snapshot->now;
    uint64_t heard = row->task->heard;
    if (heard == 0)
        return;
    bool stalled = now >= heard + WIPE_STALLED;
    planner_wake(planner, (stalled ? now : heard) + WIPE_STALLED);
    if (stalled && !row->blocked)
        row_say(planner, row, VOLUME_WAITING, WHY_WIPE_STALLED, "%s does not answer its wipe%s",
                row->record->path,
                row->entry->storage.kind == STORAGE_TREE ? "; its filesystem may be frozen" : "");
}

void plan_wipe(Planner *planner, Row *row, uint64_t until)
{
    const WipeTask *task = current_task(row);

    if (is_running(row))
        say_if_stalled(planner, row);
    if (!is_running(row)) {
        /* A position that is void must be off the record before anything new is written. */
        if (until <= planner->snapshot->now || row->edited || !require_untouched(planner, row))
            return;
        planner->wipes++;
    } else if (!task) {
        return; /* an earlier wipe has yet to stop */
    } else if (task->progress.method) {
        /* An error here is that of the confirming read, for want of which the wipe pauses. */
        if (!row->blocked)
            row_show(row, VOLUME_WIPING);
        row->display.progress = task->progress;
    } else {
        say_last_failure(planner, row);
    }
    planner_act(planner, ACTION_WIPE, row)->until = until;
}
