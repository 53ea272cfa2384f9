/* Gives a mirror a new copy. md reads that only where it is in sync, so its extents need not be clean. */
#include "common/clock.h"
#include "discovery/mapper.h"
#include "pool/lvm/session.h"

#define POLL_USEC (200 * USEC_PER_MSEC)
#define IDLE_POLLS 25 /* md begins a moment after the table is loaded */

static bool is_in_sync(const MirrorStatus *status)
{
    return status->health[0] == 'A' && status->health[1] == 'A' && status->done >= status->total;
}

static int watch(dev_t mirror, uint64_t size, const PoolWork *work, Error *error)
{
    unsigned idle = 0;
    work->progress->total_bytes = size;
    for (MirrorStatus status; mapper_mirror_status(mirror, &status) && !is_in_sync(&status);
         usleep(POLL_USEC)) {
        if (leg_has_failed(status.health[0]) || leg_has_failed(status.health[1]))
            return error_say(error, EIO, "a copy of the mirror failed while it was brought up to date");
        idle = status.idle ? idle + 1 : 0;
        if (idle == IDLE_POLLS)
            return error_say(error, EBADMSG, "the mirror's only copy cannot be read");
        if (work->progress->cancelled)
            return error_say(error, ECANCELED, "the wait for the mirror was stopped");
        if (status.total > 0)
            work->progress->done_bytes =
                (uint64_t)((double)size * (double)status.done / (double)status.total);
    }
    return 0;
}

int mirror_await_sync(Session *session, const PoolWork *work, Error *error)
{
    MirrorStatus status;
    const LogicalVolume *lv = session_find(session, &work->task.volume, error);
    if (!lv)
        return -ESTALE;
    if (!lv->mirror || !lv->mapping.node ||
        (mapper_mirror_status(lv->mapping.number, &status) && is_in_sync(&status)))
        return 0;

    dev_t number = lv->mapping.number;
    uint64_t size = lv->extent_count * session->group.extent_size;
    session_end(session);
    int r = watch(number, size, work, error);
    return r < 0 ? r : session_begin(session, error);
}

static int replace_leg(Session *session, const PoolWork *work, uint64_t from, Error *error)
{
    const Group *group = &session->group;
    const LogicalVolume *lv = session_find(session, &work->task.volume, error);
    if (!lv || !lv->mirror)
        return error_say(error, ESTALE, "the volume %s has changed", work->task.volume.id);

    /* Clean extents are of more use to a new volume. */
    const Demand demand = {.moves = lv, .from = from};
    _cleanup_(allocation_clear) Allocation allocation = {0};
    _cleanup_(extents_clear) Extents unclean = extents_copy(&group->free);
    extents_remove(&unclean, &session->clean);
    if (!allocate(group, &demand, &group->free, &unclean, &allocation))
        return session_lacks_room(session, &demand, error);

    TextList words = lvm_words("lvconvert", "--yes", "--alloc=normal", NULL);
    if (leg_is_here(group, &lv->legs[leg_lies_on(&lv->legs[1], from)]))
        words_add(&words, "--replace=%s", group_find_pv(group, from)->disk->storage.node);
    else
        text_list_add(&words, "--repair");
    words_add_lv(&words, group, lv->name);
    words_add_extents(&words, group, &allocation.all);
    int r = session_run_vacating(session, lv, words, error);
    return r < 0 ? r : mirror_await_sync(session, work, error);
}

/* lvm clears that flag only at the end of a rebuild. */
static int finish_rebuild(Session *session, const PoolWork *work, Error *error)
{
    const Group *group = &session->group;
    int r = mirror_await_sync(session, work, error);
    const LogicalVolume *lv = r < 0 ? NULL : session_find(session, &work->task.volume, error);
    if (!lv)
        return r < 0 ? r : -ESTALE;
    const Leg *leg = &lv->legs[lv->legs[1].flagged];
    if (!leg->flagged || lv->condition != CONDITION_REBUILDING)
        return 0;

    TextList words = lvm_words("lvchange", "--yes", NULL);
    words_add(&words, "--rebuild=%s", group_find_pv(group, leg->image->last_disk)->disk->storage.node);
    words_add_lv(&words, group, lv->name);
    r = session_run(session, words, error);
    return r < 0 ? r : mirror_await_sync(session, work, error);
}

/* The copy that stays is the only one for a while, so it is read first. */
int mirror_replace(Session *session, const PoolWork *work, uint64_t from, Error *error)
{
    int r = finish_rebuild(session, work, error);
    const LogicalVolume *lv = r < 0 ? NULL : session_find(session, &work->task.volume, error);
    if (!lv || !lv->mirror)
        return r < 0 ? r : -ESTALE;

    _cleanup_(extents_clear) Extents staying =
        extents_copy(&lv->legs[leg_lies_on(&lv->legs[0], from)].image->own);
    r = session_read_through(session, work, &staying, error);
    if (r >= 0)
        r = mirror_await_sync(session, work, error);
    return r < 0 ? r : replace_leg(session, work, from, error);
}

static const Leg *failed_leg(const LogicalVolume *lv)
{
    return &lv->legs[leg_has_failed(lv->legs[1].health)];
}

int mirror_rebuild(Session *session, const PoolWork *work, Error *error)
{
    const Group *group = &session->group;
    const LogicalVolume *lv = session_find(session, &work->task.volume, error);
    if (!lv)
        return -ESTALE;
    _cleanup_(text_list_clear) TextList names = lvm_words(lv->name, NULL);
    if (lv->condition != CONDITION_DEGRADED)
        return lv->condition == CONDITION_REBUILDING ? finish_rebuild(session, work, error) : 0;

    /* lvm knows no degraded thin pool, so it is we who check that each store has a copy. */
    if (lv->pool && (lv->pool->condition == CONDITION_LOST || !lv->pool->thin.zeroes))
        return error_say(error, ESTALE, "the thin pool %s cannot be activated", lv->pool->name);
    if (!lv->mapping.node)
        return session_activate(session, &names, lv->pool ? "partial" : "degraded", error);

    /* A refresh takes a copy back whose disk has returned, or has failed only for a while. */
    if (leg_is_here(group, failed_leg(lv))) {
        int r = session_refresh(session, names.items[0], error);
        if (r >= 0)
            r = mirror_await_sync(session, work, error);
        if (r != -EIO)
            return r;
        session_end(session);
        r = session_begin(session, error);
        lv = r < 0 ? NULL : session_find(session, &work->task.volume, error);
        if (!lv || lv->condition != CONDITION_DEGRADED)
            return r < 0 ? r : error_say(error, ESTALE, "the volume %s has changed", work->task.volume.id);
    }
    return replace_leg(session, work, failed_leg(lv)->image->last_disk, error);
}
