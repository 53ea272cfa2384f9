/* Logical volumes that only hold on to extents while those are zeroed. */
#include "common/quantity.h"
#include "pool/lvm/session.h"

#define SECURE_ATTEMPTS 3

int session_set_aside(Session *session, const char *name, const Extents *extents, Error *error)
{
    const Step step = {.extents = *extents, .length = extents_total(extents), .width = 1};
    TextList words = words_to_create(session, name, &step, SPREAD_LINEAR, session->group.mark);
    text_list_add(&words, "--activate=n");
    return session_run(session, words, error);
}

/* The lock is not held while it is zeroed. Afterwards its extents are free, and clean. */
static int zero_and_remove(Session *session, const PoolWork *work, const char *name, Error *error)
{
    _cleanup_(text_list_clear) TextList names = lvm_words(name, NULL);
    name = names.items[0];
    int r = session_activate(session, &names, "complete", error);
    const LogicalVolume *lv = map_get(&session->group.lvs_by_name, name);
    if (r < 0 || !lv || !lv->mapping.node)
        return r < 0 ? r : error_say(error, EIO, "%s is not active", name);

    _cleanup_free_ char *node = xstrdup(lv->mapping.node);
    _cleanup_free_ char *uuid = xstrdup(lv->uuid);
    _cleanup_(extents_clear) Extents zeroed = extents_copy(&lv->all);
    session_end(session);
    r = pool_zero_device(session->pool, work, node, uuid, error);
    if (r >= 0)
        r = session_begin(session, error);
    if (r < 0)
        return r;

    lv = map_get(&session->group.lvs_by_name, name);
    if (!lv || !text_equal(lv->uuid, uuid) || !extents_contain(&lv->all, &zeroed) ||
        !extents_contain(&zeroed, &lv->all))
        return error_say(error, ESTALE, "%s has changed", name);
    r = session_remove(session, name, error);
    if (r >= 0)
        extents_add_all(&session->clean, &zeroed);
    extents_keep(&session->clean, &session->group.free);
    return r;
}

static Demand demand_of(const Session *session, const PoolTask *task, const LogicalVolume *lv, uint64_t from)
{
    uint64_t wanted = group_extents_for(&session->group, task->size);
    if (task->kind != TASK_GROW)
        return (Demand){.moves = lv, .from = from};
    return demand_to_grow(lv, session->pool->request->spread,
                          wanted > lv->extent_count ? wanted - lv->extent_count : 0);
}

int session_secure(Session *session, const PoolWork *work, uint64_t from, Allocation *ret, Error *error)
{
    const Group *group = &session->group;
    _cleanup_free_ char *name = xasprintf(NAME_PREFIX "%s" SPARE_SUFFIX, work->task.volume.id);
    for (unsigned attempt = 1;; attempt++) {
        const LogicalVolume *lv = session_find(session, &work->task.volume, error);
        if (!lv)
            return -ESTALE;
        const Demand demand = demand_of(session, &work->task, lv, from);
        bool any_clean_will_do = attempt > 1 || (demand.spread != SPREAD_STRIPE && !lv->striped);
        if (any_clean_will_do && allocate(group, &demand, &session->clean, &session->clean, ret))
            return 0;
        if (!allocate(group, &demand, &group->free, &session->clean, ret))
            return session_lacks_room(session, &demand, error);
        if (extents_contain(&session->clean, &ret->all))
            return 0;
        if (attempt == SECURE_ATTEMPTS)
            return error_say(error, EAGAIN, "others took the space that was zeroed for %s", lv->name);

        int r = session_set_aside(session, name, &ret->all, error);
        allocation_clear(ret);
        if (r >= 0)
            r = zero_and_remove(session, work, name, error);
        if (r < 0)
            return r;
    }
}

int session_lacks_room(const Session *session, const Demand *demand, Error *error)
{
    const Group *group = &session->group;
    uint64_t missing = demand_length(demand) - demand_largest(group, demand, &group->free);
    _cleanup_free_ char *size = quantity_human(missing * group->extent_size);
    return error_say(error, ENOSPC, "the volume group %s lacks %s on its other disks", group->name, size);
}

static const LogicalVolume *find_spare(const Group *group)
{
    FOREACH_LV_OF(lv, group)
        if (lv->condition != CONDITION_LOST &&
            (lv->purpose == PURPOSE_SPARE || lv->purpose == PURPOSE_VACATED))
            return lv;
    return NULL;
}

int session_clear_spares(Session *session, const PoolWork *work, Error *error)
{
    int r = 0;
    for (const LogicalVolume *lv; r >= 0 && (lv = find_spare(&session->group));) {
        _cleanup_free_ char *name = xstrdup(lv->name);
        if (lv->purpose == PURPOSE_VACATED && session->group.borrowed && lv->all.count > 0)
            r = zero_and_remove(session, work, name, error);
        else
            r = session_remove(session, name, error);
    }
    return r;
}
