/* What is shown of a pool in service, once its volumes are planned. */
#include "agent/plan/dynamic.h"

#include "common/quantity.h"

PoolSpace pool_space(const Planner *planner, const Volume *disk)
{
    PoolSpace space = space_copy(&disk->entry->pool->layout.space);
    for (size_t i = 0; space.extent > 0 && i < planner->volume_count; i++) {
        const Volume *other = &planner->volumes[i];
        if (other != disk && other->takes_claims && shares_pool(other->entry, disk->entry))
            space_join(&space, &other->entry->pool->layout.space);
    }
    return space;
}

void say_fill(Planner *planner, Volume *volume, VolumeState state, const ThinState *thin)
{
    static const char *const effects[] = {
        [FILL_HIGH] = "writes will fail once it is full",
        [FILL_CRITICAL] = "it takes nothing new, and writes will fail once it is full",
        [FILL_FULL] = "writes that need a new block fail",
    };
    volume_say(planner, volume, state, thin->fill == FILL_FULL ? WHY_THIN_POOL_FULL : WHY_THIN_POOL_FILLING,
               "its thin pool has used %u%% of its data and %u%% of its metadata; %s", thin->data_percent,
               thin->metadata_percent, effects[thin->fill]);
}

static void describe_shared_disk(Planner *planner, Volume *disk)
{
    const PoolLayout *layout = &disk->entry->pool->layout;
    _cleanup_(space_clear) PoolSpace space = pool_space(planner, disk);
    PoolStatus *pool = &disk->display.pool;
    pool->available = layout->space.gap_count > 0 ? layout->space.gaps[0].size : 0;
    pool->largest = disk->takes_claims ? space_largest(&space) : 0;
    if (layout->thin.fill != FILL_SAFE && !disk->display.reason)
        say_fill(planner, disk, VOLUME_WAITING, &layout->thin);
    if (disk->display.reason)
        return;

    _cleanup_free_ char *total = quantity_human(pool->total);
    _cleanup_free_ char *available = quantity_human(pool->available);
    _cleanup_free_ char *largest = quantity_human(pool->largest);
    if (class_is_thin(disk->class)) {
        _cleanup_free_ char *committed = quantity_human(layout->thin.committed);
        disk->display.message = planner_keep(
            planner,
            xasprintf("a disk of %s; its thin pool has %s of volumes and snapshots, and room for %s more",
                      total, committed, largest));
        return;
    }
    disk->display.message = planner_keep(
        planner, xasprintf("a disk of %s with %zu volume%s; %s free, and its pool has room for one of %s",
                           total, pool->volumes, pool->volumes == 1 ? "" : "s", available, largest));
}

static void describe_space(Planner *planner, Volume *volume)
{
    const PoolLayout *layout = &volume->entry->pool->layout;
    PoolStatus *pool = &volume->display.pool;
    *pool = (PoolStatus){.present = true,
                         .total = layout->end - layout->start,
                         .available = space_available(&layout->space),
                         .largest = space_largest(&layout->space),
                         .volumes = layout_count_volumes(layout),
                         .thin = layout->thin};
    pool->unmetered = layout->member_count > 0;
    for (size_t i = 0; pool->unmetered && i < layout->member_count; i++)
        pool->unmetered = layout->members[i].volume.number == 0;

    if (layout->space.extent > 0)
        describe_shared_disk(planner, volume);
    if (volume->display.reason || layout->space.extent > 0)
        return;
    _cleanup_free_ char *total = quantity_human(pool->total);
    _cleanup_free_ char *available = quantity_human(pool->available);
    _cleanup_free_ char *largest = quantity_human(pool->largest);
    volume->display.message = planner_keep(
        planner, xasprintf("a pool of %s with %zu volume%s; %s free, at most %s in one piece", total,
                           pool->volumes, pool->volumes == 1 ? "" : "s", available, largest));
}

/* A dead disk is safe to pull: nothing more can be done to it. */
static bool delays_retirement(const Volume *volume)
{
    return record_has_pv(volume->record) || (volume->display.state != VOLUME_RETIRED &&
                                             volume->display.reason != verdict_reason(VERDICT_UNREADABLE));
}

/* A pool is safe to pull once nothing can be using any of its volumes. Until then it shows what it waits for.
 */
static void describe_retirement(Planner *planner, Volume *pool)
{
    const Volume *occupant = NULL;
    for (size_t i = 0; i < planner->volume_count; i++) {
        const Volume *volume = &planner->volumes[i];
        VolumeState state = volume->display.state;
        if (!volume->dropped && !volume->unlisted && volume_lies_on(volume, pool) &&
            delays_retirement(volume) && (!occupant || state == VOLUME_CLAIMED || state == VOLUME_RETAINED))
            occupant = volume;
    }

    const PoolLayout *layout = &pool->entry->pool->layout;
    size_t count = layout->member_count;
    pool->display.reason = NULL;
    pool->display.message = NULL;
    if (occupant) {
        const Display *obstacle = &occupant->display;
        volume_show(pool, obstacle->state == VOLUME_AVAILABLE ? VOLUME_PENDING : obstacle->state);
        pool->display.claim = obstacle->claim;
        if (obstacle->reason)
            volume_say(planner, pool, obstacle->state, WHY_POOL_OCCUPIED, "its volume %s is %s (%s)",
                       occupant->name, volume_state_names[obstacle->state], obstacle->reason->name);
    } else if (pool->entry->pool->busy || planner->probing || planner->unsettled ||
               planner->snapshot->stop.reason) {
        volume_show(pool, VOLUME_PENDING);
    } else if (layout->fault == POOL_FOREIGN_PARTS) {
        volume_say(planner, pool, VOLUME_RETIRED, WHY_HOLDS_DATA, "%s", layout->fault_detail);
    } else if (layout->share.borrowed || layout->share.other_volumes > 0) {
        volume_say(planner, pool, VOLUME_WAITING, WHY_IN_FOREIGN_GROUP,
                   "others may be using its volume group");
    } else if (count > 0 && layout->thin.exists) {
        volume_say(planner, pool, VOLUME_RETIRED, WHY_HOLDS_DATA,
                   "it has volumes or snapshots that are not wiped");
    } else if (count > 0) {
        volume_say(planner, pool, VOLUME_RETIRED, WHY_HOLDS_DATA, "%zu of its volumes are not wiped", count);
    } else if (layout->space.extent > 0) {
        volume_say(planner, pool, VOLUME_RETIRED, WHY_HOLDS_DATA,
                   "its free space may hold what moves and failed copies have left");
    } else if (layout->stranded > 0) {
        volume_say(planner, pool, VOLUME_RETIRED, WHY_HOLDS_DATA,
                   "it has an .unfinished directory that is not empty");
    } else {
        volume_show(pool, VOLUME_RETIRED);
    }
}

void pools_describe(Planner *planner)
{
    for (Volume *pool = planner->volumes; pool < planner->volumes + planner->volume_count; pool++) {
        if (!pool_is_in_service(planner, pool))
            continue;
        if (volume_cordon(planner, pool) >= CORDON_RETIRE && !pool->edited && !pool->leaving)
            describe_retirement(planner, pool);
        describe_space(planner, pool);
    }
}
