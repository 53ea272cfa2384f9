#include "pool/pool.h"

#include <fcntl.h>

#include "pool/kind.h"

static int open_pool(Host *host, const PoolRequest *request, Storage *storage, Error *error)
{
    int fd = storage_open(host, request->path, request->identity, O_RDONLY, storage);
    return fd >= 0 ? fd : error_say(error, ENODEV, "%s", storage->finding.detail);
}

static void hide_spares(PoolLayout *layout, const PoolRequest *request)
{
    size_t kept = 0;
    for (size_t i = 0; i < layout->member_count; i++) {
        PoolMember *member = &layout->members[i];
        if (member->volume.spare) {
            layout->untidy |= request->working.count == 0;
            free(member->path);
        } else {
            layout->members[kept++] = *member;
        }
    }
    layout->member_count = kept;
}

int pool_read(Host *host, const PoolRequest *request, PoolLayout *ret, Error *error)
{
    _cleanup_(storage_clear) Storage storage = {0};
    _cleanup_close_ int fd = open_pool(host, request, &storage, error);
    if (fd < 0)
        return fd;

    _cleanup_(layout_clear) PoolLayout layout = {0};
    int r = 0;
    if (storage.kind == request->kind->storage)
        r = request->kind->read(&(PoolAccess){host, request, &storage, .fd = fd}, &layout, error);
    else
        layout_set_fault(&layout, POOL_UNSUITABLE,
                         xasprintf("%s is no storage for a %s pool", request->path, request->kind->name));
    if (r < 0)
        return r;
    hide_spares(&layout, request);
    *ret = layout;
    layout = (PoolLayout){0};
    return 0;
}

void pool_read_all(Host *host, const PoolRequest *request, PoolReading *readings)
{
    if (request->kind->read_all) {
        request->kind->read_all(host, request, readings);
        return;
    }
    for (size_t i = 0; i < request->disk_count; i++) {
        PoolRequest one = *request;
        one.path = request->disks[i].path;
        one.identity = &request->disks[i].identity;
        if (pool_read(host, &one, &readings[i].layout, &readings[i].error) >= 0)
            readings[i].error.code = 0;
    }
}

static int check_ops(const PoolOp *ops, size_t count, Error *error)
{
    for (size_t i = 0; i < count; i++) {
        const char *id = ops[i].volume.id;
        if (count > 1 && ops[i].kind < POOL_PROVISION && ops[i].kind != POOL_REPAIR)
            return error_say(error, EINVAL,
                             "a pool's mark or disks cannot be set together with another change");
        if (ops[i].kind < POOL_PROVISION)
            continue;
        if (!pool_id_is_valid(id))
            return error_say(error, EINVAL, "a volume's id must be a UUID");
        for (size_t j = 0; j < i; j++)
            if (text_equal(ops[j].volume.id, id))
                return error_say(error, EINVAL, "one change names the volume %s twice", id);
    }
    return 0;
}

int pool_change(Host *host, const PoolRequest *request, PoolOp *ops, size_t count, int *ret_guard,
                Error *error)
{
    *ret_guard = -1;
    int r = check_ops(ops, count, error);
    if (r < 0)
        return r;

    _cleanup_(storage_clear) Storage storage = {0};
    _cleanup_close_ int fd = open_pool(host, request, &storage, error);
    if (fd < 0 || count == 0)
        return fd < 0 ? fd : 0;

    if (storage.kind != request->kind->storage)
        return error_say(error, ENODEV, "%s is no storage for a %s pool", request->path, request->kind->name);
    return request->kind->change(&(PoolAccess){host, request, &storage, fd, ops, count}, ret_guard, error);
}

static int format_and_hand_out(Host *host, const PoolRequest *request, const PoolWork *work, Error *error)
{
    PoolOp op = {.kind = POOL_HAND_OUT, .volume = work->task.volume};
    op.volume.formatted = true;
    int r = op.volume.fresh ? pool_make_filesystem(host, work, error)
                            : error_say(error, EINVAL, "only a fresh volume is formatted");
    return r < 0 ? r : pool_change(host, request, &op, 1, work->guard, error);
}

int pool_work(Host *host, const PoolRequest *request, const PoolWork *work, Error *error)
{
    if (work->task.kind != TASK_TIDY && !pool_id_is_valid(work->task.volume.id))
        return error_say(error, EINVAL, "a volume's id must be a UUID");
    if (work->task.kind == TASK_MKFS)
        return format_and_hand_out(host, request, work, error);

    _cleanup_(storage_clear) Storage storage = {0};
    _cleanup_close_ int fd = open_pool(host, request, &storage, error);
    return fd < 0 ? fd : request->kind->work(&(PoolAccess){host, request, &storage, .fd = fd}, work, error);
}

Finding pool_check_outside(int fd, const Storage *storage)
{
    Error error;
    bool is_tree = storage->kind == STORAGE_TREE;
    int r = 0;
    for (const PoolKind *const *kind = pool_kinds; r == 0 && *kind; kind++)
        if ((*kind)->recognise && (*kind)->storage == storage->kind)
            r = (*kind)->recognise(fd, storage, &error);
    if (r < 0)
        return finding_unreadable(&error);
    if (r == 0)
        return (Finding){0};
    return finding_make(VERDICT_POOLED, "%s is, or is part of, a pool for dynamic provisioning",
                        is_tree ? storage->target : storage->node);
}
