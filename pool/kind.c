#include "pool/kind.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>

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
    PoolOpKind kind = pool->count > 0 ? pool->ops[0].kind : POOL_REPAIR;

    if (layout->fault != POOL_SOUND && (layout->fault != POOL_NO_QUOTA || kind == POOL_FORMAT))
        return error_say(error, EPERM, "%s", layout->fault_detail);
    if (layout->marked == (kind == POOL_FORMAT))
        return error_say(error, ESTALE, "%s is %s", path, layout->marked ? "a pool already" : "no pool");
    if (kind >= POOL_REPAIR && layout->mark.owner != pool->request->owner)
        return error_say(error, ESTALE, "%s is the pool of another node or class", path);
    return 0;
}

int pool_zero_device(const PoolAccess *pool, const PoolWork *work, const char *path, const char *uuid,
                     Error *error)
{
    _cleanup_(storage_clear) Storage device = {0};
    storage_probe(pool->host, path, &device);
    if (device.finding.verdict != VERDICT_OK)
        return error_say(error, ENODEV, "%s", device.finding.detail);
    if (!device.identity.primary || !*uuid || !strstr(device.identity.primary, uuid))
        return error_say(error, ESTALE, "%s is not the space that was set aside", path);
    return work->zero(work, &device, error);
}

/* Unmapping comes first: a loop device that fails BLKZEROOUT's kind of request stops offloading either kind.
 */
int pool_zero_range(int fd, uint64_t start, uint64_t size)
{
    if (fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)start, (off_t)size) < 0 &&
        ioctl(fd, BLKZEROOUT, (uint64_t[]){start, size}) < 0)
        return -errno;
    return 0;
}
