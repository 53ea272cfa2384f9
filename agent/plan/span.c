/* Classes whose disks share a pool. What one disk does depends on the others, so this follows their own
 * steps. */
#include "agent/plan/dynamic.h"

static void span_clear(Span *span)
{
    free(span->disks);
}

bool shares_pool(const Entry *a, const Entry *b)
{
    return a == b || (a->pool && b->pool && a->class == b->class && *a->pool->layout.share.pool_id &&
                      text_equal(a->pool->layout.share.pool_id, b->pool->layout.share.pool_id));
}

static PoolStanding standing_of(const Planner *planner, const Volume *disk)
{
    const Record *record = disk->record;
    Verdict refusal = disk->entry->refusal.verdict;
    if (!record || record->kind != KIND_POOL || record->state != RECORD_FREE ||
        !text_equal(record->class_name, disk->entry->class->name))
        return (PoolStanding){ROLE_FOREIGN, false};
    bool open = volume_cordon(planner, disk) == CORDON_NONE && !is_withheld_for_health(planner, disk) &&
                (refusal == VERDICT_OK || refusal == VERDICT_SETTLING);
    return (PoolStanding){open ? ROLE_OPEN : ROLE_CLOSED, record->stale};
}

bool disk_is_served(const Planner *planner, const Volume *disk)
{
    return standing_of(planner, disk).role != ROLE_FOREIGN && has_our_mark(planner, disk->entry) &&
           !disk->entry->pool->unreadable && disk->entry->storage.finding.verdict == VERDICT_OK;
}

const PoolMember *span_find(const Span *span, const Volume *disk, VolumeCondition condition)
{
    FOREACH_DISK(other, span) {
        const PoolLayout *layout = &other->entry->pool->layout;
        for (size_t i = 0; shares_pool(disk->entry, other->entry) && i < layout->member_count; i++)
            if (layout->members[i].volume.condition == condition)
                return &layout->members[i];
    }
    return NULL;
}

static Span gather(Planner *planner, const ClassConfig *class)
{
    Span span = {.class = class, .unsure = planner->probing};
    for (Volume *disk = planner->volumes; disk < planner->volumes + planner->volume_count; disk++) {
        const Entry *entry = disk->entry;
        if (!entry || !entry->pool || entry->class != class)
            continue;
        const PoolStanding standing = standing_of(planner, disk);
        *ARRAY_APPEND(span.disks, span.count) = disk;
        *ARRAY_APPEND(planner->plan->standings, planner->plan->standing_count) =
            (DiskStanding){entry, standing};
        span.unsure |= standing.role != entry->pool->standing.role ||
                       standing.stale != entry->pool->standing.stale ||
                       (disk->edited && disk->edited->kind == KIND_POOL) ||
                       (entry_has_storage(entry) && !entry->selected);
    }
    span.unsure &= !planner->snapshot->dry_run;
    return span;
}

static bool is_first_of_its_pool(const Planner *planner, const Span *span, const Volume *disk)
{
    FOREACH_DISK(other, span)
        if (disk_is_served(planner, other) && shares_pool(other->entry, disk->entry))
            return other == disk;
    return false;
}

/* At boot a disk may only be late, so a mirror that is not active yet waits for it. */
static void plan_rebuilds(Planner *planner, const Span *span, const Volume *disk, bool losses_recorded)
{
    const Snapshot *snapshot = planner->snapshot;
    const PoolLayout *layout = &disk->entry->pool->layout;
    for (size_t i = 0; may_act_offline(snapshot) && i < layout->member_count; i++) {
        const PoolVolume *volume = &layout->members[i].volume;
        const TaskState *state = task_of(disk->entry, volume->id);
        bool runs = state && state->running;
        if (volume_is_thin(volume) ||
            (runs ? state->task.kind != TASK_REBUILD
                  : !volume->rebuildable && volume->condition != CONDITION_REBUILDING))
            continue;
        planner_wake(planner, BOOT_TIME);
        bool may_start = !span->unsure && losses_recorded && snapshot->now >= BOOT_TIME &&
                         require_idle_pool_offline(planner, disk->entry);
        plan_task(planner, (TaskOrder){disk->entry, .task = {TASK_REBUILD, *volume}, .may_start = may_start});
    }
}

static void plan_pool_of(Planner *planner, const Span *span, const Volume *first)
{
    bool losses_recorded = plan_lost_disks(planner, span, first);
    FOREACH_DISK(disk, span) {
        if (!disk_is_served(planner, disk) || !shares_pool(disk->entry, first->entry))
            continue;
        follow_disk(planner, span, disk);
        if (disk->entry->pool->layout.damaged && !span->unsure &&
            require_idle_pool_offline(planner, disk->entry))
            pool_step(planner, disk->entry, (PoolOp){.kind = POOL_REPAIR});
        plan_rebuilds(planner, span, disk, losses_recorded);
        plan_strays(planner, disk);
    }
}

/* Whether a blank disk would start a pool of its own though the class has one, or is about to. */
static bool must_wait_to_join(Planner *planner, const Span *span)
{
    const Snapshot *snapshot = planner->snapshot;
    bool waits = span->unsure;
    for (size_t i = 0; snapshot->now < BOOT_TIME && i < planner->volume_count; i++) {
        const Volume *absent = &planner->volumes[i];
        waits |= !absent->entry && absent->record->disk_id &&
                 text_equal(absent->record->class_name, span->class->name);
    }
    planner_wake(planner, waits ? BOOT_TIME : 0);
    return waits;
}

static void plan_span(Planner *planner, const Span *span)
{
    FOREACH_DISK(disk, span)
        if (is_first_of_its_pool(planner, span, disk))
            plan_pool_of(planner, span, disk);
    FOREACH_DISK(disk, span)
        if (pool_is_in_service(planner, disk))
            plan_evacuation(planner, span, disk);

    FOREACH_DISK(disk, span) {
        if (disk->wants_to_join && !must_wait_to_join(planner, span) &&
            require_idle_pool(planner, disk->entry)) {
            pool_step(planner, disk->entry,
                      (PoolOp){.kind = POOL_FORMAT, .mark = our_mark(planner, span->class)});
            return;
        }
    }
}

void plan_spans(Planner *planner)
{
    const Config *config = planner->snapshot->config;
    for (size_t i = 0; i < config->class_count; i++) {
        if (!class_spans_disks(&config->classes[i]))
            continue;
        _cleanup_(span_clear) Span span = gather(planner, &config->classes[i]);
        plan_span(planner, &span);
    }
}
