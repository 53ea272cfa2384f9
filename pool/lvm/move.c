/* Moves a volume off a disk while it is in use.
 *
 * pvmove copies through a mirror that passes over errors and then calls itself complete. So the source is
 * read first, the new place holds only zeros, and it is we who watch the mirror and end the move. */
#include <fcntl.h>
#include <inttypes.h>

#include "common/clock.h"
#include "discovery/mapper.h"
#include "discovery/path.h"
#include "pool/lvm/session.h"

#define POLL_USEC (100 * USEC_PER_MSEC)
#define READ_ALIGNMENT 4096

/* It says this once the mirror runs, and then waits for some decades before it looks. */
#define MOVE_INTERVAL "--interval=+1000000000"
#define MOVE_HAS_BEGUN "Checking progress after waiting"

typedef struct Reading {
    int fd;
    char *node;
    uint64_t start;
    uint64_t end;
} Reading;

static int read_range(const Reading *reading, const PoolWork *work, Error *error)
{
    _cleanup_free_ void *buffer = must(aligned_alloc(READ_ALIGNMENT, POOL_GRAIN));
    for (uint64_t at = reading->start; at < reading->end; at += POOL_GRAIN) {
        if (work->progress->cancelled)
            return error_say(error, ECANCELED, "the move was stopped");
        if (TEMP_FAILURE_RETRY(pread(reading->fd, buffer, POOL_GRAIN, (off_t)at)) != (ssize_t)POOL_GRAIN)
            return error_say(error, EBADMSG, "%s cannot be read near byte %" PRIu64, reading->node, at);
        work->progress->done_bytes += POOL_GRAIN;
    }
    return 0;
}

int move_read_through(Session *session, const PoolWork *work, const Extents *extents, Error *error)
{
    const Group *group = &session->group;
    _cleanup_free_ Reading *readings = NULL;
    size_t count = 0;
    int r = 0;
    work->progress->done_bytes = 0;
    work->progress->total_bytes = extents_total(extents) * group->extent_size;
    FOREACH_RUN(run, extents) {
        const PhysicalVolume *pv = group_find_pv(group, run->disk);
        int fd = pv->disk ? path_reopen(pv->disk->fd, O_RDONLY | O_DIRECT) : -1;
        uint64_t start = pv->start + run->start * group->extent_size;
        if (fd < 0)
            r = error_say(error, ENODEV, "a disk of the volume group %s cannot be opened", group->name);
        else
            *ARRAY_APPEND(readings, count) = (Reading){fd, xstrdup(pv->disk->storage.node), start,
                                                       start + run->count * group->extent_size};
    }

    session_end(session);
    for (size_t i = 0; i < count; i++) {
        r = r < 0 ? r : read_range(&readings[i], work, error);
        close_fd(&readings[i].fd);
        free(readings[i].node);
    }
    return r < 0 ? r : session_begin(session, error);
}

/* The first image of pvmove's mirror is the old place. */
static const PhysicalVolume *source_of(const Group *group, const LogicalVolume *lv)
{
    const LogicalVolume *image =
        lv->move->parts.count == 2 ? map_get(&group->lvs_by_name, lv->move->parts.items[0]) : NULL;
    const PhysicalVolume *pv = image ? group_find_pv(group, image->last_disk) : NULL;
    return pv && pv->disk ? pv : NULL;
}

int move_end(Session *session, const LogicalVolume *lv, bool finish, Error *error)
{
    const PhysicalVolume *source = source_of(&session->group, lv);
    if (!source)
        return error_say(error, EBUSY, "someone else is moving %s", lv->name);

    _cleanup_(extents_clear) Extents before = extents_copy(&lv->all);
    _cleanup_free_ char *id = xstrdup(lv->id);
    int r = session_run(
        session, lvm_words("pvmove", finish ? "--interval=0" : "--abort", source->disk->storage.node, NULL),
        error);
    return r < 0 ? r : session_vacate(session, id, &before, error);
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

static int start(Session *session, const PoolWork *work, const LogicalVolume *lv, uint64_t from, Error *error)
{
    const Group *group = &session->group;
    if (!mapper_has_target("mirror"))
        return error_say(error, ENOSYS, "the kernel lacks the module dm-mirror");
    const Demand demand = {.moves = lv, .from = from};
    if (demand_largest(group, &demand, &group->free) < demand_length(&demand))
        return session_lacks_room(session, &demand, error);

    _cleanup_(extents_clear) Extents all = extents_copy(&lv->all);
    _cleanup_(extents_clear) Extents leaving = {0};
    _cleanup_(allocation_clear) Allocation allocation = {0};
    extents_take(&all, from, UINT64_MAX, &leaving);
    int r = move_read_through(session, work, &leaving, error);
    if (r >= 0)
        r = session_secure(session, work, from, &allocation, error);
    if (r < 0)
        return r;
    if (has_other_move(group, from))
        return error_say(error, EBUSY, "another move is under way on %s", session->disk->storage.node);

    TextList words = lvm_words("pvmove", "--verbose", "--atomic", "--alloc=anywhere", MOVE_INTERVAL, NULL);
    words_add(&words, "--name=" NAME_PREFIX "%s", work->task.volume.id);
    text_list_add(&words, session->disk->storage.node);
    words_add_extents(&words, group, &allocation.all);
    return session_run_until(session, words, MOVE_HAS_BEGUN, error);
}

static bool has_failed(const MirrorStatus *status)
{
    return status->health[0] != 'A' || status->health[1] != 'A';
}

/* Without the lock. The caller judges what has become of it. */
static int watch(dev_t mirror, uint64_t size, const PoolWork *work, Error *error)
{
    work->progress->total_bytes = size;
    for (MirrorStatus status; mapper_mirror_status(mirror, &status); usleep(POLL_USEC)) {
        if (has_failed(&status) || status.done >= status.total)
            break;
        work->progress->done_bytes = (uint64_t)((double)size * (double)status.done / (double)status.total);
        if (work->progress->cancelled)
            return error_say(error, ECANCELED, "the move was stopped");
    }
    return 0;
}

static int see_through(Session *session, const PoolWork *work, Error *error)
{
    for (;;) {
        MirrorStatus status;
        const LogicalVolume *lv = session_find(session, &work->task.volume, error);
        if (!lv)
            return -ESTALE;
        if (!lv->move || !lv->move->mapping.node || !mapper_mirror_status(lv->move->mapping.number, &status))
            return error_say(error, ESTALE, "someone else has ended the move of %s", lv->name);
        if (!has_failed(&status) && status.done >= status.total)
            return move_end(session, lv, true, error);
        if (has_failed(&status)) {
            int r = move_end(session, lv, false, error);
            if (r >= 0 && status.health[0] != 'A')
                return error_say(error, EBADMSG, "%s failed while it was copied",
                                 session->disk->storage.node);
            return r < 0 ? r : error_say(error, EIO, "the disk that was to take the volume failed a write");
        }

        dev_t mirror = lv->move->mapping.number;
        uint64_t size = lv->move->extent_count * session->group.extent_size;
        session_end(session);
        int r = watch(mirror, size, work, error);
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

    int r = lv->move ? 0 : start(session, work, lv, from, error);
    return r < 0 ? r : see_through(session, work, error);
}
