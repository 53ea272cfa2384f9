/* A claim that asks for more: its status says so, the volume grows, the status says that, and the PV comes
 * last. The kubelet checks no size, and grows a filesystem as soon as it sees the PV. */
#include "agent/plan/dynamic.h"

#include "common/quantity.h"

static const Claim *growing_claim(const Planner *planner, const Volume *volume)
{
    const Map *growing = planner->snapshot->growing;
    const Claim *claim = growing && volume->pv ? map_get(growing, volume->pv->claim_uid) : NULL;
    return claim && text_equal(claim->volume_name, volume->pv->name) ? claim : NULL;
}

bool require_claim_updated(Planner *planner, const Volume *volume)
{
    const Claim *claim = growing_claim(planner, volume);
    bool updated = planner->snapshot->growing && (!claim || claim->resize == RESIZE_ON_NODE);
    planner->activity += !updated;
    return updated;
}

/* How much larger it is than what its claim gets. */
static uint64_t overhead_of(const Volume *volume)
{
    return volume->record->key_id ? CRYPT_HEADER_SIZE : 0;
}

/* True if the status says so already. */
static bool require_status(Planner *planner, const Volume *volume, const Claim *claim, Resize resize,
                           const char *message)
{
    Plan *plan = planner->plan;
    if (resize != RESIZE_NONE && claim->resize == resize &&
        (claim->allocated == 0 || claim->allocated == claim->size))
        return true;
    *ARRAY_APPEND(plan->updates, plan->update_count) =
        (ClaimUpdate){claim, resize, entry_capacity(volume->entry, volume->record->key_id), message};
    return false;
}

static void warn(Planner *planner, const Claim *claim, const char *reason, const char *message)
{
    *ARRAY_APPEND(planner->plan->refusals, planner->plan->refusal_count) =
        (ClaimRefusal){.claim = claim, .reason = reason, .message = message};
}

static void refuse(Planner *planner, const Volume *volume, const Claim *claim)
{
    const Entry *entry = volume->entry;
    const PoolLayout *layout = &entry->from_pool->pool->layout;
    _cleanup_free_ char *wanted = quantity_human(claim->size);
    _cleanup_free_ char *most =
        quantity_human(entry->pool_volume.size + entry->pool_volume.room - overhead_of(volume));
    const char *cause = layout->share.lost.count > 0         ? "its pool lacks a disk"
                        : layout->thin.fill >= FILL_CRITICAL ? "its thin pool is nearly full"
                        : entry->linked && layout->space.extent == 0
                            ? "a partition grows only into the free space right behind it"
                        : volume_cordon(planner, volume) != CORDON_NONE
                            ? "the disks of its pool that are not cordoned have no more room"
                            : "its pool has no more room";
    const char *message = planner_keep(
        planner,
        xasprintf(
            "the volume cannot grow to %s on the node %s, but to %s at most: %s%s; make room, or lower the "
            "request",
            wanted, planner->snapshot->node_name, most, cause,
            note_withheld_disk(planner, entry->from_pool, NULL)));
    if (require_status(planner, volume, claim, RESIZE_INFEASIBLE, message))
        warn(planner, claim, REASON_RESIZE_FAILED, message);
}

static void plan_enlarging(Planner *planner, Volume *volume, const Claim *claim)
{
    const Entry *entry = volume->entry;
    const PoolView *view = entry->from_pool->pool;
    const TaskState *state = task_of(entry->from_pool, entry->pool_volume.id);
    TaskOrder order = {entry->from_pool, .task = {TASK_GROW, entry->pool_volume,
                                                  pool_round(claim->size) + overhead_of(volume)}};

    /* While a task runs, the room that is shown lacks what that has taken. */
    bool sure = !(state && state->running) && view->known && !view->busy && !planner->probing;
    if (order.task.size - entry->pool_volume.size > entry->pool_volume.room &&
        !(state && state->running && task_order_is(&order, state))) {
        if (sure)
            refuse(planner, volume, claim);
        return;
    }
    if (!require_status(planner, volume, claim, RESIZE_UNDER_WAY, NULL))
        return;

    order.may_start =
        entry->pool_volume.condition == CONDITION_WHOLE && require_idle_pool(planner, entry->from_pool);
    state = plan_task(planner, order);
    const char *trouble = entry->pool_volume.condition != CONDITION_WHOLE ? "it is degraded"
                          : view->layout.fault != POOL_SOUND              ? view->layout.fault_detail
                          : task_has_failed(state)                        ? state->error
                                                                          : NULL;
    if (trouble)
        warn(planner, claim, REASON_RESIZE_DELAYED,
             planner_keep(planner, xasprintf("the volume cannot grow yet: %s", trouble)));
    if (state && state->running)
        volume->display.progress = state->progress;
}

static void plan_one(Planner *planner, Volume *volume)
{
    const Claim *claim = growing_claim(planner, volume);
    const Entry *entry = volume->entry;
    if (!claim || volume->pv->phase != PHASE_BOUND || planner->snapshot->stop.reason)
        return;

    if (!entry || !entry->from_pool || !pool_is_ours(planner, pool_of(planner, entry))) {
        if (claim->resize != RESIZE_ON_NODE && volume->blocked)
            warn(planner, claim, REASON_RESIZE_DELAYED,
                 "the volume cannot grow while its pool is not in service");
        return;
    }
    /* As external-resizer does, a further request waits until the kubelet has met the last. */
    if (claim->resize == RESIZE_ON_NODE)
        return;
    uint64_t size = entry_capacity(entry, volume->record->key_id);
    if (claim->size + overhead_of(volume) > entry->pool_volume.size) {
        plan_enlarging(planner, volume, claim);
    } else if (size + overhead_of(volume) >= entry->pool_volume.size) {
        bool has_filesystem =
            volume->pv->mode == VOLUME_MODE_FILESYSTEM && entry->storage.kind == STORAGE_DEVICE;
        require_status(planner, volume, claim,
                       has_filesystem && size > claim->capacity ? RESIZE_ON_NODE : RESIZE_NONE, NULL);
    }
}

void plan_growth(Planner *planner)
{
    const Map *growing = planner->snapshot->growing;
    for (size_t i = 0; growing && growing->count > 0 && i < planner->volume_count; i++)
        plan_one(planner, &planner->volumes[i]);
}
