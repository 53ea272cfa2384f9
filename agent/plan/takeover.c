/* Storage that had its PV elsewhere: on another node, in an earlier cluster, or on the disk that it was
 * copied from.
 *
 * A bound claim can never name another PV, so the new one must have the old one's name. The agent only
 * reserves the storage and waits. Removing the old PV takes an operator's rights, since nothing that an agent
 * says can prove that it has a disk. */
#include "agent/plan/dynamic.h"

#include <string.h>

#include "agent/config/names.h"

/* The identity in the record of a pool's volume that is yet to be seen. */
#define UNSEEN_VOLUME "pool-volume:"

bool require_reserved_name(Planner *planner, Volume *volume)
{
    const char *name = volume->record ? volume->record->reserved_name : NULL;
    if (!name)
        return true;
    const Reading *reading = require_reading(planner, volume, name, READING_FRESH, FOR_STEP);
    if (!volume->blocked && tracker_pv(map_get(planner->snapshot->trackers, name)))
        volume_say(planner, volume, VOLUME_WAITING, WHY_TAKEOVER,
                   "it is reserved for %s, whose old PV still exists", volume->record->reserved_for);
    return reading && !reading->pv;
}

bool awaits_its_pool(const Volume *volume)
{
    return !volume->entry && volume->record->kind == KIND_POOL_VOLUME && volume->record->reserved_name &&
           !record_has_pv(volume->record);
}

static Volume *find_missing(const Planner *planner, const char *name)
{
    for (Volume *volume = planner->volumes; volume < planner->volumes + planner->volume_count; volume++)
        if (!volume->entry && !volume->dropped && volume->record->kind == KIND_POOL_VOLUME &&
            text_equal(volume->record->name, name))
            return volume;
    return NULL;
}

static void reserve(Record *record, const char *claim, const Heritage *heritage)
{
    text_set(&record->reserved_for, claim);
    text_set(&record->claim, claim);
    text_set(&record->reserved_name, heritage->pv_name);
    if (heritage->root_state)
        text_set(&record->root_state, heritage->root_state);
    if (record->kind == KIND_POOL_VOLUME && heritage->storage_class)
        text_set(&record->storage_class, heritage->storage_class);
    if (record->kind == KIND_POOL_VOLUME && heritage->access_mode)
        text_set(&record->access_mode, heritage->access_mode);
}

bool plan_inheritance(Planner *planner, Volume *volume)
{
    Volume *awaited = volume->record && volume->record->state != RECORD_SUSPECT
                          ? NULL
                          : find_missing(planner, volume->entry->name);
    if (!awaited || !awaits_its_pool(awaited) || awaited->edited || volume->entry->pool_volume.fresh)
        return false;

    const Record *old = awaited->record;
    volume_apply(planner, volume, EVENT_POOL_VOLUME_TAKEN_OVER);
    reserve(volume->edited, old->reserved_for,
            &(Heritage){old->reserved_name, old->storage_class, old->access_mode, old->root_state});
    volume_drop(planner, awaited);
    return true;
}

void plan_strays(Planner *planner, const Volume *disk)
{
    const TextList *strays = &disk->entry->pool->layout.share.strays;
    for (size_t i = 0; i < strays->count; i++) {
        _cleanup_free_ char *name = xasprintf(POOL_VOLUME_PREFIX "%s", strays->items[i]);
        const Volume *awaited = find_missing(planner, name);
        if (!awaited || !awaits_its_pool(awaited) || !require_idle_pool(planner, disk->entry))
            continue;
        PoolOp op = {.kind = POOL_ADOPT_VOLUME, .mark = our_mark(planner, disk->class)};
        memcpy(op.volume.id, strays->items[i], sizeof op.volume.id);
        pool_step(planner, disk->entry, op);
    }
}

/* The disk of a pool that has a volume of that name, whoever it is marked for. */
static const Volume *find_holder(const Planner *planner, const char *name)
{
    const char *id = text_starts_with(name, POOL_VOLUME_PREFIX) ? name + strlen(POOL_VOLUME_PREFIX) : NULL;
    for (const Volume *disk = planner->volumes; id && disk < planner->volumes + planner->volume_count;
         disk++) {
        const PoolLayout *layout = disk->class && disk->entry->pool ? &disk->entry->pool->layout : NULL;
        const PoolMember *member = layout ? layout_find(layout, id) : NULL;
        if (member ? !member->volume.fresh && volume_is_for_claim(&member->volume)
                   : layout && text_list_contains(&layout->share.strays, id))
            return disk;
    }
    return NULL;
}

static Volume *find_named(const Planner *planner, const char *name)
{
    Volume *found = map_get(&planner->volumes_by_pv_name, name);
    for (Volume *volume = planner->volumes; !found && volume < planner->volumes + planner->volume_count;
         volume++)
        if (volume->record && !volume->dropped && text_equal(volume->name, name))
            found = volume;
    return found;
}

/* Whether the record came with the old node's state directory, and names that node's PV. */
static bool has_pv_elsewhere(const Volume *volume)
{
    const Pv *pv = tracker_pv(volume->tracker);
    return pv_is_of(pv, volume->record) && pv->owner == PV_ELSEWHERE && pv->other_node;
}

static int check_takeover(const Volume *volume, const char *claim, Error *error)
{
    const Record *record = volume->record;
    if (wipe_has_begun(volume) || (record && record->state == RECORD_WIPE_ORDERED))
        return error_say(error, EALREADY, "%s is being wiped", volume->name);
    if (record && record->reserved_for && !text_equal(record->reserved_for, claim))
        return error_say(error, EBUSY, "%s is reserved for %s", volume->name, record->reserved_for);
    if (!record || !record_has_pv(record) || has_pv_elsewhere(volume))
        return 0;
    if (!volume->pv)
        return error_say(error, EAGAIN, "the agent is still looking for the PV of %s", volume->name);
    if (volume->pv->claim_uid || record->claim_uid || !record_admits(record, volume->pv))
        return error_say(error, EBUSY, "%s has had the claim %s on this node", volume->name,
                         volume->pv->claim ? volume->pv->claim : "of someone else");
    return 0;
}

static int take_pool_volume(Planner *planner, const Volume *holder, const ControlRequest *request,
                            Error *error)
{
    Volume unseen = {.name = request->name, .class_name = holder->class->name, .path = request->name};
    Volume *volume = find_named(planner, request->name);
    int r = volume ? check_takeover(volume, request->claim, error) : 0;
    if (r < 0 || (volume && volume->pv))
        return r;

    volume = volume ? volume : &unseen;
    volume_apply(planner, volume, EVENT_POOL_VOLUME_TAKEN_OVER);
    if (!volume->record)
        volume->edited->identity =
            (Identity){.kind = IDENTITY_DISK, .primary = xasprintf(UNSEEN_VOLUME "%s", request->name)};
    Heritage heritage = request->heritage;
    heritage.pv_name = request->name;
    reserve(volume->edited, request->claim, &heritage);
    return 0;
}

/* `volume` is what the request names exactly, or NULL. */
int order_takeover(Planner *planner, Volume *volume, const ControlRequest *request, Error *error)
{
    const Heritage *heritage = &request->heritage;
    if (heritage->pv_name && check_object_name(heritage->pv_name))
        return error_say(error, EINVAL, "no PV can have the name %s", heritage->pv_name);
    const Volume *holder = find_holder(planner, request->name);
    if (holder)
        return take_pool_volume(planner, holder, request, error);
    if (!volume || !volume->entry || !volume->class || volume->class->pool)
        return error_say(error, ESTALE, "no class on this node has the storage of %s", request->name);

    int r = check_takeover(volume, request->claim, error);
    if (r < 0)
        return r;
    volume_apply(planner, volume,
                 record_has_pv(volume->record) && !volume->pv ? EVENT_TAKEN_OVER : EVENT_KEEP_ORDERED);
    reserve(volume->edited, request->claim, heritage);
    return 0;
}

static void forget_pools_of(Planner *planner, const Record *record)
{
    for (size_t i = 0; i < record->beneath.count; i++) {
        Volume *pool = map_get(&planner->volumes_by_storage, record->beneath.items[i]);
        if (pool && !pool->entry && !pool->dropped && pool->record->kind == KIND_POOL &&
            !pool->record->disk_id)
            volume_forget(planner, pool);
    }
}

void order_copy(Planner *planner, const Volume *pool)
{
    for (Volume *copy = planner->volumes; copy < planner->volumes + planner->volume_count; copy++) {
        if (!entry_has_storage(copy->entry) || copy->entry->from_pool != pool->entry ||
            record_has_pv(copy->record))
            continue;
        Volume *original = find_missing(planner, copy->entry->name);
        if (!original || original->placement == PLACE_UNKNOWN || original->placement == PLACE_IN_DOUBT)
            continue;
        forget_pools_of(planner, original->record);
        volume_pin(planner, original, &copy->entry->storage);
        if (copy->record)
            volume_drop(planner, copy);
    }
}
