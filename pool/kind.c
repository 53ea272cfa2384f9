#include "pool/kind.h"

#include <sys/file.h>

#include "common/clock.h"

#define LOCK_PATIENCE (5 * USEC_PER_SEC)
#define LOCK_POLL (2 * USEC_PER_MSEC)

int pool_lock(int fd, const char *path, Error *error)
{
    uint64_t deadline = clock_now() + LOCK_PATIENCE;
    while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK || clock_now() >= deadline)
            return error_set(error, errno, "cannot lock %s", path);
        usleep(LOCK_POLL);
    }
    return 0;
}

int pool_check_change(const PoolAccess *pool, const PoolLayout *layout, Error *error)
{
    const char *path = pool->request->path;
    PoolOpKind kind = pool->ops[0].kind;

    if (layout->fault != POOL_SOUND && (layout->fault != POOL_NO_QUOTA || kind == POOL_FORMAT))
        return error_say(error, EPERM, "%s", layout->fault_detail);
    if (layout->marked == (kind == POOL_FORMAT))
        return error_say(error, ESTALE, "%s is %s", path, layout->marked ? "a pool already" : "no pool");
    if (kind >= POOL_REPAIR && layout->mark.owner != pool->request->owner)
        return error_say(error, ESTALE, "%s is the pool of another node or class", path);
    return 0;
}
