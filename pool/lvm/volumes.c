/* Makes, hands out and frees volumes. */
#include <inttypes.h>

#include "common/clock.h"
#include "discovery/mapper.h"
#include "pool/lvm/thin.h"

/* udev has a volume open for a moment after a wipe. */
#define BUSY_ATTEMPTS 25
#define BUSY_PAUSE (20 * USEC_PER_MSEC)

#define SIZE_REFRESHES 3

/* The host is to activate none of ours, not even with `vgchange -ay`. A mirror needs no first sync, since
 * both copies are zeroed before anyone gets it. */
TextList words_to_create(const Session *session, const char *name, const Step *step, Spread spread,
                         PoolMark mark)
{
    TextList words = lvm_words("lvcreate", "--name", name, "--yes", "--zero=n", "--wipesignatures=n",
                               "--setactivationskip=y", "--alloc=normal", NULL);
    words_add(&words, "--extents=%" PRIu64, step->length);
    words_add_mark(&words, "--addtag", mark);
    if (spread == SPREAD_MIRROR) {
        text_list_add(&words, "--type=raid1");
        text_list_add(&words, "--mirrors=1");
        text_list_add(&words, "--nosync");
    } else if (step->width > 1) {
        words_add(&words, "--stripes=%zu", step->width);
    }
    text_list_add(&words, session->group.name);
    words_add_extents(&words, &session->group, &step->extents);
    return words;
}

/* md learns of a new size only at the next load of its table. Until then its bitmap misses the new part,
 * which a copy that was away would then never get. */
static int settle_mirror(Session *session, const char *id, Error *error)
{
    for (unsigned refreshes = 0;; refreshes++) {
        const LogicalVolume *lv = group_find_lv(&session->group, id, "");
        if (!lv || !lv->mirror || mirror_has_its_size(&session->group, lv))
            return 0;
        if (refreshes == SIZE_REFRESHES)
            return error_say(error, EIO, "the kernel does not take the new size of the mirror %s", lv->name);
        _cleanup_free_ char *name = xstrdup(lv->name);
        int r = session_refresh(session, name, error);
        if (r < 0)
            return r;
    }
}

int session_extend(Session *session, const char *id, const Step *step, Error *error)
{
    const Group *group = &session->group;
    const LogicalVolume *lv = group_find_lv(group, id, "");
    if (!lv)
        return error_say(error, ESTALE, "the volume %s has gone", id);

    TextList words = lvm_words("lvextend", "--alloc=normal", NULL);
    words_add(&words, "--extents=+%" PRIu64, step->length);
    if (!lv->mirror)
        words_add(&words, "--stripes=%zu", step->width);
    words_add_lv(&words, group, lv->name);
    words_add_extents(&words, group, &step->extents);
    int r = session_run(session, words, error);
    return r < 0 ? r : settle_mirror(session, id, error);
}

int session_remove(Session *session, const char *name, Error *error)
{
    TextList words = lvm_words("lvremove", "--yes", NULL);
    words_add_lv(&words, &session->group, name);
    return session_run(session, words, error);
}

int session_tag(Session *session, const LogicalVolume *lv, const char *tag, Error *error)
{
    TextList words = lvm_words("lvchange", "--addtag", tag, NULL);
    words_add_lv(&words, &session->group, lv->name);
    return session_run(session, words, error);
}

/* A stripe's width comes before a quick start. */
static bool find_room(const Session *session, const Demand *demand, Allocation *ret)
{
    const Group *group = &session->group;
    return (demand->spread != SPREAD_STRIPE &&
            allocate(group, demand, &session->clean, &session->clean, ret)) ||
           allocate(group, demand, &group->free, &session->clean, ret);
}

static int provision(Session *session, PoolOp *op, Error *error)
{
    const Group *group = &session->group;
    const PoolVolume *volume = &op->volume;
    const Demand demand = {session->pool->request->spread, .length = group_extents_for(group, volume->size)};
    _cleanup_(allocation_clear) Allocation allocation = {0};
    _cleanup_(text_list_clear) TextList names = {0};
    words_add(&names, NAME_PREFIX "%s", volume->id);
    const LogicalVolume *earlier = map_get(&group->lvs_by_name, names.items[0]);
    if (earlier && earlier->purpose != PURPOSE_SPARE)
        return error_say(error, ESTALE, "the volume group %s has %s already", group->name, names.items[0]);
    int r = earlier ? session_remove(session, names.items[0], error) : 0; /* it is half made */
    if (r < 0)
        return r;
    if (group->lost_count > 0 || !find_room(session, &demand, &allocation))
        return error_say(error, ENOSPC, "the volume group %s has no room for the volume %s", group->name,
                         volume->id);

    /* A mirror takes several commits, so it is not finished until it is handed out. */
    op->zeroed = extents_contain(&session->clean, &allocation.all);
    TextList words = words_to_create(session, names.items[0], &allocation.steps[0], demand.spread, op->mark);
    text_list_add(&words, op->zeroed ? "--ignoreactivationskip" : "--activate=n");
    if (!op->zeroed || volume->formatted || demand.spread == SPREAD_MIRROR)
        text_list_add(&words, "--addtag=" TAG_FRESH);
    if (volume->raw)
        text_list_add(&words, "--addtag=" TAG_BLOCK);

    r = session_run(session, words, error);
    if (r >= 0 && !op->zeroed)
        r = session_activate(session, &names, "complete", error);
    for (size_t i = 1; r >= 0 && i < allocation.count; i++)
        r = session_extend(session, volume->id, &allocation.steps[i], error);
    return r;
}

static int hand_out(Session *session, const LogicalVolume *lv, bool formatted, Error *error)
{
    TextList words = lvm_words("lvchange", "--deltag=" TAG_FRESH, NULL);
    if (formatted)
        text_list_add(&words, "--addtag=" TAG_FORMATTED);
    words_add_lv(&words, &session->group, lv->name);
    return session_run(session, words, error);
}

static bool is_open(const LogicalVolume *lv)
{
    for (unsigned attempt = 1; lv->mapping.node; attempt++) {
        _cleanup_(mapper_status_clear) MapperStatus status = {0};
        if (mapper_status(lv->mapping.number, &status) < 0 || status.open_count == 0)
            return false;
        if (attempt == BUSY_ATTEMPTS)
            return true;
        usleep(BUSY_PAUSE);
    }
    return false;
}

static int release(Session *session, const LogicalVolume *lv, PoolOp *op, Error *error)
{
    /* lvremove would take someone's snapshot of it along. */
    if (lv->altered || is_open(lv)) {
        op->refusal = EBUSY;
        return 0;
    }
    if (lv->move) {
        int r = move_end(session, lv, false, error);
        if (r < 0 || !(lv = session_find(session, &op->volume, error)))
            return r < 0 ? r : -ESTALE;
    }

    /* The wipe missed a copy that had failed. In a borrowed group that is zeroed here, if its disk will. */
    bool zeroed = op->zeroed && lv->condition == CONDITION_WHOLE && !session->group.borrowed;
    _cleanup_(extents_clear) Extents all = extents_copy(&lv->all);
    _cleanup_(extents_clear) Extents bitmaps = {0};
    for (size_t i = 0; lv->mirror && i < 2; i++) {
        extents_add_all(&bitmaps, &lv->legs[i].bitmap->own);
        if (session->group.borrowed && leg_has_failed(lv->legs[i].health))
            session_zero(session, &lv->legs[i].image->own, false, NULL);
    }

    _cleanup_free_ char *name = xstrdup(lv->name);
    int r = session_remove(session, name, error);
    if (r >= 0 && zeroed && extents_contain(&session->group.free, &all) &&
        session_zero(session, &bitmaps, false, NULL) >= 0)
        extents_add_all(&session->clean, &all);
    return r;
}

static int adopt(Session *session, const PoolOp *op, Error *error)
{
    PoolMark old;
    _cleanup_free_ char *name = xasprintf(NAME_PREFIX "%s", op->volume.id);
    const LogicalVolume *lv = map_get(&session->group.lvs_by_name, name);
    if (lv && lv->purpose == PURPOSE_THIN)
        return 0; /* it came with its pool, for another volume's sake */
    if (!lv || !lv->stray || !(lv->pool ? thin_pool_mark(lv->pool, &old) : mark_read(lv->section, &old)))
        return error_say(error, ESTALE, "the volume %s has changed", op->volume.id);

    TextList words = lvm_words("lvchange", NULL);
    words_add_mark(&words, "--deltag", old);
    words_add_mark(&words, "--addtag", op->mark);
    words_add_lv(&words, &session->group, lv->pool ? lv->pool->name : name);
    return session_run(session, words, error);
}

int session_change_volume(Session *session, PoolOp *op, Error *error)
{
    if (op->kind == POOL_SNAPSHOT || (op->kind == POOL_PROVISION && session->pool->request->kind->thin))
        return thin_create(session, op, error);
    if (op->kind == POOL_PROVISION)
        return provision(session, op, error);
    if (op->kind == POOL_ADOPT_VOLUME)
        return adopt(session, op, error);
    const LogicalVolume *lv = session_find(session, &op->volume, error);
    if (!lv || lv_is_store(lv) || section_lists(lv->section, "tags", TAG_FRESH) != op->volume.fresh ||
        lv->extent_count * session->group.extent_size != op->volume.size)
        return error_say(error, ESTALE, "the volume %s has changed", op->volume.id);
    if (op->kind == POOL_DROP)
        return thin_drop(session, lv, error);
    return op->kind == POOL_FREE ? release(session, lv, op, error)
                                 : hand_out(session, lv, op->volume.formatted, error);
}
