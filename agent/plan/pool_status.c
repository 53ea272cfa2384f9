/* What is shown of a pool in service, once its volumes are planned. */
#include "agent/plan/dynamic.h"

#include "common/quantity.h"

static void describe_space(Planner *planner, Row *row)
{
    const PoolLayout *layout = &row->entry->pool->layout;
    PoolStatus *pool = &row->display.pool;
    *pool = (PoolStatus){.present = true,
                         .total = layout->end - layout->start,
                         .available = space_available(&layout->space),
                         .largest = space_largest(&layout->space),
                         .volumes = layout->member_count};

    if (row->display.reason)
        return;
    _cleanup_free_ char *total = quantity_human(pool->total);
    _cleanup_free_ char *available = quantity_human(pool->available);
    _cleanup_free_ char *largest = quantity_human(pool->largest);
    row->display.message = planner_keep(
        planner, xasprintf("a pool of %s with %zu volume%s; %s free, at most %s in one piece", total,
                           pool->volumes, pool->volumes == 1 ? "" : "s", available, largest));
}

/* One that has died is as safe to pull as it will ever be. */
static bool delays_retirement(const Row *row)
{
    return record_has_pv(row->record) || (row->display.state != VOLUME_RETIRED &&
                                          row->display.reason != verdict_reason(VERDICT_UNREADABLE));
}

/* A pool is safe to pull once nothing can be using any of its volumes. Until then it shows what it waits for.
 */
static void describe_retirement(Planner *planner, Row *pool)
{
    const Row *occupant = NULL;
    for (size_t i = 0; i < planner->row_count; i++) {
        const Row *row = &planner->rows[i];
        VolumeState state = row->display.state;
        if (!row->dropped && !row->display.hidden && row_lies_on(row, pool) && delays_retirement(row) &&
            (!occupant || state == VOLUME_CLAIMED || state == VOLUME_RETAINED))
            occupant = row;
    }

    const PoolLayout *layout = &pool->entry->pool->layout;
    size_t count = layout->member_count;
    pool->display.reason = NULL;
    pool->display.message = NULL;
    if (occupant) {
        const Display *obstacle = &occupant->display;
        row_show(pool, obstacle->state == VOLUME_AVAILABLE ? VOLUME_PENDING : obstacle->state);
        pool->display.claim = obstacle->claim;
        if (obstacle->reason)
            row_say(planner, pool, obstacle->state, WHY_POOL_OCCUPIED, "its volume %s is %s (%s)",
                    occupant->name, volume_state_names[obstacle->state], obstacle->reason->name);
    } else if (pool->entry->pool->busy || planner->probing || planner->unsettled ||
               planner->snapshot->stop.reason) {
        row_show(pool, VOLUME_PENDING);
    } else if (layout->fault == POOL_STRANGERS) {
        row_say(planner, pool, VOLUME_RETIRED, WHY_HOLDS_DATA, "%s", layout->fault_detail);
    } else if (count > 0) {
        row_say(planner, pool, VOLUME_RETIRED, WHY_HOLDS_DATA, "%zu of its volumes are not wiped", count);
    } else if (layout->stranded > 0) {
        row_say(planner, pool, VOLUME_RETIRED, WHY_HOLDS_DATA,
                "it has an .unfinished directory that is not empty");
    } else {
        row_show(pool, VOLUME_RETIRED);
    }
}

void pools_describe(Planner *planner)
{
    for (Row *pool = planner->rows; pool < planner->rows + planner->row_count; pool++) {
        if (!pool_is_in_service(planner, pool))
            continue;
        if (row_cordon(planner, pool) >= CORDON_RETIRE && !pool->edited)
            describe_retirement(planner, pool);
        describe_space(planner, pool);
    }
}
