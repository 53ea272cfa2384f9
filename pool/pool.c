#include "pool/pool.h"

#include <fcntl.h>

#include "pool/kind.h"

static int open_pool(Host *host, const PoolRequest *request, Storage *storage, Error *error)
{
    int fd = storage_open(host, request->path, request->identity, O_RDONLY, storage);
    return fd >= 0 ? fd : error_say(error, ENODEV, "%s", storage->finding.detail);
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
    *ret = layout;
    layout = (PoolLayout){0};
    return 0;
}

static int check_ops(const PoolOp *ops, size_t count, Error *error)
{
    for (size_t i = 0; i < count; i++) {
        const char *id = ops[i].volume.id;
        if (count > 1 && (ops[i].kind == POOL_FORMAT || ops[i].kind == POOL_ADOPT))
            return error_say(error, EINVAL, "a pool's mark cannot be set together with another change");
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

Finding pool_check_outside(int fd, const Storage *storage)
{
    Error error;
    bool is_tree = storage->kind == STORAGE_TREE;
    int r = 0;
    for (const PoolKind *const *kind = pool_kinds; r == 0 && *kind; kind++)
        r = (*kind)->storage == storage->kind ? (*kind)->recognise(fd, storage, &error) : 0;
    if (r < 0)
        return finding_unreadable(&error);
    if (r == 0)
        return (Finding){0};
    return finding_make(VERDICT_POOLED, "%s is, or is part of, a pool for dynamic provisioning",
                        is_tree ? storage->target : storage->node);
}
