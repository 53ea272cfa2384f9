/* Retiring a disk of a shared pool: its volumes move to the other disks one by one, and then it leaves the
 * pool. From there on the rules for any storage apply. */
#include "agent/plan/dynamic.h"

#include "common/quantity.h"

int check_evacuation(Planner *planner, const Volume *disk, Error *error)
{
    const PoolShare *share = &disk->entry->pool->layout.share;
    _cleanup_free_ char *missing = quantity_human(share->shortfall);
    if (share->lost.count > 0)
        return error_say(error, EBUSY, "the pool of %s lacks a disk; bring that back or forget it first",
                         disk->name);
    if (share->shortfall > 0)
        return error_say(
            error, ENOSPC,
            "the other disks lack %s for the volumes on %s%s; add a disk, or delete claims. Nothing was "
            "changed",
            missing, disk->name, note_withheld_disk(planner, disk->entry, disk->entry));
    return 0;
}

static void say_moving(Planner *planner, Volume *disk, const PoolVolume *volume, const TaskState *state,
                       size_t left)
{
    _cleanup_free_ char *name = pool_volume_name(volume);
    if (state && state->error && !state->running) {
        volume_say(planner, disk, VOLUME_WAITING, WHY_MOVE_DELAYED, "cannot move %s: %s", name, state->error);
        return;
    }
    volume_say(planner, disk, VOLUME_CORDONED, WHY_MOVING, "moving %s off it; %zu to go", name, left);
    disk->display.progress = state ? state->progress : (WipeStatus){0};
}

static size_t count_moves(const PoolLayout *layout, size_t first)
{
    size_t count = 0;
    for (size_t i = first; i < layout->member_count; i++)
        count += !volume_is_thin(&layout->members[i].volume);
    return count;
}

/* A volume that cannot be read is passed over, so that the rest are saved. */
static void plan_moves(Planner *planner, const Span *span, Volume *disk)
{
    const PoolLayout *layout = &disk->entry->pool->layout;
    _cleanup_(buffer_clear) Buffer damage = {0};
    bool moving = false;
    for (size_t i = 0; i < layout->member_count; i++) {
        const PoolVolume *volume = &layout->members[i].volume;
        if (volume_is_thin(volume))
            continue; /* it goes with its pool's stores */
        TaskOrder order = {disk->entry, .task = {TASK_MOVE, *volume}};
        const TaskState *state = task_of(disk->entry, volume->id);
        if (state && state->damaged && task_order_is(&order, state)) {
            plan_task(planner, order);
            _cleanup_free_ char *name = pool_volume_name(volume);
            buffer_printf(&damage, "%s%s (%s)", damage.data ? ", " : "", name, state->error);
        } else if (!moving) {
            order.may_start =
                !span->unsure && layout->share.lost.count == 0 && require_idle_pool(planner, disk->entry);
            say_moving(planner, disk, volume, plan_task(planner, order), count_moves(layout, i));
            moving = true;
        }
    }
    if (!moving && damage.data)
        volume_say(planner, disk, VOLUME_WAITING, WHY_MOVE_FAILED,
                   "these volumes are damaged, and stay on it: %s", damage.data);
}

/* The layout may show a move as done while that still clears up. */
static bool has_running_task(const Entry *disk)
{
    const TaskStates *tasks = disk->pool->tasks;
    for (size_t i = 0; tasks && i < tasks->count; i++)
        if (tasks->items[i]->running && tasks->items[i]->disk == disk)
            return true;
    return false;
}

static void plan_leaving(Planner *planner, const Span *span, Volume *disk)
{
    const PoolView *view = disk->entry->pool;
    const PoolShare *share = &view->layout.share;
    const PoolMember *rebuilding = span_find(span, disk, CONDITION_REBUILDING);
    const TaskState *state = rebuilding ? task_of(disk->entry, rebuilding->volume.id) : NULL;
    bool vacant = !view->layout.untidy && !view->busy && !span->unsure && !has_running_task(disk->entry) &&
                  !pool_has_volumes(planner, disk);

    if (state && state->damaged) {
        _cleanup_free_ char *name = pool_volume_name(&rebuilding->volume);
        volume_say(planner, disk, VOLUME_WAITING, WHY_MOVE_FAILED, "%s is damaged: %s", name, state->error);
    } else if (rebuilding) {
        say_moving(planner, disk, &rebuilding->volume, state, 1);
    } else if (vacant && (share->borrowed || share->other_volumes > 0)) {
        volume_say(planner, disk, VOLUME_WAITING, WHY_IN_FOREIGN_GROUP,
                   "it has none of localvol's volumes, but %s",
                   share->other_volumes > 0 ? "it has others" : "its group is someone else's");
    } else {
        if (!view->error)
            volume_say(planner, disk, VOLUME_CORDONED, WHY_MOVING,
                       "its volumes have moved, and it is about to leave its pool");
        else
            volume_say(planner, disk, VOLUME_WAITING, WHY_POOL_FAILED, "%s", view->error);
        if (vacant && require_idle_pool(planner, disk->entry))
            pool_step(planner, disk->entry, (PoolOp){.kind = POOL_LEAVE});
    }
}

void plan_evacuation(Planner *planner, const Span *span, Volume *disk)
{
    const Snapshot *snapshot = planner->snapshot;
    const PoolView *view = disk->entry->pool;
    Cordon cordon = disk->record->cordon;

    /* The disks of a whole node have nowhere to go, and their pool may be wanted elsewhere. */
    disk->leaving = snapshot->ledger->node.cordon >= CORDON_RETIRE
                        ? cordon == CORDON_RETIRE_WIPE && view->layout.member_count == 0
                        : cordon >= CORDON_RETIRE;
    if (!disk->leaving || snapshot->dry_run || view->layout.fault != POOL_SOUND || view->unreadable ||
        (view->error && snapshot->stop.reason) || !require_no_obstacle(disk, &snapshot->stop))
        return;

    if (view->layout.member_count > 0)
        plan_moves(planner, span, disk);
    else if (view->layout.share.lost.count == 0)
        plan_leaving(planner, span, disk);
    if (view->layout.share.lost.count > 0 && !span->unsure)
        volume_say(planner, disk, VOLUME_WAITING, WHY_POOL_INCOMPLETE,
                   "nothing can move while its pool lacks a disk");
}
