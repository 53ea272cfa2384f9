#include "pool/lvm/session.h"

#include <inttypes.h>

#include "pool/lvm/clean.h"
#include "pool/lvm/move_table.h"

int session_open(Session *session, bool global, Error *error)
{
    const PoolAccess *pool = session->pool;
    if (global) {
        session->global_lock = lvm_lock(pool->host, GLOBAL_LOCK, error);
        if (session->global_lock < 0)
            return session->global_lock;
    }
    disks_open(pool->host, pool->request, &session->disks);
    session->disk = disks_find(&session->disks, pool->request->path);
    return session->disk ? 0
                         : error_say(error, EINVAL, "%s is none of the class's disks", pool->request->path);
}

static int read_group(Session *session, const LvmDisk *disk, Error *error)
{
    group_clear(&session->group);
    int r = group_assemble(&session->group, &session->disks, disk, session->pool->request, error);
    if (r <= 0) {
        group_clear(&session->group);
        extents_clear(&session->clean);
    }
    return r != 0 ? r : error_say(error, ENOMEDIUM, "%s is no pool", disk->storage.node);
}

int session_join(Session *session, const LvmDisk *disk, Error *error)
{
    const PoolRequest *request = session->pool->request;
    Group *group = &session->group;
    int r = read_group(session, disk, error);
    if (r < 0)
        return r;

    _cleanup_free_ char *name = xasprintf("V_%s", group->name);
    session->disk = disk;
    session->lock = lvm_lock(session->pool->host, name, error);
    if (session->lock < 0)
        return session->lock;
    disks_read(&session->disks);
    r = read_group(session, disk, error);
    if (r < 0)
        return r;

    const PhysicalVolume *own = group_find_pv(group, text_digest(disk->label.uuid));
    if (!text_equal(name + 2, group->name) || !group->marked || own->disk != disk)
        return error_say(error, ESTALE, "%s has changed", disk->storage.node);
    if (group_obstacle(group))
        return error_say(error, EPERM, "the volume group %s %s", group->name, group_obstacle(group));
    group_examine(group);
    session->clean = clean_take(request->state_dir, group);
    return 0;
}

int session_begin(Session *session, Error *error)
{
    const PoolAccess *pool = session->pool;
    const Group *group = &session->group;
    PoolOpKind kind = pool->count > 0 ? pool->ops[0].kind : POOL_PROVISION;
    int r = session_open(session, kind < POOL_PROVISION, error);
    if (r >= 0)
        r = session_join(session, session->disk, error);
    if (r < 0 || kind == POOL_ADOPT)
        return r;

    if (group->mark.owner != pool->request->owner || session->disk->given->standing.role == ROLE_FOREIGN)
        return error_say(error, ESTALE, "%s is the pool of another node or class", pool->request->path);

    /* Any command would flag that disk as missing, though it may only have joined since the caller looked. */
    if (group->lost_count > pool->request->lost_count)
        return error_say(error, ESTALE, "a disk of the volume group %s has come or gone", group->name);
    return session_repair(session, error);
}

void session_end(Session *session)
{
    if (session->group.section)
        clean_store(session->pool->request->state_dir, &session->group, &session->clean);
    extents_clear(&session->clean);
    group_clear(&session->group);
    disks_clear(&session->disks);
    close_fd(&session->lock);
    close_fd(&session->global_lock);
    *session = SESSION_OF(session->pool);
}

/* With a copy of one of its disks in view, lvm would refuse to act. */
static char *list_devices(const Session *session)
{
    Buffer devices = {0};
    buffer_printf(&devices, "%s", session->pool->storage->node);
    FOREACH_PV_OF(pv, &session->group)
        if (pv->disk && !text_equal(pv->disk->storage.node, session->pool->storage->node))
            buffer_printf(&devices, ",%s", pv->disk->storage.node);
    return buffer_take(&devices);
}

/* Any command may have loaded lvm's table for one. The move's task deals with a failure. */
static void guard_moves(const Group *group)
{
    FOREACH_LV_OF(lv, group) {
        _cleanup_free_ char *uuid = lv->move_state == MOVE_SOUND ? move_table_uuid(group, lv) : NULL;
        move_table_guard(uuid);
    }
}

int session_run_until(Session *session, TextList words, const char *until, Error *error)
{
    _cleanup_free_ char *devices = list_devices(session);
    int r = lvm_run(session->pool->host, &(LvmCommand){&words, devices, session->lock, until}, error);
    text_list_clear(&words);

    /* A command that failed may have changed something too. */
    disks_read(&session->disks);
    int read = read_group(session, session->disk, r < 0 ? NULL : error);
    if (read >= 0) {
        group_examine(&session->group);
        extents_keep(&session->clean, &session->group.free);
        guard_moves(&session->group);
    }
    return r < 0 || read >= 0 ? r : read;
}

int session_run(Session *session, TextList words, Error *error)
{
    return session_run_until(session, words, NULL, error);
}

void words_add_lv(TextList *words, const Group *group, const char *name)
{
    words_add(words, "%s/%s", group->name, name);
}

void words_add_extents(TextList *words, const Group *group, const Extents *extents)
{
    FOREACH_RUN(run, extents)
        words_add(words, "%s:%" PRIu64 "-%" PRIu64, group_find_pv(group, run->disk)->disk->storage.node,
                  run->start, run->start + run->count - 1);
}

void words_add_mark(TextList *words, const char *option, PoolMark mark)
{
    words_add(words, "%s=" TAG_OWNER "%08" PRIx32, option, mark.owner);
    words_add(words, "%s=" TAG_NODE "%07" PRIx32, option, mark.uid_digest);
}

LogicalVolume *session_find(const Session *session, const PoolVolume *volume, Error *error)
{
    LogicalVolume *lv = group_find_lv(&session->group, volume->id, "");
    if (lv && (lv->purpose == PURPOSE_VOLUME || lv->purpose == PURPOSE_THIN) &&
        text_equal(lv->uuid, volume->uuid))
        return lv;
    error_format(error, ESTALE, false, "the volume %s has changed", volume->id);
    return NULL;
}
