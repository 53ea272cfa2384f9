/* Moves a volume off a disk while it is in use.
 *
 * pvmove's mirror passes over errors until we have guarded it, and again whenever lvm loads its table. So the
 * source is read first, the new place holds only zeros, and it is we who end the move, after comparing the
 * two.
 *
 * Each pvmove takes one run of extents. With more it would switch over by itself, and with --atomic a crash
 * near the end leaves metadata that lvm can neither finish nor undo. */
#include "common/clock.h"
#include "discovery/mapper.h"
#include "pool/lvm/move_table.h"
#include "pool/lvm/session.h"

#define POLL_USEC (100 * USEC_PER_MSEC)

/* It says this once the mirror runs, and then waits for some decades before it looks. */
#define MOVE_INTERVAL "--interval=+1000000000"
#define MOVE_HAS_BEGUN "Checking progress after waiting"

static int check_sort(const LogicalVolume *lv, Error *error)
{
    return lv->move->area_count == 2 ? 0 : error_say(error, EBUSY, "someone else is moving %s", lv->name);
}

/* pvmove itself would refuse while a disk is missing. */
int move_end(Session *session, const LogicalVolume *lv, bool finish, Error *error)
{
    int r = check_sort(lv, error);
    if (r >= 0 && !finish)
        r = session_halt_move(session, lv, error);
    if (r < 0)
        return r;

    TextList words = lvm_words("lvpoll", "--polloperation=pvmove", "--interval=0", NULL);
    if (!finish) {
        text_list_add(&words, "--abort");
        text_list_add(&words, "--handlemissingpvs");
    }
    words_add_lv(&words, &session->group, lv->move->name);
    return session_run_vacating(session, lv, words, error);
}

/* Given a disk that is part of a move, pvmove would go on with that one. */
static bool has_other_move(const Group *group, uint64_t from)
{
    FOREACH_LV_OF(lv, group) {
        if (!section_lists(lv->section, "status", "PVMOVE"))
            continue;
        for (size_t i = 0; i < lv->parts.count; i++) {
            const LogicalVolume *image = map_get(&group->lvs_by_name, lv->parts.items[i]);
            if (image && extents_on(&image->own, from) > 0)
                return true;
        }
        if (extents_on(&lv->own, from) > 0)
            return true;
    }
    return false;
}

static int check_source(Session *session, const PoolWork *work, const LogicalVolume *lv, uint64_t from,
                        Error *error)
{
    const Group *group = &session->group;
    if (!mapper_has_target("mirror"))
        return error_say(error, ENOSYS, "the kernel lacks the module dm-mirror");
    const Demand demand = {.moves = lv, .from = from};
    if (demand_largest(group, &demand, &group->free) < demand_length(&demand))
        return session_lacks_room(session, &demand, error);

    _cleanup_(extents_clear) Extents all = extents_copy(&lv->all);
    _cleanup_(extents_clear) Extents leaving = {0};
    extents_take(&all, from, UINT64_MAX, &leaving);
    return session_read_through(session, work, &leaving, error);
}

static int start(Session *session, const PoolWork *work, uint64_t from, Error *error)
{
    const Group *group = &session->group;
    _cleanup_(allocation_clear) Allocation allocation = {0};
    int r = session_secure(session, work, from, &allocation, error);
    if (r < 0)
        return r;
    if (has_other_move(group, from))
        return error_say(error, EBUSY, "another move is under way on %s", session->disk->storage.node);

    const LogicalVolume *lv = session_find(session, &work->task.volume, error);
    ExtentRun old = {0}, new = allocation.all.runs[0];
    for (size_t i = 0; lv && i < lv->area_count && old.count == 0; i++)
        old = lv->areas[i].disk == from ? lv->areas[i] : old;
    if (old.count == 0)
        return error_say(error, ESTALE, "the volume %s has changed", work->task.volume.id);
    old.count = new.count = old.count < new.count ? old.count : new.count;

    TextList words = lvm_words("pvmove", "--verbose", "--alloc=anywhere", MOVE_INTERVAL, NULL);
    words_add(&words, "--name=%s", lv->name);
    words_add_extents(&words, group, &(Extents){&old, 1});
    words_add_extents(&words, group, &(Extents){&new, 1});
    return session_run_until(session, words, MOVE_HAS_BEGUN, error);
}

/* Ends the session, and returns once the copying is over. After a failure the tenant waits for the halt. */
static int watch(Session *session, const LogicalVolume *lv, const PoolWork *work, Error *error)
{
    _cleanup_free_ char *uuid = move_table_uuid(&session->group, lv);
    _cleanup_free_ char *node = xstrdup(session->disk->storage.node);
    dev_t mirror = lv->move->mapping.number;
    uint64_t size = lv->move->extent_count * session->group.extent_size;
    session_end(session);

    work->progress->total_bytes = size;
    for (MirrorStatus status; mapper_mirror_status(mirror, &status); usleep(POLL_USEC)) {
        if (status.health[0] != 'A' || status.health[1] != 'A') {
            move_table_halt(uuid);
            return status.health[0] != 'A'
                       ? error_say(error, EBADMSG, "%s failed while it was copied", node)
                       : error_say(error, EIO, "the disk that was to take the volume failed a write");
        }
        if (status.done >= status.total)
            break;
        work->progress->done_bytes = (uint64_t)((double)size * (double)status.done / (double)status.total);
        if (work->progress->cancelled)
            return error_say(error, ECANCELED, "the move was stopped");
    }
    return 0;
}

/* With the session begun, which has undone a move that failed. 1 if the copying is done. */
static int judge(Session *session, const PoolWork *work, const LogicalVolume **ret, Error *error)
{
    const LogicalVolume *lv = *ret = session_find(session, &work->task.volume, error);
    if (!lv)
        return -ESTALE;
    if (lv->move && check_sort(lv, error) < 0)
        return -EBUSY;

    MirrorStatus status;
    _cleanup_free_ char *uuid = move_table_uuid(&session->group, lv);
    int r = move_table_guard(uuid);
    if (r < 0)
        return error_set(error, r, "cannot have the move of %s heed errors", lv->name);
    if (!lv->move || lv->move_state != MOVE_SOUND || !mapper_mirror_status(lv->move->mapping.number, &status))
        return error_say(error, ESTALE, "the move of %s has failed, or someone else has ended it", lv->name);
    return status.done >= status.total;
}

/* Returns `cause`, whose message is in `error`. */
static int undo(Session *session, const PoolWork *work, int cause, Error *error)
{
    session_end(session);
    int r = session_begin(session, error);
    const LogicalVolume *lv = r < 0 ? NULL : session_find(session, &work->task.volume, error);
    if (lv && lv->move)
        r = move_end(session, lv, false, error);
    return r < 0 ? r : cause;
}

static int see_through(Session *session, const PoolWork *work, Error *error)
{
    for (bool compared = false;;) {
        const LogicalVolume *lv;
        int r = judge(session, work, &lv, error);
        if (r > 0 && compared)
            return move_end(session, lv, true, error);

        compared = r > 0;
        if (r >= 0)
            r = r > 0 ? session_compare(session, work, lv->move->areas, error)
                      : watch(session, lv, work, error);
        if (r == -EBADMSG || r == -EIO)
            return undo(session, work, r, error);
        if (r >= 0)
            r = session_begin(session, error);
        if (r < 0)
            return r;
    }
}

int move_volume(Session *session, const PoolWork *work, Error *error)
{
    uint64_t from = text_digest(session->disk->label.uuid);
    const LogicalVolume *lv = session_find(session, &work->task.volume, error);
    if (!lv)
        return -ESTALE;
    if (lv->altered)
        return error_say(error, EPERM, "someone has made a snapshot of %s, or converted it", lv->name);
    if (extents_on(&lv->all, from) == 0)
        return 0;
    if (lv->mirror)
        return mirror_replace(session, work, from, error);

    int r = lv->move ? 0 : check_source(session, work, lv, from, error);
    while (r >= 0 && (lv = session_find(session, &work->task.volume, error)) &&
           extents_on(&lv->all, from) > 0) {
        r = lv->move ? 0 : start(session, work, from, error);
        if (r >= 0)
            r = see_through(session, work, error);
    }
    return lv ? r : -ESTALE;
}
