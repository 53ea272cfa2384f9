/* Slow work in a pool, at most one piece for each volume. */
#include "agent/plan/dynamic.h"

const TaskState *task_of(const Entry *pool, const char *id)
{
    const TaskStates *tasks = pool->pool->tasks;
    for (size_t i = 0; tasks && i < tasks->count; i++)
        if (text_equal(tasks->items[i]->task.volume.id, id))
            return tasks->items[i];
    return NULL;
}

bool task_has_failed(const TaskState *state)
{
    return state && state->error;
}

const TaskState *plan_task(Planner *planner, TaskOrder order)
{
    Plan *plan = planner->plan;
    const char *id = order.task.volume.id;
    for (size_t i = 0; i < plan->task_count; i++)
        if (plan->tasks[i].pool->pool->tasks == order.pool->pool->tasks &&
            text_equal(plan->tasks[i].task.volume.id, id))
            return NULL;

    const TaskState *state = task_of(order.pool, id);
    state = state && task_order_is(&order, state) ? state : NULL;
    if (state)
        planner_wake(planner, state->retry.at);
    order.may_start &=
        !state || (!state->running && !state->damaged && planner->snapshot->now >= state->retry.at);
    *ARRAY_APPEND(plan->tasks, plan->task_count) = order;
    planner->activity++;
    return state;
}

bool task_order_is(const TaskOrder *order, const TaskState *state)
{
    const PoolTask *a = &order->task, *b = &state->task;
    bool about_disk = a->kind == TASK_MOVE || a->kind == TASK_TIDY;
    return a->kind == b->kind && a->size == b->size && text_equal(a->volume.id, b->volume.id) &&
           text_equal(a->volume.uuid, b->volume.uuid) && (!about_disk || order->pool == state->disk);
}

/* A task that is wanted may go on from what it has left behind. One that only waits to be tried again need
 * not.
 */
static bool has_live_task(const Plan *plan, const Entry *pool)
{
    for (const TaskOrder *order = plan->tasks; order && order < plan->tasks + plan->task_count; order++) {
        const TaskState *state = task_of(order->pool, order->task.volume.id);
        if (order->pool->pool->tasks == pool->pool->tasks &&
            (order->may_start || !task_has_failed(state) || state->running))
            return true;
    }
    return false;
}

void plan_tidying(Planner *planner)
{
    const Snapshot *snapshot = planner->snapshot;
    for (Volume *disk = planner->volumes; disk < planner->volumes + planner->volume_count; disk++) {
        if (snapshot->dry_run || snapshot->stop.reason || !pool_is_in_service(planner, disk))
            continue;
        const TaskState *state = task_of(disk->entry, "");
        bool runs = state && state->running && state->disk == disk->entry;
        if ((!disk->entry->pool->layout.untidy && !runs) || has_live_task(planner->plan, disk->entry))
            continue;

        bool may_start = !planner->probing && snapshot->claims && require_idle_pool(planner, disk->entry);
        state = plan_task(planner, (TaskOrder){disk->entry, .task.kind = TASK_TIDY, .may_start = may_start});
        if (task_has_failed(state) && disk->leaving)
            volume_say(planner, disk, VOLUME_WAITING, WHY_POOL_FAILED, "%s", state->error);
    }
}
