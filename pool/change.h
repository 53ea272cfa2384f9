/* One call of pool_change(). Private to pool/. */
#pragma once

#include "pool/pool.h"

typedef struct PoolChange {
    Host *host;
    const PoolRequest *request;
    const Storage *storage;
    int fd; /* proved to be the storage; read-only */
    PoolOp *ops;
    size_t count; /* at least one */
} PoolChange;

/* Whether the pool, as just read under its lock, is one that this change may be made to. */
int change_check(const PoolChange *change, const PoolLayout *layout, Error *error);

/* Takes flock() on a pool, which keeps out other agents and, for a disk, udev. */
int change_lock(int fd, const char *path, Error *error);
