/* A pool that is a volume group, with a logical volume, thick or thin, for each volume. */
#include <inttypes.h>
#include <string.h>
#include <sys/random.h>

#include "common/clock.h"
#include "discovery/content.h"
#include "discovery/sysfs.h"
#include "discovery/use.h"
#include "pool/lvm/thin.h"

/* Each operation is a command of its own. The rest wait for the next change, so that this one is not taken
 * for a disk that does not answer. */
#define CHANGE_TIME (3 * USEC_PER_SEC)

static int recognise(int fd, const Storage *storage, Error *error)
{
    _cleanup_(block_clear) Block block = {0};
    if (text_starts_with(storage->identity.primary, "dm:LVM-") &&
        block_from_number(storage->device_number, &block, NULL) >= 0) {
        _cleanup_free_ char *name = block_text(&block, "dm/name");
        if (name && strstr(name, MAPPING_MARK))
            return 1;
    }
    _cleanup_(lvm_label_clear) LvmLabel label = {0};
    int r = lvm_label_read(fd, storage->node, NULL, &label, error);
    return r < 0 && r != -EBADMSG ? r : mark_read(lvm_label_group(&label, NULL), &(PoolMark){0});
}

static void add_disk_settings(TextList *words)
{
    text_list_add(words, "--metadatasize=3m");
    text_list_add(words, "--dataalignment=4m");
}

/* Its name is random, so that a disk from another node never clashes with it. */
static int create_group(Session *session, PoolMark mark, Error *error)
{
    uint64_t chance;
    if (getrandom(&chance, sizeof chance, 0) < 0)
        return error_set(error, errno, "cannot draw a random number");

    const char *node = session->pool->storage->node;
    _cleanup_(text_list_clear) TextList words =
        lvm_words("vgcreate", "--physicalextentsize=4m", "--setautoactivation=n", NULL);
    add_disk_settings(&words);
    words_add_mark(&words, "--addtag", mark);
    words_add(&words, "localvol_%012" PRIx64, chance >> 16);
    text_list_add(&words, node);
    return lvm_run(session->pool->host, &(LvmCommand){&words, node, .lock = session->global_lock}, error);
}

static const LvmDisk *find_own_disk(const Session *session)
{
    PoolMark mark;
    for (const LvmDisk *disk = session->disks.items; disk < session->disks.items + session->disks.count;
         disk++)
        if (disk->given->standing.role != ROLE_FOREIGN &&
            mark_read(lvm_label_group(&disk->label, NULL), &mark) &&
            mark.owner == session->pool->request->owner)
            return disk;
    return NULL;
}

static int format(Session *session, Error *error)
{
    const PoolAccess *pool = session->pool;
    if (pool->request->volume_group)
        return error_say(error, EPERM, "no disk is added to someone else's volume group");
    int r = session_open(session, true, error);
    if (r < 0)
        return r;

    _cleanup_(finding_clear) Finding finding = use_check_afresh(pool->host, pool->storage, USE_TRY_EXCLUSIVE);
    if (finding.verdict == VERDICT_OK)
        finding = content_check_sample(pool->fd, pool->storage);
    if (finding.verdict != VERDICT_OK)
        return error_say(error, EBUSY, "%s", finding.detail);

    const LvmDisk *own = find_own_disk(session);
    if (!own)
        return create_group(session, pool->ops[0].mark, error);
    r = session_join(session, own, error);
    if (r < 0)
        return r;
    TextList words = lvm_words("vgextend", session->group.name, pool->storage->node, NULL);
    add_disk_settings(&words);
    return session_run(session, words, error);
}

static int adopt(Session *session, PoolMark mark, Error *error)
{
    const Group *group = &session->group;
    if (group->borrowed)
        return error_say(error, EPERM, "the volume group %s is someone else's", group->name);

    /* lvm takes tags away before it adds any. */
    TextList words = lvm_words("vgchange", group->name, NULL);
    words_add_mark(&words, "--deltag", group->mark);
    words_add_mark(&words, "--addtag", mark);
    return session_run(session, words, error);
}

/* lvm refuses either for a disk that still has extents in use. */
static int leave(Session *session, Error *error)
{
    const Group *group = &session->group;
    if (group->borrowed || (group->pv_count == 1 && group->lv_count > 0))
        return error_say(error, EPERM, "%s cannot leave the volume group %s", session->disk->storage.node,
                         group->name);

    const LvmDisk *leaving = session->disk;
    TextList words = group->pv_count == 1 ? lvm_words("vgremove", group->name, NULL)
                                          : lvm_words("vgreduce", group->name, leaving->storage.node, NULL);
    FOREACH_PV_OF(pv, group)
        session->disk = pv->disk && pv->disk != leaving ? pv->disk : session->disk;
    int r = session_run(session, words, error);
    return r == -ENOMEDIUM && session->disk == leaving ? 0 : r;
}

static const LogicalVolume *find_lost(const Group *group)
{
    FOREACH_LV_OF(lv, group) {
        if (lv->condition != CONDITION_LOST || lv->altered || lv->purpose == PURPOSE_FOREIGN ||
            lv_is_store(lv))
            continue;
        FOREACH_RUN(run, &lv->all)
            if (!group_find_pv(group, run->disk)->disk)
                return lv;
    }
    return NULL;
}

/* Unless it is forced, lvm wants to tell the pool of each volume that goes. All in it are ours. */
static int remove_lost_pool(Session *session, const char *name, Error *error)
{
    TextList words = lvm_words("lvremove", "--yes", "--force", "--force", NULL);
    words_add_lv(&words, &session->group, name);
    return session_run(session, words, error);
}

/* vgreduce never gets --force, which would remove anyone's volumes. */
static int drop_lost(Session *session, Error *error)
{
    const Group *group = &session->group;
    int r = 0;
    for (const LogicalVolume *lv; r >= 0 && (lv = find_lost(group));) {
        _cleanup_free_ char *name = xstrdup(lv->name);
        r = group->borrowed ? session_zero(session, &lv->all, false, error) : 0;
        if (r >= 0)
            r = lv->purpose == PURPOSE_THIN_POOL ? remove_lost_pool(session, name, error)
                                                 : session_remove(session, name, error);
    }
    if (r < 0 || group->borrowed)
        return r;
    return session_run(session, lvm_words("vgreduce", "--removemissing", group->name, NULL), error);
}

static int apply(Session *session, PoolOp *op, Error *error)
{
    if (op->kind >= POOL_PROVISION)
        return session_change_volume(session, op, error);
    if (op->kind == POOL_ADOPT)
        return adopt(session, op->mark, error);
    if (op->kind == POOL_LEAVE)
        return leave(session, error);
    return op->kind == POOL_DROP_LOST ? drop_lost(session, error) : 0;
}

static int change_pool(const PoolAccess *pool, int *ret_guard, Error *error)
{
    _cleanup_(session_end) Session session = SESSION_OF(pool);
    *ret_guard = -1;
    if (pool->ops[0].kind == POOL_FORMAT)
        return format(&session, error);

    uint64_t deadline = clock_now() + CHANGE_TIME;
    int r = session_begin(&session, error);
    for (size_t i = 0; r >= 0 && i < pool->count; i++) {
        if (i > 0 && clock_now() >= deadline)
            pool->ops[i].refusal = EAGAIN;
        else
            r = apply(&session, &pool->ops[i], error);

        /* Two of them were planned for the same room. */
        if (r == -ENOSPC && i > 0) {
            pool->ops[i].refusal = EAGAIN;
            r = 0;
        }
    }
    return r;
}

/* lvextend shows the new extents to the tenant at once, so it is only ever given zeros. */
static int grow(Session *session, const PoolWork *work, Error *error)
{
    const PoolTask *task = &work->task;
    int r = mirror_await_sync(session, work, error);
    const LogicalVolume *lv = r < 0 ? NULL : session_find(session, &task->volume, error);
    if (!lv)
        return r < 0 ? r : -ESTALE;
    if (lv->extent_count * session->group.extent_size >= task->size)
        return 0;
    if (lv->altered)
        return error_say(error, EPERM, "someone has made a snapshot of %s, or converted it", lv->name);
    if (lv->purpose == PURPOSE_THIN)
        return thin_grow(session, lv, task->size, error);

    /* A move that nobody wants any more. */
    _cleanup_(allocation_clear) Allocation allocation = {0};
    r = lv->move ? move_end(session, lv, false, error) : 0;
    if (r >= 0)
        r = session_secure(session, work, 0, &allocation, error);
    for (size_t i = 0; r >= 0 && i < allocation.count; i++)
        r = session_extend(session, task->volume.id, &allocation.steps[i], error);
    return r;
}

static const LogicalVolume *find_moving(const Group *group)
{
    FOREACH_LV_OF(lv, group)
        if (lv->move && lv->condition != CONDITION_LOST)
            return lv;
    return NULL;
}

static int tidy(Session *session, const PoolWork *work, Error *error)
{
    int r = 0;
    for (size_t left = session->group.lv_count; r >= 0 && left > 0 && find_moving(&session->group); left--)
        r = move_end(session, find_moving(&session->group), false, error);
    if (r >= 0)
        r = thin_pools_remove_empty(session, error);
    return r < 0 ? r : session_clear_spares(session, work, error);
}

static int do_work(const PoolAccess *pool, const PoolWork *work, Error *error)
{
    _cleanup_(session_end) Session session = SESSION_OF(pool);
    const PoolTask *task = &work->task;
    int r = session_begin(&session, error);
    if (r < 0 || task->kind == TASK_TIDY)
        return r < 0 ? r : tidy(&session, work, error);
    if (task->kind == TASK_REBUILD)
        return mirror_rebuild(&session, work, error);

    const LogicalVolume *spare = group_find_lv(&session.group, task->volume.id, SPARE_SUFFIX);
    _cleanup_free_ char *name = spare ? xstrdup(spare->name) : NULL;
    r = name ? session_remove(&session, name, error) : 0;
    if (r < 0)
        return r;
    return task->kind == TASK_GROW ? grow(&session, work, error) : move_volume(&session, work, error);
}

const PoolKind lvm_pool = {
    .name = "LVM",
    .storage = STORAGE_DEVICE,
    .spans_disks = true,
    .limits_io = true,
    .read_all = lvm_read_all,
    .change = change_pool,
    .recognise = recognise,
    .work = do_work,
    .find_disks = disks_find_group,
    .resume = lvm_resume,
};

/* Both kinds serve whatever volumes the group has. They differ only in the new ones. */
const PoolKind thin_pool = {
    .name = "Thin",
    .storage = STORAGE_DEVICE,
    .spans_disks = true,
    .limits_io = true,
    .thin = true,
    .read_all = lvm_read_all,
    .change = change_pool,
    .work = do_work,
    .find_disks = disks_find_group,
};
