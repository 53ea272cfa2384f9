/* What a claimed volume of a pool needs beyond any other: its limits, and word of a lost copy or a full pool.
 */
#include "agent/plan/dynamic.h"

static IoLimits limits_of(const Volume *volume)
{
    return io_limits_merge(volume->entry->class->io_limits, &volume->record->io_limits);
}

static bool is_throttled(const Volume *volume)
{
    const Entry *entry = volume->entry;
    return entry && entry->from_pool && entry->class->pool->limits_io && has_its_mapping(volume) &&
           entry->storage.finding.verdict == VERDICT_OK;
}

bool plan_throttle(Planner *planner, Volume *volume)
{
    if (!is_throttled(volume))
        return false;
    const StorageClass *storage_class =
        map_get(planner->snapshot->storage_classes, volume->record->storage_class);
    if (storage_class && storage_class->dynamic && !storage_class->parameter_error &&
        !io_limits_equal(&storage_class->io_limits, &volume->record->io_limits)) {
        volume_edit(planner, volume)->io_limits = storage_class->io_limits;
        return true;
    }

    const Throttle *throttle = &volume->entry->throttle;
    const IoLimits limits = limits_of(volume);
    bool same = throttle->known && io_limits_equal(&throttle->limits, &limits);
    planner_wake(planner, throttle->retry.at);
    if (!throttle->running && (!same || (throttle->error && planner->snapshot->now >= throttle->retry.at)))
        planner_act(planner, ACTION_THROTTLE, volume)->limits = limits;
    return false;
}

void say_pool_trouble(Planner *planner, Volume *volume)
{
    const Entry *entry = volume->entry;
    if (!entry || !entry->from_pool)
        return;

    const ThinState *thin = &entry->from_pool->pool->layout.thin;
    if (volume_is_thin(&entry->pool_volume) && thin->fill != FILL_SAFE) {
        say_fill(planner, volume, VOLUME_CLAIMED, thin);
        return;
    }

    const TaskState *state = task_of(entry->from_pool, entry->pool_volume.id);
    bool rebuilds = state && state->task.kind == TASK_REBUILD;
    VolumeCondition condition = entry->pool_volume.condition;
    if (condition == CONDITION_DEGRADED || condition == CONDITION_REBUILDING) {
        volume_say(planner, volume, VOLUME_CLAIMED, WHY_DEGRADED, "the mirror is degraded: %s%s%s%s",
                   condition == CONDITION_DEGRADED ? "it has lost one of its two copies"
                                                   : "its second copy is being made",
                   condition == CONDITION_DEGRADED ? note_withheld_disk(planner, entry->from_pool, NULL) : "",
                   rebuilds && state->error ? "; " : "", rebuilds && state->error ? state->error : "");
        volume->display.progress = rebuilds ? state->progress : (WipeStatus){0};
        return;
    }

    /* The kubelet makes the pods' cgroup when it starts. */
    if (!entry->throttle.error)
        return;
    planner_wake(planner, BOOT_TIME);
    if (planner->snapshot->now >= BOOT_TIME)
        volume_say(planner, volume, VOLUME_CLAIMED, WHY_LIMITS_NOT_APPLIED, "its ioLimits do not hold: %s",
                   entry->throttle.error);
}
